//! An array on the device that keeps its memory.

use std::fmt;
use std::sync::Arc;

use batchwire::schema::Field;
use batchwire::{DType, Shape};

use crate::buffer::Buffer;
use crate::layout::Place;
use crate::{DeviceArray, Result, Stream, transfer};

/// An array on a device that keeps its memory: a field of a device batch, or a kernel's output.
///
/// Clones share the elements. The last one's drop is like that of a
/// [`DeviceBatch`](crate::DeviceBatch).
#[derive(Clone)]
pub struct DeviceTensor {
    buffer: Arc<Buffer>,
    dtype: DType,
    shape: Shape,
    place: Place,
}

impl DeviceTensor {
    /// Zeros for a kernel to write, which `stream` clears. The host does not wait.
    #[track_caller]
    pub fn zeros(stream: &Stream, dtype: DType, shape: &[usize]) -> Result<Self> {
        let shape = Shape::try_from(shape)?;
        let (rows, len) = (
            shape.first().copied().unwrap_or(1),
            batchwire::adapter::byte_len(dtype, &shape).map_err(batchwire::Error::from)?,
        );
        let buffer = Arc::new(transfer::zeros(stream, len)?);
        Ok(Self { buffer, dtype, shape, place: Place { rows, offset: 0, len } })
    }

    /// A tensor of the same elements in memory of its own, which `stream` fills after its work so
    /// far. The host does not wait.
    #[track_caller]
    pub fn copy(&self, stream: &Stream) -> Result<Self> {
        let buffer = transfer::copy(stream, &self.buffer, self.place.offset, self.place.len)?;
        Ok(Self { buffer: Arc::new(buffer), place: Place { offset: 0, ..self.place }, ..*self })
    }

    /// Whether another tensor keeps its memory too.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.buffer) > 1
    }

    pub(crate) fn of_field(buffer: Arc<Buffer>, field: Field<'_>, place: Place) -> Self {
        Self { buffer, dtype: field.dtype(), shape: field.shape(place.rows), place }
    }

    /// Its address and length, and its way to the host.
    pub fn array(&self) -> DeviceArray<'_> {
        DeviceArray::of_shape(&self.buffer, self.dtype, self.shape, self.place)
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
