//! The delta filter: each byte is XORed with the one a fixed distance before it in its block.
//!
//! What has not changed since the last row becomes zeros, however far back that row is. The encoder
//! applies it as it reads, through `source::Delta`.

use crate::simd::{Isa, Kernel};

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
pub(super) fn xor(bytes: &mut [u8], with: &[u8]) {
    for (byte, other) in bytes.iter_mut().zip(with) {
        *byte ^= other;
    }
}
