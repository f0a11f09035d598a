//! The totals of the packets of one source that have one schema.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use batchwire::adapter::flattened::{self, Runs};
use batchwire::packet::{Packet, Stamp};
use batchwire::schema::{FieldKind, Schema};

use crate::formats::Column;

/// Packets count only once their run is whole.
pub struct Group {
    pub source: u32,
    pub hash: u32,
    pub schema: Vec<u8>,
    pub packets: u64,
    pub rows: u64,
    /// The most that one packet decodes to.
    pub largest: u64,
    pub fields: Vec<FieldTotals>,
    /// The offsets, in order, of the packets of runs that are not whole.
    pub left_out: Vec<u64>,
    /// That of the last packet that counts.
    latest: Option<Stamp>,
    runs: Runs,
    run: Run,
}

/// The packets that have yet to count.
#[derive(Default)]
struct Run {
    offsets: Vec<u64>,
    rows: u64,
    latest: Option<Stamp>,
}

pub struct FieldTotals {
    pub column: Column,
    pub has_rows: bool,
    pub place: Place,
    pub rows: u64,
    pub decoded: u64,
    pub encoded: u64,
    pub filters: BTreeSet<String>,
    /// The rows that the run has started.
    in_run: u64,
}

/// Which of a schema's fields counts a column's rows, and which has its elements.
#[derive(Clone, Copy)]
pub struct Place {
    pub rows: usize,
    pub elements: usize,
}

impl Place {
    pub fn is_flattened(self) -> bool {
        self.rows != self.elements
    }
}

/// Whether the 0-d values of `packet` came already, with the one that was used last.
pub fn is_repeat(packet: &Packet<'_>, latest: Option<Stamp>) -> bool {
    latest.is_some_and(|latest| batchwire::adapter::repeats_0_d_values(packet, &latest))
}

impl Group {
    pub fn new(source: u32, schema: Schema<'_>) -> Self {
        let (mut stored, mut fields) = (schema.fields().enumerate(), Vec::new());
        let mut pairs = flattened::pairs(schema).peekable();
        while let Some((rows, field)) = stored.next() {
            let pair = pairs.next_if(|pair| pair.position == rows);
            let (elements, column) = match pair.and_then(|pair| Some((pair, stored.next()?))) {
                Some((pair, (at, field))) => (
                    at,
                    Column { path: pair.path, row_shape: pair.row_shape, ..Column::of(&field) },
                ),
                None => (rows, Column::of(&field)),
            };
            fields.push(FieldTotals {
                column,
                has_rows: field.kind() == FieldKind::Rows,
                place: Place { rows, elements },
                rows: 0,
                decoded: 0,
                encoded: 0,
                filters: BTreeSet::new(),
                in_run: 0,
            });
        }
        let (hash, runs, schema) = (schema.hash(), Runs::new(schema), schema.bytes().to_vec());
        let (packets, rows, largest, left_out, latest, run) = Default::default();
        Self { source, hash, schema, packets, rows, largest, fields, left_out, latest, runs, run }
    }

    pub fn count(&mut self, packet: &Packet<'_>, offset: u64) -> Result<()> {
        let hash = self.hash;
        ensure!(packet.schema().bytes() == self.schema, "two schemas have the hash {hash:08x}");
        let turn = self.runs.follow(packet);
        if turn.starts {
            self.abandon_run();
        }
        let repeats = is_repeat(packet, self.run.latest.or(self.latest));
        self.packets += 1;
        self.largest = self.largest.max(packet.decoded_len() as u64);
        self.run.offsets.push(offset);
        self.run.rows = self.run.rows.saturating_add(packet.rows() as u64);
        self.run.latest = Some(packet.stamp());

        let stored: Vec<_> = packet.fields().collect();
        for totals in &mut self.fields {
            let (counted, field) = (&stored[totals.place.rows], &stored[totals.place.elements]);
            if totals.has_rows || !repeats {
                totals.in_run = totals.in_run.saturating_add(counted.rows() as u64);
            }
            totals.decoded += field.decoded_len() as u64;
            totals.encoded += field.encoded_len() as u64;
            if field.decoded_len() > 0 {
                totals.filters.insert(field.filter().to_string());
            }
        }
        if turn.ends {
            self.accept_run();
        }
        Ok(())
    }

    fn accept_run(&mut self) {
        self.run.offsets.clear();
        self.latest = self.run.latest.take();
        self.rows = self.rows.saturating_add(std::mem::take(&mut self.run.rows));
        for totals in &mut self.fields {
            totals.rows = totals.rows.saturating_add(std::mem::take(&mut totals.in_run));
        }
    }

    /// Leaves out the packets of a run that is open, if there is one.
    pub fn abandon_run(&mut self) {
        self.left_out.append(&mut self.run.offsets);
        (self.run.rows, self.run.latest) = (0, None);
        self.fields.iter_mut().for_each(|totals| totals.in_run = 0);
    }
}
