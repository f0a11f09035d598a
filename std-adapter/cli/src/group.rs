//! The totals of the packets of one source that have one schema.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use batchwire::packet::{EncodedField, Packet};
use batchwire::schema::{FieldKind, Schema};

use crate::flattened;
use crate::formats::Column;

/// The metadata of a packet whose 0-d values are only those of the packet before, carried along
/// because every packet has every field.
pub const SCALARS_REPEAT: &[u8] = batchwire::packet::SCALARS_REPEAT;

/// A [`flattened`] row is spread over a run of packets, whose rows count only once it is whole.
/// Any other packet is a run of one.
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
    run: Run,
}

#[derive(Default)]
struct Run {
    offsets: Vec<u64>,
    rows: u64,
    /// The boot id and the sequence number that would continue it.
    next: (u64, u64),
}

pub struct FieldTotals {
    pub column: Column,
    pub has_rows: bool,
    pub place: Place,
    pub rows: u64,
    pub decoded: u64,
    pub encoded: u64,
    pub filters: BTreeSet<String>,
    /// The rows that the run has started, and the bytes that it has given.
    in_run: (u64, u64),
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

/// Whether `field` is a 0-d value that an earlier packet has had.
pub fn is_repeat(packet: &Packet<'_>, field: &EncodedField<'_>) -> bool {
    field.field().kind() != FieldKind::Rows && packet.metadata() == Some(SCALARS_REPEAT)
}

impl Group {
    pub fn new(source: u32, schema: Schema<'_>) -> Self {
        let (mut stored, mut fields) = (schema.fields().enumerate().peekable(), Vec::new());
        while let Some((at, field)) = stored.next() {
            let joined = stored.peek().and_then(|(_, next)| flattened::column(&field, next));
            let elements = stored.next_if(|_| joined.is_some()).map_or(at, |(next, _)| next);
            fields.push(FieldTotals {
                column: joined.unwrap_or_else(|| Column::of(&field)),
                has_rows: field.kind() == FieldKind::Rows,
                place: Place { rows: at, elements },
                rows: 0,
                decoded: 0,
                encoded: 0,
                filters: BTreeSet::new(),
                in_run: (0, 0),
            });
        }
        let (hash, schema) = (schema.hash(), schema.bytes().to_vec());
        let (packets, rows, largest, left_out, run) = Default::default();
        Self { source, hash, schema, packets, rows, largest, fields, left_out, run }
    }

    pub fn count(&mut self, packet: &Packet<'_>, offset: u64) -> Result<()> {
        let (hash, stamp) = (self.hash, packet.stamp());
        ensure!(packet.schema().bytes() == self.schema, "two schemas have the hash {hash:08x}");
        if self.run.next != (stamp.boot, stamp.sequence) {
            self.abandon_run();
        }
        self.packets += 1;
        self.largest = self.largest.max(packet.decoded_len() as u64);
        self.run.offsets.push(offset);
        self.run.rows = self.run.rows.saturating_add(packet.rows() as u64);
        self.run.next = (stamp.boot, stamp.sequence.wrapping_add(1));

        let stored: Vec<_> = packet.fields().collect();
        let (mut lacks_elements, mut lacks_start) = (false, false);
        for totals in &mut self.fields {
            let (counted, field) = (&stored[totals.place.rows], &stored[totals.place.elements]);
            let (rows, bytes) = &mut totals.in_run;
            if !is_repeat(packet, field) || totals.rows == 0 && *rows == 0 {
                *rows = rows.saturating_add(counted.rows() as u64);
                *bytes += field.decoded_len() as u64;
            }
            let due = rows.saturating_mul(totals.column.row_bytes() as u64);
            lacks_elements |= *bytes < due;
            lacks_start |= *bytes > due;
            totals.decoded += field.decoded_len() as u64;
            totals.encoded += field.encoded_len() as u64;
            if field.decoded_len() > 0 {
                totals.filters.insert(field.filter().to_string());
            }
        }
        if lacks_start {
            self.abandon_run();
        } else if !lacks_elements {
            self.accept_run();
        }
        Ok(())
    }

    fn accept_run(&mut self) {
        self.run.offsets.clear();
        self.rows = self.rows.saturating_add(std::mem::take(&mut self.run.rows));
        for totals in &mut self.fields {
            totals.rows = totals.rows.saturating_add(std::mem::take(&mut totals.in_run).0);
        }
    }

    /// Leaves out the packets of a run that is open, if there is one.
    pub fn abandon_run(&mut self) {
        self.left_out.append(&mut self.run.offsets);
        self.run.rows = 0;
        self.fields.iter_mut().for_each(|totals| totals.in_run = (0, 0));
    }
}
