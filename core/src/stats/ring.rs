//! Which slot of a buffer holds which of the last few values.

use core::{iter::Chain, slice::Iter};

/// The positions of a window's values. Slots fill from 0 upwards, so a buffer can grow as they do.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ring {
    window: usize,
    len: usize,
    next: usize,
}

impl Ring {
    /// `window` is at least 1.
    pub(super) const fn new(window: usize) -> Self {
        Self { window, len: 0, next: 0 }
    }

    #[inline]
    pub(super) const fn window(&self) -> usize {
        self.window
    }

    #[inline]
    pub(super) const fn len(&self) -> usize {
        self.len
    }

    /// How many slots will be in use after one more push.
    #[inline]
    pub(super) fn len_after_push(&self) -> usize {
        self.len + usize::from(self.len < self.window)
    }

    /// The slot of the value that was pushed `age` pushes before the newest. `age` is below `len`.
    #[inline]
    pub(super) fn slot_of(&self, age: usize) -> usize {
        if age < self.next { self.next - age - 1 } else { self.window - (age - self.next) - 1 }
    }

    /// The values, oldest first.
    pub(super) fn values<'a, T>(&self, slots: &'a [T]) -> Chain<Iter<'a, T>, Iter<'a, T>> {
        let (newer, older) = slots[..self.len].split_at(self.next);
        older.iter().chain(newer)
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(self.window);
    }

    /// Stores `value`, and returns the one that it evicts from the window.
    #[inline]
    pub(super) fn push<T>(&mut self, slots: &mut [T], value: T) -> Option<T> {
        let replaced = core::mem::replace(&mut slots[self.next], value);
        self.next = if self.next + 1 == self.window { 0 } else { self.next + 1 };
        if self.len == self.window {
            return Some(replaced);
        }
        self.len += 1;
        None
    }
}
