//! `.npy`: a header that is a Python dict, and the elements.

mod descr;
mod fortran;
mod header;

use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};

pub use header::header_of;

use super::table::Plain;
use super::{Column, Exclusions, RowSource, Table, resize};
use crate::input::Sequence;
use crate::selection::Selection;
use descr::{Layout, Member};

/// Reads an array as a column at `path`, or a structured one as columns under it.
pub fn read(mut file: Sequence, path: Vec<String>, exclusions: &Exclusions<'_>) -> Result<Table> {
    let header = header::read(&mut file)?;
    let Layout { members, size } = Layout::of(&header.descr, path, exclusions)?;
    let bytes = match header.shape.contains(&0) {
        true => Some(0),
        false => header.shape.iter().try_fold(size, |bytes, &dim| bytes.checked_mul(dim)),
    };
    let bytes = bytes.context("its shape is too large")? as u64;
    let is_turned = header.is_fortran && header.shape.len() > 1 && bytes > 0;
    if is_turned {
        file = Sequence::Region(file.into_region()?);
    }
    if let Sequence::Region(region) = &file {
        let found = region.rest().len();
        ensure!(found >= bytes, "it is cut short: it has {found} bytes of data and needs {bytes}");
    }
    let data: Box<dyn Read> = match is_turned {
        true => Box::new(fortran::RowMajor::new(file.into_region()?, &header.shape, size)?),
        false => Box::new(file),
    };

    let rows = header.shape.first().copied();
    let inner = header.shape.get(1..).unwrap_or_default();
    let in_row = |member: &Member| Column {
        row_shape: [inner, &member.column.row_shape].concat(),
        ..member.column.clone()
    };
    let columns = members.iter().map(in_row).collect();
    let row_bytes = inner.iter().fold(size, |bytes, &dim| bytes.saturating_mul(dim));
    let source = Records { data: Plain(data), members, size, row_bytes, staging: [Vec::new()] };
    Ok(Table { columns, rows, source: Box::new(source) })
}

/// `selection` has one field.
pub fn write(selection: &Selection<'_>, out: &mut impl Write) -> Result<()> {
    selection.write_by_field(&[0], out, |out, field| Ok(out.write_all(&header_of(field)?)?))
}

/// Deals each record's members out to their columns. A plain dtype is a record of one.
struct Records {
    data: Plain<Box<dyn Read>>,
    members: Vec<Member>,
    size: usize,
    row_bytes: usize,
    staging: [Vec<u8>; 1],
}

impl RowSource for Records {
    fn read(&mut self, rows: usize, buffers: &mut [Vec<u8>]) -> Result<()> {
        if matches!(&self.members[..], [only] if only.is_all_of(self.size)) {
            self.data.read(rows, buffers)?;
        } else if let Some(records) = rows.saturating_mul(self.row_bytes).checked_div(self.size) {
            self.deal(records, buffers)?;
        }
        for (member, buffer) in self.members.iter().zip(buffers) {
            if member.is_big_endian {
                buffer.chunks_exact_mut(member.column.dtype.size()).for_each(<[u8]>::reverse);
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.data.finish()
    }
}

impl Records {
    /// A little at a time, since the members that are left out may be most of each record.
    fn deal(&mut self, records: usize, buffers: &mut [Vec<u8>]) -> Result<()> {
        let at_once = ((1 << 18) / self.size).max(1);
        for first in (0..records).step_by(at_once) {
            let count = at_once.min(records - first);
            resize(&mut self.staging[0], count * self.size)?;
            self.data.read(count, &mut self.staging)?;
            for (member, buffer) in self.members.iter().zip(&mut *buffers) {
                let mut at = first * member.column.row_bytes();
                for record in self.staging[0].chunks_exact(self.size) {
                    for run in &member.runs {
                        buffer[at..][..run.len()].copy_from_slice(&record[run.clone()]);
                        at += run.len();
                    }
                }
            }
        }
        Ok(())
    }
}
