//! The rows of one schema, within a budget: adding and changing them, and evicting the oldest.

mod loading;
mod sizing;

use std::ops::{DerefMut, Range};
use std::sync::{Mutex, PoisonError};

use batchwire_core::adapter::{Form, LEVELS, Lend, Links, Scratch, SumTree};

use super::budget::Budget;
use super::columns::Columns;
use super::encoder::{Encoder, Hints, NewRow};
use super::error::Result;
use super::pages::{Growth, Log, Planes, Pool, Rows};
use super::seen::{Extent, Seen};
use super::streams::{MAX_ROWS, Streams, Tag};
use crate::schema::Schema;

/// The records, the planes, the marks of streams, and each level of the priorities.
const LOGS: usize = 3 + LEVELS;
const PLANES: usize = 1;
const MARKS: usize = 2;

pub(super) struct Store {
    pub(super) rows: Rows,
    pub(super) budget: Budget,
    /// The ids of its rows.
    pub(super) held: Range<u64>,
    /// The end of the log of planes when the oldest row was added, unless rows have been updated.
    pub(super) oldest_at: u64,
    pub(super) priorities: SumTree<Log>,
    pub(super) streams: Streams,
    pub(super) scratch: Scratch<Locked>,
    /// The bytes of planes that updates have appended.
    pub(super) updated: u64,
    /// The value of `updated` when the planes were last scanned for stale ones, if they have been.
    pub(super) examined: Option<u64>,
    /// The planes before this position were discarded when the buffer was last empty.
    horizon: u64,
    pool: Pool,
    encoder: Encoder,
    /// All memory besides the pages, their lists and the table of streams.
    fixed_bytes: usize,
}

/// Scratch memory that one reader uses at a time.
pub(super) struct Locked(Mutex<Box<[u8]>>);

