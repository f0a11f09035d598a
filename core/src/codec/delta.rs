//! The delta filter: each byte is XORed with the one a fixed distance before it in its block.
//!
//! What has not changed since the last row becomes zeros, however far back that row is. LZ4 would
//! spend a byte on every 255 of them, so the result is sequences that have varints for lengths.

#![allow(unsafe_code)]

use super::choice::{Filtered, Method, Rules};
use super::probe::Share;
use super::source::Source;
use super::{Block, compress_shaped, decompress, shaped_share, swap_if_big_endian};
use crate::ErrorKind;
use crate::simd::{Isa, Kernel, Level};
use crate::write_only::WriteOnly;

impl Method for Delta<'_> {
    const RULES: Rules = Rules { has_distance: true, ..Rules::USUAL };

    fn estimate(rows: &Block<'_>, _: &mut [u8]) -> Option<(Share, usize)> {
        let (bytes, geometry, row) = (rows.sample(), &rows.geometry, rows.row_bytes);
        let far = geometry.far.into_iter().filter(|&distance| distance > 0);
        far.map(|distance| (shaped_share(Delta { bytes, distance }, geometry, row), distance))
            .min_by_key(|&(share, _)| share)
            .filter(|&(share, _)| share < geometry.worthwhile)
            .filter(|&(share, _)| share <= shaped_share(bytes, geometry, row))
    }

    fn encode(block: &Block<'_>, distance: usize, output: &mut [u8]) -> Option<usize> {
        let (bytes, output) = block.little_endian(output)?;
        compress_shaped::<true>(Delta { bytes, distance }, &block.geometry, output)
    }

    fn decode(input: &[u8], how: Filtered, output: &mut WriteOnly) -> Result<(), ErrorKind> {
        let bytes = decompress::<true>(input, output)?;
        Level::best().run(Undo { bytes, distance: how.distance });
        swap_if_big_endian(bytes, how.element_size.into());
        Ok(())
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
            // SAFETY: these start and end no later than those.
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
        let mut rows = self.bytes.chunks_mut(self.distance);
        let Some(mut earlier) = rows.next() else { return };
        for row in rows {
            xor(row, earlier);
            earlier = row;
        }
    }
}

#[inline(always)]
fn xor(bytes: &mut [u8], with: &[u8]) {
    for (byte, other) in bytes.iter_mut().zip(with) {
        *byte ^= other;
    }
}
