//! Derives likely match offsets from a row's shape. The rest of the codec calls them the **shape's
//! offsets**.

use super::periods;
use crate::DType;
use crate::lz4::MAX_OFFSET;

/// How many offsets the encoder tries at every position.
pub(super) const OFFSETS: usize = 5;

/// An axis this short is more likely a stack of frames than a side of an image.
pub(super) const MAX_STACK: usize = 16;

/// Rows smaller than this are not treated as frames.
pub(super) const MIN_FRAME_BYTES: usize = 1024;

/// The lengths of a row's axes, outermost first, without those of length 1. If there are more than
/// four, the outer ones are merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axes {
    lens: [usize; 4],
    first: usize,
}

impl Axes {
    pub(crate) fn of(row_shape: &[usize]) -> Self {
        let mut axes = Self { lens: [1; 4], first: 4 };
        for &len in row_shape.iter().rev().filter(|&&len| len > 1) {
            axes.first = axes.first.saturating_sub(1);
            axes.lens[axes.first] *= len;
        }
        axes
    }

    /// If these axes are flat, tries to detect the real ones from the rows in `bytes`.
    pub(crate) fn found_in(self, bytes: &[u8], dtype: DType) -> Option<Self> {
        match *self {
            [len] if bytes.len() >= len * dtype.size() => periods::find(bytes, dtype.size(), len),
            _ => None,
        }
    }
}

impl core::ops::Deref for Axes {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.lens[self.first..]
    }
}

/// The distances at which a field's bytes are likely to repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    /// The likeliest distances that are within LZ4's reach.
    pub(super) offsets: [u16; OFFSETS],
    /// The distances to the same pixel in earlier frames, if they are beyond LZ4's reach. 0 means
    /// unused.
    pub(super) far: [usize; 2],
    /// The distance to the previous frame, if rows are 8-bit images or stacks of them. Otherwise 0.
    pub(super) frame: usize,
    row: usize,
}

impl Geometry {
    /// For bytes of no known shape.
    pub(crate) const BYTES: Self = Self { offsets: [1, 2, 4, 8, 3], far: [0; 2], frame: 0, row: 1 };

    /// For rows of this shape, which are not empty.
    pub(crate) fn of(dtype: DType, row_shape: &[usize]) -> Self {
        let row = dtype.size() * row_shape.iter().product::<usize>();
        // The length and the stride of each axis that has neighbours along it, outermost first.
        let axes = row_shape.iter().filter(|&&len| len > 1).scan(row, |stride, &len| {
            *stride /= len;
            Some((len, *stride))
        });
        // A frame stack repeats the previous row, shifted by one along the stack's axis.
        let shortest = axes.clone().min_by_key(|&(len, _)| len);
        let stack_step = shortest.filter(|&(len, _)| len <= MAX_STACK).map(|(_, step)| step);
        let stack = stack_step.map(|step| row - step);
        // So does a scrolling image, or a sliding window over a series, along the outermost axis.
        let scroll = axes.clone().next().map(|(_, step)| row - step);

        let candidates =
            ([row].into_iter().chain(stack).chain(axes.clone().map(|(_, stride)| stride)))
                // Animations and flicker repeat after an even number of frames.
                .chain([row.saturating_mul(4)].into_iter().chain(scroll))
                .chain([row.saturating_mul(2), 1]);
        let (mut offsets, mut count) = ([1; OFFSETS], 0);
        for offset in candidates.filter_map(|offset| u16::try_from(offset).ok()) {
            if count < OFFSETS && !offsets[..count].contains(&offset) {
                offsets[count] = offset;
                count += 1;
            }
        }
        let far = [row, stack.unwrap_or(0)].map(|far| if far > MAX_OFFSET { far } else { 0 });
        let frame = match stack_step {
            _ if dtype.size() > 1 || axes.count() < 2 || row < MIN_FRAME_BYTES => 0,
            Some(plane) if plane >= MIN_FRAME_BYTES => plane,
            _ => row,
        };
        Self { offsets, far, frame, row }
    }

    /// Adds the offset 1, which matches a run of zeros from its second byte.
    pub(super) fn with_runs(mut self) -> Self {
        if !self.offsets.contains(&1) {
            self.offsets[OFFSETS - 1] = 1;
        }
        self
    }

    /// Whether a block of `len` bytes is this many rows of frames, or more.
    pub(super) fn holds_frames(&self, len: usize, rows: usize) -> bool {
        self.frame > 0 && len / rows >= self.row
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_follow_from_the_shape() {
        assert_eq!(Geometry::of(DType::U8, &[50, 70]).offsets, [3500, 70, 1, 14_000, 3430]);
        assert_eq!(Geometry::of(DType::I16, &[3, 50, 70]).offsets, [21_000, 14_000, 7000, 140, 2]);
        assert_eq!(Geometry::of(DType::U8, &[50, 70, 1, 3]).offsets, [10_500, 10_499, 210, 3, 1]);
    }

    #[test]
    fn rows_out_of_reach_are_left_to_the_delta_filter() {
        let geometry = Geometry::of(DType::U8, &[240, 320, 3]);
        assert_eq!((geometry.offsets, geometry.far), ([960, 3, 1, 1, 1], [230_400, 230_399]));
    }
}
