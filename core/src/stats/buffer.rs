//! Where a stat keeps its values.

use super::StatsError;

/// The memory that a stat owns: an array `[T; N]`. This trait is sealed.
pub trait Buffer<T>: Slots<T> {}

impl<T: Default, const N: usize> Buffer<T> for [T; N] {}

/// What a [`Buffer`] does. The std adapter has the heap do it too.
pub trait Slots<T> {
    /// A buffer with nothing reserved.
    fn empty() -> Self;

    /// Makes sure that there can be `len` slots in all, keeping those that there are.
    fn reserve(&mut self, len: usize) -> Result<(), StatsError>;

    /// At least as many slots as [`slots_mut`](Self::slots_mut) was ever asked for.
    fn slots(&self) -> &[T];

    /// At least `len` slots, which have been reserved. New ones may hold anything.
    fn slots_mut(&mut self, len: usize) -> &mut [T];
}

impl<T: Default, const N: usize> Slots<T> for [T; N] {
    fn empty() -> Self {
        core::array::from_fn(|_| T::default())
    }

    fn reserve(&mut self, len: usize) -> Result<(), StatsError> {
        if len > N { Err(StatsError::Full { needed: len, capacity: N }) } else { Ok(()) }
    }

    fn slots(&self) -> &[T] {
        self
    }

    fn slots_mut(&mut self, _: usize) -> &mut [T] {
        self
    }
}
