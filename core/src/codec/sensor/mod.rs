//! The sensor filter: each channel's steps from row to row, zigzag-coded and packed in eights.
//!
//! A channel is one element of the row, followed down the block. Floats are taken as the integers
//! with the same bits, which are near each other when the floats are. `docs/format.md` has the
//! layout.

mod channel;
mod decode;
mod encode;
#[cfg(test)]
mod tests;

pub(crate) use channel::Rows;
pub(crate) use decode::decode;
pub(crate) use encode::encode;

use super::choice::{Filtered, Method, Rules};
use super::probe::{self, Share, WHOLE};
use super::{Block, WELL_SHAPED, shaped_share};
use crate::ErrorKind;
use crate::simd::Level;
use crate::write_only::WriteOnly;

/// Rows wider than this are images or embeddings, and the filter is not tried on them.
const WIDEST_ROW: usize = 4096;

pub(super) struct Sensor;

impl Method for Sensor {
    // It walks a block once for each channel, so a block should stay in the cache.
    const RULES: Rules = Rules { block: (32 << 10, 256), splits_rows: false, has_distance: false };

    fn estimate(rows: &Block<'_>, scratch: &mut [u8]) -> Option<(Share, usize)> {
        if rows.row_bytes > WIDEST_ROW {
            return None;
        }
        let (encoded, sampled) = encode::estimate(rows.bytes, rows.element_size, rows.row_bytes);
        let (share, block) = (encoded * WHOLE / sampled, rows.sample());
        // It takes four bits for eight values that do not change, where LZ4 takes next to none.
        let wins = share < rows.geometry.worthwhile
            && (share < WHOLE / 128
                || share < shaped_share(block, &rows.geometry, block.len() / 4)
                    && (share < WELL_SHAPED / 4 || share < probe::general(block, scratch)));
        wins.then_some((share, 0))
    }

    fn encode(block: &Block<'_>, _: usize, output: &mut [u8]) -> Option<usize> {
        let Block { bytes, row_bytes, element_size, .. } = *block;
        let shorter = &mut output[..bytes.len() - 1];
        encode(Rows::contiguous(bytes, row_bytes), 0..row_bytes, element_size, shorter)
    }

    fn decode(input: &[u8], how: Filtered, output: &mut WriteOnly) -> Result<(), ErrorKind> {
        decode(Level::best(), input, how.element_size.into(), how.row_bytes, output)
    }
}

/// The steps that share a width.
const GROUP: usize = 8;

// A channel's first byte is one of these, or else the number of low bits that are 0 in every step.
/// Every value is the first.
const CONSTANT: u8 = 0x40;
/// Every step is the same.
const RAMP: u8 = 0x80;

/// Elements of up to this many bytes have their widths stored two to a byte.
const NIBBLE_SIZE: usize = 2;

/// The width that a nibble stands for. 15 stands for 16, and a width of 15 is never used.
const fn nibble_width(nibble: u8) -> u32 {
    if nibble == 15 { 16 } else { nibble as u32 }
}
