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
pub(crate) use encode::{encode, estimate};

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
