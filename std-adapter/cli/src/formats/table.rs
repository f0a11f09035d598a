//! What every format is read as: columns that share their rows.

use std::cell::Cell;
use std::io::{self, Read};

use anyhow::{Result, bail, ensure};

use super::Column;

pub struct Table {
    pub columns: Vec<Column>,
    /// `None` for a 0-d array, which is read as one row.
    pub rows: Option<usize>,
    /// A record is the smallest unit that can be read: an element, a structure or a line of text.
    pub records_in_row: usize,
    /// The bytes needed to read one record, including any members that are left out.
    pub record_bytes: usize,
    pub source: Box<dyn RowSource>,
}

pub trait RowSource {
    /// Fills one buffer for each column, each already of the right length, with the next records.
    fn read(&mut self, records: usize, buffers: &mut [Vec<u8>]) -> Result<()>;

    /// Checks, after the last row, that the input ends as it should.
    fn finish(&mut self) -> Result<()>;
}

impl Table {
    /// An array whose elements `data` holds as a stream does.
    pub fn plain(mut column: Column, data: impl Read + 'static) -> Self {
        let rows = (!column.row_shape.is_empty()).then(|| column.row_shape.remove(0));
        let (records_in_row, record_bytes) = (column.channels(), column.dtype.size());
        Self {
            columns: vec![column],
            rows,
            records_in_row,
            record_bytes,
            source: Box::new(Plain(data)),
        }
    }
}

pub(super) struct Plain<R>(pub R);

impl<R: Read> RowSource for Plain<R> {
    fn read(&mut self, _: usize, buffers: &mut [Vec<u8>]) -> Result<()> {
        match self.0.read_exact(&mut buffers[0]) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                bail!("it is cut short: it has less data than its header says")
            }
            other => Ok(other?),
        }
    }

    fn finish(&mut self) -> Result<()> {
        let is_at_end = self.0.read(&mut [0])? == 0;
        ensure!(is_at_end, "more bytes follow the array; were several saved to one file?");
        Ok(())
    }
}

/// The names given to `--exclude`, and whether each has matched a column.
pub struct Exclusions<'a>(Vec<(&'a str, Cell<bool>)>);

impl<'a> Exclusions<'a> {
    pub fn new(names: &'a [String]) -> Self {
        Self(names.iter().map(|name| (&name[..], Cell::new(false))).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        let matches = self.0.iter().filter(|(excluded, _)| *excluded == name);
        matches.map(|(_, is_met)| is_met.set(true)).count() > 0
    }

    pub fn check_all_met(&self) -> Result<()> {
        match self.0.iter().find(|(_, is_met)| !is_met.get()) {
            Some((name, _)) => bail!("--exclude names {name:?}, which no input has"),
            None => Ok(()),
        }
    }
}
