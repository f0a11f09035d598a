//! A patch turns a key frame into a plane that is much like it.
//!
//! It is a list of runs of new bytes. Each starts with two bytes: the bytes skipped since the last
//! run in the upper 12 bits, and its length less one in the lower 4. These are an LZ4 block's
//! sequences with the offset left out, since every match is with the same place in the key. So the
//! key is copied whole, and only what has changed is decoded.

use crate::ErrorKind;
use crate::codec::source::WINDOW;
use crate::simd::{Isa, Kernel, Level};

const TOKEN: usize = 2;
const MAX_RUN: usize = 16;
const MAX_SKIP: usize = 4095;

/// Estimates the length of the patch from `key` to `plane`. It stops early once that exceeds
/// `limit`.
pub fn estimate(key: &[u8], plane: &[u8], limit: usize) -> usize {
    Level::best().run(Estimate { key, plane, limit })
}

/// Writes the patch from `key` to `plane`, which is as long. Returns its length if it fits `output`.
///
/// Its output is frozen: `docs/stored.md` specifies it, and saved buffers store only its length.
pub fn encode(key: &[u8], plane: &[u8], output: &mut [u8]) -> Option<usize> {
    Level::best().run(Encode { key, plane, output })
}

/// Turns a copy of the key into the plane.
pub fn apply(mut patch: &[u8], plane: &mut [u8]) -> Result<(), ErrorKind> {
    const BROKEN: ErrorKind = ErrorKind::Corrupt("a patch does not fit its plane");
    /// A slice of this masks any number of leading bytes.
    static MASKS: [[u8; MAX_RUN]; 2] = [[0xff; MAX_RUN], [0; MAX_RUN]];
    let mut at = 0;
    while let Some((token, rest)) = patch.split_first_chunk() {
        let token = usize::from(u16::from_le_bytes(*token));
        let len = token % MAX_RUN + 1;
        at += token / MAX_RUN;
        let place = plane.get_mut(at..).ok_or(BROKEN)?;
        // Lengths are hard to predict, so a run is blended in as one vector.
        if let (Some(old), Some(new)) =
            (place.first_chunk_mut::<MAX_RUN>(), rest.first_chunk::<MAX_RUN>())
        {
            let mask = &MASKS.as_flattened()[MAX_RUN - len..][..MAX_RUN];
            *old = core::array::from_fn(|i| new[i] & mask[i] | old[i] & !mask[i]);
        } else {
            place.get_mut(..len).ok_or(BROKEN)?.copy_from_slice(rest.get(..len).ok_or(BROKEN)?);
        }
        (at, patch) = (at + len, &rest[len..]);
    }
    if patch.is_empty() { Ok(()) } else { Err(BROKEN) }
}

/// Calls `each` with a mask of the bytes that differ in each window, until it returns `None`.
#[inline(always)]
fn differences(
    isa: impl Isa,
    key: &[u8],
    plane: &[u8],
    mut each: impl FnMut(usize, u64) -> Option<()>,
) -> Option<()> {
    let ((keys, key_rest), (windows, rest)) = (key.as_chunks(), plane.as_chunks::<WINDOW>());
    for (number, (key, window)) in keys.iter().zip(windows).enumerate() {
        each(number * WINDOW, !isa.equal_mask(key, window))?;
    }
    let last = match (key.last_chunk(), plane.last_chunk()) {
        _ if rest.is_empty() => 0,
        (Some(key), Some(window)) => !isa.equal_mask(key, window) >> (WINDOW - rest.len()),
        _ => key_rest.iter().zip(rest).rev().fold(0, |mask, (a, b)| mask << 1 | u64::from(a != b)),
    };
    each(plane.len() - rest.len(), last)
}

struct Estimate<'a> {
    key: &'a [u8],
    plane: &'a [u8],
    limit: usize,
}

