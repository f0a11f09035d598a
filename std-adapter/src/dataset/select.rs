//! Selects rows of a table: finds the blocks that have them, and reads each packet once.

use std::ops::Range;

use super::blocks::{Fetcher, Opened};
use super::columns::{Column, Columns, Form, StoredField};
use super::error::Result;
use super::held;
use super::plan::{Selection, Target, place};
use super::table::Table;
use crate::{ErrorKind, heap};

/// The bytes that a pass over whole columns decodes at a time.
const PASS_BYTES: usize = 4 << 20;
const SHORT: ErrorKind = ErrorKind::Corrupt("a field has fewer rows than the dataset takes of it");

/// Consecutive `rows` of a table, which go to a batch starting at its row `to`.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub(super) rows: Range<u64>,
    pub(super) to: usize,
}

/// The part of a span that starts in one packet, with its rows counted from the packet's first.
pub(super) struct Request {
    pub(super) packet: usize,
    pub(super) rows: Range<usize>,
    pub(super) to: usize,
    /// The last packet of the span.
    last: usize,
}

impl Table {
    /// Adds `spans` of the dataset's own columns, which go to the batch's fields starting at
    /// `first_field`.
    pub(super) fn select(
        &self,
        spans: &[Span],
        first_field: usize,
        selection: &mut Selection,
    ) -> Result<()> {
        match &self.held {
            Some(store) => held::select(store, &self.columns, spans, first_field, selection),
            None => self.select_stored(&self.columns, spans, first_field, selection),
        }
    }

    /// Like `select`, but for any `columns`, and always from the files.
    fn select_stored(
        &self,
        columns: &Columns,
        spans: &[Span],
        first_field: usize,
        selection: &mut Selection,
    ) -> Result<()> {
        let (requests, mut fetcher) = (self.requests(spans)?, Fetcher::new(self));
        for own in requests.chunk_by(|one, next| one.packet == next.packet) {
            let file = &self.files[self.packets[own[0].packet].file as usize];
            if let Some(store) = &file.loaded {
                let first = store.ids().start;
                let spans = Vec::from_iter(own.iter().map(|Request { rows, to, .. }| Span {
                    rows: first + rows.start as u64..first + rows.end as u64,
                    to: *to,
                }));
                held::select(store, columns, &spans, first_field, selection)?;
            } else {
                let columns = (first_field..).zip(&columns.all);
                self.select_packet(&mut fetcher, columns, own, selection)?;
            }
        }
        Ok(())
    }

    /// Adds the extra rows that the longer columns have in the packet `tail`. They go to the batch
    /// starting at its row `to`.
    pub(super) fn select_extras(
        &self,
        tail: usize,
        to: usize,
        selection: &mut Selection,
    ) -> Result<()> {
        let (rows, mut fetcher) = (self.rows_of(tail), Fetcher::new(self));
        let start = (rows.end - rows.start) as usize;
        let columns = self.columns.all.iter().enumerate().zip(&self.extras[&tail]);
        for (column, &extra) in columns.filter(|(_, extra)| **extra > 0) {
            let request = Request { packet: tail, rows: start..start + extra, to, last: tail };
            self.select_packet(&mut fetcher, [column].into_iter(), &[request], selection)?;
        }
        Ok(())
    }

