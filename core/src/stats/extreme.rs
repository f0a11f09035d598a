//! The least or greatest value of a window, with a constant worst case per push and no extra slots.
//!
//! Pushes fall into blocks of half a window, so the window is the tail of an old block, all of the
//! previous block and the start of the current one. The last two each have a running extreme. For
//! the first, each slot has been overwritten with the extreme from there to the end of its block.
//! That pass runs backwards over the previous block, one slot per push, and so ends just in time.
//!
//! An overwritten slot only takes a value that is newer than it. Pushing the slots into an empty
//! window therefore gives the same answers from then on, which is how state is restored.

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
