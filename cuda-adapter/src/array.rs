//! Views of one field of a device batch.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use batchwire::schema::Field;
use batchwire::{Array, ArrayView, DType, Element, Shape};

use crate::buffer::Buffer;
use crate::layout::Place;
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
        Self::of_shape(buffer, field.dtype(), field.shape(place.rows), place)
    }

    pub(crate) fn of_shape(buffer: &'a Buffer, dtype: DType, shape: Shape, place: Place) -> Self {
        Self { buffer, dtype, shape, place }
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

    /// Copies it to the host, after all that `stream` has been given. It blocks until then.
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

    /// Its [`address`](DeviceArray::address) as a pointer, which only the device can follow.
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
