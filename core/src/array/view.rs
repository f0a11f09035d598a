//! A borrowed array: a dtype, a shape and bytes.

use core::{fmt, ops::Range};

use bytemuck::checked::{self, CheckedCastError};

use crate::schema::{FieldKind, Time};
use crate::{DType, Element, ErrorKind, Result, Shape, shape};

/// A borrowed array in row-major order and this machine's byte order. Axis 0 counts its rows.
///
/// Two arrays are equal when their bits are, so a NaN equals itself.
///
/// ```
/// use batchwire_core::{ArrayView, DType};
///
/// let array = ArrayView::new(&[1i16, 2, 3, 4, 5, 6], &[2, 3])?;
/// assert_eq!((array.dtype(), array.rows()), (DType::I16, 2));
/// assert_eq!(array.as_slice::<i16>()?[4], 5);
/// # Ok::<(), batchwire_core::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ArrayView<'a> {
    pub(crate) dtype: DType,
    pub(crate) is_number: bool,
    pub(crate) time: Option<Time>,
    pub(crate) shape: Shape,
    pub(crate) bytes: &'a [u8],
}

impl<'a> ArrayView<'a> {
    /// Views `elements` as an array of this shape. An empty shape is a 0-d array of one element.
    pub fn new<T: Element>(elements: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(elements))
    }

    /// Views `bytes`, which need not be aligned, as an array.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &'a [u8]) -> Result<Self> {
        let expected = shape::byte_len(dtype, shape)?;
        if expected != bytes.len() {
            return Err(ErrorKind::LengthMismatch { expected, found: bytes.len() }.into());
        }
        Ok(Self { dtype, is_number: false, time: None, shape: Shape::new(shape)?, bytes })
    }

    /// An array with one element in each row.
    pub fn vector<T: Element>(elements: &'a [T]) -> Self {
        let mut shape = Shape::SCALAR;
        shape.push(elements.len());
        let bytes = bytemuck::cast_slice(elements);
        Self { dtype: T::DTYPE, is_number: false, time: None, shape, bytes }
    }

    /// A plain number: 0-d, and distinct from a 0-d array for languages that have both.
    pub fn number<T: Element>(value: &'a T) -> Self {
        let bytes = bytemuck::bytes_of(value);
        Self { dtype: T::DTYPE, is_number: true, time: None, shape: Shape::SCALAR, bytes }
    }

    /// Marks the integers as times.
    pub fn with_time(self, time: Time) -> Result<Self> {
        Time::check(self.dtype)?;
        Ok(Self { time: Some(time), ..self })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions, rows first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The length of axis 0. A 0-d value counts as one row.
    pub fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    /// Whether this has rows, is a 0-d array, or is a plain number.
    pub fn kind(&self) -> FieldKind {
        match self.shape.len() {
            0 if self.is_number => FieldKind::Number,
            0 => FieldKind::Scalar,
            _ => FieldKind::Rows,
        }
    }

    /// What the integers count, if they are times.
    pub fn time(&self) -> Option<Time> {
        self.time
    }

    /// The elements' bytes.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Some of the rows.
    pub fn slice_rows(&self, rows: Range<usize>) -> Result<Self> {
        if self.shape.is_empty() || rows.start > rows.end || rows.end > self.rows() {
            return Err(ErrorKind::InvalidArgument("the array does not have those rows").into());
        }
        let row_bytes = self.bytes.len().checked_div(self.rows()).unwrap_or(0);
        let mut part =
            Self { bytes: &self.bytes[rows.start * row_bytes..rows.end * row_bytes], ..*self };
        part.shape.set(0, rows.len());
        Ok(part)
    }

    /// The elements. `T` must be the array's own dtype.
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        T::DTYPE.check_same(self.dtype)?;
        if self.bytes.is_empty() {
            return Ok(&[]);
        }
        Ok(checked::try_cast_slice(self.bytes).map_err(cast_error)?)
    }
}

/// The elements whose bytes these are.
pub(crate) fn elements_mut<T: Element>(bytes: &mut [u8]) -> Result<&mut [T]> {
    if bytes.is_empty() {
        return Ok(&mut []);
    }
    Ok(checked::try_cast_slice_mut(bytes).map_err(cast_error)?)
}

fn cast_error(error: CheckedCastError) -> ErrorKind {
    ErrorKind::InvalidArgument(match error {
        CheckedCastError::InvalidBitPattern => "a bool is neither 0 nor 1; use the array's bytes",
        CheckedCastError::PodCastError(_) => "the bytes are not aligned for their dtype",
    })
}

impl fmt::Debug for ArrayView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (start, more) = (&self.bytes[..self.bytes.len().min(16)], self.bytes.len() > 16);
        write!(f, "{}{:?} {start:02x?}{}", self.dtype, self.shape, if more { "…" } else { "" })
    }
}
