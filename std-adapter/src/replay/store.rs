//! The rows of one schema, within a budget: adding them, and evicting the oldest.

use std::ops::{DerefMut, Range};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use batchwire_core::adapter::{self, Class, FARTHEST, Form, LEVELS, Lend, Rows, Scratch, SumTree};

use super::budget::Budget;
use super::columns::{Columns, row_bytes};
use super::encoder::{Encoder, Hints};
use super::error::{ReplayError, Result};
use super::pages::{Growth, Log, Paged, Planes, Pool, RowLayout, footprint, vec_for};
use crate::heap;
use crate::schema::Schema;

/// The records, the planes, and each level of the priorities.
const LOGS: usize = 2 + LEVELS;
/// Links could not span the planes of a larger row.
const MAX_PLANE_BYTES: usize = FARTHEST / 4;

pub(super) struct Store {
    pub(super) rows: Rows<Paged>,
    pub(super) budget: Budget,
    /// The ids of its rows.
    pub(super) held: Range<u64>,
    /// Where the planes ended when the oldest row came.
    pub(super) oldest_at: u64,
    pub(super) priorities: SumTree<Log>,
    pub(super) scratch: Scratch<Locked>,
    /// The planes before this were given up when the buffer was last empty.
    horizon: u64,
    pool: Pool,
    encoder: Encoder,
    /// All memory besides the pages and their lists.
    fixed_bytes: usize,
}

/// Scratch memory that readers take turns with.
pub(super) struct Locked(Mutex<Box<[u8]>>);

impl Lend for Locked {
    fn lend(&self) -> impl DerefMut<Target: AsMut<[u8]>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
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
        let plan = |max_bytes, layout: &RowLayout, with_planes: bool| {
            let budget = Budget::new(max_bytes, layout);
            let fixed_bytes = Self::fixed_bytes(schema, layout, &budget);
            let needed = fixed_bytes.saturating_add(Self::one_row(layout, &budget));
            // Planes need scratch, which must not crowd out the rows that they are to make room for.
            let pays = fixed_bytes <= max_bytes / 2 && layout.plane_bytes < MAX_PLANE_BYTES;
            (needed <= budget.when_adding && (pays || !with_planes))
                .then_some((budget, fixed_bytes))
        };
        let mut layout = lay_out(schema, true)?;
        let mut planned = plan(max_bytes, &layout, true);
        if planned.is_none() {
            drop(layout);
            layout = lay_out(schema, false)?;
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
        let layout = lay_out(schema, with_planes)?;
        let mut budget = Budget::with_pages(max_bytes, &layout, page_bytes);
        let fixed_bytes = Self::fixed_bytes(schema, &layout, &budget);
        let needed = fixed_bytes.saturating_add(Self::one_row(&layout, &budget));
        budget.when_adding = budget.when_adding.max(needed);
        (needed <= budget.when_loading && layout.plane_bytes < MAX_PLANE_BYTES)
            .then(|| Self::planned(layout, budget, fixed_bytes, first_id))
            .transpose()
    }

