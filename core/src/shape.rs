//! The dimensions of an array.

use core::{fmt, ops::Deref};

use crate::{DType, ErrorKind, Limit, Result};

/// The dimensions of an array, outermost first. It derefs to a slice.
#[derive(Clone, Copy)]
pub struct Shape {
    dims: [usize; Self::MAX_RANK],
    rank: usize,
}

impl Shape {
    /// The most dimensions that any array can have, whatever the [`Limits`](crate::Limits).
    pub const MAX_RANK: usize = 32;

    pub(crate) const SCALAR: Self = Self { dims: [0; Self::MAX_RANK], rank: 0 };

    pub(crate) fn new(dims: &[usize]) -> Result<Self, ErrorKind> {
        let mut shape = Self::SCALAR;
        let too_many = ErrorKind::LimitExceeded {
            limit: Limit::Rank,
            found: dims.len() as u64,
            max: Self::MAX_RANK as u64,
        };
        shape.dims.get_mut(..dims.len()).ok_or(too_many)?.copy_from_slice(dims);
        shape.rank = dims.len();
        Ok(shape)
    }

    /// Adds an innermost dimension. The caller has checked the rank.
    pub(crate) fn push(&mut self, dim: usize) {
        self.dims[self.rank] = dim;
        self.rank += 1;
    }

    pub(crate) fn set(&mut self, axis: usize, dim: usize) {
        self.dims[axis] = dim;
    }
}

/// The bytes of an array of this dtype and shape.
pub fn byte_len(dtype: DType, dims: &[usize]) -> Result<usize, ErrorKind> {
    if dims.contains(&0) {
        return Ok(0);
    }
    dims.iter().try_fold(dtype.size(), |len, &dim| len.checked_mul(dim)).ok_or(ErrorKind::Overflow)
}

/// Refuses shapes that differ on any axis but `free`.
pub fn check_same(
    expected: &[usize],
    found: &[usize],
    free: Option<usize>,
) -> Result<(), ErrorKind> {
    if expected.len() != found.len() {
        return Err(ErrorKind::RankMismatch { expected: expected.len(), found: found.len() });
    }
    match (0..found.len()).find(|&axis| Some(axis) != free && expected[axis] != found[axis]) {
        Some(axis) => {
            Err(ErrorKind::ShapeMismatch { axis, expected: expected[axis], found: found[axis] })
        }
        None => Ok(()),
    }
}

impl TryFrom<&[usize]> for Shape {
    type Error = crate::Error;

    fn try_from(dims: &[usize]) -> Result<Self> {
        Ok(Self::new(dims)?)
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.dims[..self.rank]
    }
}

impl AsRef<[usize]> for Shape {
    fn as_ref(&self) -> &[usize] {
        self
    }
}

impl<T: AsRef<[usize]>> PartialEq<T> for Shape {
    fn eq(&self, other: &T) -> bool {
        **self == *other.as_ref()
    }
}

impl Eq for Shape {}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Shape {
    fn format(&self, f: defmt::Formatter<'_>) {
        (**self).format(f);
    }
}
