//! Arrays: a dtype, a shape and elements.

mod concatenation;
mod view;

use core::fmt;
use core::ops::Range;

pub use concatenation::Concatenation;
pub use view::ArrayView;
pub(crate) use view::elements_mut;

use crate::align::Alignment;
use crate::storage::reserve;
use crate::{DType, Element, Result, Shape, Storage, shape};

/// An aligned array that owns its storage.
pub struct Array<S> {
    storage: S,
    place: Range<usize>,
    /// The dtype and shape. Its bytes are not used.
    outline: ArrayView<'static>,
}

impl<S: Storage + Default> Array<S> {
    /// Zeros in new storage, on a 64-byte boundary.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::zeros_in(S::default(), dtype, shape, Alignment::DEFAULT)
    }

    /// A copy of `array` in new storage, on a 64-byte boundary.
    pub fn copy_of(array: ArrayView<'_>) -> Result<Self> {
        let outline = ArrayView { bytes: &[], ..array };
        let mut copy = Self::uncleared(S::default(), outline, Alignment::DEFAULT)?;
        copy.bytes_mut().copy_from_slice(array.bytes());
        Ok(copy)
    }
}

impl<S: Storage> Array<S> {
    /// Zeros in `storage`, on a boundary of your choosing.
    pub fn zeros_in(storage: S, dtype: DType, shape: &[usize], align: Alignment) -> Result<Self> {
        let shape = Shape::new(shape)?;
        let outline = ArrayView { dtype, is_number: false, time: None, shape, bytes: &[] };
        let mut array = Self::uncleared(storage, outline, align)?;
        array.bytes_mut().fill(0);
        Ok(array)
    }

    fn uncleared(mut storage: S, outline: ArrayView<'static>, align: Alignment) -> Result<Self> {
        let len = shape::byte_len(outline.dtype, outline.shape())?;
        let start = reserve(&mut storage, len, align.at_least(outline.dtype.size()))?;
        Ok(Self { storage, place: start..start + len, outline })
    }

    /// Its dtype, shape and elements.
    pub fn view(&self) -> ArrayView<'_> {
        ArrayView { bytes: &self.storage.bytes()[self.place.clone()], ..self.outline }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.outline.dtype
    }

    /// The dimensions, rows first.
    pub fn shape(&self) -> &[usize] {
        self.outline.shape()
    }

    /// Gives the same elements another shape, with no copy. A plain number becomes an array.
    pub fn reshape(&mut self, shape: &[usize]) -> Result<()> {
        let shape = ArrayView::from_bytes(self.outline.dtype, shape, self.view().bytes())?.shape;
        (self.outline.shape, self.outline.is_number) = (shape, false);
        Ok(())
    }

    /// The elements. `T` must be the array's own dtype.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.view().as_slice()
    }

    /// The elements, mutably. `T` must be the array's own dtype.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        T::DTYPE.check_same(self.outline.dtype)?;
        elements_mut(self.bytes_mut())
    }

    /// The elements' bytes, mutably.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.storage.bytes_mut()[self.place.clone()]
    }
}

impl<S: Storage> fmt::Debug for Array<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
