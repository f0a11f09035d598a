//! The delta filter: each byte is XORed with the one a fixed distance before it in its block.
//!
//! Bytes that have not changed since the previous row become zeros, however far back that row is.
//! The result is coded as LZ4 sequences with varint lengths, because LZ4's own lengths cost a byte
//! per 255. Frames within LZ4's reach gain from the varints alone, so they get a distance past the
//! end of the block, which turns the XOR off.

#![allow(unsafe_code)]

use super::auto::PLENTY;
use super::choice::{Filtered, Method, Rules};
use super::geometry::MIN_FRAME_BYTES;
use super::probe::{self, Share, WHOLE};
use super::source::Source;
use super::{Block, WELL_SHAPED, decompress, encode, shaped_share, swap_if_big_endian};
use crate::ErrorKind;
use crate::lz4::MAX_OFFSET;
use crate::lz4::sequences::Lengths::Varints;
use crate::simd::{Isa, Kernel, Level};
use crate::write_only::WriteOnly;

/// Shorter rows are signals, which other filters suit better.
const MIN_ROW: usize = 256;

impl Method for Delta<'_> {
    const RULES: Rules = Rules { has_distance: true, ..Rules::USUAL };

    fn estimate(rows: &Block<'_>, scratch: &mut [u8]) -> Option<(Share, usize)> {
        let (bytes, row) = (rows.sample(), rows.row_bytes);
        let through = |distance| (careful_share(Delta { bytes, distance }, rows), distance);
        if row < MIN_ROW {
            return None;
        } else if row > MAX_OFFSET {
            let best = rows.geometry.far.into_iter().filter(|&far| far > 0).map(through).min();
            return best.filter(|&(share, _)| share <= shaped_share(bytes, &rows.geometry, 1));
        }
        let plain = careful_share(bytes, rows);
        if row >= MIN_FRAME_BYTES && (rows.element_size == 1 || rows.axes.len() > 1) {
            // A distance of a whole block XORs nothing, so the only gain is the varint lengths.
            let block = Self::RULES.block_bytes(rows.bytes.len() / row, row);
            // Sampling misses the hash table's matches, so in doubtful cases encode some rows.
            let share = if (PLENTY..WELL_SHAPED).contains(&plain) {
                let bytes = &bytes[..block.min((block / row / 4).max(8) * row)];
                let len = Self::encode(&Block { bytes, ..*rows }, block, scratch);
                len.map_or(WHOLE, |len| probe::share(len, bytes.len()))
            } else {
                plain
            };
            if share <= PLENTY {
                return Some((share, block));
            }
        }
        // LZ4 can already match the previous row, so the filter must be clearly better.
        Some(through(row)).filter(|&(share, _)| 5 * share < 4 * plain)
    }

    fn encode(block: &Block<'_>, distance: usize, output: &mut [u8]) -> Option<usize> {
        let (bytes, output) = block.little_endian(output)?;
        let room = output.len().min(bytes.len() - 1);
        let (geometry, output) = (&block.geometry, &mut output[..room]);
        match distance < bytes.len() {
            true => encode(Delta { bytes, distance }, &geometry.with_runs(), Varints, true, output),
            false => encode(bytes, geometry, Varints, true, output),
        }
    }

    fn decode(input: &[u8], how: Filtered, output: &mut WriteOnly) -> Result<(), ErrorKind> {
        let bytes = decompress(input, Varints, output)?;
        Level::best().run(Undo { bytes, distance: how.distance });
        swap_if_big_endian(bytes, how.element_size.into());
        Ok(())
    }
}

/// Estimates the compressed share of `source`, a sample of `rows`, using only the shape's offsets.
/// It takes more samples when the answer decides whether other filters are considered.
fn careful_share(source: impl Source, rows: &Block<'_>) -> Share {
    let share = |care| shaped_share(source, &rows.geometry, care);
    match share(1) {
        rough if (PLENTY * 2 / 3..WHOLE / 2).contains(&rough) => share(4),
        rough => rough,
    }
}

/// A block seen through the delta filter. It is filtered as it is read, and so needs no buffer.
#[derive(Clone, Copy)]
pub(super) struct Delta<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) distance: usize,
}

impl Source for Delta<'_> {
    #[inline(always)]
    fn unfiltered(&self) -> &[u8] {
        self.bytes
    }

    #[inline(always)]
    fn distance(self) -> Option<usize> {
        Some(self.distance)
    }

    #[inline(always)]
    unsafe fn load_unchecked<const N: usize>(self, at: usize) -> [u8; N] {
        // SAFETY: as promised.
        let mut bytes: [u8; N] = unsafe { self.bytes.load_unchecked(at) };
        if let Some(earlier) = at.checked_sub(self.distance) {
            // SAFETY: this range starts and ends no later than the one just loaded.
            xor(&mut bytes, &unsafe { self.bytes.load_unchecked::<N>(earlier) });
        } else if at + N > self.distance {
            bytes = self.load_across_start(at);
        }
        bytes
    }

    #[inline(always)]
    fn copy(self, at: usize, output: &mut [u8]) {
        self.bytes.copy(at, output);
        let unfiltered = self.distance.saturating_sub(at).min(output.len());
        xor(&mut output[unfiltered..], &self.bytes[at.saturating_sub(self.distance)..]);
    }
}

impl Delta<'_> {
    #[cold]
    fn load_across_start<const N: usize>(self, at: usize) -> [u8; N] {
        let mut bytes = [0; N];
        self.copy(at, &mut bytes);
        bytes
    }
}

/// Undoes the filter in place. The distance is not 0.
pub(super) struct Undo<'a> {
    pub(super) bytes: &'a mut [u8],
    pub(super) distance: usize,
}

impl Kernel for Undo<'_> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa>(self, _: I) {
        let (mut bytes, distance) = (self.bytes, self.distance);
        // Rows of one element are too short for the loop below.
        if matches!(distance, 1 | 2 | 4 | 8) {
            let done = undo_in_words(bytes.as_chunks_mut().0, distance);
            bytes = &mut bytes[done.saturating_sub(distance)..];
        }
        let mut rows = bytes.chunks_mut(distance);
        let Some(mut earlier) = rows.next() else { return };
        for row in rows {
            xor(row, earlier);
            earlier = row;
        }
    }
}

/// Undoes the filter a word at a time, for a distance that divides the word size. Returns the
/// number of bytes done.
#[inline(always)]
fn undo_in_words(words: &mut [[u8; 8]], distance: usize) -> usize {
    let bits = 8 * distance as u32;
    // Multiplying by this broadcasts one element to every lane of a word.
    let spread = u64::MAX / (u64::MAX >> (64 - bits));
    let mut carried = 0;
    for word in words.iter_mut() {
        let mut own = u64::from_le_bytes(*word);
        for shift in [bits, 2 * bits, 4 * bits] {
            own ^= own.unbounded_shl(shift);
        }
        *word = (own ^ carried).to_le_bytes();
        carried ^= (own >> (64 - bits)) * spread;
    }
    8 * words.len()
}

#[inline(always)]
fn xor(bytes: &mut [u8], with: &[u8]) {
    for (byte, other) in bytes.iter_mut().zip(with) {
        *byte ^= other;
    }
}
