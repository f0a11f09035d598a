//! The image filter: each line's prediction residuals, bit-packed in groups of 16.
//!
//! A line is predicted from the line above, from an earlier frame, or from both, by plain vector
//! arithmetic on the bytes in place. Green is then subtracted from red and blue. Each group may
//! also be coded as pixel-to-pixel differences, which one prefix sum undoes. `docs/format.md` has
//! the layout.

mod decode;
mod encode;
mod estimate;
mod layout;
mod line_encoder;
mod lines;
#[cfg(test)]
pub(crate) mod model;
mod scalar;
#[cfg(test)]
pub(crate) mod tests;
mod units;

#[cfg(any(feature = "std", test))]
pub(crate) use decode::Sections;
pub(crate) use decode::decode;
pub(crate) use encode::encode;
pub(crate) use layout::ImageLayout;
pub(crate) use scalar::encode as encode_scalar;

use super::choice::{Filtered, Method, Rules};
use super::probe::Share;
use super::{Axes, Block, MAX_BLOCK};
use crate::ErrorKind;
use crate::schema::Field;
use crate::write_only::WriteOnly;

/// Rows of fewer elements are not tried as images, and flat rows need more.
const MIN_ELEMENTS: usize = 128;
const MIN_FLAT_ELEMENTS: usize = 256;

pub(super) struct Image;

impl Method for Image {
    const RULES: Rules = Rules::USUAL;
    const NEEDS_TWO_ROWS: bool = false;

    fn block_bytes(field: &Field<'_>, rows: usize) -> usize {
        let row = field.row_bytes();
        let layout = || ImageLayout::of(field.dtype().size(), &Axes::of(&field.row_shape()));
        let part = if row > MAX_BLOCK { layout().and_then(part_bytes) } else { None };
        part.unwrap_or_else(|| Self::RULES.block_bytes(rows, row))
    }

    fn estimate(rows: &Block<'_>, _: &mut [u8]) -> Option<(Share, usize)> {
        let Block { bytes, element_size, row_bytes, .. } = *rows;
        let (elements, is_flat) = (row_bytes / element_size, rows.axes.len() < 2);
        if elements < MIN_ELEMENTS
            || is_flat && (elements < MIN_FLAT_ELEMENTS || rows.dtype.is_float())
        {
            return None;
        }
        let layout = ImageLayout::of(element_size, &rows.axes)?;
        // Estimate from one block in the middle of the field.
        let count = bytes.len() / row_bytes;
        let (start, len) = if row_bytes > MAX_BLOCK {
            let len = part_bytes(layout)?;
            (count / 2 * row_bytes + row_bytes / len / 2 * len, len)
        } else {
            let len = Self::RULES.block_bytes(count, row_bytes);
            (bytes.len() / len / 2 * len, len)
        };
        let block = &bytes[start..][..len];
        Some((estimate::estimate(block, &layout.fitted(block, row_bytes))?, 0))
    }

    fn encode(block: &Block<'_>, _: usize, output: &mut [u8]) -> Option<usize> {
        let layout = ImageLayout::of(block.element_size, &block.axes)?;
        encode(block.bytes, &layout.fitted(block.bytes, block.row_bytes), output)
    }

    fn decode(input: &[u8], how: Filtered, output: &mut WriteOnly) -> Result<(), ErrorKind> {
        decode(input, how.element_size.into(), output)
    }
}

/// The size of the parts into which a row that exceeds a block is split. Parts are whole frames if
/// one fits, or else whole channels, which then predict each other, or else an even number of
/// lines.
fn part_bytes(layout: ImageLayout) -> Option<usize> {
    let whole =
        [layout.frame_bytes(), layout.channel_bytes()].into_iter().find(|&len| len <= MAX_BLOCK);
    match whole {
        Some(len) => Some(MAX_BLOCK / len * len),
        None => Some(2 * layout.stride())
            .filter(|&lines| lines <= MAX_BLOCK)
            .map(|lines| (Image::RULES.block.0 / lines).max(1) * lines),
    }
}
