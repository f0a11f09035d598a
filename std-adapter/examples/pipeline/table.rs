//! The rows of a user's array.

use batchwire::ArrayView;

use crate::{COLLECTORS, Result, Source};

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
