//! The shuffle buffer. It holds a round's decoded items, and batches are gathered from it.

use std::ops::Range;

use batchwire_core::adapter::{Coding, Op, Plan, Source, SparseBlock, prefetch};

use super::Dataset;
use super::error::Result;
use super::frames::{Frames, Links};
use super::items::Run;
use super::plan::{Selection, no_scratch, place};
use super::view::{Piece, Width};
use crate::replay::Output;
use crate::schema::Schema;
use crate::stream::Mode;
use crate::{ErrorKind, heap};

/// The bytes to select and decode per step, with one thread and with several.
const STEP_BYTES: [usize; 2] = [512 << 10, 32 << 20];
/// After this many rows, frame deduplication is turned off unless it has paid off.
const TRIAL_ROWS: usize = 256;
/// The prefetch distance: as many items as fit in `AHEAD_BYTES`, clamped to `AHEAD`. The hardware
/// prefetcher handles the rest of a longer item.
const AHEAD_BYTES: usize = 4 << 10;
const AHEAD: [usize; 2] = [2, 8];

pub(super) struct ShuffleBuffer {
    widths: Vec<Width>,
    /// Each field's bytes. A deduplicated field holds only the rows that are being decoded.
    fields: Vec<Box<[u8]>>,
    links: Vec<Option<Links>>,
    frames: Frames,
    /// The end of the rows decoded so far. Windows overlap, and a row that is decoded twice keeps
    /// its first links.
    decoded: usize,
    /// The first row of the window in each slot. Empty if items are rows.
    first_rows: Vec<usize>,
    /// The slots whose items could not be read, in order.
    lost: Vec<Range<usize>>,
    selection: Selection,
}

impl ShuffleBuffer {
    pub(super) fn new(data: &Dataset) -> Self {
        let widths = data.widths();
        let mut links =
            Vec::from_iter(data.table.columns.schema.get().fields().map(|it| Links::of(&it)));
        links.resize_with(widths.len(), || None);
        Self {
            fields: vec![Box::default(); widths.len()],
            widths,
            links,
            frames: Frames::default(),
            decoded: 0,
            first_rows: Vec::new(),
            lost: Vec::new(),
            selection: Selection::default(),
        }
    }

    /// Decodes the items with these `ids` into consecutive slots, starting at 0.
    pub(super) fn load(&mut self, data: &Dataset, ids: &[Range<u64>]) -> Result<()> {
        let mut pieces = self.lay_out(data, ids)?;
        let Some(&last) = pieces.last() else { return Ok(()) };
        let (rows, slots) = end_of(data, last);
        let total = self.make_room(rows, slots)?;
        let step_bytes = STEP_BYTES[usize::from(data.table.options.threads != 1)];
        let step = (step_bytes / total.div_ceil(slots).max(1)).max(1);
        let (mut rest, mut is_tried) = (&mut pieces[..], self.links.iter().all(Option::is_none));
        while !rest.is_empty() {
            let count = rest.partition_point(|piece| piece.slot < rest[0].slot + step);
            let last = rest[count - 1];
            let (front, back) = split(data, last, rest[0].slot + step - last.slot, step);
            rest[count - 1] = front;
            match self.decode(data, &rest[..count]) {
                Err(error) if error.is_loss() && data.table.options.mode == Mode::Salvage => {
                    rest[..count].iter().try_for_each(|&piece| self.salvage(data, piece))?;
                }
                other => other?,
            }
            if !is_tried && end_of(data, front).0 >= TRIAL_ROWS {
                if !self.frames.is_worthwhile(&self.links, end_of(data, front).0) {
                    self.links.fill_with(|| None);
                    self.frames = Frames::default();
                    return self.load(data, ids);
                }
                is_tried = true;
            }
            rest[count - 1] = back.unwrap_or(last);
            rest = &mut rest[count - usize::from(back.is_some())..];
        }
        Ok(())
    }

