//! Cuts tables that stand side by side into packets.

use std::cmp::Reverse;
use std::io::Write;
use std::iter::zip;

use anyhow::{Context, Result, ensure};
use batchwire::adapter::{SCALARS_REPEAT, flattened};
use batchwire::stream::Writer;
use batchwire::{ArrayView, Limit, Nested};

use crate::formats::{self, Column, Table};
use crate::limits::Limits;
use crate::terminal::Progress;

const PACKET_BYTES: usize = 4 << 20;

/// A table that is being packed.
pub struct Part {
    /// The input, for messages.
    pub origin: String,
    pub table: Table,
    pub is_flattened: bool,
    rows_left: usize,
    /// Those of rows that have been started.
    records_left: usize,
    /// The rows that start in the latest packet, and the records that it has.
    rows: usize,
    records: usize,
    buffers: Vec<Vec<u8>>,
}

/// If a row of all `parts` is over the limit, flattens the largest until the others take half of it.
pub fn flatten<'a>(parts: impl Iterator<Item = &'a mut Part>, limits: &Limits) {
    let mut parts: Vec<_> = parts.collect();
    let (mut whole, most) =
        (parts.iter().map(|part| part.row_bytes() as u128).sum(), limits.packet_bytes() as u128);
    if most >= whole {
        return;
    }
    parts.sort_by_key(|part| Reverse(part.row_bytes()));
    for part in parts.into_iter().filter(|part| part.table.records_in_row > 1) {
        if whole > most / 2 {
            (part.is_flattened, whole) = (true, whole - part.row_bytes() as u128);
        }
    }
}

/// Writes packets of `rows` rows, or spreads each row over several if any part is flattened.
pub fn write(
    mut parts: Vec<Part>,
    rows: Option<usize>,
    limits: &Limits,
    writer: &mut Writer<impl Write>,
) -> Result<()> {
    ensure!(parts.iter().any(|part| !part.buffers.is_empty()), "the input has no field to pack");
    parts.iter().try_for_each(|part| part.check(limits).context(part.origin.clone()))?;
    let total = sum(&parts, |part| part.row_bytes().saturating_mul(part.rows_left));
    let (mut progress, mut done) = (Progress::new("packing", total as u64), 0);
    let has_scalars = parts.iter().any(|part| part.table.rows.is_none());
    let usual = PACKET_BYTES.min(limits.packet_bytes() / 4);
    let mut packets_in_row = 1;
    for before in 0u64.. {
        let next_row = |part: &Part| if part.rows_left > 0 { part.row_bytes() } else { 0 };
        let flattened = sum(&parts, |part| if part.is_flattened { next_row(part) } else { 0 });
        let rows = match sum(&parts, next_row) {
            _ if parts.iter().any(|part| part.records_left > 0) => 0,
            _ if flattened > 0 => {
                packets_in_row = flattened.div_ceil(usual);
                1
            }
            0 => usize::MAX,
            row_bytes => rows.unwrap_or((usual / row_bytes).max(1)),
        };
        parts.iter_mut().for_each(|part| part.plan(rows, packets_in_row));
        let bytes = sum(&parts, |part| part.bytes_of(part.row_bytes()));
        ensure!(
            bytes <= limits.packet_bytes(),
            "a packet of {rows} rows {}",
            limits.refusal(bytes as u64)
        );
        let mut batch = Nested::None;
        for part in &mut parts {
            part.read().with_context(|| part.origin.clone())?;
            part.add_to(&mut batch).with_context(|| part.origin.clone())?;
        }
        match has_scalars && before > 0 {
            true => writer
                .write_with_metadata(&batch, format!("{SCALARS_REPEAT}{before}").as_bytes())?,
            false => writer.write(&batch)?,
        }
        done += bytes as u64;
        progress.reach(done);
        if parts.iter().all(|part| part.rows_left == 0 && part.records_left == 0) {
            break;
        }
    }
    parts.iter_mut().try_for_each(|part| part.table.source.finish().context(part.origin.clone()))
}

fn sum(parts: &[Part], bytes: impl Fn(&Part) -> usize) -> usize {
    parts.iter().map(bytes).fold(0, usize::saturating_add)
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

impl Part {
    pub fn new(origin: String, table: Table) -> Self {
        let (buffers, rows_left) = (vec![Vec::new(); table.columns.len()], table.rows.unwrap_or(1));
        let (rows, records, records_left) = Default::default();
        Self { origin, table, is_flattened: false, rows_left, records_left, rows, records, buffers }
    }

    fn row_bytes(&self) -> usize {
        self.table.columns.iter().map(Column::row_bytes).fold(0, usize::saturating_add)
    }

    fn check(&self, limits: &Limits) -> Result<()> {
        let bytes = if self.rows_left > 0 { self.table.record_bytes } else { 0 };
        ensure!(bytes <= limits.packet_bytes(), "one record {}", limits.refusal(bytes as u64));
        // The packer would not see the rank of a field that is flattened.
        let ranks = self.table.columns.iter().map(|column| column.row_shape.len() + 1);
        let rank = ranks.max().filter(|_| self.is_flattened).unwrap_or(0);
        Ok(limits.all().check(Limit::Rank, rank as u64).map_err(batchwire::Error::from)?)
    }

    /// Starts up to `rows` more, and settles how many records the next packet has.
    fn plan(&mut self, rows: usize, packets_in_row: usize) {
        let in_row = self.table.records_in_row;
        self.rows = rows.min(self.rows_left);
        self.rows_left -= self.rows;
        self.records_left += self.rows.saturating_mul(in_row);
        let most = if self.is_flattened { in_row.div_ceil(packets_in_row) } else { usize::MAX };
        self.records = self.records_left.min(most);
        self.records_left -= self.records;
    }

    /// What the planned records have of a column, or of several, with `row_bytes` in each row.
    fn bytes_of(&self, row_bytes: usize) -> usize {
        (row_bytes / self.table.records_in_row.max(1)).saturating_mul(self.records)
    }

    /// Reads the planned records. A 0-d array stays in its buffer.
    fn read(&mut self) -> Result<()> {
        if self.rows == 0 && self.table.rows.is_none() {
            return Ok(());
        }
        for (place, column) in self.table.columns.iter().enumerate() {
            let len = self.bytes_of(column.row_bytes());
            formats::resize(&mut self.buffers[place], len)?;
            if len == 0 {
                self.buffers[place].shrink_to_fit();
            }
        }
        self.table.source.read(self.records, &mut self.buffers)
    }

    fn add_to<'a>(&'a self, batch: &mut Nested<ArrayView<'a>>) -> Result<()> {
        for (column, bytes) in self.table.columns.iter().zip(&self.buffers) {
            if self.is_flattened {
                let count = ArrayView::from_bytes(column.dtype, &[self.rows, 0], &[])?;
                let elements = column.view(&[bytes.len() / column.dtype.size()], bytes)?;
                for (key, array) in zip(flattened::keys(&column.row_shape), [count, elements]) {
                    insert(batch, &[&column.path[..], &[key]].concat(), array);
                }
                continue;
            }
            let rows = self.table.rows.map(|_| self.rows);
            let shape: Vec<usize> = rows.iter().chain(&column.row_shape).copied().collect();
            let mut array = column.view(&shape, bytes)?;
            if rows.is_none() && self.rows == 0 && !shape.is_empty() {
                // An array within a 0-d record has rows of its own, which have all gone out.
                array = array.slice_rows(0..0)?;
            }
            insert(batch, &column.path, array);
        }
        Ok(())
    }
}