    fn planned(
        layout: RowLayout,
        budget: Budget,
        fixed_bytes: usize,
        first_id: u64,
    ) -> crate::Result<Self> {
        static STORES: AtomicU64 = AtomicU64::new(0);
        let log = || Log::new(budget.page_bytes);
        let locked = |len| heap::zeroed(len).map(|bytes| Locked(Mutex::new(bytes)));
        Ok(Self {
            held: first_id..first_id,
            oldest_at: 0,
            priorities: SumTree { levels: std::array::from_fn(|_| log()) },
            scratch: Scratch {
                staging: locked(layout.image_bytes)?,
                spill: locked(layout.largest_plane())?,
            },
            horizon: 0,
            pool: Pool::new(budget.page_bytes, budget.spare_pages)?,
            encoder: Encoder::new(&layout, &budget)?,
            fixed_bytes,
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

    /// The most that the logs take for a lone row, wherever it falls on their pages.
    fn one_row(layout: &RowLayout, budget: &Budget) -> usize {
        let span = |len: usize| len.div_ceil(budget.page_bytes) + usize::from(len > 0);
        let pages = [span(layout.record_bytes()), span(layout.max_appended())];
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
        [&self.rows.records, &self.rows.planes.log].into_iter().chain(&self.priorities.levels)
    }

    fn logs_mut(&mut self) -> (impl Iterator<Item = &mut Log>, &mut Pool) {
        let logs = [&mut self.rows.records, &mut self.rows.planes.log];
        (logs.into_iter().chain(&mut self.priorities.levels), &mut self.pool)
    }

    /// Readies a new store for `rows` saved rows, of which there are some. Their planes take the
    /// bytes `hinted` of the log, or else the most that they could. Returns the memory that it will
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
        let planes = hinted.unwrap_or(0..bytes(self.rows.layout.max_appended()));
        if bytes(self.rows.layout.record_bytes()).max(planes.end) > most as u64 {
            return None;
        }
        let (first, last) =
            (self.places(self.rows.origin), self.places(self.rows.origin + rows - 1));
        let places: [_; LOGS] = std::array::from_fn(|log| match log {
            1 => planes.clone(),
            _ => first[log].start..last[log].end,
        });
        let needed = Some(self.bytes_with(self.growth(&places))).filter(|&bytes| bytes <= most)?;
        for (log, place) in self.logs_mut().0.zip(&places) {
            // False hints can ask for any length, and the rows may well fit without them.
            log.reserve(place).ok()?;
        }
        (self.rows.planes.end, self.oldest_at, self.horizon) =
            (planes.start, planes.start, planes.start);
        Some(needed)
    }

    /// Appends planes that evicted rows wrote and saved ones still link to. It has no rows yet, and
    /// expects these bytes.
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
        std::array::from_fn(|log| match log {
            0 => self.rows.record(id)..self.rows.record(id + 1),
            1 => {
                self.rows.planes.end..self.rows.planes.end + self.rows.layout.max_appended() as u64
            }
            _ => SumTree::<Log>::place(log - 2, id),
        })
    }

    /// Adds rows, each with the scaled priority that `priorities` gives for its number, and returns their ids.
    pub(super) fn extend(
        &mut self,
        columns: &Columns<'_>,
        priorities: impl Fn(usize) -> f32,
        room: Room,
        hints: &mut Hints<'_>,
    ) -> crate::Result<Range<u64>> {
        let before = self.held.clone();
        let added = (0..columns.rows).try_for_each(|row| {
            self.make_room(room)?;
            self.push(columns, row, priorities(row), hints);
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
                self.horizon = self.rows.planes.end;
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
        self.oldest_at = self.rows.planes_end(self.held.start);
        self.held.start += 1;
        let (oldest, places) = (self.held.start, self.places(self.held.start));
        let (logs, pool) = self.logs_mut();
        logs.zip(places).for_each(|(log, place)| log.release(place.start, oldest, pool));
    }

    fn push(&mut self, columns: &Columns<'_>, row: usize, scaled: f32, hints: &mut Hints<'_>) {
        let (id, rows) = (self.held.end, &mut self.rows);
        let image = self.scratch.staging.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        let (start, log) = (rows.planes.end, (&mut rows.planes, self.horizon));
        let planes = match rows.layout.planes {
            0 => &[],
            _ => self.encoder.push_row(&rows.layout, (id, &columns.fields, row), log, image, hints),
        };
        rows.push(id, (&columns.fields, row), planes, start);
        self.priorities.set(id, scaled);
        self.held.end += 1;
    }
}

fn lay_out(schema: Schema<'_>, with_planes: bool) -> crate::Result<RowLayout> {
    Ok(adapter::RowLayout::new(schema, with_planes, vec_for(schema.field_count())?))
}
