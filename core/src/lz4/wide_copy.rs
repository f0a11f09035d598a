//! Copies an LZ4 match in whole vectors: one bounds check, and then raw loads and stores.

#![allow(unsafe_code)]

const VECTOR: usize = 64;
/// The bytes of a far match that are copied in one step.
const STEP: usize = 2 * VECTOR;
/// The most that is written past the end of a match.
pub(super) const SLACK: usize = STEP;

/// Copies `len` bytes to `at` from `offset` before, and up to [`SLACK`] bytes more. Does nothing
/// and gives `false` unless all of that lies within `output`.
#[inline(always)]
pub(super) fn copy_in_vectors(output: &mut [u8], at: usize, offset: usize, len: usize) -> bool {
    let room = output.len().checked_sub(at).and_then(|room| room.checked_sub(SLACK));
    if offset.wrapping_sub(1) >= at || room.is_none_or(|room| len > room) {
        return false;
    }
    // SAFETY: as checked, the bytes from `offset` before `to` until `SLACK` after `end` are in
    // `output`. Every access below starts between `offset` before `to` and `end`, and is no longer
    // than `SLACK`.
    unsafe {
        let mut to = output.as_mut_ptr().add(at);
        let end = to.add(len);
        if offset >= STEP {
            store::<STEP>(to, load(to.sub(offset)));
            // From here on, each store fills whole cache lines.
            to = to.add(STEP - to.addr() % VECTOR);
            while to < end {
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

/// A vector of the `offset` bytes before `to`, repeated, and the length of the whole periods in it.
///
/// # Safety
///
/// `offset` is from 1 to 32, and the bytes from that far before `to` until `SLACK` after `end`,
/// which is not before `to`, can be written.
#[inline(always)]
unsafe fn short_pattern(to: *mut u8, offset: usize, end: *mut u8) -> ([u8; VECTOR], usize) {
    // SAFETY: every access starts between `offset` before `to` and `end`, and is at most a vector.
    unsafe {
        if offset <= 8 && offset.is_power_of_two() {
            const SPREAD: [u64; 4] = [0x0101_0101_0101_0101, 0x0001_0001_0001_0001, 1 << 32 | 1, 1];
            let period = u64::from_le_bytes(load(to.sub(offset))) & u64::MAX >> (64 - 8 * offset);
            let word = period.wrapping_mul(SPREAD[offset.trailing_zeros() as usize % 4]);
            return (bytemuck::cast([word.to_le(); VECTOR / 8]), VECTOR);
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
unsafe fn load<const N: usize>(from: *const u8) -> [u8; N] {
    // SAFETY: as promised; bytes need no alignment.
    unsafe { from.cast::<[u8; N]>().read() }
}

/// # Safety
///
/// `N` bytes from `to` can be written.
#[inline(always)]
unsafe fn store<const N: usize>(to: *mut u8, bytes: [u8; N]) {
    // SAFETY: as promised; bytes need no alignment.
    unsafe { to.cast::<[u8; N]>().write(bytes) }
}
