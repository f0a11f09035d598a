//! A batch on the device, and what the host keeps of it.

use std::fmt;
use std::sync::Arc;

use batchwire::schema::{FieldKey, Schema};
use batchwire::{ArrayView, Batch, BatchView, Element, ErrorKind, Nested};

use crate::buffer::Buffer;
use crate::memory::FIELD_ALIGNMENT;
use crate::{DeviceArray, DeviceSlice, DeviceTensor, Error, PinnedBatch, Result, Stream, transfer};

/// Rows of named fields in one allocation on a device, each field on a 256-byte boundary.
///
/// Its upload may still be in flight: [`Stream::wait_for`] orders a stream after it. Dropping it
/// waits for nothing. Its memory is reused once every stream that waited for it has passed the drop.
pub struct DeviceBatch {
    buffer: Buffer,
    layout: DeviceLayout,
}

impl DeviceBatch {
    pub(crate) fn new(buffer: Buffer, layout: DeviceLayout) -> Self {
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

pub(crate) struct DeviceLayout {
    /// A batch with no rows, which is here to own the schema.
    blank: Arc<Batch>,
    /// One for each field, in the schema's order.
    places: Vec<Place>,
    rows: usize,
    /// The bytes of the fields and of the padding between them.
    len: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) rows: usize,
    pub(crate) offset: usize,
    pub(crate) len: usize,
}

impl DeviceLayout {
    /// `last` keeps a schema from one call to the next, since batches mostly share one.
    pub(crate) fn of(batch: &PinnedBatch, last: &mut Option<Arc<Batch>>) -> Result<Self> {
        let (view, bytes) = (batch.view(), batch.bytes());
        let place = |(_, array): (_, ArrayView<'_>)| {
            let offset = array.bytes().as_ptr().addr() - bytes.as_ptr().addr();
            Place { rows: array.rows(), offset, len: array.bytes().len() }
        };
        let places: Vec<_> = view.arrays().map(place).collect();
        if places.iter().any(|place| FIELD_ALIGNMENT.padding(place.offset) != 0) {
            return Err(Error::invalid("the fields of an upload must be aligned to 256 bytes"));
        }
        let blank = match last {
            Some(blank) if blank.schema() == view.schema() => blank,
            _ => last.insert(Arc::new(without_rows(view)?)),
        };
        Ok(Self { blank: Arc::clone(blank), places, rows: view.rows(), len: bytes.len() })
    }

    fn schema(&self) -> Schema<'_> {
        self.blank.schema()
    }

    /// A host batch of a copy of the device's `bytes`.
    fn rebuild(&self, bytes: &[u8]) -> batchwire::Result<Batch> {
        let arrays = self.schema().fields().zip(&self.places).map(|(field, place)| {
            let bytes = &bytes[place.offset..][..place.len];
            ArrayView::from_bytes(field.dtype(), &field.shape(place.rows), bytes)
        });
        let arrays = arrays.collect::<batchwire::Result<Vec<_>>>()?;
        batchwire::unpack(BatchView::new(self.schema(), &arrays)?)
    }
}

fn without_rows(batch: BatchView<'_>) -> batchwire::Result<Batch> {
    // A 0-d value has no rows to leave out.
    let arrays: Vec<_> =
        batch.arrays().map(|(_, array)| array.slice_rows(0..0).unwrap_or(array)).collect();
    batchwire::unpack(BatchView::new(batch.schema(), &arrays)?)
}
