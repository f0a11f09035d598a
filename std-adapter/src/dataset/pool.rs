//! The buffer in which a round's items lie decoded, and from which batches are gathered.

use std::ops::Range;

use batchwire_core::adapter::{Coding, Op, Plan, Source, prefetch};

use super::Dataset;
use super::error::Result;
use super::items::Run;
use super::plan::{Selection, no_scratch, place};
use super::view::{Piece, Width};
use crate::replay::Output;
use crate::schema::Schema;
use crate::stream::Mode;
use crate::{ErrorKind, heap};

/// The bytes that are selected and then decoded at a time, on one thread and on several.
const STEP_BYTES: [usize; 2] = [512 << 10, 32 << 20];
/// How many items ahead of the one being copied are prefetched, and the most of each.
const AHEAD: usize = 8;
const PREFETCHED_BYTES: usize = 128;

pub(super) struct Pool {
    widths: Vec<Width>,
    fields: Vec<Box<[u8]>>,
    /// The first row of the window in each slot. Empty if items are rows.
    first_rows: Vec<usize>,
    /// The slots whose items could not be read, in order.
    lost: Vec<Range<usize>>,
    selection: Selection,
}

impl Pool {
    pub(super) fn new(data: &Dataset) -> Self {
        let widths = data.widths();
        let fields = vec![Box::default(); widths.len()];
        Self {
            widths,
            fields,
            first_rows: Vec::new(),
            lost: Vec::new(),
            selection: Selection::default(),
        }
    }

    /// Decodes the items with these `ids`, which then have the slots from 0.
    pub(super) fn load(&mut self, data: &Dataset, ids: &[Range<u64>]) -> Result<()> {
        let (items, mut pieces) = (&data.items, Vec::<Piece>::new());
        let (mut row, mut slot, stride) = (0usize, 0, items.stride as usize);
        self.first_rows.clear();
        self.lost.clear();
        let mut joined = Vec::new();
        ids.iter().for_each(|ids| super::items::extend(&mut joined, ids.clone()));
        for run in joined.into_iter().flat_map(|ids| items.runs(ids)) {
            // The rows between windows are not decoded.
            let count = if items.stride > items.length { 1 } else { run.count };
            heap::reserve(&mut pieces, (run.count / count) as usize)?;
            for before in (0..run.count).step_by(count as usize) {
                let run = Run { first: run.first + before * items.stride, count };
                pieces.push(Piece { run, row, slot });
                if items.length > 1 {
                    heap::reserve(&mut self.first_rows, count as usize)?;
                    self.first_rows.extend((0..count as usize).map(|item| row + item * stride));
                }
                let rows = usize::try_from(items.positions(run).end - run.first).ok();
                row = rows.and_then(|rows| row.checked_add(rows)).ok_or(ErrorKind::Overflow)?;
                slot += count as usize;
            }
        }
        self.make_room(row, slot)?;

        let total = self.fields.iter().map(|field| field.len()).sum::<usize>();
        let step_bytes = STEP_BYTES[usize::from(data.table.options.threads != 1)];
        let step = (step_bytes / total.div_ceil(slot.max(1)).max(1)).max(1);
        let mut rest = &mut pieces[..];
        while !rest.is_empty() {
            let count = rest.partition_point(|piece| piece.slot < rest[0].slot + step);
            let last = rest[count - 1];
            let (front, back) = split(data, last, rest[0].slot + step - last.slot);
            rest[count - 1] = front;
            match self.decode(data, &rest[..count]) {
                Err(error) if error.is_loss() && data.table.options.mode == Mode::Salvage => {
                    rest[..count].iter().try_for_each(|&piece| self.salvage(data, piece))?;
                }
                other => other?,
            }
            rest[count - 1] = back.unwrap_or(last);
            rest = &mut rest[count - usize::from(back.is_some())..];
        }
        Ok(())
    }

    fn make_room(&mut self, rows: usize, slots: usize) -> Result<()> {
        for (field, width) in self.fields.iter_mut().zip(&self.widths) {
            let len = match *width {
                Width::PerRow(bytes) => bytes.checked_mul(rows),
                Width::PerItem(bytes) => bytes.checked_mul(slots),
            };
            let len = len.ok_or(ErrorKind::Overflow)?;
            if field.len() < len {
                *field = Box::default();
                // Rounds of windows differ a little in size. Pages that are not used take no memory.
                *field = heap::zeroed(len.saturating_add(len / 16))?;
            }
        }
        Ok(())
    }

