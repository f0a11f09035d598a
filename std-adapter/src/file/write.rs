//! Splits parallel tables into packets.

use std::cmp::Reverse;
use std::io::Write;
use std::iter::zip;

use super::conventions::{REPEAT, keys};
use super::{Column, FileError};
use crate::schema::Segment;
use crate::stream::{StreamError, Writer};
use crate::{ArrayView, Error, Limit, Limits, Nested, Result, heap};

const PACKET_BYTES: usize = 4 << 20;

/// Columns that share their rows, and are read from `source` a number of records at a time.
#[derive(Debug)]
pub struct Part<S> {
    pub columns: Vec<Column>,
    /// `None` for 0-d values, which are read as one row.
    pub rows: Option<usize>,
    pub is_flattened: bool,
    pub source: S,
    records_in_row: usize,
    rows_left: usize,
    /// The records that remain of rows that have been started.
    records_left: usize,
    /// The rows that start in the latest packet, and the records that it has.
    started: usize,
    records: usize,
    buffers: Vec<Vec<u8>>,
}

/// If a row of all `parts` is over `max_bytes`, flattens the largest until the rest take half that.
pub fn flatten<'a, S: 'a>(parts: impl Iterator<Item = &'a mut Part<S>>, max_bytes: usize) {
    let mut parts: Vec<_> = parts.collect();
    let mut whole: u128 = parts.iter().map(|part| part.row_bytes() as u128).sum();
    if whole <= max_bytes as u128 {
        return;
    }
    parts.sort_by_key(|part| Reverse(part.row_bytes()));
    for part in parts.into_iter().filter(|part| part.records_in_row > 1) {
        if whole > max_bytes as u128 / 2 {
            (part.is_flattened, whole) = (true, whole - part.row_bytes() as u128);
        }
    }
}

/// Writes packets of `rows` rows, or spreads each row over several if any part is flattened.
///
/// `read` fills one buffer for each of a part's columns with the next records.
pub fn write_parts<S, E: From<StreamError> + From<FileError>>(
    parts: &mut [Part<S>],
    rows: Option<usize>,
    max_bytes: usize,
    limits: &Limits,
    writer: &mut Writer<impl Write>,
    mut read: impl FnMut(&mut S, usize, &mut [Vec<u8>]) -> Result<(), E>,
) -> Result<(), E> {
    let blame = |place, error: Error| FileError::InPart(place, error.into());
    // The packer would not see the rank of a field that is flattened.
    for (place, part) in parts.iter().enumerate().filter(|(_, part)| part.is_flattened) {
        let rank = part.columns.iter().map(|column| column.row_shape.len() as u64 + 1).max();
        let checked = limits.check(Limit::Rank, rank.unwrap_or(0));
        checked.map_err(|kind| blame(place, kind.into()))?;
    }
    let columns = parts.iter().filter(|part| !part.is_flattened).flat_map(|part| &part.columns);
    for column in columns.filter(|column| column.meaning != crate::Meaning::default()) {
        let name = column.path.iter().map(|key| Segment::Key(key)).collect();
        writer.description.set_meaning(name, column.meaning.clone());
    }
    let has_0_d_values = parts.iter().any(|part| part.rows.is_none());
    let usual = PACKET_BYTES.min(max_bytes / 4).max(1);
    let mut packets_in_row = 1;
    for before in 0u64.. {
        let next_row = |part: &Part<S>| if part.rows_left > 0 { part.row_bytes() } else { 0 };
        let flattened = sum(parts, |part| if part.is_flattened { next_row(part) } else { 0 });
        let rows = match sum(parts, next_row) {
            _ if parts.iter().any(|part| part.records_left > 0) => 0,
            _ if flattened > 0 => {
                packets_in_row = flattened.div_ceil(usual);
                1
            }
            0 => usize::MAX,
            row_bytes => rows.unwrap_or(usual / row_bytes).max(1),
        };
        parts.iter_mut().for_each(|part| part.plan(rows, packets_in_row));
        let bytes = sum(parts, |part| part.bytes_of(part.row_bytes()));
        if bytes > max_bytes {
            return Err(FileError::PacketTooLarge { rows, bytes }.into());
        }
        let mut batch = Nested::None;
        for (place, part) in parts.iter_mut().enumerate() {
            // 0-d values stay in their buffers.
            if part.started > 0 || part.rows.is_some() {
                part.size_buffers().map_err(|error| blame(place, error))?;
                read(&mut part.source, part.records, &mut part.buffers)?;
            }
            part.add_to(&mut batch).map_err(|error| blame(place, error))?;
        }
        match has_0_d_values && before > 0 {
            true => writer.write_with_metadata(&batch, format!("{REPEAT}{before}").as_bytes())?,
            false => writer.write(&batch)?,
        }
        if parts.iter().all(|part| part.rows_left == 0 && part.records_left == 0) {
            break;
        }
    }
    Ok(())
}

