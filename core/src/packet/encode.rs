//! One block of one field, ready to be encoded.

use core::fmt;

use crate::checksum::crc32;
use crate::codec::{self, Block, Choice, swap_if_big_endian};
use crate::lz4::descriptor::{STORED, WORD};

/// A block, and the filter to encode it with.
#[derive(Clone, Copy)]
pub(super) struct Plain<'a> {
    pub(super) block: Block<'a>,
    pub(super) choice: Choice,
}

/// The room that encoding blocks of `len` bytes in all needs, beyond `len`.
pub(super) const fn extra_room(len: usize, blocks: usize) -> usize {
    // LZ4 must see little-endian bytes, so a big-endian machine needs a place to swap them.
    let swapped = if cfg!(target_endian = "big") { len } else { 0 };
    (len / 10 + blocks * (WORD + codec::slack(0))).saturating_add(swapped)
}

impl Plain<'_> {
    /// The bytes of output that [`encode`](Self::encode) needs.
    pub(super) fn room(&self) -> usize {
        self.block.bytes.len() + extra_room(self.block.bytes.len(), 1)
    }

    /// Writes the block's size and its data. The data of a plain stored block is left to
    /// [`settle`](Self::settle), which then need not move it.
    pub(super) fn encode(&self, output: &mut [u8]) {
        let (word, data) = output[..self.room()].split_at_mut(WORD);
        let filtered = self.choice.encode(&self.block, data).map(|size| size as u32 | STORED);
        let size = filtered.or_else(|| {
            let (bytes, output) = self.block.little_endian(data)?;
            codec::compress(bytes, &self.block.geometry, output).map(|size| size as u32)
        });
        word.copy_from_slice(&size.unwrap_or(self.block.bytes.len() as u32 | STORED).to_le_bytes());
    }

    /// Puts the block that was encoded at `from` in its final place at `to`, adds it to `crc`, and
    /// returns its end.
    pub(super) fn settle(&self, output: &mut [u8], from: usize, to: usize, crc: &mut u32) -> usize {
        // Small enough that the second pass finds each piece in the cache.
        const PIECE: usize = 64 << 10;
        let word = u32::from_le_bytes(core::array::from_fn(|byte| output[from + byte]));
        let size = (word & !STORED) as usize;
        let is_plain = size == self.block.bytes.len();
        let written = if is_plain { WORD } else { WORD + size };
        if from != to {
            output.copy_within(from..from + written, to);
        }
        *crc = crc32(*crc, &output[to..to + written]);
        if is_plain {
            let pieces = output[to + WORD..][..size].chunks_mut(PIECE);
            for (place, piece) in pieces.zip(self.block.bytes.chunks(PIECE)) {
                if cfg!(target_endian = "big") {
                    place.copy_from_slice(piece);
                    swap_if_big_endian(place, self.block.element_size);
                    *crc = crc32(*crc, place);
                } else {
                    // In this order the wait for memory is hidden behind the checksum's arithmetic.
                    *crc = crc32(*crc, piece);
                    place.copy_from_slice(piece);
                }
            }
        }
        to + WORD + size
    }
}

/// The encoding of one block, which may run on any thread.
pub struct BlockJob<'a> {
    pub(super) plain: Plain<'a>,
    pub(super) output: &'a mut [u8],
}

impl BlockJob<'_> {
    /// Does the work.
    pub fn run(self) {
        self.plain.encode(self.output);
    }

    /// Marks the block as stored, so that the packet is sound even if the job is never run.
    pub(super) fn prepared(self) -> Self {
        let word = self.plain.block.bytes.len() as u32 | STORED;
        self.output[..WORD].copy_from_slice(&word.to_le_bytes());
        self
    }
}

impl fmt::Debug for BlockJob<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes to encode as {:?}", self.plain.block.bytes.len(), self.plain.choice)
    }
}
