//! Estimates, from a small sample, of what each way of encoding would leave of a block.

use super::geometry::OFFSETS;
use super::matcher::{SHORTEST, run_starts};
use super::source::{Source, WINDOW};
use crate::lz4::MAX_OFFSET;
use crate::simd::{Isa, Kernel};

/// Encoded bytes for every [`WHOLE`] bytes of input.
pub(super) type Share = usize;
pub(super) const WHOLE: Share = 1 << 12;

/// A token and an offset.
const SEQUENCE_BYTES: u32 = 3;

/// The share that the shape-aware encoder would leave, judged by windows from `from` on.
pub(super) struct Shaped<S> {
    pub(super) source: S,
    pub(super) offsets: [u16; OFFSETS],
    /// At least 1, and at least a window before the end.
    pub(super) from: usize,
    pub(super) windows: usize,
}

impl<S: Source> Kernel for Shaped<S> {
    type Output = Share;

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) -> Share {
        let Self { source, offsets, from, windows } = self;
        let mut bytes = 0;
        for sample in 0..windows {
            let at = from + scatter(sample, source.len() - WINDOW - from + 1);
            let window = source.load(at);
            let mut masks = [0; OFFSETS];
            for (mask, offset) in masks.iter_mut().zip(offsets) {
                if let Some(earlier) = at.checked_sub(offset.into()) {
                    *mask = isa.equal_mask(&window, &source.load(earlier));
                }
            }
            let starts = masks.into_iter().fold(0, |starts, mask| starts | run_starts(mask));
            let covered = (0..SHORTEST).fold(0, |covered, bit| covered | starts << bit);
            let whole = masks.contains(&u64::MAX);
            let sequences = if whole { 0 } else { (covered & !(covered << 1)).count_ones() };
            bytes += (covered.count_zeros() + SEQUENCE_BYTES * sequences) as usize;
        }
        bytes * (WHOLE / WINDOW) / windows
    }
}

/// Places below `len` that spread evenly and fall in step with no row length: the golden ratio's
/// multiples, modulo 1.
#[inline(always)]
pub(super) fn scatter(sample: usize, len: usize) -> usize {
    let fraction = (sample as u32 + 1).wrapping_mul(0x9e37_79b9);
    ((u64::from(fraction) * len as u64) >> 32) as usize
}

/// The bytes of each sample that a general encoder is tried on.
const SAMPLE: usize = 1024;

/// The share that lz4_flex would leave, judged by a few samples. `scratch` has room to encode one.
pub(super) fn general(block: &[u8], scratch: &mut [u8]) -> Share {
    let len = SAMPLE.min(block.len());
    let samples = (block.len() >> 18).clamp(1, 8);
    let encoded = (0..samples).map(|sample| {
        let from = scatter(sample, block.len() - len + 1);
        lz4_flex::block::compress_into(&block[from..][..len], scratch).unwrap_or(len)
    });
    encoded.sum::<usize>() * WHOLE / (samples * len)
}

/// Whether a place late in the block repeats something too far back for a sample to see.
pub(super) fn has_distant_repeat(block: &[u8]) -> bool {
    const NEEDLE: usize = 32;
    // Not the very end, where padding or a trailer would be.
    let block = &block[..block.len() - block.len() / 8];
    let Some((earlier, needle)) = block.split_last_chunk::<NEEDLE>() else { return false };
    // Padding or a run of one value says nothing about the rest.
    needle[..NEEDLE / 2] != needle[NEEDLE / 2..]
        && memchr::memmem::find(&earlier[earlier.len().saturating_sub(MAX_OFFSET)..], needle)
            .is_some()
}
