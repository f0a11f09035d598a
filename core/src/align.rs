//! Alignment arithmetic, all of it checked.
//!
//! ```
//! use batchwire_core::align::{Alignment, Layout, carve};
//!
//! // Two fields in one block, each on a 64-byte boundary.
//! let mut layout = Layout::new(Alignment::DEFAULT);
//! assert_eq!(layout.push(100)?, 0..100);
//! assert_eq!(layout.push(8)?, 128..136);
//!
//! // An aligned, typed slice out of any bytes.
//! let mut bytes = [0; 100];
//! let (floats, _rest) = carve::<f32>(&mut bytes, 8, Alignment::DEFAULT)?;
//! assert_eq!(floats.as_ptr() as usize % 64, 0);
//! # Ok::<(), batchwire_core::Error>(())
//! ```

use core::ops::Range;

use bytemuck::Pod;

use crate::{ErrorKind, Result};

/// A power of two, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Alignment(usize);

impl Alignment {
    /// 64 bytes: a cache line, and the widest vector load.
    pub const DEFAULT: Self = Self(64);

    /// Checks that `bytes` is a power of two.
    pub const fn new(bytes: usize) -> Result<Self, ErrorKind> {
        if bytes.is_power_of_two() { Ok(Self(bytes)) } else { Err(ErrorKind::BadAlignment(bytes)) }
    }

    /// The alignment in bytes.
    pub const fn get(self) -> usize {
        self.0
    }

    /// The greatest multiple that is at most `value`.
    pub const fn round_down(self, value: usize) -> usize {
        value & !(self.0 - 1)
    }

    /// The least multiple that is at least `value`, or `None` if that overflows.
    pub const fn round_up(self, value: usize) -> Option<usize> {
        value.checked_add(self.padding(value))
    }

    /// The distance from `value` up to a multiple.
    pub const fn padding(self, value: usize) -> usize {
        value.wrapping_neg() & (self.0 - 1)
    }

    /// Whether `bytes` starts on a multiple.
    pub fn is_aligned(self, bytes: &[u8]) -> bool {
        self.padding(bytes.as_ptr().addr()) == 0
    }

    /// This alignment, raised if need be to suit elements of `size` bytes, a power of two.
    pub(crate) const fn at_least(self, size: usize) -> Self {
        if size > self.0 { Self(size) } else { self }
    }
}

impl Default for Alignment {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Places fields one after another in a block, each on a boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Layout {
    align: Alignment,
    size: usize,
}

impl Layout {
    /// An empty block, whose start is taken to be aligned.
    pub const fn new(align: Alignment) -> Self {
        Self { align, size: 0 }
    }

    /// Adds a field of `bytes` bytes and returns its place. A failure changes nothing.
    pub const fn push(&mut self, bytes: usize) -> Result<Range<usize>, ErrorKind> {
        let Some(start) = self.align.round_up(self.size) else {
            return Err(ErrorKind::Overflow);
        };
        match start.checked_add(bytes) {
            Some(end) if end <= isize::MAX as usize => {
                self.size = end;
                Ok(start..end)
            }
            _ => Err(ErrorKind::Overflow),
        }
    }

    /// The bytes that the fields so far need.
    pub const fn size(&self) -> usize {
        self.size
    }
}

/// Carves `len` aligned elements out of `bytes`, and returns the bytes after them too.
///
/// The alignment is raised to `T`'s own if it is less. A `len` of 0 always succeeds; if no aligned
/// address lies in `bytes`, the empty slice has only `T`'s alignment.
pub fn carve<T: Pod>(
    bytes: &mut [u8],
    len: usize,
    align: Alignment,
) -> Result<(&mut [T], &mut [u8])> {
    if size_of::<T>() == 0 {
        return Err(ErrorKind::InvalidArgument("elements of size zero cannot be carved").into());
    }
    let padding = align.at_least(align_of::<T>()).padding(bytes.as_ptr().addr());
    let needed = len.checked_mul(size_of::<T>()).and_then(|size| size.checked_add(padding));
    let needed = needed.ok_or(ErrorKind::Overflow)?;
    if needed > bytes.len() {
        return match len {
            0 => Ok((&mut [], bytes)),
            _ => Err(ErrorKind::OutputTooSmall { needed, available: bytes.len() }.into()),
        };
    }
    let (taken, rest) = bytes.split_at_mut(needed);
    Ok((bytemuck::cast_slice_mut(&mut taken[padding..]), rest))
}
