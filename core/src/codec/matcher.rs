//! The shape-aware LZ4 encoder.
//!
//! A window of 64 bytes is compared with the bytes at each of a few offsets, which gives one bit
//! mask per offset. The first position where any mask has four bits in a row starts a match, and
//! the offset that runs longest from there is taken.
//!
//! One more offset comes from a small table of the places where earlier matches ended. Those are
//! the edges of whatever moves, so it finds a sprite again wherever it is drawn next.

use core::hint::select_unpredictable;

use super::geometry::OFFSETS;
use super::source::{Source, WINDOW};
use crate::lz4::MIN_MATCH;
use crate::lz4::sequences::{LAST_LITERALS, NO_MATCH_ZONE, SequenceWriter};
use crate::simd::{Isa, Kernel};

/// The shortest block that has a window to compare.
pub(super) const MIN_LEN: usize = WINDOW + 1;

const CANDIDATES: usize = OFFSETS + 1;

/// Encodes a block of [`MIN_LEN`] bytes or more, and gives its length if it fits the output.
pub(super) struct Encode<'a, S, const TABLE: usize> {
    pub(super) source: S,
    pub(super) offsets: [u16; OFFSETS],
    pub(super) output: &'a mut [u8],
}

impl<S: Source, const TABLE: usize> Kernel for Encode<'_, S, TABLE> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) -> Option<usize> {
        let Self { source, offsets, output } = self;
        let scan = Scan { isa, source, last_window: source.len() - WINDOW };
        let mut writer = SequenceWriter::new(output);
        // Low 16 bits of positions: their differences are offsets, and always in reach.
        let mut table = [0u16; TABLE];
        let (mut anchor, mut at) = (0, 1);
        while at < source.len() - NO_MATCH_ZONE {
            let slot = &mut table[hash(source.load(at)) % TABLE];
            let seen = (at as u16).wrapping_sub(core::mem::replace(slot, at as u16));
            let base = at.min(scan.last_window);
            let mut candidates = [seen as usize; CANDIDATES];
            for k in 0..CANDIDATES {
                let offset = if k < OFFSETS { offsets[k] } else { seen } as usize;
                candidates[k] = select_unpredictable(offset.wrapping_sub(1) < base, offset, 1);
            }
            let masks = scan.masks(at, &candidates);
            let starts = run_starts(&masks);
            if starts == 0 {
                at += WINDOW - (MIN_MATCH - 1);
                continue;
            }
            let skipped = starts.trailing_zeros() as usize;
            let start = at + skipped;
            if start >= source.len() - NO_MATCH_ZONE {
                break;
            }
            let (end, offset) =
                scan.longest(start, base + WINDOW, masks.map(|m| m >> skipped), &candidates);
            at = end.min(source.len() - LAST_LITERALS);
            write_sequence(&mut writer, source, anchor..start, offset as u16, at - start)?;
            anchor = at;
        }
        source.copy(anchor, writer.literals(source.len() - anchor, 0)?);
        Some(writer.len())
    }
}

#[derive(Clone, Copy)]
struct Scan<I, S> {
    isa: I,
    source: S,
    last_window: usize,
}

impl<I: Isa, S: Source> Scan<I, S> {
    /// For each offset, bit `i` says that byte `at + i` repeats. Bits past the block's end are 0.
    #[inline(always)]
    fn masks<const N: usize>(self, at: usize, offsets: &[usize; N]) -> [u64; N] {
        let base = at.min(self.last_window);
        let window = self.source.load(base);
        let mut masks = [0; N];
        for k in 0..N {
            let mask = self.isa.equal_mask(&window, &self.source.load(base - offsets[k]));
            masks[k] = mask >> (at - base);
        }
        masks
    }

    /// The end and the offset of the longest match from `start`. `masks` reach to `known`.
    #[inline(always)]
    fn longest(
        self,
        mut at: usize,
        mut known: usize,
        mut masks: [u64; CANDIDATES],
        offsets: &[usize; CANDIDATES],
    ) -> (usize, usize) {
        loop {
            let mut best = 0;
            for k in 0..CANDIDATES {
                best = best.max((masks[k].trailing_ones() as usize) << 16 | offsets[k]);
            }
            let (end, offset) = (at + (best >> 16), best & 0xffff);
            if end < known || end == self.source.len() {
                return (end, offset);
            }
            let next = self.masks(known, offsets);
            for k in 0..CANDIDATES {
                let alive = masks[k].trailing_ones() as usize == known - at;
                masks[k] = select_unpredictable(alive, next[k], 0);
            }
            (at, known) = (known, (known + WINDOW).min(self.source.len()));
            if masks.iter().all(|&m| m == 0) {
                return (end, offset);
            }
        }
    }
}

/// Bit `i` says that some mask has bits `i` to `i + 3` set.
#[inline(always)]
pub(super) fn run_starts(masks: &[u64]) -> u64 {
    let mut starts = 0;
    for mask in masks {
        let pairs = mask & mask >> 1;
        starts |= pairs & pairs >> 2;
    }
    starts
}

#[inline(always)]
fn hash(bytes: [u8; 8]) -> usize {
    (u64::from_le_bytes(bytes).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize
}

#[inline(always)]
fn write_sequence(
    writer: &mut SequenceWriter<'_>,
    source: impl Source,
    literals: core::ops::Range<usize>,
    offset: u16,
    match_len: usize,
) -> Option<()> {
    let (from, count) = (literals.start, literals.end - literals.start);
    if from + 16 <= source.len() && writer.short(&source.load(from), count, offset, match_len) {
        return Some(());
    }
    source.copy(from, writer.literals(count, match_len)?);
    writer.end(offset, match_len)
}
