//! The minimum or maximum of a window, with a constant worst case per push and no extra slots.
//!
//! Pushes fall into blocks of half a window, so the window is the tail of an old block, all of the
//! previous block and the start of the current one. The last two each have a running extreme. For
//! the first, each slot has been overwritten with the extreme from there to the end of its block.
//! That pass runs backwards over the previous block, one slot per push, and so ends just in time.
//!
//! An overwritten slot only takes a value that is newer than it. Pushing the slots into an empty
//! window therefore returns the same answers from then on, which is how state is restored.

use super::{Kind, ring::Ring};

/// The lesser of two values for [`Kind::Min`], or else the greater. NaN loses to any number.
#[inline]
pub(super) fn pick(kind: Kind, a: f64, b: f64) -> f64 {
    let b_wins = if kind == Kind::Min { b < a } else { b > a };
    if b_wins | a.is_nan() { b } else { a }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Extreme {
    previous: f64,
    current: f64,
    /// Values in the current block.
    filled: usize,
}

impl Extreme {
    pub(super) const fn new() -> Self {
        Self { previous: f64::NAN, current: f64::NAN, filled: 0 }
    }

    /// Takes in `value`, which has just been pushed into the ring.
    #[inline]
    pub(super) fn update(&mut self, kind: Kind, ring: &Ring, slots: &mut [f64], value: f64) {
        let block = ring.window() / 2;
        if block == 0 {
            return;
        }
        if self.filled == block {
            *self = Self { previous: self.current, ..Self::new() };
        }
        self.filled += 1;
        self.current = pick(kind, self.current, value);
        let age = 2 * self.filled;
        if self.filled < block && age < ring.len() {
            let (older, newer) = (ring.slot_of(age), ring.slot_of(age - 1));
            slots[older] = pick(kind, slots[older], slots[newer]);
        }
    }

    /// The extreme, or NaN if the window holds no number.
    #[inline]
    pub(super) fn get(&self, kind: Kind, ring: &Ring, slots: &[f64]) -> f64 {
        let oldest = ring.len().checked_sub(1).map_or(f64::NAN, |age| slots[ring.slot_of(age)]);
        pick(kind, oldest, pick(kind, self.previous, self.current))
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use crate::stats::{Kind, Stat, StatsOptions};

    #[test]
    fn the_extreme_equals_a_scan_of_the_window_after_every_push() {
        let mut rng = SmallRng::seed_from_u64(5);
        for (window, trend) in (1..=33).flat_map(|w| [-1.0, 0.0, 1.0].map(|trend| (w, trend))) {
            let new =
                |kind| Stat::<[f64; 33]>::new(StatsOptions::new(kind).with_window(window)).unwrap();
            let (mut min, mut max, mut pushed) = (new(Kind::Min), new(Kind::Max), Vec::new());
            for step in 0..150 {
                let number = trend * f64::from(step) + rng.random_range(0.0..3.0);
                let value = if rng.random_bool(0.2) { f64::NAN } else { number };
                pushed.push(value);
                min.push(value);
                max.push(value);
                let numbers = pushed.iter().rev().take(window).copied().filter(|v| !v.is_nan());
                assert_eq!(min.peek(), numbers.clone().reduce(f64::min), "window {window}");
                assert_eq!(max.peek(), numbers.reduce(f64::max), "window {window}");
            }
        }
    }
}