impl Kernel for Estimate<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) -> usize {
        let mut len = 0;
        differences(
            isa,
            self.key,
            self.plane,
            #[inline(always)]
            |_, mask| {
                let runs = (mask & !(mask << 1)).count_ones() as usize;
                len += mask.count_ones() as usize + TOKEN * runs;
                (len <= self.limit).then_some(())
            },
        );
        len
    }
}

struct Encode<'a> {
    key: &'a [u8],
    plane: &'a [u8],
    output: &'a mut [u8],
}

impl Kernel for Encode<'_> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) -> Option<usize> {
        let mut runs = Runs { plane: self.plane, output: self.output, len: 0, done: 0 };
        let (mut start, mut end) = (0, 0);
        differences(
            isa,
            self.key,
            self.plane,
            #[inline(always)]
            |window, mut mask| {
                while mask != 0 {
                    let skip = mask.trailing_zeros();
                    let at = window + skip as usize;
                    // A gap no longer than a token is cheaper to copy than to skip.
                    if at > end + TOKEN || start == end {
                        runs.write(start, end)?;
                        start = at;
                    }
                    end = at + (mask >> skip).trailing_ones() as usize;
                    mask &= mask.wrapping_add(1 << skip);
                }
                Some(())
            },
        )?;
        runs.write(start, end)?;
        Some(runs.len)
    }
}

/// Writes runs of a plane's bytes, in order.
struct Runs<'a> {
    plane: &'a [u8],
    output: &'a mut [u8],
    len: usize,
    /// The end of the last run.
    done: usize,
}

impl Runs<'_> {
    #[inline(always)]
    fn write(&mut self, start: usize, end: usize) -> Option<()> {
        while self.done < end {
            let skip = start.saturating_sub(self.done).min(MAX_SKIP);
            let from = self.done + skip;
            // A longer skip is broken by a run of one byte.
            let len = if from < start { 1 } else { (end - from).min(MAX_RUN) };
            let place = self.output.get_mut(self.len..self.len + TOKEN + len)?;
            place[..TOKEN].copy_from_slice(&((skip * MAX_RUN + len - 1) as u16).to_le_bytes());
            place[TOKEN..].copy_from_slice(&self.plane[from..from + len]);
            (self.len, self.done) = (self.len + TOKEN + len, from + len);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::{vec, vec::Vec};

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn every_instruction_set_writes_the_same_patch_and_it_gives_the_plane() {
        let mut rng = SmallRng::seed_from_u64(1);
        for round in 0..600 {
            let len = rng.random_range(1..if round % 3 == 0 { 14_000 } else { 200 });
            let key: Vec<u8> = (0..len).map(|_| rng.random()).collect();
            let mut plane = key.clone();
            for _ in 0..rng.random_range(0..8) {
                let (at, run) = (rng.random_range(0..len), rng.random_range(1..80));
                plane[at..].iter_mut().take(run).for_each(|byte| *byte ^= rng.random_range(0..3));
            }
            let mut patch = vec![0; 2 * len + TOKEN];
            let written = encode(&key, &plane, &mut patch).unwrap();
            patch.truncate(written);
            for level in Level::available() {
                let (key, plane, output) = (&key[..], &plane[..], &mut vec![0; written][..]);
                assert_eq!(level.run(Encode { key, plane, output }), Some(written));
                assert_eq!(output, patch);
                let guess = level.run(Estimate { key, plane, limit: usize::MAX });
                assert_eq!(guess, estimate(key, plane, usize::MAX));
                assert!(written == 0 || encode(key, plane, &mut output[1..]).is_none());
            }
            let mut decoded = key;
            apply(&patch, &mut decoded).unwrap();
            assert_eq!(decoded, plane);
        }
    }

    #[test]
    fn a_patch_that_is_cut_or_runs_past_its_plane_is_refused() {
        for patch in [&[0x00][..], &[0x01, 0, 7], &[0x40, 0, 7], &[0x31, 0, 7, 7], &[0, 0xff, 7]] {
            assert!(apply(patch, &mut [0; 4]).is_err(), "{patch:?}");
        }
    }
}
