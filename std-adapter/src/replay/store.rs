//! The rows of one schema, within a budget: adding them, and evicting the oldest.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::budget::Budget;
use super::columns::{Columns, row_bytes};
use super::encoder::{Encoder, Hints};
use super::error::{ReplayError, Result};
use super::layout::{Form, Layout};
use super::pages::{Growth, Log, Pool, footprint};
use super::planes::{Entry, FARTHEST, LINK, Planes};
use super::priorities::{LEVELS, Priorities};
use crate::heap;
use crate::schema::Schema;

/// The records, the planes, and each level of the priorities.
const LOGS: usize = 2 + LEVELS;
/// Links could not span the planes of a larger row.
const MOST_PLANE_BYTES: usize = FARTHEST / 4;

pub(super) struct Store {
    pub(super) layout: Layout,
    pub(super) budget: Budget,
    /// The ids of its rows.
    pub(super) held: Range<u64>,
    /// A record for each row: its plain fields, and then the entry of its planes if it has any.
    pub(super) records: Log,
    pub(super) planes: Planes,
    /// Where the planes ended when the oldest row came.
    pub(super) oldest_at: u64,
    pub(super) priorities: Priorities,
    /// Room for an image's channels, and for a coded plane. Readers take turns with each.
    pub(super) image: Mutex<Box<[u8]>>,
    pub(super) spill: Mutex<Box<[u8]>>,
    /// The id whose record is at the start of the log.
    origin: u64,
    /// The planes before this were given up when the buffer was last empty.
    horizon: u64,
    pool: Pool,
    encoder: Encoder,
    /// All memory besides the pages and their lists.
    fixed_bytes: usize,
}

/// The bounds that rows are added under.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub(super) bytes: usize,
    pub(super) rows: u64,
}

impl Store {
    /// A store whose first row will be `first_id`. One row always fits it, whatever its bytes.
    pub(super) fn new(schema: Schema<'_>, max_bytes: usize, first_id: u64) -> Result<Self> {
        let plan = |max_bytes, layout: &Layout, with_planes: bool| {
            let budget = Budget::new(max_bytes, layout);
            let fixed_bytes = Self::fixed_bytes(schema, layout, &budget);
            let needed = fixed_bytes.saturating_add(Self::one_row(layout, &budget));
            // Planes need scratch, which must not crowd out the rows that they are to make room for.
            let pays = fixed_bytes <= max_bytes / 2 && layout.plane_bytes < MOST_PLANE_BYTES;
            (needed <= budget.when_adding && (pays || !with_planes))
                .then_some((budget, fixed_bytes))
        };
        let mut layout = Layout::new(schema, true)?;
        let mut planned = plan(max_bytes, &layout, true);
        if planned.is_none() {
            drop(layout);
            layout = Layout::new(schema, false)?;
            planned = plan(max_bytes, &layout, false);
        }
        let Some((budget, fixed_bytes)) = planned else {
            let larger = |bytes: &usize| bytes.checked_add(bytes / 32 + 64);
            let needed = std::iter::successors(Some(max_bytes), larger)
                .find(|&bytes| plan(bytes, &layout, false).is_some())
                .unwrap_or(usize::MAX);
            return Err(ReplayError::RowTooLarge {
                row_bytes: row_bytes(schema),
                needed,
                max_bytes,
            });
        };
        Ok(Self::planned(layout, budget, fixed_bytes, first_id)?)
    }

    /// The same with the layout and the pages that a saved one had, if they can hold a row.
    pub(super) fn shaped(
        schema: Schema<'_>,
        max_bytes: usize,
        first_id: u64,
        (with_planes, page_bytes): (bool, usize),
    ) -> crate::Result<Option<Self>> {
        let layout = Layout::new(schema, with_planes)?;
        let mut budget = Budget::with_pages(max_bytes, &layout, page_bytes);
        let fixed_bytes = Self::fixed_bytes(schema, &layout, &budget);
        let needed = fixed_bytes.saturating_add(Self::one_row(&layout, &budget));
        budget.when_adding = budget.when_adding.max(needed);
        (needed <= budget.when_loading && layout.plane_bytes < MOST_PLANE_BYTES)
            .then(|| Self::planned(layout, budget, fixed_bytes, first_id))
            .transpose()
    }