fn sum<T>(items: &[T], bytes: impl Fn(&T) -> usize) -> usize {
    items.iter().map(bytes).fold(0, usize::saturating_add)
}

/// Columns under one key come together, so only the last key can be met again.
fn insert<'a>(tree: &mut Nested<ArrayView<'a>>, path: &[String], array: ArrayView<'a>) {
    let Some((key, rest)) = path.split_first() else { return *tree = Nested::Leaf(array) };
    let mut items = match std::mem::replace(tree, Nested::None) {
        Nested::Dict(items) => items,
        _ => Vec::new(),
    };
    let is_open = |(last, child): &mut (String, _)| {
        last == key && !rest.is_empty() && matches!(child, Nested::Dict(_))
    };
    let mut item = items.pop_if(is_open).unwrap_or_else(|| (key.clone(), Nested::None));
    insert(&mut item.1, rest, array);
    items.push(item);
    *tree = Nested::Dict(items);
}

impl<S> Part<S> {
    /// A record is the smallest unit that can be read: an element, a structure or a line of text.
    pub fn new(
        columns: Vec<Column>,
        rows: Option<usize>,
        records_in_row: usize,
        source: S,
    ) -> Self {
        Self {
            buffers: vec![Vec::new(); columns.len()],
            columns,
            rows,
            is_flattened: false,
            source,
            records_in_row,
            rows_left: rows.unwrap_or(1),
            records_left: 0,
            started: 0,
            records: 0,
        }
    }

    pub fn row_bytes(&self) -> usize {
        sum(&self.columns, Column::row_bytes)
    }

    /// Starts up to `rows` more rows, and decides how many records go in the next packet.
    fn plan(&mut self, rows: usize, packets_in_row: usize) {
        let in_row = self.records_in_row;
        self.started = rows.min(self.rows_left);
        self.rows_left -= self.started;
        self.records_left += self.started.saturating_mul(in_row);
        let max = if self.is_flattened { in_row.div_ceil(packets_in_row) } else { usize::MAX };
        self.records = self.records_left.min(max);
        self.records_left -= self.records;
    }

    /// The size of the planned records in one or more columns that have `row_bytes` per row.
    fn bytes_of(&self, row_bytes: usize) -> usize {
        (row_bytes / self.records_in_row.max(1)).saturating_mul(self.records)
    }

    fn size_buffers(&mut self) -> Result<()> {
        for (place, column) in self.columns.iter().enumerate() {
            match self.bytes_of(column.row_bytes()) {
                0 => self.buffers[place] = Vec::new(),
                len => heap::resize(&mut self.buffers[place], len)?,
            }
        }
        Ok(())
    }

    fn add_to<'a>(&'a self, batch: &mut Nested<ArrayView<'a>>) -> Result<()> {
        for (column, bytes) in zip(&self.columns, &self.buffers) {
            if self.is_flattened {
                let count = ArrayView::from_bytes(column.dtype, &[self.started, 0], &[])?;
                let elements = column.view(&[bytes.len() / column.dtype.size()], bytes)?;
                for (key, array) in zip(keys(&column.row_shape), [count, elements]) {
                    insert(batch, &[&column.path[..], &[key]].concat(), array);
                }
                continue;
            }
            let rows = self.rows.map(|_| self.started);
            let shape: Vec<usize> = rows.iter().chain(&column.row_shape).copied().collect();
            let mut array = column.view(&shape, bytes)?;
            if rows.is_none() && self.started == 0 && !shape.is_empty() {
                // An array within a 0-d record has rows of its own, which have all been written.
                array = array.slice_rows(0..0)?;
            }
            insert(batch, &column.path, array);
        }
        Ok(())
    }
}
