//! The rows of one schema, within a budget: adding and changing them, and evicting the oldest.

use std::iter::repeat;
use std::ops::{DerefMut, Range};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use batchwire_core::adapter::{
    self, Class, Cut, FARTHEST, Form, LEVELS, Lend, Links, Scratch, SumTree,
};

use super::budget::Budget;
use super::columns::{Columns, row_bytes};
use super::encoder::{Encoder, Hints, NewRow};
use super::error::{ReplayError, Result};
use super::pages::{Growth, Log, Planes, Pool, RowLayout, Rows, footprint, vec_for};
use super::seen::{Extent, Seen};
use super::streams::{MAX_ROWS, Streams, Tag};
use crate::heap;
use crate::schema::Schema;

/// The records, the planes, the marks of streams, and each level of the priorities.
const LOGS: usize = 3 + LEVELS;
const PLANES: usize = 1;
const MARKS: usize = 2;
/// Links could not span the planes of a larger row.
const MAX_PLANE_BYTES: usize = FARTHEST / 4;

pub(super) struct Store {
    pub(super) rows: Rows,
    pub(super) budget: Budget,
    /// The ids of its rows.
    pub(super) held: Range<u64>,
    /// Where the planes ended when the oldest row came, unless rows have been updated.
    pub(super) oldest_at: u64,
    pub(super) priorities: SumTree<Log>,
    pub(super) streams: Streams,
    pub(super) scratch: Scratch<Locked>,
    /// The bytes of planes that updates have appended.
    pub(super) updated: u64,
    /// What that was when its planes were last gone through for stale ones, if they have been.
    pub(super) examined: Option<u64>,
    /// The planes before this were given up when the buffer was last empty.
    horizon: u64,
    pool: Pool,
    encoder: Encoder,
    /// All memory besides the pages, their lists and the table of streams.
    fixed_bytes: usize,
}