    fn planned(
        layout: Layout,
        budget: Budget,
        fixed_bytes: usize,
        first_id: u64,
    ) -> crate::Result<Self> {
        Ok(Self {
            held: first_id..first_id,
            records: Log::new(budget.page_bytes),
            planes: Planes { log: Log::new(budget.page_bytes), end: 0 },
            oldest_at: 0,
            priorities: Priorities::new(budget.page_bytes),
            image: Mutex::new(heap::zeroed(layout.image_bytes)?),
            spill: Mutex::new(heap::zeroed(layout.largest_plane())?),
            origin: first_id,
            horizon: 0,
            pool: Pool::new(budget.page_bytes, budget.spare_pages)?,
            encoder: Encoder::new(&layout, &budget)?,
            fixed_bytes,
            layout,
            budget,
        })
    }

    fn fixed_bytes(schema: Schema<'_>, layout: &Layout, budget: &Budget) -> usize {
        let blocks = [
            size_of::<Self>(),
            schema.bytes().len(),
            layout.image_bytes,
            layout.largest_plane(),
            budget.spare_pages * size_of::<Box<[u8]>>(),
            // The list of a call's fields.
            schema.field_count() * size_of::<&[u8]>(),
        ];
        let parts = [layout.heap_bytes(), Encoder::heap_bytes(layout, budget)];
        blocks.map(footprint).into_iter().chain(parts).fold(0, usize::saturating_add)
    }

    /// The most that the logs take for a lone row, wherever it falls on their pages.
    fn one_row(layout: &Layout, budget: &Budget) -> usize {
        let span = |len: usize| len.div_ceil(budget.page_bytes) + usize::from(len > 0);
        let pages = [span(record_bytes(layout)), span(most_appended(layout))];
        (pages.into_iter().chain([1; LEVELS]))
            .map(|pages| pages * footprint(budget.page_bytes) + Log::list_bytes_for(pages))
            .fold(0, usize::saturating_add)
    }

    pub(super) fn nbytes(&self) -> usize {
        self.bytes_with(Growth::default())
    }

    fn bytes_with(&self, growth: Growth) -> usize {
        let lists: usize = self.logs().map(Log::list_bytes).sum();
        (self.fixed_bytes + lists + growth.list_bytes)
            .saturating_add(self.pool.bytes_with(growth.pages))
    }

    fn logs(&self) -> impl Iterator<Item = &Log> {
        [&self.records, &self.planes.log].into_iter().chain(&self.priorities.levels)
    }

    fn logs_mut(&mut self) -> (impl Iterator<Item = &mut Log>, &mut Pool) {
        let logs = [&mut self.records, &mut self.planes.log];
        (logs.into_iter().chain(&mut self.priorities.levels), &mut self.pool)
    }

    /// Where the record of the row `id` starts.
    pub(super) fn record(&self, id: u64) -> u64 {
        (id - self.origin) * record_bytes(&self.layout) as u64
    }

    /// Where the planes ended once the row `id` had come.
    pub(super) fn planes_end(&self, id: u64) -> u64 {
        match self.entry(id) {
            Entry::Raw(at) => at + self.layout.plane_bytes as u64,
            Entry::Linked(at) => at + (self.layout.planes * LINK) as u64,
        }
    }

    /// Readies a new store for `rows` saved rows, of which there are some. Their planes take the
    /// bytes `hinted` of the log, or else the most that they could. Gives the memory that it will
    /// then have taken, or `None` if that is over `most` or refused. It is of no use after that.
    ///
    /// Each list of pages gets its whole length now. If it grew, it might outgrow the saved one's.
    pub(super) fn expect(
        &mut self,
        rows: u64,
        hinted: Option<Range<u64>>,
        most: usize,
    ) -> Option<usize> {
        let bytes = |each: usize| rows.saturating_mul(each as u64);
        let planes = hinted.unwrap_or(0..bytes(most_appended(&self.layout)));
        if bytes(record_bytes(&self.layout)).max(planes.end) > most as u64 {
            return None;
        }
        let (first, last) = (self.places(self.origin), self.places(self.origin + rows - 1));
        let places: [_; LOGS] = std::array::from_fn(|log| match log {
            1 => planes.clone(),
            _ => first[log].start..last[log].end,
        });
        let needed = Some(self.bytes_with(self.growth(&places))).filter(|&bytes| bytes <= most)?;
        for (log, place) in self.logs_mut().0.zip(&places) {
            // False hints can ask for any length, and the rows may well fit without them.
            log.reserve(place).ok()?;
        }
        (self.planes.end, self.oldest_at, self.horizon) =
            (planes.start, planes.start, planes.start);
        Some(needed)
    }

