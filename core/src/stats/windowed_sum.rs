//! The sum of the last few values, and nothing else.

use core::fmt;

use super::{StatsError, exact::ExactSum, ring::Ring};

/// The sum of the last values pushed, as many as the buffer has slots.
///
/// The buffer is an array, a borrowed slice or anything else that lends `[f64]` of a constant
/// length. The result is the exact sum of the window, rounded once, so it never drifts. NaN takes
/// a slot and is left out. The time of a push or a peek does not depend on the window.
#[derive(Clone)]
pub struct WindowedSum<B> {
    slots: B,
    ring: Ring,
    sum: ExactSum,
}

impl<const N: usize> WindowedSum<[f64; N]> {
    /// An empty sum with a window of `N`, which can be built in a `const`.
    pub const fn fixed() -> Self {
        const { assert!(N > 0, "a window must hold at least one value") };
        Self { slots: [0.0; N], ring: Ring::new(N), sum: ExactSum::new() }
    }
}

impl<B: AsMut<[f64]>> WindowedSum<B> {
    /// An empty sum whose window is the buffer's length. What the buffer holds is ignored.
    pub fn new(mut buffer: B) -> Result<Self, StatsError> {
        match buffer.as_mut().len() {
            0 => Err(StatsError::ZeroWindow),
            window => Ok(Self { slots: buffer, ring: Ring::new(window), sum: ExactSum::new() }),
        }
    }

    /// Adds a value. If the window is full, the oldest is evicted.
    #[inline]
    pub fn push(&mut self, value: f64) {
        let leaving = self.ring.push(self.slots.as_mut(), value);
        self.sum.exchange(value, leaving);
    }

    /// Adds the values in order.
    pub fn push_slice<T: Copy + Into<f64>>(&mut self, values: &[T]) {
        let staying = &values[values.len().saturating_sub(self.window())..];
        staying.iter().for_each(|&value| self.push(value.into()));
    }
}

impl<B> WindowedSum<B> {
    /// The sum, which is 0 for an empty window.
    pub fn peek(&self) -> f64 {
        self.sum.get()
    }

    /// Returns the sum and empties the window.
    pub fn reduce(&mut self) -> f64 {
        let sum = self.peek();
        self.ring.clear();
        self.sum = ExactSum::new();
        sum
    }

    /// The number of slots.
    pub const fn window(&self) -> usize {
        self.ring.window()
    }

    /// The number of slots in use.
    pub const fn len(&self) -> usize {
        self.ring.len()
    }

    /// Whether no slot is in use.
    pub const fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<B> fmt::Debug for WindowedSum<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WindowedSum({:?}, window={}, len={})", self.peek(), self.window(), self.len())
    }
}

#[cfg(feature = "defmt")]
impl<B> defmt::Format for WindowedSum<B> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(
            f,
            "WindowedSum({}, window={}, len={})",
            self.peek(),
            self.window(),
            self.len()
        );
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn the_sum_equals_an_integer_sum_of_the_window_after_every_push() {
        let mut rng = SmallRng::seed_from_u64(2);
        for window in [1, 2, 7, 64] {
            let mut memory = [f64::NAN; 64];
            let mut sum = WindowedSum::new(&mut memory[..window]).unwrap();
            let mut pushed = Vec::new();
            for _ in 0..5_000 {
                let whole = i128::from(rng.random::<i32>()) << rng.random_range(0..80);
                pushed.push(whole);
                sum.push(whole as f64 / 1024.0);
                let expected: i128 = pushed.iter().rev().take(window).sum();
                assert_eq!(sum.peek(), expected as f64 / 1024.0);
                assert_eq!(sum.len(), pushed.len().min(window));
            }
        }
    }

    #[test]
    fn an_infinity_counts_until_it_leaves() {
        let mut sum = const { WindowedSum::<[f64; 2]>::fixed() };
        sum.push(f64::INFINITY);
        assert_eq!(sum.peek(), f64::INFINITY);
        sum.push(f64::NEG_INFINITY);
        assert!(sum.peek().is_nan());
        sum.push(1e300);
        assert_eq!(sum.peek(), f64::NEG_INFINITY);
        sum.push(0.25);
        sum.push(1e-3);
        assert_eq!(sum.peek(), 0.25 + 1e-3);
    }

    #[test]
    fn nan_takes_a_slot_and_is_left_out() {
        let mut sum = WindowedSum::new([0.0; 2]).unwrap();
        sum.push_slice(&[1.0, 2.0, f32::NAN]);
        assert_eq!((sum.peek(), sum.len()), (2.0, 2));
        sum.push(f64::NAN);
        assert_eq!(sum.peek(), 0.0);
    }

    #[test]
    fn reduce_empties_the_window() {
        let mut sum = WindowedSum::new([0.0; 2]).unwrap();
        sum.push_slice(&[1, 2, 4]);
        assert_eq!(sum.reduce(), 6.0);
        assert!(sum.is_empty());
        sum.push(8.0);
        assert_eq!(sum.peek(), 8.0);
    }

    #[test]
    fn a_buffer_with_no_slots_is_refused() {
        assert_eq!(WindowedSum::new([]).unwrap_err(), StatsError::ZeroWindow);
    }
}
