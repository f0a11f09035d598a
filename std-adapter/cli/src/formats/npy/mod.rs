//! `.npy`: a header that is a Python dict, and the elements.

mod descr;
mod header;

use std::io::Write;

use anyhow::{Context, Result, ensure};
use batchwire::adapter::{Transpose, resize};

pub use header::{MAGIC, header_of};

use super::table::Plain;
use super::{Column, Exclusions, RowSource, Table};
use crate::input::{self, Region, Sequence};
use crate::selection::Selection;
use crate::terminal::Progress;
use descr::{Member, Record};

/// Reads an array as a column at `path`, or a structured one as columns under it.
pub fn read(mut file: Sequence, path: Vec<String>, exclusions: &Exclusions<'_>) -> Result<Table> {
    let header = header::read(&mut file)?;
    let Record { members, size } = Record::of(&header.descr, path, exclusions)?;
    let bytes = match header.shape.contains(&0) {
        true => Some(0),
        false => header.shape.iter().try_fold(size, |bytes, &dim| bytes.checked_mul(dim)),
    };
    let bytes = bytes.context("its shape is too large")? as u64;
    let (axes, stored): (Vec<usize>, Vec<usize>) =
        header.shape.iter().copied().enumerate().rev().unzip();
    let transpose = header.is_fortran.then(|| Transpose::new(&stored, &axes, size)).flatten();
    if transpose.is_some() {
        file = Sequence::Region(file.into_region()?);
    }
    if let Sequence::Region(region) = &file {
        let found = region.rest().len();
        ensure!(found >= bytes, "it is cut short: it has {found} bytes of data and needs {bytes}");
    }
    if let Some(transpose) = transpose {
        file = Sequence::Region(row_major(file.into_region()?, bytes, &transpose)?);
    }

    let rows = header.shape.first().copied();
    let inner = header.shape.get(1..).unwrap_or_default();
    let in_row = |member: &Member| Column {
        row_shape: [inner, &member.column.row_shape].concat(),
        ..member.column.clone()
    };
    let columns = members.iter().map(in_row).collect();
    let records_in_row = inner.iter().fold(1usize, |count, &dim| count.saturating_mul(dim));
    let source = Box::new(Records { data: Plain(file), members, size });
    Ok(Table { columns, rows, records_in_row, record_bytes: size, source })
}

/// Copies a column-major array of `bytes` to a scratch file.
fn row_major(file: Region, bytes: u64, transpose: &Transpose) -> Result<Region> {
    ensure!(file.len() == bytes, "more bytes follow the array; were several saved to one file?");
    let mut scratch = input::scratch_file()?;
    (transpose.in_files(&mut Progress::new("reordering", bytes).watch(file), &mut scratch))
        .context("cannot copy it to a scratch file; set TMPDIR to a folder with more room")?;
    Ok(Region::whole(scratch)?)
}

/// `selection` has one field.
pub fn write(selection: &Selection<'_>, out: &mut impl Write) -> Result<()> {
    selection.write_by_field(&[0], out, |out, field| Ok(out.write_all(&header_of(field)?)?))
}

/// Splits each record's members into their columns. A plain dtype is a record with one member.
struct Records {
    data: Plain<Sequence>,
    members: Vec<Member>,
    size: usize,
}

impl RowSource for Records {
    fn read(&mut self, records: usize, buffers: &mut [Vec<u8>]) -> Result<()> {
        if matches!(&self.members[..], [only] if only.is_all_of(self.size)) {
            self.data.read(records, buffers)?;
        } else if self.size > 0 {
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
        let (at_once, mut staging) = (((1 << 18) / self.size).max(1), [Vec::new()]);
        for first in (0..records).step_by(at_once) {
            let count = at_once.min(records - first);
            resize(&mut staging[0], count * self.size)?;
            self.data.read(count, &mut staging)?;
            for (member, buffer) in self.members.iter().zip(&mut *buffers) {
                let mut at = first * member.column.row_bytes();
                for record in staging[0].chunks_exact(self.size) {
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
