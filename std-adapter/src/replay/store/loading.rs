//! Filling a new store with saved rows, whose planes go where they were.

use std::ops::Range;

use batchwire_core::adapter::Links;

use super::{LOGS, MARKS, PLANES, Room, Store};
use crate::replay::columns::Columns;
use crate::replay::error::{ReplayError, Result};
use crate::replay::streams::Streams;

impl Store {
    /// Prepares a new store for `rows` saved rows, which is at least one. Their planes take the
    /// range `hinted` of the log, or without it the maximum that they could need. `streams` has the
    /// first id that may be in a stream, and the number of streams. Returns the memory that the
    /// store will then use, or `None` if that is over `most` or cannot be allocated. After `None`,
    /// the store must not be used.
    ///
    /// Each list of pages gets its whole length now. If it grew, it might outgrow the saved one's.
    pub(in crate::replay) fn expect(
        &mut self,
        rows: u64,
        hinted: Option<Range<u64>>,
        streams: Option<(u64, usize)>,
        most: usize,
    ) -> Option<usize> {
        let bytes = |each: usize| rows.saturating_mul(each as u64);
        let planes = hinted.unwrap_or(0..bytes(self.rows.layout.max_appended()));
        if bytes(self.rows.layout.record_bytes()).max(planes.end) > most as u64 {
            return None;
        }
        let end = self.rows.origin + rows;
        let (first, last) = (self.places(self.rows.origin), self.places(end - 1));
        let places: [_; LOGS] = std::array::from_fn(|log| match log {
            PLANES => planes.clone(),
            MARKS => streams.map_or(0..0, |(first, _)| Streams::place(first..end)),
            _ => first[log].start..last[log].end,
        });
        let table = streams.map_or(0, |(_, count)| Streams::table_bytes_for(count));
        let needed = Some(self.bytes_with(self.growth(&places)).saturating_add(table));
        let needed = needed.filter(|&bytes| bytes <= most)?;
        // Invalid hints can ask for any length, and the rows may still fit without them.
        for (log, place) in self.logs_mut().0.zip(&places) {
            log.reserve(place).ok()?;
        }
        streams.map(|(_, count)| self.streams.reserve(count)).transpose().ok()?;
        self.start_planes_at(planes.start);
        Some(needed)
    }

    /// Appends the part of the log that was saved before the rows. The store must have no rows yet,
    /// and must [`expect`](Self::expect) these bytes and `left` more.
    ///
    /// The log also gets the room that the saved one had reserved for its last row. A later save
    /// states the log's length, and loading that by appending each row needs the room again.
    pub(in crate::replay) fn inherit(&mut self, bytes: &[u8], left: u64) -> crate::Result<()> {
        let reserved = left.min(self.rows.layout.max_appended() as u64);
        let place = self.rows.planes.end..self.rows.planes.end + bytes.len() as u64 + reserved;
        self.rows.planes.log.cover(&place, &mut self.pool)?;
        self.rows.planes.append(bytes);
        self.oldest_at = self.rows.planes.end;
        Ok(())
    }

    /// Gives the row `id` the saved planes at `links`, and returns whether they match the row.
    pub(super) fn adopt(
        &mut self,
        id: u64,
        (columns, row): (&Columns<'_>, usize),
        links: Option<Links>,
        room: Room,
    ) -> Result<bool> {
        let (new, encoder, rows, _) = self.lend(id, (columns, row), room);
        let Some(links) = links.filter(|_| rows.layout.planes > 0) else {
            return self.can_append(columns, row).map(|()| false);
        };
        if encoder.adopt(rows, new, links).is_none() {
            return self.can_append(columns, row).map(|()| false);
        }
        if self.held.is_empty() {
            self.oldest_at = links.at();
        }
        Ok(true)
    }

    fn can_append(&self, columns: &Columns<'_>, row: usize) -> Result<()> {
        let mut fields = self.rows.layout.fields.iter().enumerate();
        match fields.all(|(field, &(len, _))| columns.get(field, row, len).is_some()) {
            true => Ok(()),
            false => Err(ReplayError::BadFile(format!(
                "the planes of row {} are not in its log",
                self.held.end
            ))),
        }
    }
}
