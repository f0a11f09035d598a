//! Tells how a store keeps its planes, so that loading can keep them in the same way.
//!
//! Rows that are coded anew find other key frames, and may take far more room. With hints, each
//! plane goes to the place on its page that it had, so no log takes more pages than it did.

use std::ops::Range;

use batchwire_core::adapter::{HEADER, Hint, Log as _, Plane};
use serde::{Deserialize, Serialize};

use super::budget::saved_row_bytes;
use super::error::{ReplayError, Result};
use super::pages::PAGE_BYTES;
use super::store::Store;
use crate::schema::Schema;

/// It changes with the meaning of any byte of the hints, of the log or of a patch.
const VERSION: u64 = 1;

/// The place of the log of planes, as the settings of a saved buffer give it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Outline {
    version: u64,
    page_bytes: usize,
    /// Where on its page the first byte that a row needs is.
    offset: u64,
    /// From that byte to the end of the last page. It is 0 if every field is plain.
    log_bytes: u64,
}

impl Outline {
    pub(super) fn is_understood(&self) -> bool {
        let is_page = self.page_bytes.is_power_of_two() && PAGE_BYTES.contains(&self.page_bytes);
        self.version == VERSION && is_page
    }

    /// A store within `max_bytes` that has room for all the rows `ids`, which were saved within
    /// `saved_bytes`, if there is sure to be one.
    pub(super) fn store(
        self,
        schema: Schema<'_>,
        ids: Range<u64>,
        max_bytes: usize,
        saved_bytes: usize,
    ) -> Result<Option<Loading>> {
        if max_bytes != saved_bytes {
            match Store::new(schema, max_bytes, ids.start) {
                Ok(store) => {
                    let most = store.budget.when_adding;
                    if let Some(loading) = self.ready(store, &ids, most) {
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
        let shape = (self.log_bytes > 0, self.page_bytes);
        Ok(Store::shaped(schema, max_bytes, ids.start, shape)?.and_then(|store| {
            let most = store.budget.when_loading;
            self.ready(store, &ids, most)
        }))
    }

    fn ready(self, mut store: Store, ids: &Range<u64>, most: usize) -> Option<Loading> {
        let log_bytes =
            (store.rows.layout.planes > 0 && self.log_bytes > 0).then_some(self.log_bytes);
        let offset = self.offset % store.budget.page_bytes as u64;
        let hinted = log_bytes.map(|len| offset..offset.saturating_add(len));
        let needed = store.expect(ids.end - ids.start, hinted, most)?;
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
    /// Its outline, and the part of the log that evicted rows wrote and others still need.
    pub(super) fn outline(&self) -> (Outline, Range<u64>) {
        let planes = self.held.clone().flat_map(|id| self.hints_of(id));
        let needed = planes.map(|(plane, _)| self.rows.planes.first_needed(plane));
        let start = needed.fold(self.oldest_at, u64::min);
        let page_bytes = self.budget.page_bytes;
        let offset = start % page_bytes as u64;
        let log_bytes = self.rows.planes.log.end().saturating_sub(start);
        (Outline { version: VERSION, page_bytes, offset, log_bytes }, start..self.oldest_at)
    }

    /// The rows of the packet that starts with the row `start`, and the bytes of their LZ4 blocks.
    pub(super) fn packet(&self, start: u64) -> (Range<u64>, usize) {
        let (mut end, mut blocks, mut room) = (start, 0, self.budget.packet_bytes);
        while end < self.held.end {
            let block = |(_, hint)| if let Hint::Lz4 { len } = hint { len } else { 0 };
            let more: usize = self.hints_of(end).map(block).sum();
            let Some(left) = room.checked_sub(saved_row_bytes(&self.rows.layout) + more) else {
                break;
            };
            (end, blocks, room) = (end + 1, blocks + more, left);
        }
        (start..end, blocks)
    }

    /// Appends a hint for each plane of the row `id` to `output`.
    pub(super) fn write_hints(&self, id: u64, output: &mut Vec<u8>) {
        for (plane, hint) in self.hints_of(id) {
            output.extend_from_slice(hint.write(&mut [0; Hint::LONGEST]));
            // Another release or machine may compress the plane to another length.
            if let Hint::Lz4 { len } = hint {
                let block = self.rows.planes.log.pieces(plane.at() + HEADER as u64, len);
                block.for_each(|piece| output.extend_from_slice(piece));
            }
        }
    }

    fn hints_of(&self, id: u64) -> impl Iterator<Item = (Plane, Hint)> {
        let end = if id == self.held.start { self.oldest_at } else { self.rows.planes_end(id - 1) };
        self.rows.hints(id, end)
    }
}
