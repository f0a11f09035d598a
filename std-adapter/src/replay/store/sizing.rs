//! Making a store: whether its budget holds a row, and in which layout.

use std::iter::repeat;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use batchwire_core::adapter::{self, Class, Cut, FARTHEST, Form, LEVELS, Scratch, SumTree};

use super::{Locked, Store};
use crate::heap;
use crate::replay::budget::Budget;
use crate::replay::columns::row_bytes;
use crate::replay::encoder::Encoder;
use crate::replay::error::{ReplayError, Result};
use crate::replay::pages::{Log, Planes, Pool, RowLayout, Rows, footprint, vec_for};
use crate::replay::streams::{Streams, Tag};
use crate::schema::Schema;

/// Links could not span the planes of a larger row.
const MAX_PLANE_BYTES: usize = FARTHEST / 4;

impl Store {
    /// A store whose first row will be `first_id`. One row always fits it, whatever its bytes.
    pub(in crate::replay) fn new(
        schema: Schema<'_>,
        max_bytes: usize,
        first_id: u64,
    ) -> Result<Self> {
        Self::with_cuts(schema, schema.fields().map(|field| Cut::of(&field)), max_bytes, first_id)
    }

    /// The same with other `cuts`, if the budget has room for planes at all.
    pub(in crate::replay) fn with_cuts(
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
    pub(in crate::replay) fn shaped(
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

    /// The maximum memory for a single row, besides the fixed bytes, wherever it falls on the
    /// pages.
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

    /// The store's maximum memory when it holds a single row, of any stream.
    pub(in crate::replay) fn lone_row_bytes(&self) -> usize {
        self.fixed_bytes.saturating_add(Self::one_row(&self.rows.layout, &self.budget, true))
    }

    /// Refuses `rows` new rows if their `tags` need marks, and the budget is too small for any.
    pub(in crate::replay) fn check_tags(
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
}

fn lay_out(schema: Schema<'_>, cuts: impl Iterator<Item = Cut>) -> crate::Result<RowLayout> {
    Ok(adapter::RowLayout::new(schema, cuts, vec_for(schema.field_count())?))
}
