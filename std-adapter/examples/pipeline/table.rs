//! The rows of a user's `.npy` file.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use batchwire::{Array, ArrayView, DType};

use crate::{COLLECTORS, Result, Source};

/// Loads a row-major array of numbers, in this machine's byte order.
pub fn load(path: &Path) -> Result<Array> {
    const CONVERT: &str = "`batchwire pack` takes other kinds of file";
    let mut file = BufReader::new(File::open(path)?);
    let header = npyz::NpyHeader::from_reader(&mut file)?;
    let descriptor = header.dtype().descr();
    let native = if cfg!(target_endian = "little") { '<' } else { '>' };
    let is_it = |dtype: &&DType| {
        let kind = if **dtype == DType::BF16 { "?" } else { &dtype.name()[..1] };
        [native, '|'].iter().any(|order| descriptor == format!("'{order}{kind}{}'", dtype.size()))
    };
    let dtype =
        *DType::ALL.iter().find(is_it).ok_or(format!("the dtype is {descriptor}; {CONVERT}"))?;
    let shape: Vec<usize> =
        header.shape().iter().map(|&dim| dim.try_into()).collect::<std::result::Result<_, _>>()?;
    if header.order() != npyz::Order::C || shape.is_empty() || shape.contains(&0) {
        return Err(format!("the array is in Fortran order, 0-d or empty; {CONVERT}").into());
    }
    let bytes =
        shape.iter().fold(dtype.size() as u64, |bytes, &dim| bytes.saturating_mul(dim as u64));
    if bytes > file.get_ref().metadata()?.len() {
        return Err("the file is shorter than its header says".into());
    }
    let mut array = Array::zeros(dtype, &shape)?;
    file.read_exact(array.bytes_mut())?;
    Ok(array)
}

/// One collector's share of an array: a packet's worth of rows, in turn with the others.
#[derive(Clone)]
pub struct Share<'a> {
    array: ArrayView<'a>,
    packet_rows: usize,
    next: usize,
}

impl<'a> Share<'a> {
    pub fn new(array: ArrayView<'a>, collector: usize) -> Self {
        // 32 rows, unless that is under 16 KiB or over 16 MiB.
        let row_bytes = array.bytes().len() / array.rows();
        let packet_rows = 32.clamp((16 << 10) / row_bytes, (16 << 20) / row_bytes).max(1);
        Self { array, packet_rows, next: collector * packet_rows }
    }
}

impl Source for Share<'_> {
    fn next_rows(&mut self) -> Result<Option<Vec<(&'static str, ArrayView<'_>)>>> {
        let rows = self.next..self.array.rows().min(self.next + self.packet_rows);
        self.next += COLLECTORS * self.packet_rows;
        Ok(if rows.is_empty() { None } else { Some(vec![("rows", self.array.slice_rows(rows)?)]) })
    }
}
