//! Turns one block of a field into LZ4, and back: the filters, and the choice of encoder.

mod choice;
mod delta;
#[cfg(any(feature = "std", test))]
pub(crate) mod entropy;
mod geometry;
pub(crate) mod image;
mod matcher;
pub(crate) mod numeric;
pub(crate) mod plane;
mod probe;
pub(crate) mod sensor;
mod source;
#[cfg(test)]
mod tests;

pub(crate) use choice::{Among, Choice};
pub use choice::{FILTER_NAMES, Filter, Filtered};
pub(crate) use geometry::{Axes, Geometry};

use self::probe::{Share, WHOLE};
use self::source::{Source, WINDOW};
use crate::lz4::{BlockSize, block};
use crate::schema::Field;
use crate::simd::Level;
use crate::write_only::WriteOnly;
use crate::{DType, ErrorKind};

const LARGEST_BLOCK: usize = BlockSize::MiB4.bytes();
/// Below this share, the shape-aware encoder is used without a look at the general one.
const WELL_SHAPED: Share = WHOLE / 4;

/// Bytes of one field that are to be encoded, in this machine's byte order.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) geometry: Geometry,
    pub(crate) axes: Axes,
    pub(crate) dtype: DType,
    pub(crate) element_size: usize,
    pub(crate) row_bytes: usize,
    /// Where `bytes` start in their field. Only a part of a row starts inside one.
    pub(crate) start: usize,
}

impl<'a> Block<'a> {
    /// `bytes` are not empty.
    pub(crate) fn of(field: &Field<'_>, bytes: &'a [u8]) -> Self {
        Self::new(field.dtype(), &field.row_shape(), bytes)
    }

    /// `bytes` are rows of this shape, and are not empty.
    pub(crate) fn new(dtype: DType, row_shape: &[usize], bytes: &'a [u8]) -> Self {
        let (axes, element_size) = (Axes::of(row_shape), dtype.size());
        let row_bytes = element_size * axes.iter().product::<usize>();
        let geometry = Geometry::of(dtype, &axes);
        Self { bytes, geometry, axes, dtype, element_size, row_bytes, start: 0 }
    }

    /// Takes its first `len` bytes as a block of their own.
    pub(crate) fn split_off(&mut self, len: usize) -> Option<Self> {
        let first = Self { bytes: self.bytes.split_off(..len)?, ..*self };
        self.start += len;
        Some(first)
    }

    /// As much of a whole field as an estimate looks at.
    fn sample(&self) -> &'a [u8] {
        &self.bytes[..self.bytes.len().min(LARGEST_BLOCK)]
    }

    /// Its bytes as LZ4 must see them, and what is left of `output` if they had to be swapped there.
    pub(crate) fn little_endian<'o>(
        &'o self,
        output: &'o mut [u8],
    ) -> Option<(&'o [u8], &'o mut [u8])> {
        if cfg!(target_endian = "little") || self.element_size == 1 {
            return Some((self.bytes, output));
        }
        let (output, swapped) = output.split_at_mut(output.len().checked_sub(self.bytes.len())?);
        swapped.copy_from_slice(self.bytes);
        swap_if_big_endian(swapped, self.element_size);
        Some((swapped, output))
    }
}

/// Turns elements of `size` bytes from this machine's order to little-endian, or back.
pub(crate) fn swap_if_big_endian(elements: &mut [u8], size: usize) {
    if cfg!(target_endian = "big") && size > 1 {
        elements.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
}

/// The bytes beyond a block's own length that [`compress`] needs in its output.
pub(crate) const fn slack(len: usize) -> usize {
    // What lz4_flex asks for, whatever it goes on to write.
    len / 10 + 20
}

/// Encodes `block` as LZ4 and returns the length, or `None` if it is better stored.
pub(crate) fn compress(block: &[u8], geometry: &Geometry, output: &mut [u8]) -> Option<usize> {
    let worth = geometry.worthwhile;
    let general = |output: &mut [u8]| {
        let len = lz4_flex::block::compress_into(block, output).ok();
        len.filter(|&len| len < block.len())
    };
    if block.len() <= WINDOW {
        return compress_shaped::<false>(block, geometry, output);
    }
    let shaped = shaped_share(block, geometry, block.len() / 4);
    if shaped < WELL_SHAPED {
        return compress_shaped::<false>(block, geometry, output);
    }
    let unshaped = probe::general(block, output);
    if shaped < unshaped.min(worth) {
        compress_shaped::<false>(block, geometry, output)
    } else if unshaped < worth || probe::has_distant_repeat(block) {
        general(output)
    } else {
        None
    }
}

/// The share that [`compress`] would leave of `rows`.
fn plain_share(rows: &Block<'_>, scratch: &mut [u8]) -> Share {
    let block = rows.sample();
    let shaped = shaped_share(block, &rows.geometry, block.len() / 4);
    if shaped < WELL_SHAPED / 4 { shaped } else { shaped.min(probe::general(block, scratch)) }
}

/// Runs the shape-aware encoder. `None` if the result is no shorter, or does not fit.
fn compress_shaped<const VARINTS: bool>(
    source: impl Source,
    geometry: &Geometry,
    output: &mut [u8],
) -> Option<usize> {
    let room = output.len().min(source.len().saturating_sub(1));
    let (offsets, output) = (geometry.offsets, &mut output[..room]);
    Level::best().run(matcher::Encode::<_, VARINTS> { source, offsets, output })
}

/// The share that the shape-aware encoder would leave of the bytes from about `from` on.
fn shaped_share(source: impl Source, geometry: &Geometry, from: usize) -> Share {
    if source.len() <= WINDOW {
        return WHOLE;
    }
    let from = from.clamp(1, source.len() - WINDOW);
    let windows = (source.len() >> 14).clamp(16, 256).min(source.len() / WINDOW);
    Level::best().run(probe::Shaped { source, offsets: geometry.offsets, from, windows })
}

/// Decodes sequences that must fill `output` exactly: LZ4's, or with `VARINTS` the delta filter's.
pub(crate) fn decompress<'o, const VARINTS: bool>(
    input: &[u8],
    output: &'o mut WriteOnly,
) -> Result<&'o mut [u8], ErrorKind> {
    let len = output.len();
    match block::decode_new::<VARINTS>(Level::best(), input, output) {
        Ok(bytes) if bytes.len() == len => Ok(bytes),
        Ok(_) | Err(ErrorKind::OutputTooSmall { .. }) => Err(WRONG_LENGTH),
        Err(other) => Err(other),
    }
}

pub(crate) const WRONG_LENGTH: ErrorKind =
    ErrorKind::Corrupt("a block does not hold the rows that its packet says");
