//! What the host keeps of a batch whose bytes are on the device.

use std::sync::Arc;

use batchwire::schema::Schema;
use batchwire::{ArrayView, Batch, BatchView};

use crate::memory::FIELD_ALIGNMENT;
use crate::{Error, PinnedBatch, Result};

pub(crate) struct Layout {
    /// A batch with no rows, which is here to own the schema.
    blank: Arc<Batch>,
    /// One for each field, in the schema's order.
    pub(crate) places: Vec<Place>,
    pub(crate) rows: usize,
    /// The bytes of the fields and of the padding between them.
    pub(crate) len: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) rows: usize,
    pub(crate) offset: usize,
    pub(crate) len: usize,
}

impl Layout {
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

    pub(crate) fn schema(&self) -> Schema<'_> {
        self.blank.schema()
    }

    /// A host batch of a copy of the device's `bytes`.
    pub(crate) fn rebuild(&self, bytes: &[u8]) -> batchwire::Result<Batch> {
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
