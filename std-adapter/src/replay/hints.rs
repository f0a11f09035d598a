//! Tells how a store keeps its planes, so that loading can keep them in the same way.
//!
//! Rows that are coded anew find other key frames, and may take far more room. With hints, each
//! plane goes to the place on its page that it had, so no log takes more pages than it did.

use std::ops::Range;

use batchwire_core::adapter::plane::hint::Hint;
use serde::{Deserialize, Serialize};

use super::planes::Plane;
use super::store::Store;

/// It changes with the meaning of any byte of the hints, of the log or of a patch.
const VERSION: u64 = 1;

/// The place of the log of planes, as the settings of a saved buffer give it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Outline {
    version: u64,
    /// Where on its page the first byte that a row needs is.
    pub(super) offset: u64,
    /// From that byte to the end of the last page.
    pub(super) log_bytes: u64,
}

impl Outline {
    pub(super) fn is_understood(&self) -> bool {
        self.version == VERSION
    }
}

impl Store {
    /// Its outline, and the part of the log that rows which have left wrote and others still need.
    pub(super) fn outline(&self) -> (Outline, Range<u64>) {
        let planes = self.held.clone().flat_map(|id| self.planes_of(id));
        let needed = planes.map(|(plane, _)| self.planes.first_needed(plane));
        let start = needed.fold(self.oldest_at, u64::min);
        let offset = start % self.budget.page_bytes as u64;
        let log_bytes = self.planes.log.end().saturating_sub(start);
        (Outline { version: VERSION, offset, log_bytes }, start..self.oldest_at)
    }

    /// Appends a hint for each plane of the row `id` to `output`.
    pub(super) fn write_hints(&self, id: u64, output: &mut Vec<u8>) {
        let mut end = if id == self.held.start { self.oldest_at } else { self.planes_end(id - 1) };
        for (plane, len) in self.planes_of(id) {
            let hint = self.planes.hint(plane, len, &mut end);
            output.extend_from_slice(hint.write(&mut [0; Hint::LONGEST]));
        }
    }

    /// The planes of the row `id`, and their lengths.
    fn planes_of(&self, id: u64) -> impl Iterator<Item = (Plane, usize)> {
        let mut entry = self.entry(id);
        self.layout.plane_lens().map(move |len| (self.planes.follow(&mut entry, len), len))
    }
}
