//! A log: paged bytes, addressed by positions that only increase.

use core::ops::Range;

use crate::codec::plane;
use crate::write_only::Byte;

/// A run of bytes in pages, with no gap between them. Only positions that it holds are asked for.
pub trait Log {
    /// The bytes from `at` to the end of their page.
    fn tail(&self, at: u64) -> &[u8];

    /// The same, mutably.
    fn tail_mut(&mut self, at: u64) -> &mut [u8];

    /// The `len` bytes from `at`, page by page.
    #[inline]
    fn pieces(&self, mut at: u64, mut len: usize) -> impl Iterator<Item = &[u8]> {
        core::iter::from_fn(move || {
            let tail = (len > 0).then(|| self.tail(at)).filter(|tail| !tail.is_empty())?;
            let piece = &tail[..len.min(tail.len())];
            (at, len) = (at + piece.len() as u64, len - piece.len());
            Some(piece)
        })
    }

    /// The `len` bytes from `at`, which are copied to `spill` if they are on several pages.
    #[inline]
    fn joined<'a>(&'a self, at: u64, len: usize, spill: &'a mut [u8]) -> &'a [u8] {
        (self.tail(at).get(..len))
            .unwrap_or_else(|| u8::write_only(&mut spill[..len]).gather(self.pieces(at, len)))
    }
}

/// A log that only grows at its end, so that a copy elsewhere needs only the new bytes.
#[derive(Clone, Debug)]
pub struct Mirrored {
    /// No other log of this process has the same.
    pub id: u64,
    /// The positions that it holds. Neither end ever goes back.
    pub held: Range<u64>,
    /// No plane in it is longer, with its header.
    pub longest: usize,
}

/// The log of a plan that has none.
impl Log for () {
    fn tail(&self, _: u64) -> &[u8] {
        &[]
    }

    fn tail_mut(&mut self, _: u64) -> &mut [u8] {
        &mut []
    }
}

/// Operations on a log that only the core uses.
pub(crate) trait LogExt: Log {
    #[inline]
    fn array<const N: usize>(&self, at: u64) -> [u8; N] {
        self.tail(at).first_chunk().copied().unwrap_or_else(|| {
            let mut bytes = [0; N];
            self.joined(at, N, &mut bytes);
            bytes
        })
    }

    #[inline]
    fn write(&mut self, mut at: u64, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let place = self.tail_mut(at);
            let (piece, rest) = bytes.split_at(bytes.len().min(place.len()));
            place[..piece.len()].copy_from_slice(piece);
            (at, bytes) = (at + piece.len() as u64, rest);
        }
    }

    /// Hints that up to `len` bytes from `at` will soon be read.
    fn prefetch(&self, at: u64, len: usize) {
        let tail = self.tail(at);
        plane::prefetch(&tail[..len.min(tail.len())]);
    }
}

impl<L: Log> LogExt for L {}
