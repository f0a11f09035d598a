//! Reads a column-major array in row-major order, a band of rows at a time.

use std::io::{self, BufReader, Read};

use anyhow::{Result, ensure};

use crate::formats::resize;
use crate::input::Region;

/// Each band costs a read for each element of a row, so bands are large.
const BAND_BYTES: usize = 32 << 20;

pub struct RowMajor {
    file: Region,
    shape: Vec<usize>,
    element: usize,
    row_bytes: usize,
    next_row: usize,
    band: Vec<u8>,
    taken: usize,
}

impl RowMajor {
    /// `shape` has two dimensions or more, and neither they nor `element` are 0.
    pub fn new(file: Region, shape: &[usize], element: usize) -> Result<Self> {
        let row_bytes = shape[1..].iter().product::<usize>() * element;
        let is_exact = file.len() == (row_bytes * shape[0]) as u64;
        ensure!(is_exact, "more bytes follow the array; were several saved to one file?");
        let (shape, band) = (shape.to_vec(), Vec::new());
        Ok(Self { file, shape, element, row_bytes, next_row: 0, band, taken: 0 })
    }

    fn next_band(&mut self) -> Result<()> {
        let (element, inner) = (self.element, &self.shape[1..]);
        let rows = (BAND_BYTES / self.row_bytes).max(1).min(self.shape[0] - self.next_row);
        resize(&mut self.band, rows * self.row_bytes)?;
        let mut run = Vec::new();
        resize(&mut run, rows * element)?;
        let mut file = BufReader::new(self.file.part((self.next_row * element) as u64, u64::MAX));
        // The file has each element of a row, followed down all the rows, first axis fastest.
        for stored in 0..self.row_bytes / element {
            let (place, _) = inner
                .iter()
                .fold((0, stored), |(place, rest), &dim| (place * dim + rest % dim, rest / dim));
            file.read_exact(&mut run)?;
            file.seek_relative(((self.shape[0] - rows) * element) as i64)?;
            let values = run.chunks_exact(element);
            for (row, value) in self.band.chunks_exact_mut(self.row_bytes).zip(values) {
                row[place * element..][..element].copy_from_slice(value);
            }
        }
        (self.next_row, self.taken) = (self.next_row + rows, 0);
        Ok(())
    }
}

impl Read for RowMajor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.taken == self.band.len() && self.next_row < self.shape[0] {
            self.next_band().map_err(io::Error::other)?;
        }
        let len = (&self.band[self.taken..]).read(buffer)?;
        self.taken += len;
        Ok(len)
    }
}
