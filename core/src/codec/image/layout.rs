//! An image block's header, which says how its elements form lines and frames.

use crate::ErrorKind;
use crate::simd::pixels::UNIT;
use crate::wire::{Cursor, Sink};

/// Lines of fewer pixels are not worth coding.
const MIN_WIDTH: usize = 8;
/// A last axis that is no longer than this is channels, and not a side of the image.
const MAX_CHANNELS: usize = 16;

pub(super) const BAD_LAYOUT: ErrorKind =
    ErrorKind::Corrupt("an image block's layout does not fit its length");

/// The arrangement of channels. Each has its number in the header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channels {
    Grey = 0,
    /// Three interleaved channels.
    Colour = 1,
    /// Four interleaved channels.
    WithAlpha = 2,
    /// Three channels, each stored as a whole image.
    Planar = 3,
}

/// The shape of a block's images. Its products fit a `usize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ImageLayout {
    pub(super) channels: Channels,
    pub(crate) element_size: usize,
    pub(super) width: usize,
    /// Stored only for [`Channels::Planar`]. Otherwise it is read as 1.
    pub(super) height: usize,
    /// The distances to earlier frames, in elements. 0 is none.
    pub(super) distances: [usize; 2],
}

impl ImageLayout {
    /// For rows whose axes longer than 1 are `axes`, or `None` if those cannot be images.
    pub(crate) const fn of(element_size: usize, axes: &[usize]) -> Option<Self> {
        let (channels, outer, width) = match *axes {
            [ref outer @ .., width, 3] if width >= MIN_WIDTH => (Channels::Colour, outer, width),
            [ref outer @ .., width, 4] if width >= MIN_WIDTH => (Channels::WithAlpha, outer, width),
            [_, .., width, count] if count <= MAX_CHANNELS && count < width => {
                (Channels::Grey, axes.split_at(axes.len() - 2).0, width * count)
            }
            [.., count, _, width] if count % 3 == 0 && count <= MAX_CHANNELS => {
                (Channels::Planar, axes.split_at(axes.len() - 1).0, width)
            }
            [ref outer @ .., width] => (Channels::Grey, outer, width),
            [] => return None,
        };
        if element_size > 2 || width < MIN_WIDTH {
            return None;
        }
        let height = if let [.., height] = *outer { height } else { 1 };
        let mut layout = Self { channels, element_size, width, height, distances: [0; 2] };
        layout.distances[0] = width * height * layout.planes();
        Some(layout)
    }

    /// Adapts it to `bytes`, which are rows of `row_bytes` or part of one.
    pub(super) fn fitted(mut self, bytes: &[u8], row_bytes: usize) -> Self {
        // A frame stack repeats the previous row, shifted by one frame.
        let moves_by = |step: usize| {
            let second = bytes.get(row_bytes..row_bytes + step);
            step < row_bytes && second.is_some() && second == bytes.get(step..2 * step)
        };
        if self.channels == Channels::Planar
            && (!bytes.len().is_multiple_of(self.frame_bytes()) || moves_by(self.channel_bytes()))
        {
            (self.channels, self.distances[0]) = (Channels::Grey, self.width * self.height);
        }
        let (row, frame) = (row_bytes / self.element_size, self.distances[0]);
        self.distances[1] = match self.channels {
            _ if bytes.len() <= row_bytes => 0,
            _ if moves_by(self.frame_bytes()) => row - frame,
            _ if frame < row => row,
            // The channels may be a stack of four grey frames, which shifts by one channel per row.
            Channels::WithAlpha if self.height > 1 => row - 1,
            _ => 0,
        };
        self
    }

    /// Writes the header.
    pub(super) const fn write(&self, sink: &mut Sink<'_>) {
        sink.byte(self.channels as u8);
        sink.varint(self.width);
        if self.is_planar() {
            sink.varint(self.height);
        }
        sink.varint(self.distances[0]);
        sink.varint(self.distances[1]);
    }

    /// Reads the header of a block that decodes to `len` bytes.
    pub(super) fn read(
        input: &mut Cursor<'_>,
        element_size: usize,
        len: usize,
    ) -> Result<Self, ErrorKind> {
        use Channels::*;
        let code = input.byte()?;
        let channels = *[Grey, Colour, WithAlpha, Planar]
            .get(usize::from(code))
            .ok_or(ErrorKind::Unknown { what: "image layout", code: code.into() })?;
        let width = input.varint()?;
        let height = if channels == Planar { input.varint()? } else { 1 };
        let distances = [input.varint()?, input.varint()?];
        let layout = Self { channels, element_size, width, height, distances };
        let frame = width.saturating_mul(height).saturating_mul(layout.planes() * element_size);
        match element_size {
            1 | 2 if (1..=len).contains(&frame) && len.is_multiple_of(frame) => Ok(layout),
            1 | 2 => Err(BAD_LAYOUT),
            _ => Err(ErrorKind::Corrupt("an image block's elements are over two bytes")),
        }
    }

    #[inline(always)]
    pub(super) const fn is_planar(&self) -> bool {
        matches!(self.channels, Channels::Planar)
    }

    #[inline(always)]
    pub(super) const fn planes(&self) -> usize {
        match self.channels {
            Channels::Grey => 1,
            Channels::Colour | Channels::Planar => 3,
            Channels::WithAlpha => 4,
        }
    }

    /// The bytes of a line, in all its channels.
    #[inline(always)]
    pub(super) const fn line_bytes(&self) -> usize {
        self.width * self.planes() * self.element_size
    }

    #[inline(always)]
    pub(super) const fn frame_bytes(&self) -> usize {
        self.line_bytes() * self.height
    }

    /// The size of a frame's contiguous lines: one channel if it is planar, or else the whole
    /// frame.
    #[inline(always)]
    pub(super) const fn channel_bytes(&self) -> usize {
        self.stride() * self.height
    }

    /// A block is a multiple of this many bytes, and an earlier frame is at least as far back.
    #[inline(always)]
    pub(super) const fn grain(&self) -> usize {
        if self.is_planar() { self.frame_bytes() } else { self.line_bytes() }
    }

    /// The bytes from an element to the one below it.
    #[inline(always)]
    pub(super) const fn stride(&self) -> usize {
        if self.is_planar() { self.width * self.element_size } else { self.line_bytes() }
    }

    /// The number of units in a line.
    #[inline(always)]
    pub(super) const fn units(&self) -> usize {
        (self.width * self.element_size).div_ceil(UNIT)
    }
}

/// How one line is predicted and coded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mode(pub(super) u8);

impl Mode {
    pub(super) const UP: u8 = 1;
    pub(super) const NEAR: u8 = 2;
    pub(super) const FAR: u8 = 4;
    pub(super) const PAIRED: u8 = 8;
    /// Marks a plane as empty, when shifted left by the plane's number.
    pub(super) const EMPTY: u8 = 16;

    #[inline(always)]
    pub(super) const fn has(self, bits: u8) -> bool {
        self.0 & bits != 0
    }

    /// Whether a flag in this plane means that pixels share values in pairs.
    #[inline(always)]
    pub(super) const fn pairs(self, plane: usize) -> bool {
        plane > 0 && self.has(Self::PAIRED)
    }

    /// How many of `planes` are not empty.
    #[inline(always)]
    pub(super) const fn coded_planes(self, planes: usize) -> usize {
        (!self.0 >> 4 & ((1 << planes) - 1)).count_ones() as usize
    }

    #[inline(always)]
    pub(super) const fn is_empty(self, plane: usize) -> bool {
        self.has(Self::EMPTY << plane)
    }
}