    /// Appends planes that rows which have left wrote. It has no rows yet, and expects these bytes.
    pub(super) fn inherit(&mut self, bytes: &[u8]) -> crate::Result<()> {
        let place = self.planes.end..self.planes.end + bytes.len() as u64;
        self.planes.log.cover(&place, &mut self.pool)?;
        self.planes.append(bytes);
        self.oldest_at = self.planes.end;
        Ok(())
    }

    fn growth(&self, places: &[Range<u64>; LOGS]) -> Growth {
        let mut growth = Growth::default();
        self.logs().zip(places).for_each(|(log, place)| log.plan(place, &mut growth));
        growth
    }

    /// The bytes of each log that the row `id` has, or for the planes, that the next row may take.
    fn places(&self, id: u64) -> [Range<u64>; LOGS] {
        std::array::from_fn(|log| match log {
            0 => self.record(id)..self.record(id + 1),
            1 => self.planes.end..self.planes.end + most_appended(&self.layout) as u64,
            _ => Priorities::place(log - 2, id),
        })
    }

    /// Adds rows, each with the mass that `masses` gives for its number, and gives their ids.
    pub(super) fn extend(
        &mut self,
        columns: &Columns<'_>,
        masses: impl Fn(usize) -> f32,
        room: Room,
        hints: &mut Hints<'_>,
    ) -> crate::Result<Range<u64>> {
        let before = self.held.clone();
        let added = (0..columns.rows).try_for_each(|row| {
            self.make_room(room)?;
            self.push(columns, row, masses(row), hints);
            if self.held.end - self.held.start > room.rows {
                self.evict();
            }
            Ok(())
        });
        let held = &self.held;
        self.priorities.refresh(before.end.max(held.start)..held.end, held);
        if held.start > before.start {
            self.priorities.refresh(held.start..held.end.min(held.start + 1), held);
        }
        added.map(|()| before.end..held.end)
    }

    /// Evicts until the logs can grow by a row that does not shrink at all, and grows them.
    fn make_room(&mut self, room: Room) -> crate::Result<()> {
        let places = self.places(self.held.end);
        let mut is_cleared = false;
        loop {
            let growth = self.growth(&places);
            if self.bytes_with(growth) <= room.bytes {
                break;
            } else if self.pool.shed(growth.pages) {
            } else if !self.held.is_empty() {
                self.evict();
            } else if !std::mem::replace(&mut is_cleared, true) {
                self.horizon = self.planes.end;
                let (logs, pool) = self.logs_mut();
                logs.for_each(|log| log.clear(pool));
            } else {
                unreachable!("a store is made only if a lone row fits");
            }
        }
        let (logs, pool) = self.logs_mut();
        logs.zip(&places).try_for_each(|(log, place)| log.cover(place, pool))
    }

    fn evict(&mut self) {
        self.oldest_at = self.planes_end(self.held.start);
        self.held.start += 1;
        let (oldest, places) = (self.held.start, self.places(self.held.start));
        let (logs, pool) = self.logs_mut();
        logs.zip(places).for_each(|(log, place)| log.release(place.start, oldest, pool));
    }

    fn push(&mut self, columns: &Columns<'_>, row: usize, mass: f32, hints: &mut Hints<'_>) {
        let (id, layout) = (self.held.end, &self.layout);
        let record = self.record(id);
        let fields = (layout.cuts.iter().zip(&columns.fields))
            .map(|(cut, bytes)| &bytes[row * cut.row_bytes..][..cut.row_bytes]);
        for (cut, bytes) in layout.cuts.iter().zip(fields.clone()) {
            if let Form::Plain { offset } = cut.form {
                self.records.write(record + offset as u64, bytes);
            }
        }
        if layout.planes > 0 {
            let image = self.image.get_mut().unwrap_or_else(PoisonError::into_inner);
            let log = (&mut self.planes, self.horizon);
            let entry = self.encoder.push_row(layout, (id, fields), log, image, hints);
            self.records.write(record + layout.plain_bytes as u64, &entry.to_bytes());
        }
        self.priorities.set(id, mass);
        self.held.end += 1;
    }
}

fn record_bytes(layout: &Layout) -> usize {
    layout.plain_bytes + if layout.planes > 0 { Entry::BYTES } else { 0 }
}

/// The most that a row adds to the log of planes.
fn most_appended(layout: &Layout) -> usize {
    layout.plane_bytes + layout.planes * LINK
}
