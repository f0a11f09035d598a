//! The sensor filter: each channel's row-to-row differences, or **steps**, zigzag-coded and
//! bit-packed in groups of eight.
//!
//! A channel is one element of the row, followed down the block. Floats are treated as the integers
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

use super::Block;
use super::choice::{Filtered, Method, Rules};
use super::probe::{Share, WHOLE};
use crate::ErrorKind;
use crate::simd::Level;
use crate::write_only::WriteOnly;

pub(super) struct Sensor;

impl Method for Sensor {
    // It walks a block once for each channel, so a block should stay in the cache.
    const RULES: Rules = Rules { block: (32 << 10, 256), splits_rows: false, has_distance: false };

    fn estimate(rows: &Block<'_>, _: &mut [u8]) -> Option<(Share, usize)> {
        let Block { bytes, element_size, row_bytes, .. } = *rows;
        // A long signal may change on the way, so each of its parts is sampled.
        let count = bytes.len() / row_bytes;
        let parts = bytes
            .chunks(count.div_ceil((count / 512).min(bytes.len() >> 13).clamp(1, 8)) * row_bytes);
        let estimates = parts.map(|part| encode::estimate(part, element_size, row_bytes));
        let (encoded, sampled) =
            estimates.fold((0, 0), |sum, part| (sum.0 + part.0, sum.1 + part.1));
        Some((encoded * WHOLE / sampled, 0))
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