    fn decode(&mut self, data: &Dataset, pieces: &[Piece]) -> Result<()> {
        self.selection.clear();
        data.select(pieces, &mut self.selection)?;
        self.selection.execute(data.schema(), &mut self.fields, data.table.options.threads)
    }

    /// Decodes what can still be read of `piece`, and notes the rest as lost.
    fn salvage(&mut self, data: &Dataset, piece: Piece) -> Result<()> {
        match self.decode(data, &[piece]) {
            Err(error) if error.is_loss() => {}
            other => return other,
        }
        let (items, Run { first, count }) = (&data.items, piece.run);
        let packet = |position| data.table.packet_of(items.row(position));
        let last = items.positions(piece.run).end - 1;
        if count == 1 || data.joins.is_empty() && packet(first) == packet(last) {
            heap::reserve(&mut self.lost, 1)?;
            self.lost.push(piece.slot..piece.slot + count as usize);
            return Ok(());
        }
        let (front, back) = divide(data, piece, count / 2);
        self.salvage(data, front)?;
        self.salvage(data, back)
    }

    pub(super) fn has(&self, slot: usize) -> bool {
        let lost = self.lost.get(self.lost.partition_point(|lost| lost.end <= slot));
        lost.is_none_or(|lost| !lost.contains(&slot))
    }

    pub(super) fn has_all(&self) -> bool {
        self.lost.is_empty()
    }

    /// Fills `out` with the items in `slots`.
    pub(super) fn gather(
        &self,
        schema: Schema<'_>,
        slots: &[usize],
        out: &mut (impl Output + ?Sized),
    ) -> Result<()> {
        Ok(out.fill((schema, slots.len()), &no_scratch(), || Gather {
            pool: self,
            schema,
            slots,
        })?)
    }
}

/// The first `count` items of `piece`, which has more, and the rest.
fn divide(data: &Dataset, piece: Piece, count: u64) -> (Piece, Piece) {
    let (Piece { run, row, slot }, rows) = (piece, count * data.items.stride);
    let rest = Run { first: run.first + rows, count: run.count - count };
    let back = Piece { run: rest, row: row + rows as usize, slot: slot + count as usize };
    (Piece { run: Run { count, ..run }, ..piece }, back)
}

/// At least `count` items of `piece`, up to where a block ends, and any others.
fn split(data: &Dataset, piece: Piece, count: usize) -> (Piece, Option<Piece>) {
    let (first, stride) = (piece.run.first, data.items.stride);
    let end = data.block_end(first.saturating_add((count as u64).saturating_mul(stride)));
    match (end - first).div_ceil(stride) {
        count if count < piece.run.count => {
            let (front, back) = divide(data, piece, count);
            (front, Some(back))
        }
        _ => (piece, None),
    }
}

struct Gather<'a> {
    pool: &'a Pool,
    schema: Schema<'a>,
    slots: &'a [usize],
}

impl<'a> Plan<'a> for Gather<'a> {
    type Log = ();

    fn log(&self) -> &'a () {
        &()
    }

    fn schema(&self) -> Schema<'a> {
        self.schema
    }

    fn for_each(self, mut each: impl FnMut(Op<'a>) -> crate::Result<()>) -> crate::Result<()> {
        let Self { pool, schema, slots } = self;
        for (position, field) in schema.fields().enumerate() {
            let (bytes, len) = (&pool.fields[position][..], field.row_bytes());
            let item = |slot: usize| match pool.widths[position] {
                Width::PerRow(size) => {
                    &bytes[pool.first_rows.get(slot).unwrap_or(&slot) * size..][..len]
                }
                Width::PerItem(size) => &bytes[slot * size..][..len],
            };
            for (number, &slot) in slots.iter().enumerate().take_while(|_| len > 0) {
                if let Some(&later) = slots.get(number + AHEAD) {
                    let start = item(later).iter().take(PREFETCHED_BYTES);
                    start.step_by(64).for_each(|byte| prefetch(byte));
                }
                let (source, place) =
                    (Source::Bytes(item(slot)), place((position, number * len), len));
                each(Op { source, coding: Coding::RAW, place, input: None })?;
            }
        }
        Ok(())
    }
}