/// Scratch memory that readers take turns with.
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
    /// A store whose first row will be `first_id`. One row always fits it, whatever its bytes.
    pub(super) fn new(schema: Schema<'_>, max_bytes: usize, first_id: u64) -> Result<Self> {
        Self::with_cuts(schema, schema.fields().map(|field| Cut::of(&field)), max_bytes, first_id)
    }

    /// The same with other `cuts`, if the budget has room for planes at all.
    pub(super) fn with_cuts(
        schema: Schema<'_>,
        cuts: impl Iterator<Item = Cut>,
        max_bytes: usize,
        first_id: u64,
    ) -> Result<Self> {
        let mut layout = lay_out(schema, cuts)?;
        let mut budget = Budget::new(max_bytes, &layout);
        // Planes need scratch, which must not crowd out the rows that they are to make room for.
        if Self::fixed_bytes(schema, &layout, &budget) > max_bytes / 2
            || layout.plane_bytes >= MAX_PLANE_BYTES
            || Self::least_bytes(schema, &layout, &budget, true) > budget.when_adding
        {
            drop(layout);
            layout = lay_out(schema, repeat(Cut::Plain))?;
            budget = Budget::new(max_bytes, &layout);
        }
        if Self::least_bytes(schema, &layout, &budget, false) > budget.when_adding {
            return Err(Self::too_small(schema, &layout, max_bytes));
        }
        Ok(Self::planned(schema, layout, budget, first_id)?)
    }

    fn too_small(schema: Schema<'_>, layout: &RowLayout, max_bytes: usize) -> ReplayError {
        let larger = |bytes: &usize| bytes.checked_add(bytes / 32 + 64);
        let needed = std::iter::successors(Some(max_bytes), larger).find(|&bytes| {
            let budget = Budget::new(bytes, layout);
            Self::least_bytes(schema, layout, &budget, true) <= budget.when_adding
        });
        let (row_bytes, needed) = (row_bytes(schema), needed.unwrap_or(usize::MAX));
        ReplayError::RowTooLarge { row_bytes, needed, max_bytes }
    }

    /// The same with the cuts and the pages that a saved one had, if they can hold a row.
    pub(super) fn shaped(
        schema: Schema<'_>,
        cuts: impl Iterator<Item = Cut>,
        (max_bytes, page_bytes): (usize, usize),
        first_id: u64,
        has_streams: bool,
    ) -> crate::Result<Option<Self>> {
        let layout = lay_out(schema, cuts)?;
        let mut budget = Budget::with_pages(max_bytes, &layout, page_bytes);
        let needed = Self::least_bytes(schema, &layout, &budget, has_streams);
        budget.when_adding = budget.when_adding.max(needed);
        (needed <= budget.when_loading && layout.plane_bytes < MAX_PLANE_BYTES)
            .then(|| Self::planned(schema, layout, budget, first_id))
            .transpose()
    }

    fn planned(
        schema: Schema<'_>,
        layout: RowLayout,
        budget: Budget,
        first_id: u64,
    ) -> crate::Result<Self> {
        static STORES: AtomicU64 = AtomicU64::new(0);
        let log = || Log::new(budget.page_bytes);
        let locked = |len| heap::zeroed(len).map(|bytes| Locked(Mutex::new(bytes)));
        Ok(Self {
            held: first_id..first_id,
            oldest_at: 0,
            priorities: SumTree { levels: std::array::from_fn(|_| log()) },
            streams: Streams::new(budget.page_bytes, first_id),
            scratch: Scratch {
                staging: locked(layout.image_bytes)?,
                spill: locked(layout.largest_plane())?,
            },
            updated: 0,
            examined: None,
            horizon: 0,
            pool: Pool::new(budget.page_bytes, budget.spare_pages)?,
            encoder: Encoder::new(&layout, &budget)?,
            fixed_bytes: Self::fixed_bytes(schema, &layout, &budget),
            rows: Rows {
                layout,
                records: log(),
                planes: Planes { log: log(), end: 0 },
                origin: first_id,
                log_id: STORES.fetch_add(1, Relaxed),
            },
            budget,
        })
    }

    fn fixed_bytes(schema: Schema<'_>, layout: &RowLayout, budget: &Budget) -> usize {
        let blocks = [
            size_of::<Self>(),
            schema.bytes().len(),
            layout.fields.capacity() * size_of::<(usize, Form)>(),
            layout.classes.capacity() * size_of::<Class>(),
            layout.image_bytes,
            layout.largest_plane(),
            budget.spare_pages * size_of::<Box<[u8]>>(),
            // The list of a call's fields.
            schema.field_count() * size_of::<&[u8]>(),
        ];
        blocks
            .map(footprint)
            .into_iter()
            .fold(Encoder::heap_bytes(layout, budget), usize::saturating_add)
    }

    /// The most that a lone row takes besides the fixed bytes, wherever it falls on the pages.
    fn one_row(layout: &RowLayout, budget: &Budget, has_streams: bool) -> usize {
        let span = |len: usize| len.div_ceil(budget.page_bytes) + usize::from(len > 0);
        let pages = [span(layout.record_bytes()), span(layout.max_appended()), has_streams.into()];
        let table = if has_streams { Streams::table_bytes_for(1) } else { 0 };
        (pages.into_iter().chain([1; LEVELS]))
            .map(|pages| pages * footprint(budget.page_bytes) + Log::list_bytes_for(pages))
            .fold(table, usize::saturating_add)
    }

    fn least_bytes(
        schema: Schema<'_>,
        layout: &RowLayout,
        budget: &Budget,
        streams: bool,
    ) -> usize {
        Self::fixed_bytes(schema, layout, budget)
            .saturating_add(Self::one_row(layout, budget, streams))
    }

    /// The most that it takes with a lone row, of any stream.
    pub(super) fn lone_row_bytes(&self) -> usize {
        self.fixed_bytes.saturating_add(Self::one_row(&self.rows.layout, &self.budget, true))
    }

    /// Refuses `rows` new rows if their `tags` need marks, and the budget is too small for any.
    pub(super) fn check_tags(
        &self,
        schema: Schema<'_>,
        rows: usize,
        tags: impl Fn(usize) -> Tag,
    ) -> Result<()> {
        let is_marked = |row| self.streams.marks(&tags(row), row > 0 || !self.held.is_empty());
        if self.lone_row_bytes() > self.budget.when_adding && (0..rows).any(is_marked) {
            return Err(Self::too_small(schema, &self.rows.layout, self.budget.max_bytes));
        }
        Ok(())
    }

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

    /// Readies a new store for `rows` saved rows, of which there are some. Their planes take the
    /// bytes `hinted` of the log, or else the most that they could. Those from an id on may be of a
    /// number of `streams`. Returns the memory that it will then have taken, or `None` if that is
    /// over `most` or refused. It is of no use after that.
    ///
    /// Each list of pages gets its whole length now. If it grew, it might outgrow the saved one's.
    pub(super) fn expect(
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
        // False hints can ask for any length, and the rows may well fit without them.
        for (log, place) in self.logs_mut().0.zip(&places) {
            log.reserve(place).ok()?;
        }
        streams.map(|(_, count)| self.streams.reserve(count)).transpose().ok()?;
        self.start_planes_at(planes.start);
        Some(needed)
    }

    /// Has the log of planes of a new store start `at` this position.
    pub(super) fn start_planes_at(&mut self, at: u64) {
        (self.rows.planes.end, self.oldest_at, self.horizon) = (at, at, at);
    }

    /// Appends saved planes that come before those of any row. It has no rows yet, and expects
    /// these bytes.
    pub(super) fn inherit(&mut self, bytes: &[u8]) -> crate::Result<()> {
        let place = self.rows.planes.end..self.rows.planes.end + bytes.len() as u64;
        self.rows.planes.log.cover(&place, &mut self.pool)?;
        self.rows.planes.append(bytes);
        self.oldest_at = self.rows.planes.end;
        Ok(())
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

    /// Adds rows of `schema`, each with the tag that `tags` gives for its number, and returns their ids.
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

    /// Gives the row `id` the saved planes at `links`, and says whether they were the row's.
    fn adopt(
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

    /// Gives the rows `ids` that it holds the fields that `columns` have.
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
            // The room may have been made of this very row.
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

    /// Evicts until there is room for a new row with this `tag`, if there is one, and if it
    /// `appends`, for a row's planes that do not shrink at all. Takes that room.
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

    /// Evicts every row. Ids and the positions of planes go on from where they were.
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

fn lay_out(schema: Schema<'_>, cuts: impl Iterator<Item = Cut>) -> crate::Result<RowLayout> {
    Ok(adapter::RowLayout::new(schema, cuts, vec_for(schema.field_count())?))
}
