//! What each field of the rows costs.

use batchwire_core::adapter::{Form, HEADER, LINK, Links, PlaneKind};

use super::ReplayBuffer;
use super::error::Result;
use super::pages::vec_for;
use super::store::Store;
use crate::heap;

/// What one field costs, and how its planes are kept. The five counts are over all the rows.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct FieldUsage {
    /// Its path, with `/` between the steps.
    pub name: String,
    /// The mean bytes that it takes in a row. A plane that is shared counts where it is first used.
    pub bytes: f64,
    /// Its bytes in a row that is not compressed.
    pub raw_bytes: usize,
    /// The number of planes per row. With 0, the field is stored uncompressed, and is updated in
    /// place.
    pub planes: usize,
    /// The planes that are links to an equal one.
    pub shared: u64,
    /// The number of planes that are patches to a key frame.
    pub patched: u64,
    /// The number of planes that are LZ4 blocks.
    pub lz4: u64,
    /// The number of planes that are blocks of the image filter.
    pub image: u64,
    /// The number of uncompressed planes: key frames, and incompressible data.
    pub raw: u64,
}

impl ReplayBuffer {
    /// What each field costs, in the schema's order. It goes through every row.
    pub fn usage(&self) -> Result<Vec<FieldUsage>> {
        let state = self.read();
        let Some((store, schema)) = state.store.as_deref().zip(self.schema()) else {
            return Ok(Vec::new());
        };
        let layout = &store.rows.layout;
        let mut fields = vec_for(schema.field_count())?;
        fields.extend(schema.fields().map(|field| {
            let (name, raw_bytes) = (field.path().to_string(), field.row_bytes());
            FieldUsage { name, raw_bytes, ..FieldUsage::default() }
        }));
        layout.each_plane().for_each(|(field, _)| fields[field].planes += 1);
        store.tally(|field, kind, bytes| {
            let field = &mut fields[field];
            field.bytes += bytes as f64;
            match kind {
                None => field.shared += 1,
                Some(PlaneKind::Patch) => field.patched += 1,
                Some(PlaneKind::Lz4) => field.lz4 += 1,
                Some(PlaneKind::Image) => field.image += 1,
                Some(PlaneKind::Raw) => field.raw += 1,
            }
        })?;
        for (field, (len, form)) in fields.iter_mut().zip(&layout.fields) {
            let is_plain = matches!(form, Form::Plain { .. });
            field.bytes =
                if is_plain { *len as f64 } else { field.bytes / store.len().max(1) as f64 };
        }
        Ok(fields)
    }
}

impl Store {
    /// Calls `each` for every plane of every row: with its field, its coding unless it has come up
    /// before, and the bytes of the log that it is the first to need.
    pub(super) fn tally(
        &self,
        mut each: impl FnMut(usize, Option<PlaneKind>, usize),
    ) -> crate::Result<()> {
        let (layout, planes) = (&self.rows.layout, &self.rows.planes);
        if self.held.is_empty() || layout.planes == 0 {
            return Ok(());
        }
        // A bit for each place where a plane could start. No two start within a header's length.
        let start = planes.log.start();
        let mut counted = heap::zeroed((planes.end - start) as usize / HEADER / 8 + 1)?;
        let mut is_new = |at: u64| {
            let place = (at - start) as usize / HEADER;
            let (byte, bit) = (&mut counted[place / 8], 1 << (place % 8));
            std::mem::replace(byte, *byte | bit) & bit == 0
        };
        for id in self.held.clone() {
            let link = if let Links::Linked(_) = self.rows.links(id) { LINK } else { 0 };
            for ((field, len), plane) in layout.each_plane().zip(self.rows.planes_of(id)) {
                if is_new(plane.at()) {
                    // The row that added its key frame may have been evicted.
                    let key = if is_new(planes.first_needed(plane)) { len } else { 0 };
                    each(field, Some(plane.kind()), link + planes.stored_len(plane, len) + key);
                } else {
                    each(field, None, link);
                }
            }
        }
        Ok(())
    }
}
