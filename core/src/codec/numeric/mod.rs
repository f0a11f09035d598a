//! The numeric filter: codes each channel as prediction residuals of the integers behind its
//! values.
//!
//! A channel is one element of the row, followed down the block. Its [`mapping`] turns integers
//! into values, such as counts into volts, and its [`predictor`] says which integer to expect. The
//! predictor's residuals are bit-packed as [`codes`], and so are the mapping's errors, called
//! **corrections**. So every value is restored bit for bit, whatever the encoder guessed. [`plan`]
//! and [`scale`] make those guesses from a sample. `docs/format.md` has the layout.
//!
//! On a host, what a kernel calls is inlined so that it is vectorised. On a microcontroller it is
//! not, to save flash.

mod bytes;
mod codes;
mod column;
mod decode;
mod encode;
mod estimate;
mod mapping;
#[cfg(test)]
mod model;
mod plan;
mod predictor;
mod scale;
#[cfg(test)]
mod tests;

pub(crate) use encode::{encode, encode_integers};

use super::Block;
use super::choice::{Filtered, Method, Rules};
use super::probe::Share;
use crate::ErrorKind;
use crate::simd::{Isa, Kernel, Level};
use crate::write_only::WriteOnly;

pub(super) struct Numeric;

impl Method for Numeric {
    // Every block has a new model for each channel, which takes many rows to pay for.
    const RULES: Rules = Rules { block: (32 << 10, 1024), splits_rows: false, has_distance: false };

    fn estimate(rows: &Block<'_>, _: &mut [u8]) -> Option<(Share, usize)> {
        // Leave pixels to the image filter.
        if rows.element_size == 1 && rows.axes.len() > 1 && rows.row_bytes > 4096 {
            return None;
        }
        let block = Self::RULES.block_bytes(rows.bytes.len() / rows.row_bytes, rows.row_bytes);
        Some((estimate::share(rows, block / rows.row_bytes)?, 0))
    }

    fn encode(block: &Block<'_>, _: usize, output: &mut [u8]) -> Option<usize> {
        let shorter = &mut output[..block.bytes.len() - 1];
        encode::encode_block(block.bytes, block.row_bytes, block.dtype, shorter)
    }

    fn decode(input: &[u8], how: Filtered, output: &mut WriteOnly) -> Result<(), ErrorKind> {
        decode::decode(Level::best(), input, how.element_size.into(), how.row_bytes, output)
    }
}

/// The number of rows that are coded together.
const GROUP: usize = 32;

/// A number for each row of a group. All arithmetic on them wraps.
type Group = [u64; GROUP];

/// The byte that starts each part of a channel. Those under `CORRECTIONS` start a list of codes.
mod tag {
    /// Plus the corrections' shift, which is under 64.
    pub(super) const CORRECTIONS: u8 = 0x80;
    pub(super) const MODEL: u8 = 0xc0;
    pub(super) const SCALE: u8 = 0xc1;
    pub(super) const FILL: u8 = 0xc2;
    pub(super) const HOLE_LIST: u8 = 0xc3;
    pub(super) const HOLE_MASK: u8 = 0xc4;
    pub(super) const PREDICTED_RUN: u8 = 0xc5;
    pub(super) const FILLED_RUN: u8 = 0xc6;
}

/// Runs `work` with its loops compiled for `level`. It must be marked `#[inline(always)]`.
#[inline(always)]
fn vectorised<T>(level: Level, work: impl FnOnce() -> T) -> T {
    struct Work<F>(F);

    impl<T, F: FnOnce() -> T> Kernel for Work<F> {
        type Output = T;

        #[inline(always)]
        fn run<I: Isa>(self, _: I) -> T {
            self.0()
        }
    }
    level.run(Work(work))
}

/// Turns 0, -1, 1, -2 into 0, 1, 2, 3.
#[inline(always)]
const fn zigzag(number: u64) -> u64 {
    number << 1 ^ (number >> 63).wrapping_neg()
}

#[inline(always)]
const fn unzigzag(code: u64) -> u64 {
    code >> 1 ^ (code & 1).wrapping_neg()
}

/// The bits that `code` needs.
#[inline(always)]
const fn width(code: u64) -> u32 {
    u64::BITS - code.leading_zeros()
}

/// A mask of the low `bits` bits, which are at most 64.
#[inline(always)]
const fn low_bits(bits: u32) -> u64 {
    !u64::MAX.unbounded_shl(bits)
}

/// The positions of the bits that are set, lowest first.
#[inline(always)]
fn positions(mut set: u32) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let position = (set != 0).then(|| set.trailing_zeros() as usize % GROUP);
        set &= set.wrapping_sub(1);
        position
    })
}
