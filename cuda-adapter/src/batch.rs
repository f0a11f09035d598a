//! A batch on the device.

use std::fmt;
use std::sync::Arc;

use batchwire::schema::{FieldKey, Schema};
use batchwire::{Batch, Element, ErrorKind, Nested};

use crate::buffer::Buffer;
use crate::layout::Layout;
use crate::{DeviceArray, DeviceSlice, DeviceTensor, Result, Stream, transfer};

/// Rows of named fields in one allocation on a device, each field on a 256-byte boundary.
///
/// Its upload may still be in flight: [`Stream::wait_for`] orders a stream after it. Dropping it
/// waits for nothing. Its memory is reused once every stream that waited for it has passed the drop.
pub struct DeviceBatch {
    buffer: Buffer,
    layout: Layout,
}

impl DeviceBatch {
    pub(crate) fn new(buffer: Buffer, layout: Layout) -> Self {
        Self { buffer, layout }
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The ordinal of its device.
    pub fn ordinal(&self) -> u32 {
        self.buffer.ordinal()
    }

    /// Its fields.
    pub fn schema(&self) -> Schema<'_> {
        self.layout.schema()
    }

    /// The rows of its first field that has rows.
    pub fn rows(&self) -> usize {
        self.layout.rows
    }

    /// One field. A lone array is field `0`.
    pub fn array(&self, key: impl FieldKey) -> Result<DeviceArray<'_>> {
        let (position, field) = self.schema().find(key)?;
        Ok(DeviceArray::new(&self.buffer, field, self.layout.places[position]))
    }

    /// One field, whose dtype `T` must be.
    pub fn slice<T: Element>(&self, key: impl FieldKey) -> Result<DeviceSlice<'_, T>> {
        let (position, field) = self.schema().find(key)?;
        if field.dtype() != T::DTYPE {
            let mismatch = ErrorKind::DTypeMismatch { expected: T::DTYPE, found: field.dtype() };
            return Err(batchwire::Error::from(mismatch).in_field(field.path()).into());
        }
        Ok(DeviceSlice::new(DeviceArray::new(&self.buffer, field, self.layout.places[position])))
    }

    /// Its fields as tensors that share its memory, in the dicts and tuples that they were packed
    /// in. An executor takes them as an argument.
    pub fn into_tensors(self) -> Nested<DeviceTensor> {
        let (buffer, schema) = (Arc::new(self.buffer), self.layout.schema());
        let tensor = |(field, &place)| DeviceTensor::of_field(Arc::clone(&buffer), field, place);
        Nested::of_schema(schema, schema.fields().zip(&self.layout.places).map(tensor))
    }

    /// Copies it to the host, after all that `stream` has been given. It blocks until then.
    pub fn download(&self, stream: &Stream) -> Result<Batch> {
        let arrived = transfer::download(stream, &self.buffer, 0, self.layout.len)?;
        Ok(self.layout.rebuild(arrived.bytes())?)
    }
}

impl fmt::Debug for DeviceBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.schema().fields().zip(&self.layout.places);
        let arrays = fields
            .map(|(field, &place)| (field.path(), DeviceArray::new(&self.buffer, field, place)));
        f.debug_map().entries(arrays).finish()
    }
}