    /// Assigns slots to the items, and buffer rows to their rows.
    fn lay_out(&mut self, data: &Dataset, ids: &[Range<u64>]) -> Result<Vec<Piece>> {
        let (items, mut pieces) = (&data.items, Vec::new());
        let (mut row, mut slot, stride) = (0usize, 0, items.stride as usize);
        self.first_rows.clear();
        self.lost.clear();
        for run in ids.iter().flat_map(|ids| items.runs(ids.clone())) {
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
        Ok(pieces)
    }

    /// Makes room for `rows` rows and `slots` items, and returns their decoded size.
    fn make_room(&mut self, rows: usize, slots: usize) -> Result<usize> {
        let (mut total, mut linked) = (0usize, 0);
        for ((field, width), links) in self.fields.iter_mut().zip(&self.widths).zip(&mut self.links)
        {
            let len = width.bytes(rows, slots);
            total = total.checked_add(len).ok_or(ErrorKind::Overflow)?;
            match links {
                Some(links) => links.resize(rows).map(|()| linked += len)?,
                None => heap::grow(field, len)?,
            }
        }
        self.frames.reset(linked)?;
        self.decoded = 0;
        Ok(total)
    }

    /// Decodes `pieces`, which must be consecutive. They can be retried after an error.
    fn decode(&mut self, data: &Dataset, pieces: &[Piece]) -> Result<()> {
        let used = self.frames.used;
        self.try_decode(data, pieces).inspect_err(|_| self.frames.used = used)
    }

    fn try_decode(&mut self, data: &Dataset, pieces: &[Piece]) -> Result<()> {
        let (Piece { row, slot, .. }, ends) = (pieces[0], end_of(data, pieces[pieces.len() - 1]));
        let from_0 =
            |piece: &Piece| Piece { row: piece.row - row, slot: piece.slot - slot, ..*piece };
        self.selection.clear();
        data.select(&Vec::from_iter(pieces.iter().map(from_0)), &mut self.selection)?;

        let new_rows = row.max(self.decoded)..ends.0;
        self.links.iter_mut().flatten().for_each(|links| links.unset(new_rows.clone()));
        self.selection.take_coded(data.schema(), |bytes, coding, place| {
            let Some(links) = &mut self.links[place.field] else { return Ok(false) };
            let numbers = links.unset_frames(row, place.start..place.start + place.len);
            let sparse = numbers.zip(SparseBlock::new(bytes, coding, place.len));
            sparse.map_or(Ok(false), |(numbers, block)| {
                self.frames.decode(links, numbers, block).map(|()| true)
            })
        })?;

        let mut parts = Vec::new();
        for ((field, width), links) in self.fields.iter_mut().zip(&self.widths).zip(&self.links) {
            let len = width.bytes(ends.0 - row, ends.1 - slot);
            let start = if links.is_some() { 0 } else { width.bytes(row, slot) };
            heap::grow(field, start + len)?;
            parts.push(&mut field[start..][..len]);
        }
        self.selection.execute(data.schema(), &mut parts, data.table.options.threads)?;
        for (rows, links) in parts.iter().zip(&mut self.links) {
            links.iter_mut().for_each(|links| self.frames.add(links, row, rows));
        }
        self.decoded = ends.0;
        Ok(())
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
        data: &Dataset,
        slots: &[usize],
        out: &mut (impl Output + ?Sized),
    ) -> Result<()> {
        let (schema, length) = (data.schema(), data.items.length as usize);
        let plan = || Gather { buffer: self, schema, slots, length };
        Ok(out.fill((schema, slots.len()), &no_scratch(), plan)?)
    }
}

/// The row and the slot just past the end of `piece`.
fn end_of(data: &Dataset, Piece { run, row, slot }: Piece) -> (usize, usize) {
    (row + (data.items.positions(run).end - run.first) as usize, slot + run.count as usize)
}

/// Splits `piece` after its first `count` items. It must have more than that.
fn divide(data: &Dataset, piece: Piece, count: u64) -> (Piece, Piece) {
    let (Piece { run, row, slot }, rows) = (piece, count * data.items.stride);
    let rest = Run { first: run.first + rows, count: run.count - count };
    let back = Piece { run: rest, row: row + rows as usize, slot: slot + count as usize };
    (Piece { run: Run { count, ..run }, ..piece }, back)
}

/// Splits `piece` at the first block boundary after `count` items. Windows on both sides of a split
/// need the next block, so it splits only if at least `least` items remain.
fn split(data: &Dataset, piece: Piece, count: usize, least: usize) -> (Piece, Option<Piece>) {
    let (first, stride) = (piece.run.first, data.items.stride);
    let end = data.block_end(first.saturating_add((count as u64).saturating_mul(stride)));
    match (end - first).div_ceil(stride) {
        count if count.saturating_add(least as u64) <= piece.run.count => {
            let (front, back) = divide(data, piece, count);
            (front, Some(back))
        }
        _ => (piece, None),
    }
}

struct Gather<'a> {
    buffer: &'a ShuffleBuffer,
    schema: Schema<'a>,
    slots: &'a [usize],
    /// The number of rows in an item.
    length: usize,
}

impl<'a> Plan<'a> for Gather<'a> {
    type Log = ();

    fn log(&self) -> &'a () {
        &()
    }

    fn schema(&self) -> Schema<'a> {
        self.schema
    }

    fn only_copies(&self) -> bool {
        true
    }

    fn for_each(self, mut each: impl FnMut(Op<'a>) -> crate::Result<()>) -> crate::Result<()> {
        let Self { buffer, schema, slots, length } = self;
        let first_row = |slot: usize| *buffer.first_rows.get(slot).unwrap_or(&slot);
        let mut copy = |bytes: &'a [u8], target| {
            let (source, place) = (Source::Bytes(bytes), place(target, bytes.len()));
            each(Op { source, coding: Coding::RAW, place, input: None })
        };
        let mut linked = Vec::new();
        for (position, field) in schema.fields().enumerate() {
            let (bytes, len) = (&buffer.fields[position][..], field.row_bytes());
            if let Some(links) = &buffer.links[position] {
                linked.push((position, links, len));
                continue;
            }
            let item = |slot| &bytes[buffer.widths[position].bytes(first_row(slot), slot)..][..len];
            let ahead = (AHEAD_BYTES / len.max(1)).clamp(AHEAD[0], AHEAD[1]);
            for (number, &slot) in slots.iter().enumerate().take_while(|_| len > 0) {
                if let Some(&later) = slots.get(number + ahead) {
                    let start = item(later)[..len.min(AHEAD_BYTES)].iter();
                    start.step_by(64).for_each(|byte| prefetch(byte));
                }
                copy(item(slot), (position, number * len))?;
            }
        }
        // Copy item by item, so that the frames which an item's fields share are still in the
        // cache.
        for (number, &slot) in slots.iter().enumerate().take_while(|_| !linked.is_empty()) {
            for &(position, links, len) in &linked {
                if let Some(&later) = slots.get(number + AHEAD[0]) {
                    links.prefetch(first_row(later));
                }
                let mut start = number * len;
                for range in links.ranges(first_row(slot)..first_row(slot) + length) {
                    copy(&buffer.frames.bytes[range.clone()], (position, start))?;
                    start += range.len();
                }
            }
        }
        Ok(())
    }
}
