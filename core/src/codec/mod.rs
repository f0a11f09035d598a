//! Compresses and decompresses one block of a field: the filters, the LZ4 encoders, and the choice
//! among them.

mod auto;
mod choice;
mod delta;
#[cfg(any(feature = "std", test))]
pub(crate) mod entropy;
mod geometry;
pub(crate) mod image;
mod matcher;
pub(crate) mod numeric;
mod periods;
pub(crate) mod plane;
mod probe;
mod scan;
mod search;
pub(crate) mod sensor;
mod source;
#[cfg(test)]
mod tests;

pub(crate) use choice::{Among, Choice};
pub use choice::{FILTER_NAMES, Filter, Filtered};
pub(crate) use geometry::{Axes, Geometry};

use self::probe::{SITE, Share, WHOLE};
use self::source::Source;
use crate::lz4::sequences::Lengths;
use crate::lz4::{BlockSize, MAX_OFFSET, block};
use crate::schema::Field;
use crate::simd::Level;
use crate::write_only::WriteOnly;
use crate::{DType, ErrorKind};

const MAX_BLOCK: usize = BlockSize::MiB4.bytes();
/// A block that compresses to more than this share is stored uncompressed.
const WORTHWHILE: Share = WHOLE * 15 / 16;
/// The fast encoder is tried on frames whose estimated share, using only the shape's offsets, is
/// below this.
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
    /// `bytes` must not be empty. If the rows are flat, their shape is detected from the data.
    pub(crate) fn of(field: &Field<'_>, bytes: &'a [u8]) -> Self {
        let block = Self::new(field.dtype(), &field.row_shape(), bytes);
        block.with_found_shape().unwrap_or(block)
    }

    /// The same rows with their detected shape, if they are flat and one can be detected.
    pub(crate) fn with_found_shape(&self) -> Option<Self> {
        let axes = self.axes.found_in(self.bytes, self.dtype)?;
        Some(Self { axes, geometry: Geometry::of(self.dtype, &axes), ..*self })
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

    /// The part of a field that estimates look at.
    fn sample(&self) -> &'a [u8] {
        &self.bytes[..self.bytes.len().min(MAX_BLOCK)]
    }

    /// Its bytes in little-endian order, and the unused part of `output`. On a big-endian machine,
    /// the swapped bytes take up the end of `output`.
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

/// Converts elements of `size` bytes between native and little-endian order.
pub fn swap_if_big_endian(elements: &mut [u8], size: usize) {
    if cfg!(target_endian = "big") && size > 1 {
        elements.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
}

/// The bytes beyond a block's own length that [`compress`] needs in its output.
pub(crate) const fn slack(len: usize) -> usize {
    // lz4_flex requires this much, however little it writes.
    len / 10 + 20
}

/// Encodes `block` as LZ4 and returns the length, or `None` if it is better stored.
pub(crate) fn compress(block: &[u8], geometry: &Geometry, output: &mut [u8]) -> Option<usize> {
    let (len, is_large) = (block.len(), block.len() > MAX_OFFSET);
    let longest = (len as u64 * WORTHWHILE as u64 / WHOLE as u64) as usize;
    let is_probed = is_large || geometry.holds_frames(len, 2);
    let shaped = if is_probed { shaped_share(block, geometry, 1) } else { WHOLE };
    // If the shape's offsets do not help, lz4_flex is faster. But check for noise first, which it
    // would copy for nothing.
    if is_large && shaped >= WORTHWHILE && probe::has_near_repeats(block, output) {
        return general(block, output).filter(|&len| len <= longest);
    }
    let room = output.len().min(longest);
    encode(block, geometry, Lengths::Lz4, shaped < WELL_SHAPED, &mut output[..room])
}

/// Encodes `block` with lz4_flex. It is not inlined, so that its hash table is on the stack only
/// during the call.
#[inline(never)]
fn general(block: &[u8], output: &mut [u8]) -> Option<usize> {
    lz4_flex::block::compress_into(block, output).ok()
}

/// Writes the sequences of a block, or returns `None` if they do not fit.
///
/// Frames that may suit the shape's offsets go to the fast encoder first. If its output is large,
/// or has long runs of literals, the thorough encoder starts again.
fn encode(
    source: impl Source,
    geometry: &Geometry,
    lengths: Lengths,
    may_be_well_shaped: bool,
    output: &mut [u8],
) -> Option<usize> {
    let (level, len) = (Level::best(), source.len());
    if may_be_well_shaped && geometry.holds_frames(len, 2) {
        // The fast encoder does worst on the first frame, which matters more when there are few.
        let longest = if geometry.holds_frames(len, 8) { len / 7 } else { len / 16 };
        let room = output.len().min(2 * longest);
        let fast = matcher::Encode { source, geometry, lengths, output: &mut output[..room] };
        if let Some(fast) = level.run_in_own_frame(fast)
            && fast.len <= longest
            && fast.unexplained <= fast.len / 3
        {
            return Some(fast.len);
        }
    }
    level.run_in_own_frame(search::Encode { source, geometry, lengths, output })
}

/// Estimates the compressed share of `source` using only the shape's offsets. `care` multiplies the
/// number of samples.
fn shaped_share(source: impl Source, geometry: &Geometry, care: usize) -> Share {
    if source.len() < SITE {
        return WHOLE;
    }
    let sites = (care * (source.len() >> 14).clamp(24, 128)).min(source.len() / SITE);
    Level::best().run(probe::Shaped { source, geometry, sites })
}

/// Estimates the share to which [`compress`] would shrink `block`.
fn plain_share(block: &Block<'_>) -> Share {
    let share = probe::searched(block, 16, WHOLE);
    share.start().midpoint(*share.end())
}

/// Decodes sequences that must fill `output` exactly: LZ4's, or the delta filter's.
pub(crate) fn decompress<'o>(
    input: &[u8],
    lengths: Lengths,
    output: &'o mut WriteOnly,
) -> Result<&'o mut [u8], ErrorKind> {
    let len = output.len();
    match block::decode_new(Level::best(), input, lengths, output) {
        Ok(bytes) if bytes.len() == len => Ok(bytes),
        Ok(_) | Err(ErrorKind::OutputTooSmall { .. }) => Err(WRONG_LENGTH),
        Err(other) => Err(other),
    }
}

pub(crate) const WRONG_LENGTH: ErrorKind =
    ErrorKind::Corrupt("a block does not hold the rows that its packet says");
