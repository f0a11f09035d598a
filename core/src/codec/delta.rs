//! The delta filter: each byte is XORed with the one a fixed distance before it in its block.
//!
//! What has not changed since the last row becomes zeros, however far back that row is.

use super::source::Source;
use crate::simd::{Isa, Kernel};

/// A block seen through the filter. The encoder filters as it reads, and so needs no buffer.
#[derive(Clone, Copy)]
pub(super) struct Delta<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) distance: usize,
}

impl Source for Delta<'_> {
    #[inline(always)]
    fn len(self) -> usize {
        self.bytes.len()
    }

    #[inline(always)]
    fn load<const N: usize>(self, at: usize) -> [u8; N] {
        let mut bytes: [u8; N] = self.bytes.load(at);
        if let Some(earlier) = at.checked_sub(self.distance) {
            xor(&mut bytes, &self.bytes.load::<N>(earlier));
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
