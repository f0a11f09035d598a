//! Records how a store keeps its planes, so that loading can keep them in the same way.
//!
//! Rows that are compressed afresh find other key frames, and may take far more room. With hints,
//! each plane returns to its old offset on its page, so no log takes more pages than it did.

use std::ops::Range;

use batchwire_core::adapter::{Cut, HEADER, Hint, Log as _, Plane, PlaneKind};
use serde::{Deserialize, Serialize};

use super::error::{ReplayError, Result};
use super::pages::{PAGE_BYTES, vec_for};
use super::store::Store;
use crate::schema::Schema;

/// How a store kept its planes, as recorded in a saved buffer's settings.
#[derive(Serialize, Deserialize)]
pub(super) struct Outline {
    /// It changes with the meaning of any byte of the hints, of the log or of a patch. Version 1 is
    /// written whenever it is sufficient: it has neither of the last two keys, and no plane that is
    /// an image.
    version: u64,
    page_bytes: usize,
    /// The offset, within its page, of the first byte that any row needs.
    offset: u64,
    /// From that byte to the end of the last page. It is 0 if every field is plain.
    log_bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cuts: Option<Vec<SavedCut>>,
    /// Whether the whole log comes before the rows, which then only say where their links are.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) whole_log: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct SavedCut(#[serde(with = "CutNames")] Cut);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Cut", rename_all = "lowercase")]
enum CutNames {
    Plain,
    Planes(usize),
    Channels(usize),
}

/// The rows of a saved buffer.
pub(super) struct Expected {
    pub(super) ids: Range<u64>,
    /// The first that may need a mark, and the number of streams.
    pub(super) streams: Option<(u64, usize)>,
}

impl Outline {
    /// Returns it if this release knows its version, and it is plausible for rows of `schema`.
    pub(super) fn understood(self, schema: Schema<'_>) -> Option<Self> {
        let is_page = self.page_bytes.is_power_of_two() && PAGE_BYTES.contains(&self.page_bytes);
        let fits = |cuts: &[SavedCut]| {
            cuts.len() == schema.field_count()
                && cuts.iter().zip(schema.fields()).all(|(cut, field)| cut.0.fits(&field))
        };
        match self.version {
            1 if is_page => Some(Self { cuts: None, whole_log: false, ..self }),
            2 if is_page && self.cuts.as_deref().is_some_and(fits) => Some(self),
            _ => None,
        }
    }

    pub(super) fn cuts<'a>(&'a self, schema: Schema<'a>) -> impl Iterator<Item = Cut> + Clone + 'a {
        schema.fields().enumerate().map(|(position, field)| match &self.cuts {
            _ if self.log_bytes == 0 => Cut::Plain,
            Some(cuts) => cuts[position].0,
            None => Cut::of_version_1(&field),
        })
    }

