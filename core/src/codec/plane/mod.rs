//! Codes one plane of a row, such as one frame of a stack, so that it decodes without its neighbours.
//!
//! This is for the replay buffer alone. A saved buffer's rows depend on nothing here.
//! Its hints depend on the decoders, the order of channels, and the exact output of [`patch::encode`].

pub(crate) mod channels;
pub mod patch;

use super::Geometry;
use crate::write_only::Byte;
use crate::{DType, ErrorKind, simd};

/// The LZ4 codec of packets, for planes of one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Codec(Geometry);

impl Codec {
    /// For planes of this shape, which are not empty.
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        // A plane is coded alone, so its lines take the place of a block's rows.
        let mut axes = shape.iter();
        axes.find(|&&len| len > 1);
        Self(Geometry::of(dtype, axes.as_slice()))
    }

    /// The bytes of output that [`compress`](Self::compress) needs for a plane of `len` bytes.
    pub const fn bound(len: usize) -> usize {
        len.saturating_add(super::slack(len))
    }

    /// Encodes `plane` and returns the length, or `None` if it is better kept as it is.
    pub fn compress(&self, plane: &[u8], output: &mut [u8]) -> Option<usize> {
        super::compress(plane, &self.0, output)
    }

    /// Decodes a block that must fill `plane` exactly.
    pub fn decompress(block: &[u8], plane: &mut [u8]) -> Result<(), ErrorKind> {
        super::decompress::<false>(block, u8::write_only(plane)).map(drop)
    }
}

/// Hints that `bytes` will soon be read.
#[inline]
pub(crate) fn prefetch(bytes: &[u8]) {
    const CACHE_LINE: usize = 64;
    bytes.iter().step_by(CACHE_LINE).chain(bytes.last()).for_each(|byte| simd::prefetch(byte));
}
