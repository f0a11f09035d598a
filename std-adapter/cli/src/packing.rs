//! Hands the tables of input files to the library, which cuts them into packets.

use std::io::Write;

use anyhow::{Context, Result, anyhow, ensure};
use batchwire::adapter::{self, FileError};
use batchwire::stream::Writer;

use crate::formats::{RowSource, Table};
use crate::limits::Limits;
use crate::terminal::Progress;

pub type Part = adapter::Part<Origin>;

pub struct Origin {
    /// The input, for messages.
    pub name: String,
    record_bytes: usize,
    rows: Box<dyn RowSource>,
}

pub fn part(name: String, table: Table) -> Part {
    let origin = Origin { name, record_bytes: table.record_bytes, rows: table.source };
    Part::new(table.columns, table.rows, table.records_in_row, origin)
}

pub fn write(
    mut parts: Vec<Part>,
    rows: Option<usize>,
    limits: &Limits,
    writer: &mut Writer<impl Write>,
) -> Result<()> {
    ensure!(parts.iter().any(|part| !part.columns.is_empty()), "the input has no field to pack");
    let (max, mut total, mut done) = (limits.packet_bytes(), 0usize, 0);
    for part in parts.iter().filter(|part| part.rows != Some(0)) {
        let Origin { name, record_bytes: bytes, .. } = &part.source;
        ensure!(*bytes <= max, "{name}: one record {}", limits.refusal(*bytes as u64));
        total = total.saturating_add(part.row_bytes().saturating_mul(part.rows.unwrap_or(1)));
    }
    let mut progress = Progress::new("packing", total as u64);
    let read = |origin: &mut Origin, records, buffers: &mut [Vec<u8>]| {
        progress.reach(done);
        done += buffers.iter().map(|buffer| buffer.len() as u64).sum::<u64>();
        origin.rows.read(records, buffers).with_context(|| origin.name.clone())
    };
    let written = adapter::write_parts(&mut parts, rows, max, &limits.all(), writer, read);
    written.map_err(|error| match error.downcast_ref() {
        Some(&FileError::PacketTooLarge { rows, bytes }) => {
            anyhow!("a packet of {rows} rows {}", limits.refusal(bytes as u64))
        }
        Some(FileError::InPart(place, cause)) => {
            anyhow!(*cause.clone()).context(parts[*place].source.name.clone())
        }
        _ => error,
    })?;
    parts.into_iter().try_for_each(|mut part| part.source.rows.finish().context(part.source.name))
}