impl Lend for Locked {
    fn lend(&self) -> impl DerefMut<Target: AsMut<[u8]>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Locked {
    fn get_mut(&mut self) -> &mut [u8] {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The bounds that rows are added under.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub(super) bytes: usize,
    pub(super) rows: u64,
}

/// How the planes of new rows get their places in the log.
pub(super) enum Placing<'a> {
    /// As these hints say, or with none, wherever the encoder finds best.
    Appended(Hints<'a>),
    /// They are in the log already, where these hints say. If a hint is false, the row is appended
    /// from its fields, or refused if the file does not have them.
    Found(&'a [[u8; Links::BYTES]]),
}

impl Store {
    pub(super) fn nbytes(&self) -> usize {
        self.bytes_with(Growth::default())
    }

    pub(super) fn len(&self) -> u64 {
        self.held.end - self.held.start
    }

    /// Hints that the record and the mark of the row `id` will soon be read.
    #[inline]
    pub(super) fn prefetch(&self, id: u64) {
        self.rows.prefetch(id);
        self.streams.prefetch(id);
    }

    pub(super) fn tag(&self, id: u64) -> Tag {
        self.streams.tag(id, &self.held, self.priorities.get(id))
    }

    fn bytes_with(&self, growth: Growth) -> usize {
        let lists: usize = self.logs().map(Log::list_bytes).sum();
        (self.fixed_bytes + self.streams.table_bytes() + lists)
            .saturating_add(growth.list_bytes)
            .saturating_add(self.pool.bytes_with(growth.pages))
    }

    fn logs(&self) -> impl Iterator<Item = &Log> {
        let logs = [&self.rows.records, &self.rows.planes.log, &self.streams.log];
        logs.into_iter().chain(&self.priorities.levels)
    }

    fn logs_mut(&mut self) -> (impl Iterator<Item = &mut Log>, &mut Pool) {
        let logs = [&mut self.rows.records, &mut self.rows.planes.log, &mut self.streams.log];
        (logs.into_iter().chain(&mut self.priorities.levels), &mut self.pool)
    }

    /// Starts a new store's log of planes `at` this position.
    pub(super) fn start_planes_at(&mut self, at: u64) {
        (self.rows.planes.end, self.oldest_at, self.horizon) = (at, at, at);
    }

    fn growth(&self, places: &[Range<u64>; LOGS]) -> Growth {
        let mut growth = Growth::default();
        self.logs().zip(places).for_each(|(log, place)| log.plan(place, &mut growth));
        growth
    }

    /// The bytes of each log that the row `id` has, or for the planes, that the next row may take.
    fn places(&self, id: u64) -> [Range<u64>; LOGS] {
        let end = self.rows.planes.end;
        std::array::from_fn(|log| match log {
            0 => self.rows.record(id)..self.rows.record(id + 1),
            PLANES => end..end + self.rows.layout.max_appended() as u64,
            MARKS => Streams::place(id..id + 1),
            _ => SumTree::<Log>::place(log - 3, id),
        })
    }

    /// Adds rows of `schema`, each with the tag that `tags` returns for its number, and returns
    /// their ids.
    pub(super) fn extend(
        &mut self,
        (schema, columns): (Schema<'_>, &Columns<'_>),
        tags: impl Fn(usize) -> Tag,
        room: Room,
        placing: &mut Placing<'_>,
    ) -> Result<Range<u64>> {
        let before = self.held.clone();
        let added = (0..columns.rows).try_for_each(|row| {
            if let Placing::Appended(None) = placing {
                self.find_frames(schema, columns.rows, room)?;
            }
            self.add((columns, row), &tags(row), room, placing)
        });
        self.refresh_priorities(&before);
        added.map(|()| before.end..self.held.end)
    }

    /// Brings the sum tree up to date with the rows that have come and gone since it held `before`.
    pub(super) fn refresh_priorities(&mut self, before: &Range<u64>) {
        let held = &self.held;
        self.priorities.refresh(before.end.max(held.start)..held.end, held);
        if held.start > before.start {
            self.priorities.refresh(held.start..held.end.min(held.start + 1), held);
        }
    }

    /// Adds number `row` of `columns`, and leaves the sum tree out of date.
    pub(super) fn add(
        &mut self,
        (columns, row): (&Columns<'_>, usize),
        tag: &Tag,
        room: Room,
        placing: &mut Placing<'_>,
    ) -> Result<()> {
        let id = self.held.end;
        let is_found = match placing {
            Placing::Found(hints) => {
                let links = hints.get(row).and_then(|&hint| Links::from_hint(hint, self.horizon));
                self.make_room(room, Some(tag), false)?;
                self.adopt(id, (columns, row), links, room)?
            }
            Placing::Appended(_) => false,
        };
        if !is_found {
            self.make_room(room, Some(tag), true)?;
            if self.rows.layout.planes > 0 {
                let hints = if let Placing::Appended(hints) = placing { hints } else { &mut None };
                let (new, encoder, rows, _) = self.lend(id, (columns, row), room);
                encoder.push(rows, new, hints);
            }
        }
        self.rows.write(id, |field, len| columns.get(field, row, len));
        self.streams.push(tag, &self.held);
        self.priorities.set(id, tag.scaled);
        self.held.end += 1;
        let most = if self.streams.count() > 0 { room.rows.min(MAX_ROWS) } else { room.rows };
        while self.len() > most {
            self.evict();
        }
        Ok(())
    }

    /// Updates the rows `ids` with the fields in `columns`, skipping rows that it does not hold.
    pub(super) fn update(
        &mut self,
        (schema, columns): (Schema<'_>, &Columns<'_>),
        ids: &[u64],
        room: Room,
    ) -> Result<()> {
        let changes_planes = |store: &Self| {
            (store.rows.layout.fields.iter().enumerate()).any(|(field, &(len, form))| {
                !matches!(form, Form::Plain { .. }) && columns.get(field, 0, len).is_some()
            })
        };
        let mut has_planes = changes_planes(self);
        let before = self.held.clone();
        let updated = ids.iter().enumerate().try_for_each(|(row, &id)| {
            if has_planes && self.held.contains(&id) {
                self.prepare_for_update((schema, columns), room)?;
                has_planes = changes_planes(self);
            }
            if has_planes && self.held.contains(&id) {
                self.make_room(room, None, true)?;
            }
            // Making room may have evicted this very row.
            if self.held.contains(&id) {
                let start = self.rows.planes.end;
                if has_planes {
                    let (new, encoder, rows, spare) = self.lend(id, (columns, row), room);
                    encoder.replace(rows, new, spare);
                }
                self.rows.write(id, |field, len| columns.get(field, row, len));
                self.updated += self.rows.planes.end - start;
            }
            Ok(())
        });
        self.refresh_priorities(&before);
        updated
    }

    /// What the encoder needs to place number `row` of `columns` as the row `id`.
    fn lend<'s>(
        &'s mut self,
        id: u64,
        (columns, row): (&'s Columns<'s>, usize),
        room: Room,
    ) -> (NewRow<'s>, &'s mut Encoder, &'s mut Rows, &'s mut [u8]) {
        let (extent, horizon) = (self.extent(room), self.horizon);
        let new =
            NewRow { id, columns, row, image: self.scratch.staging.get_mut(), horizon, extent };
        (new, &mut self.encoder, &mut self.rows, self.scratch.spill.get_mut())
    }

    pub(super) fn extent(&self, room: Room) -> Extent {
        let Planes { log, end } = &self.rows.planes;
        let per_row = (end - self.oldest_at).div_ceil(self.len().max(1));
        let full = per_row.saturating_mul(room.rows).min(room.bytes as u64);
        Extent { held: end - log.start().max(self.horizon).min(*end), full }
    }

    /// Evicts rows until there is room, and reserves it. The room is for a new row with this `tag`,
    /// if there is one, and with `appends` also for a row's uncompressed planes.
    fn make_room(&mut self, room: Room, tag: Option<&Tag>, appends: bool) -> crate::Result<()> {
        let mut places = self.places(self.held.end);
        for (log, place) in places.iter_mut().enumerate() {
            let grows = if log == PLANES { appends } else { tag.is_some() };
            if !grows {
                place.end = place.start;
            }
        }
        let extent = self.extent(room);
        let slots = self.encoder.seen().wanted(&self.budget, extent).filter(|&slots| {
            let most = room.bytes.min(self.budget.when_adding);
            appends && self.lone_row_bytes() + Seen::heap_bytes(slots) <= most
        });
        let (mut streams, mut is_cleared) = (None, false);
        loop {
            if let Some(tag) = tag {
                (places[MARKS], streams) = self.streams.needs(tag, &self.held);
            }
            let mut growth = self.growth(&places);
            growth.list_bytes += streams.map_or(0, Streams::table_bytes_for);
            growth.list_bytes += slots.map_or(0, Seen::heap_bytes);
            if self.bytes_with(growth) <= room.bytes {
                break;
            } else if self.pool.shed(growth.pages) {
            } else if !self.held.is_empty() {
                self.evict();
            } else if !std::mem::replace(&mut is_cleared, true) {
                self.free_logs(false);
            } else {
                unreachable!("a store is made only if a lone row fits");
            }
        }
        if let Some(slots) = slots {
            let old = Seen::heap_bytes(self.encoder.seen().slots());
            self.encoder.seen().grow(slots)?;
            self.fixed_bytes += Seen::heap_bytes(slots) - old;
        }
        streams.map(|count| self.streams.reserve(count)).transpose()?;
        let (logs, pool) = self.logs_mut();
        logs.zip(&places).try_for_each(|(log, place)| log.cover(place, pool))
    }

    /// Evicts the oldest row, and leaves the sum tree out of date.
    pub(super) fn evict(&mut self) {
        self.oldest_at = self.rows.planes_end(self.held.start);
        self.streams.evict(&self.held);
        self.held.start += 1;
        let (oldest, places) = (self.held.start, self.places(self.held.start));
        let (logs, pool) = self.logs_mut();
        logs.zip(places).for_each(|(log, place)| log.release(place.start, oldest, pool));
    }

    /// Frees the pages that it keeps for rows to come.
    pub(super) fn shed(&mut self) {
        while self.pool.shed(0) {}
    }

    /// Evicts every row. Ids and the positions of planes continue from where they were.
    pub(super) fn clear(&mut self) {
        self.held.start = self.held.end;
        self.free_logs(true);
        self.shed();
    }

    fn free_logs(&mut self, restarts: bool) {
        self.start_planes_at(self.rows.planes.end);
        self.streams.clear(self.held.end, restarts);
        (self.updated, self.examined) = (0, None);
        let (logs, pool) = self.logs_mut();
        logs.for_each(|log| log.clear(pool));
    }
}