    /// Splits `spans` at packet boundaries, and sorts the parts into file order.
    fn requests(&self, spans: &[Span]) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        for Span { rows, to } in spans.iter().filter(|span| !span.rows.is_empty()) {
            let (first, last) = (self.packet_of(rows.start), self.packet_of(rows.end - 1));
            heap::reserve(&mut requests, last - first + 1)?;
            for packet in first..=last {
                let own = self.rows_of(packet);
                let (start, end) = (own.start.max(rows.start), own.end.min(rows.end));
                let within =
                    |row: u64| usize::try_from(row - own.start).map_err(|_| ErrorKind::Overflow);
                if start < end {
                    let to = to + (start - rows.start) as usize;
                    requests.push(Request { packet, rows: within(start)?..within(end)?, to, last });
                }
            }
        }
        requests.sort_unstable_by_key(|request| (request.packet, request.rows.start));
        Ok(requests)
    }

    /// Adds the `requests` for one packet. Each column comes with the position of its field in the
    /// batch.
    fn select_packet<'c>(
        &self,
        fetcher: &mut Fetcher<'_>,
        columns: impl Iterator<Item = (usize, &'c Column)> + Clone,
        requests: &[Request],
        selection: &mut Selection,
    ) -> Result<()> {
        let Request { packet: first, last, ref rows, .. } = requests[0];
        let (variant, all) = (self.packets[first].variant as usize, self.rows_of(first));
        let is_partial = (rows.len() as u64) < all.end - all.start;
        let columns =
            columns.filter_map(|(field, column)| Some((field, column, column.stored[variant]?)));
        let is_flattened = |(.., stored): &(_, _, StoredField)| stored.form == Form::Flattened;

        let mut opened = fetcher.open(first, last, is_partial)?;
        for (field, column, stored) in columns.clone().filter(|column| !is_flattened(column)) {
            let size = column.row_bytes;
            for Request { rows, to, .. } in requests {
                let target = (field, to * size);
                if stored.form == Form::Value {
                    for (number, block) in opened.blocks.covering(stored.position, 0..size) {
                        selection.push_plain(
                            opened.bytes.decoded(number, block)?,
                            rows.len(),
                            target,
                        )?;
                    }
                    continue;
                }
                let bytes = rows.start.saturating_mul(size)..rows.end.saturating_mul(size);
                if opened.blocks.field_len(stored.position) < bytes.end {
                    return Err(opened.bytes.blame(SHORT));
                }
                self.select_bytes((first, &mut opened), stored.position, bytes, target, selection)?;
            }
        }
        drop(opened);

        for (field, column, StoredField { position, .. }) in columns.filter(is_flattened) {
            let size = column.row_bytes;
            let wanted = |rows: &Range<usize>| {
                rows.start.saturating_mul(size)..rows.end.saturating_mul(size)
            };
            let end = requests.iter().map(|request| wanted(&request.rows).end).max().unwrap_or(0);
            let (mut packet, mut passed) = (first, 0);
            while passed < end {
                let mut opened = fetcher.open(packet, packet, is_partial)?;
                let len = opened.blocks.field_len(position);
                for Request { rows, to, .. } in requests {
                    let Range { start, end } = wanted(rows);
                    let part = start.max(passed) - passed..end.saturating_sub(passed).min(len);
                    let target = (field, to * size + passed.saturating_sub(start));
                    self.select_bytes((packet, &mut opened), position, part, target, selection)?;
                }
                (packet, passed) = (packet + 1, passed + len);
                let goes_on =
                    self.packets.get(packet).is_some_and(|next| next.variant as usize == variant);
                if passed < end && !goes_on {
                    return Err(opened.bytes.blame(SHORT));
                }
            }
        }
        Ok(())
    }

    /// Adds these `bytes` of the field at `position` in an open packet.
    fn select_bytes(
        &self,
        (packet, opened): (usize, &mut Opened<'_>),
        position: usize,
        bytes: Range<usize>,
        (field, to): Target,
        selection: &mut Selection,
    ) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let indexed = &self.packets[packet];
        for (number, block) in opened.blocks.covering(position, bytes.clone()) {
            let (start, end) =
                (bytes.start.max(block.start), bytes.end.min(block.start + block.len));
            let target = (field, to + (start - bytes.start));
            if end - start == block.len {
                let origin = (self.path(indexed.file as usize), indexed.offset);
                let coded = (opened.bytes.coded(block)?, block.coding);
                selection.push_coded(coded, place(target, block.len), origin)?;
            } else {
                let decoded = opened.bytes.decoded(number, block)?;
                selection.push_plain(
                    &decoded[start - block.start..end - block.start],
                    1,
                    target,
                )?;
            }
        }
        Ok(())
    }

    /// Decodes `rows` of `columns` in chunks, and calls `each` with every chunk's rows and its
    /// columns' bytes.
    pub(super) fn pass(
        &self,
        columns: &Columns,
        rows: Range<u64>,
        mut each: impl FnMut(Range<u64>, &[Vec<u8>]) -> Result<()>,
    ) -> Result<()> {
        let step = (PASS_BYTES / columns.row_bytes().max(8)).max(1);
        let (mut selection, mut fields) =
            (Selection::default(), vec![Vec::new(); columns.all.len()]);
        for start in rows.clone().step_by(step) {
            let rows = start..rows.end.min(start + step as u64);
            for (bytes, column) in fields.iter_mut().zip(&columns.all) {
                heap::resize(bytes, (rows.end - start) as usize * column.row_bytes)?;
            }
            selection.clear();
            self.select_stored(columns, &[Span { rows: rows.clone(), to: 0 }], 0, &mut selection)?;
            selection.execute(columns.schema.get(), &mut fields, self.options.threads)?;
            each(rows, &fields)?;
        }
        Ok(())
    }
}
