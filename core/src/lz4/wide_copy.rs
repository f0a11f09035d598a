//! Copies an LZ4 match in whole vectors: one bounds check, and then raw loads and stores.
//!
//! A vector may reach past the bytes that have been written, so it is held as `MaybeUninit`.

#![allow(unsafe_code)]

use core::mem::MaybeUninit;

use crate::simd::prefetch;
use crate::write_only::WriteOnly;

type Vector<const N: usize> = MaybeUninit<[u8; N]>;

const VECTOR: usize = 64;
/// The bytes of a far match that are copied in one step.
const STEP: usize = 2 * VECTOR;
/// The prefetch distance for the output of a long match.
const AHEAD: usize = 1024;
/// The most that is written past the end of a match.
pub(super) const SLACK: usize = STEP;

/// Copies `len` bytes to `at` from `offset` before, and up to [`SLACK`] bytes more. Does nothing
/// and returns `false` unless all of that lies within `output`.
///
/// # Safety
///
/// The bytes before `at` are initialised.
#[inline(always)]
pub(super) unsafe fn copy_in_vectors(
    output: &mut WriteOnly,
    at: usize,
    offset: usize,
    len: usize,
) -> bool {
    let room = output.len().checked_sub(at).and_then(|room| room.checked_sub(SLACK));
    if offset.wrapping_sub(1) >= at || room.is_none_or(|room| len > room) {
        return false;
    }
    // SAFETY: as checked, the bytes from `offset` before `to` until `SLACK` after `end` are in
    // `output`. Every access below starts between `offset` before `to` and `end`, and is no longer
    // than `SLACK`. Every store is of the output's own bytes.
    unsafe {
        let mut to = output.raw().as_mut_ptr().cast::<u8>().add(at);
        let end = to.add(len);
        if offset >= STEP {
            store::<STEP>(to, load(to.sub(offset)));
            // From here on, each store fills whole cache lines.
            to = to.add(STEP - to.addr() % VECTOR);
            while to < end {
                prefetch(to.wrapping_add(AHEAD));
                prefetch(to.wrapping_add(AHEAD + VECTOR));
                store::<STEP>(to, load(to.sub(offset)));
                to = to.add(STEP);
            }
        } else if offset > VECTOR / 2 {
            // The bytes past one period are wrong, and the next store covers them.
            let period = load::<STEP>(to.sub(offset));
            while to < end {
                store(to, period);
                to = to.add(offset);
            }
        } else {
            let (pattern, step) = short_pattern(to, offset, end);
            while to < end {
                store(to, pattern);
                store(to.add(step), pattern);
                to = to.add(2 * step);
            }
        }
    }
    true
}

/// Copies the 18 bytes of the longest match that a token can hold, to `at` from `offset` before. Does
/// nothing and returns `false` unless they lie within `output`, and `offset` is a word or more.
///
/// A vector load would span several stores that are still in flight, and stall until they all
/// complete.
///
/// # Safety
///
/// The bytes before `at` are initialised.
#[inline(always)]
pub(super) unsafe fn copy_in_words(output: &mut WriteOnly, at: usize, offset: usize) -> bool {
    if !(8..=at).contains(&offset) || output.len().saturating_sub(at) < 18 {
        return false;
    }
    // SAFETY: as checked, the bytes from `offset` before `to` until 18 after it are in `output`.
    // Every store is of the output's own bytes.
    unsafe {
        let to = output.raw().as_mut_ptr().cast::<u8>().add(at);
        store::<8>(to, load(to.sub(offset)));
        store::<8>(to.add(8), load(to.add(8).sub(offset)));
        store::<2>(to.add(16), load(to.add(16).sub(offset)));
    }
    true
}

/// A vector of the `offset` bytes before `to`, repeated, and the length of the whole periods in it.
///
/// # Safety
///
/// `offset` is from 1 to 32, and the bytes from that far before `to` until `SLACK` after `end`,
/// which is not before `to`, can be written. Those before `to` are initialised.
#[inline(always)]
unsafe fn short_pattern(to: *mut u8, offset: usize, end: *mut u8) -> (Vector<VECTOR>, usize) {
    // SAFETY: every access starts between `offset` before `to` and `end`, and is at most a vector.
    unsafe {
        if offset <= 8 && offset.is_power_of_two() {
            // Arithmetic needs initialised bytes, so these loads stay within the period.
            let word = if offset == 1 {
                u64::from_ne_bytes([to.sub(1).read(); 8])
            } else {
                let pair =
                    |at: usize| to.sub(offset).add(at & (offset - 1)).cast::<[u8; 2]>().read();
                let pair = |at| u64::from(u16::from_le_bytes(pair(at))) << (8 * at);
                (pair(0) | pair(2) | pair(4) | pair(6)).to_le()
            };
            return (MaybeUninit::new(bytemuck::cast([word; VECTOR / 8])), VECTOR);
        }
        let (period, mut place) = (load::<{ VECTOR / 2 }>(to.sub(offset)), to);
        while place < end.min(to.add(VECTOR)) {
            store(place, period);
            place = place.add(offset);
        }
        (load(to), VECTOR - usize::from(VECTOR as u8 % offset as u8))
    }
}

/// # Safety
///
/// `N` bytes from `from` can be read.
#[inline(always)]
unsafe fn load<const N: usize>(from: *const u8) -> Vector<N> {
    // SAFETY: as promised; bytes need no alignment.
    unsafe { from.cast::<Vector<N>>().read() }
}

/// # Safety
///
/// `N` bytes from `to` can be written.
#[inline(always)]
unsafe fn store<const N: usize>(to: *mut u8, bytes: Vector<N>) {
    // SAFETY: as promised; bytes need no alignment.
    unsafe { to.cast::<Vector<N>>().write(bytes) }
}
