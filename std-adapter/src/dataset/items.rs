//! Maps a dataset's items to a table's rows. An item is one row, or a window of rows.
//!
//! Items are made of consecutive **positions**. A position is a row's number, except in the windows
//! of a saved replay buffer, whose rows are first put in the order of their streams.

use std::ops::Range;
use std::sync::Arc;

use super::error::Result;
use super::select::Span;
use crate::heap;

/// `count` items, one stride apart, starting at the position `first`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub(super) first: u64,
    pub(super) count: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Items {
    /// In order of position, each with the id of its first item. None is empty.
    runs: Vec<(u64, Run)>,
    pub(super) length: u64,
    pub(super) stride: u64,
    /// Maps positions to rows. `None` is the identity.
    pub(super) order: Option<Arc<Vec<u64>>>,
}

impl Items {
    /// Every item of `length` that lies within one of `stretches` of positions.
    pub(super) fn new(
        stretches: impl IntoIterator<Item = Range<u64>>,
        (length, stride): (u64, u64),
        order: Option<Arc<Vec<u64>>>,
    ) -> Self {
        let runs = stretches.into_iter().filter_map(|stretch| {
            let spare = (stretch.end - stretch.start).checked_sub(length)?;
            Some(Run { first: stretch.start, count: spare / stride + 1 })
        });
        Self { runs: Vec::new(), length, stride, order }.with_runs(runs)
    }

    fn with_runs(&self, runs: impl Iterator<Item = Run>) -> Self {
        let numbered = runs
            .filter(|run| run.count > 0)
            .scan(0, |next, run| Some((std::mem::replace(next, *next + run.count), run)));
        Self { runs: numbered.collect(), order: self.order.clone(), ..*self }
    }

    pub(super) fn len(&self) -> u64 {
        self.runs.last().map_or(0, |(id, run)| id + run.count)
    }

    /// The items with these `ids`, which must be in range.
    pub(super) fn runs(&self, ids: Range<u64>) -> impl Iterator<Item = Run> {
        let first = self.runs.partition_point(|(id, run)| id + run.count <= ids.start);
        self.runs[first..].iter().map_while(move |&(id, run)| {
            let (start, end) = (ids.start.max(id), ids.end.min(id + run.count));
            (start < end)
                .then(|| Run { first: run.first + (start - id) * self.stride, count: end - start })
        })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Run> {
        self.runs.iter().map(|&(_, run)| run)
    }

    /// The positions that `run` covers, from the start of its first item to the end of its last.
    pub(super) fn positions(&self, run: Run) -> Range<u64> {
        run.first..run.first + (run.count - 1) * self.stride + self.length
    }

    /// The number of items that start before `position`.
    pub(super) fn count_before(&self, position: u64) -> u64 {
        let started = &self.runs[..self.runs.partition_point(|(_, run)| run.first < position)];
        started
            .last()
            .map_or(0, |(id, run)| id + (position - run.first).div_ceil(self.stride).min(run.count))
    }

    pub(super) fn row(&self, position: u64) -> u64 {
        self.order.as_ref().map_or(position, |order| order[position as usize])
    }

    /// Appends to `spans` the rows at `positions`. They go to the batch starting at its row `to`.
    pub(super) fn spans(
        &self,
        positions: Range<u64>,
        to: usize,
        spans: &mut Vec<Span>,
    ) -> Result<()> {
        let mut push = |rows: Range<u64>, to: usize| {
            match spans.last_mut() {
                Some(Span { rows: last, to: from })
                    if last.end == rows.start && *from + (last.end - last.start) as usize == to =>
                {
                    last.end = rows.end;
                }
                _ => heap::reserve(spans, 1).map(|()| spans.push(Span { rows, to }))?,
            }
            Ok(())
        };
        match &self.order {
            None => push(positions, to),
            Some(order) => (order[positions.start as usize..positions.end as usize].iter())
                .zip(to..)
                .try_for_each(|(&row, to)| push(row..row + 1, to)),
        }
    }

    pub(super) fn subset(&self, ids: Range<u64>) -> Self {
        self.with_runs(self.runs(ids))
    }

    /// The items that lie wholly within `rows`, whose ranges must be sorted and must not touch.
    pub(super) fn within(&self, rows: &[Range<u64>]) -> Self {
        let mut reordered = Vec::new();
        for (position, row) in (0..).zip(self.order.iter().flat_map(|order| order.iter())) {
            let range = rows.get(rows.partition_point(|range| range.end <= *row));
            if range.is_some_and(|range| range.contains(row)) {
                extend(&mut reordered, position..position + 1);
            }
        }
        let positions = if self.order.is_some() { &reordered[..] } else { rows };
        self.with_runs(positions.iter().flat_map(|range| {
            let starts_end = (range.end + 1).saturating_sub(self.length);
            self.runs(self.count_before(range.start)..self.count_before(starts_end))
        }))
    }
}

/// Appends `more` to `ranges`, and merges it with the last range if the two are adjacent.
pub(super) fn extend(ranges: &mut Vec<Range<u64>>, more: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if last.end == more.start => last.end = more.end,
        _ => ranges.extend((!more.is_empty()).then_some(more)),
    }
}
