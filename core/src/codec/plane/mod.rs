//! Codes one plane of a row, such as one frame of a stack, so that it decodes without its neighbours.
//!
//! This is for the replay buffer alone. A saved buffer's rows depend on nothing here.
//! Its hints depend on the decoders, the order of channels, and the exact output of [`patch::encode`].

mod chained;
pub(crate) mod channels;
pub mod patch;

use super::choice::Method;
use super::image::Image;
use super::probe::WHOLE;
use super::{Axes, Block, Filter, Filtered, Geometry};
use crate::plan::Coding;
use crate::{DType, simd};

/// The codecs of packets, LZ4 and the image filter, for planes of one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Codec {
    dtype: DType,
    axes: Axes,
    geometry: Geometry,
}

impl Codec {
    /// For planes of this shape, which are not empty.
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        // A plane is coded alone, so for LZ4 its lines take the place of a block's rows.
        let mut line = shape.iter();
        line.find(|&&len| len > 1);
        Self { dtype, axes: Axes::of(shape), geometry: Geometry::of(dtype, line.as_slice()) }
    }

    /// The bytes of output that [`compress`](Self::compress) needs for a plane of `len` bytes.
    pub const fn bound(len: usize) -> usize {
        len.saturating_add(super::slack(len))
    }

    /// The coding of an LZ4 block. It has a plane's bytes in this machine's order.
    pub const LZ4: Coding = Coding::Lz4 { element_size: 1 };

    /// The coding of a block of the image filter.
    pub const fn image(element_size: u8) -> Coding {
        Coding::Filtered(Filtered {
            filter: Filter::Image,
            element_size,
            row_bytes: 0,
            distance: 0,
        })
    }

    /// The size of a plane's elements in bytes.
    pub const fn element_size(&self) -> u8 {
        self.dtype.size() as u8
    }

    /// Encodes `plane` with LZ4 or the image filter, whichever is better, and returns the coding
    /// and the length. `None` if that exceeds `longest` bytes. A flat plane's shape is detected
    /// from its data.
    pub fn compress(
        &self,
        plane: &[u8],
        longest: usize,
        output: &mut [u8],
    ) -> Option<(Coding, usize)> {
        let found = self.axes.found_in(plane, self.dtype).map(|axes| Self::new(self.dtype, &axes));
        let codec = found.as_ref().unwrap_or(self);
        let block =
            Block { geometry: codec.geometry, ..Block::new(self.dtype, &codec.axes, plane) };
        let bytes = |share: usize| (plane.len() as u64 * share as u64 / WHOLE as u64) as usize;
        // The image filter seldom gets below 1/12, though game frames' patches often do, so skip it
        // if that is the size to beat.
        let estimate = (longest > plane.len() / 12).then(|| Image::estimate(&block, output));
        let image = estimate.flatten().filter(|&(share, _)| share < super::WORTHWHILE);
        let image = image.map(|(share, _)| bytes(share)).filter(|&len| len <= longest);
        // On a camera's frames, LZ4 would take several times as long as the filter, for nothing.
        if image.is_none_or(|len| len > bytes(super::plain_share(&block)) / 2)
            && let Some(len) = codec.lz4(plane, image.unwrap_or(longest), output)
        {
            return Some((Self::LZ4, len));
        }
        let len = image.and_then(|_| Image::encode(&block, 0, output))?;
        (len <= longest).then_some((Self::image(self.element_size()), len))
    }

    /// Encodes `plane` as LZ4, or returns `None` if that exceeds `longest` bytes.
    fn lz4(&self, plane: &[u8], longest: usize, output: &mut [u8]) -> Option<usize> {
        let fast = super::compress(plane, &self.geometry, output)?;
        // The slower encoder is worth running only if the block is a sizeable fraction of the
        // frame, and may end up short enough to keep.
        if !(plane.len() / 16..=(longest + longest / 4).min(plane.len() / 2)).contains(&fast) {
            return Some(fast).filter(|&len| len <= longest);
        }
        chained::compress(plane, &mut output[..longest.min(fast)]).or_else(|| {
            (fast <= longest).then(|| super::compress(plane, &self.geometry, output))?
        })
    }
}

/// Hints that `bytes` will soon be read.
#[inline]
pub(crate) fn prefetch(bytes: &[u8]) {
    const CACHE_LINE: usize = 64;
    bytes.iter().step_by(CACHE_LINE).chain(bytes.last()).for_each(|byte| simd::prefetch(byte));
}
