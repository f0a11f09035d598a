//! A batch on the device, and what the host keeps of it.

use std::fmt;
use std::sync::Arc;

use batchwire::align::Layout;
use batchwire::schema::{FieldKey, FieldKind, Schema};
use batchwire::{ArrayView, Batch, BatchView, Element, ErrorKind, Nested};

use crate::buffer::Buffer;
use crate::fence::EventFence;
use crate::memory::FIELD_ALIGNMENT;
use crate::{DeviceArray, DeviceSlice, DeviceTensor, Error, PinnedBatch, Result, Stream, transfer};

/// Rows of named fields in one allocation on a device, each field on a 256-byte boundary.
///
/// Its upload may still be in flight, so call [`Stream::wait_for`] on each stream that uses it.
/// Dropping it does not block. Its memory is reused once those streams have finished the work that
/// was queued before the drop.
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

    /// Waits until it is filled. It fails if a kernel found one of its blocks
    /// [malformed](Error::Malformed), as every call that reads its values does.
    pub fn check(&self) -> Result<()> {
        let filled = self.buffer.filled().clone();
        filled.iter().try_for_each(EventFence::synchronize)?;
        self.buffer.check()
    }

    /// Copies the batch to the host, after the work queued on `stream`. It blocks until the copy is
    /// done.
    pub fn download(&self, stream: &Stream) -> Result<Batch> {
        let (buffer, DeviceLayout { places, len, .. }) = (&self.buffer, &self.layout);
        // Kernels leave the padding unwritten, and compute-sanitizer reports a copy of such bytes.
        let fields = places.iter().map(|place| place.offset..place.offset + place.len);
        let arrived = match buffer.flight {
            Some(_) => transfer::download_parts(stream, buffer, (0, *len), fields)?,
            None => transfer::download(stream, buffer, 0, *len)?,
        };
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
        Ok(Self {
            blank: owner_of(view.schema(), last)?,
            places,
            rows: view.rows(),
            len: bytes.len(),
        })
    }

    /// The layout that a pinned batch would give fields with these `rows`.
    pub(crate) fn new(
        schema: Schema<'_>,
        rows: impl Iterator<Item = usize>,
        last: &mut Option<Arc<Batch>>,
    ) -> batchwire::Result<Self> {
        let (mut layout, mut places, mut first_rows) =
            (Layout::new(FIELD_ALIGNMENT), Vec::new(), None);
        for (field, rows) in schema.fields().zip(rows) {
            let len = field.row_bytes().checked_mul(rows).ok_or(ErrorKind::Overflow)?;
            places.push(Place { rows, offset: layout.push(len)?.start, len });
            first_rows = first_rows.or((field.kind() == FieldKind::Rows).then_some(rows));
        }
        let (rows, len) = (first_rows.unwrap_or(places.len().min(1)), layout.size());
        Ok(Self { blank: owner_of(schema, last)?, places, rows, len })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn lens(&self) -> impl Iterator<Item = usize> {
        self.places.iter().map(|place| place.len)
    }

    /// The address and the length of each field in `buffer`.
    pub(crate) fn fields_in(&self, buffer: &Buffer) -> impl Iterator<Item = (u64, usize)> {
        self.places.iter().map(|place| (buffer.address_of(place.offset, place.len), place.len))
    }

    pub(crate) fn blank(&self) -> &Arc<Batch> {
        &self.blank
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

/// A batch that owns `schema`. `last` keeps it from one call to the next, since batches mostly share one.
fn owner_of(schema: Schema<'_>, last: &mut Option<Arc<Batch>>) -> batchwire::Result<Arc<Batch>> {
    if let Some(owner) = last.as_ref().filter(|owner| owner.schema() == schema) {
        return Ok(Arc::clone(owner));
    }
    let mut owner = Batch::new();
    batchwire::adapter::blank(owner.as_mut(), schema, 0)?;
    Ok(Arc::clone(last.insert(Arc::new(owner))))
}