    /// Creates a store within `max_bytes` if it is certain to fit all the `rows`, which were saved
    /// within `saved_bytes`.
    pub(super) fn store(
        &self,
        schema: Schema<'_>,
        rows: &Expected,
        max_bytes: usize,
        saved_bytes: usize,
    ) -> Result<Option<Loading>> {
        let (cuts, first_id) = (self.cuts(schema), rows.ids.start);
        if max_bytes != saved_bytes {
            let store = match self.log_bytes {
                0 => Store::new(schema, max_bytes, first_id),
                _ => Store::with_cuts(schema, cuts.clone(), max_bytes, first_id),
            };
            match store {
                // A whole log is of no use to a store that has no planes.
                Ok(store) if self.whole_log && store.rows.layout.planes == 0 => {}
                Ok(store) => {
                    let most = store.budget.when_adding;
                    if let Some(loading) = self.ready(store, rows, most) {
                        return Ok(Some(loading));
                    }
                }
                Err(ReplayError::RowTooLarge { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        if max_bytes < saved_bytes {
            return Ok(None);
        }
        // A larger budget may choose planes or larger pages, and so hold fewer rows than these did.
        let sizes = (max_bytes, self.page_bytes);
        let store = Store::shaped(schema, cuts, sizes, first_id, rows.streams.is_some())?;
        Ok(store.and_then(|store| {
            let most = store.budget.when_loading;
            self.ready(store, rows, most)
        }))
    }

    fn ready(&self, mut store: Store, rows: &Expected, most: usize) -> Option<Loading> {
        let log_bytes =
            (store.rows.layout.planes > 0 && self.log_bytes > 0).then_some(self.log_bytes);
        let offset = self.offset % store.budget.page_bytes as u64;
        let hinted = log_bytes.map(|len| offset..offset.saturating_add(len));
        let needed = store.expect(rows.ids.end - rows.ids.start, hinted, rows.streams, most)?;
        Some(Loading { room: needed.max(store.budget.when_adding), log_bytes, store })
    }
}

/// A store that saved rows are being put in.
pub(super) struct Loading {
    pub(super) store: Store,
    /// The memory that it may take, for as long as it evicts nothing.
    pub(super) room: usize,
    /// The room for planes that come before the rows, for as long as the hints hold.
    pub(super) log_bytes: Option<u64>,
}

impl Loading {
    /// For rows that are coded anew.
    pub(super) fn without_hints(store: Store) -> Self {
        Self { room: store.budget.when_adding, log_bytes: None, store }
    }
}

impl Store {
    /// Its outline, and the part of the log that is saved before the rows. That part is the planes
    /// that evicted rows wrote and live rows still refer to. It is the whole log if the save is
    /// `compact`, or if rows have been updated.
    pub(super) fn outline(
        &self,
        schema: Schema<'_>,
        compact: bool,
    ) -> crate::Result<(Outline, Range<u64>)> {
        let (rows, page_bytes) = (&self.rows, self.budget.page_bytes);
        let mut outline = Outline {
            version: 1,
            page_bytes,
            offset: 0,
            log_bytes: 0,
            cuts: None,
            whole_log: false,
        };
        if self.held.is_empty() || rows.layout.planes == 0 {
            return Ok((outline, 0..0));
        }
        outline.whole_log = compact
            || self.oldest_at < rows.planes.log.start()
            || !self.held.clone().all(|id| rows.was_appended_at(id, self.end_before(id)));
        let end = if outline.whole_log { rows.planes.end } else { self.oldest_at };
        let planes = self.held.clone().flat_map(|id| rows.planes_of(id));
        let (start, has_images) = planes.fold((end, false), |(start, has_images), plane| {
            (
                start.min(rows.planes.first_needed(plane)),
                has_images || plane.kind() == PlaneKind::Image,
            )
        });
        (outline.offset, outline.log_bytes) =
            (start % page_bytes as u64, rows.planes.log.end() - start);
        if outline.whole_log || has_images || !rows.layout.cuts().eq(outline.cuts(schema)) {
            let mut cuts = vec_for(schema.field_count())?;
            cuts.extend(rows.layout.cuts().map(SavedCut));
            (outline.version, outline.cuts) = (2, Some(cuts));
        }
        Ok((outline, start..end))
    }

    /// The bytes of the blocks that the hints of the row `id` have.
    pub(super) fn block_bytes(&self, id: u64) -> usize {
        self.hints_of(id)
            .map(|(_, hint)| if let Hint::Block { len, .. } = hint { len } else { 0 })
            .sum()
    }

    /// Appends a hint for each plane of the row `id` to `output`.
    pub(super) fn write_hints(&self, id: u64, output: &mut Vec<u8>) {
        for (plane, hint) in self.hints_of(id) {
            output.extend_from_slice(hint.write(&mut [0; Hint::MAX_LEN]));
            // Another release or machine may compress the plane to another length.
            if let Hint::Block { len, .. } = hint {
                let block = self.rows.planes.log.pieces(plane.at() + HEADER as u64, len);
                block.for_each(|piece| output.extend_from_slice(piece));
            }
        }
    }

    fn hints_of(&self, id: u64) -> impl Iterator<Item = (Plane, Hint)> {
        self.rows.hints(id, self.end_before(id))
    }

    fn end_before(&self, id: u64) -> u64 {
        if id == self.held.start { self.oldest_at } else { self.rows.planes_end(id - 1) }
    }
}
