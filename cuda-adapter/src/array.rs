//! Arrays on a device: views of a batch's fields, and tensors that keep their memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use batchwire::schema::Field;
use batchwire::{Array, ArrayView, DType, Element, Shape};

use crate::batch::Place;
use crate::buffer::Buffer;
use crate::{Result, Stream, transfer};

/// An array on a device, in row-major order: a dtype, a shape and an address.
#[derive(Clone, Copy)]
pub struct DeviceArray<'a> {
    buffer: &'a Buffer,
    dtype: DType,
    shape: Shape,
    place: Place,
}

impl<'a> DeviceArray<'a> {
    pub(crate) fn new(buffer: &'a Buffer, field: Field<'_>, place: Place) -> Self {
        Self { buffer, dtype: field.dtype(), shape: field.shape(place.rows), place }
    }

    pub(crate) fn buffer(&self) -> &'a Buffer {
        self.buffer
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions, rows first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.place.len / self.dtype.size()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its `CUdeviceptr`, a multiple of 256, for other libraries and your own kernels.
    ///
    /// Use it only on a stream that has [waited for](Stream::wait_for) the batch, in work that is
    /// queued before the batch and that stream are dropped.
    pub fn address(&self) -> u64 {
        self.buffer.address_of(self.place.offset, self.place.len)
    }

    /// Copies the array to the host, after the work queued on `stream`. It blocks until the copy is
    /// done.
    pub fn download(&self, stream: &Stream) -> Result<Array> {
        let arrived = transfer::download(stream, self.buffer, self.place.offset, self.place.len)?;
        Ok(Array::copy_of(ArrayView::from_bytes(self.dtype, &self.shape, arrived.bytes())?)?)
    }
}

impl fmt::Debug for DeviceArray<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (address, ordinal) = (self.address(), self.buffer.ordinal());
        write!(f, "{}{:?} at {address:#x} on device {ordinal}", self.dtype, self.shape)
    }
}

/// A [`DeviceArray`] whose elements are known to be `T`.
#[derive(Clone, Copy, Debug)]
pub struct DeviceSlice<'a, T>(DeviceArray<'a>, PhantomData<T>);

impl<'a, T: Element> DeviceSlice<'a, T> {
    pub(crate) fn new(array: DeviceArray<'a>) -> Self {
        Self(array, PhantomData)
    }

    /// Its [`address`](DeviceArray::address) as a pointer, which only the device can dereference.
    pub fn as_device_ptr(&self) -> *mut T {
        std::ptr::without_provenance_mut(self.address() as usize)
    }
}

impl<'a, T> Deref for DeviceSlice<'a, T> {
    type Target = DeviceArray<'a>;

    fn deref(&self) -> &DeviceArray<'a> {
        &self.0
    }
}

/// An array on a device that owns its memory: a field of a device batch, or a kernel's output.
///
/// Clones share the elements. Dropping the last clone is like dropping a
/// [`DeviceBatch`](crate::DeviceBatch).
#[derive(Clone)]
pub struct DeviceTensor {
    buffer: Arc<Buffer>,
    dtype: DType,
    shape: Shape,
    place: Place,
}

impl DeviceTensor {
    /// Allocates an output for a kernel, which `stream` fills with zeros. The host does not wait.
    #[track_caller]
    pub fn zeros(stream: &Stream, dtype: DType, shape: &[usize]) -> Result<Self> {
        let shape = Shape::try_from(shape)?;
        let rows = shape.first().copied().unwrap_or(1);
        let len = batchwire::adapter::byte_len(dtype, &shape).map_err(batchwire::Error::from)?;
        let buffer = Arc::new(transfer::zeros(stream, len)?);
        Ok(Self { buffer, dtype, shape, place: Place { rows, offset: 0, len } })
    }

    /// Copies the tensor to new memory, after the work queued on `stream`. The host does not wait.
    #[track_caller]
    pub fn copy(&self, stream: &Stream) -> Result<Self> {
        let buffer = transfer::copy(stream, &self.buffer, self.place.offset, self.place.len)?;
        Ok(Self { buffer: Arc::new(buffer), place: Place { offset: 0, ..self.place }, ..*self })
    }

    pub(crate) fn first_row(&self) -> Option<Self> {
        let (&rows, row) = self.shape.split_first()?;
        let place = Place { rows: 1, len: self.place.len.checked_div(rows)?, ..self.place };
        Some(Self { shape: Shape::try_from(row).ok()?, place, ..self.clone() })
    }

    /// Whether another tensor keeps its memory too.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.buffer) > 1
    }

    pub(crate) fn of_field(buffer: Arc<Buffer>, field: Field<'_>, place: Place) -> Self {
        Self { buffer, dtype: field.dtype(), shape: field.shape(place.rows), place }
    }

    /// A view of it, which has its address and length and can be downloaded.
    pub fn array(&self) -> DeviceArray<'_> {
        DeviceArray {
            buffer: &self.buffer,
            dtype: self.dtype,
            shape: self.shape,
            place: self.place,
        }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }
}

impl fmt::Debug for DeviceTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.array().fmt(f)
    }
}
