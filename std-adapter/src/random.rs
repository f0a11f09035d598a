//! The random numbers of replay buffers and epochs: SplitMix64.
//!
//! Its whole state is one counter. So it is saved as a single number whose meaning no dependency
//! can change, and threads claim parts of the sequence without a lock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

pub(crate) struct Random(AtomicU64);

impl Random {
    pub(crate) fn new(state: u64) -> Self {
        Self(AtomicU64::new(state))
    }

    pub(crate) fn state(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Jumps to a place in the sequence that depends on this one and on `number`.
    pub(crate) fn branch(&self, number: u64) {
        self.0.store(mix(self.state() ^ mix(number.wrapping_add(STEP))), Relaxed);
    }

    /// The next `count` numbers.
    pub(crate) fn take(&self, count: usize) -> impl Iterator<Item = u64> + use<> {
        let state = self.0.fetch_add(STEP.wrapping_mul(count as u64), Relaxed);
        (1..=count as u64).map(move |step| mix(state.wrapping_add(STEP.wrapping_mul(step))))
    }
}

pub(crate) fn mix(state: u64) -> u64 {
    let bits = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Maps a random number to `0..count`, with a bias of at most 2^-64.
pub(crate) fn below(count: u64, random: u64) -> u64 {
    ((u128::from(random) * u128::from(count)) >> 64) as u64
}

/// A number from 0 to just under 1.
pub(crate) fn fraction(random: u64) -> f64 {
    (random >> 11) as f64 / (1u64 << 53) as f64
}
