//! Writes queued rows as a packet, straight from the queue.

use super::filters::Block;
use super::holes::Holes;
use super::{CollectorOptions, ring};
use crate::Filter;
use crate::codec::sensor::Rows;
use crate::codec::swap_if_big_endian;
use crate::lz4::BlockSize;
use crate::lz4::descriptor::{STORED, WORD};
use crate::packet::body_header;
use crate::packet::directory::{END, POSITION, SCHEMA};
use crate::schema::FieldSize;
use crate::wire::Sink;

/// The sender's side of the queue.
pub(super) struct Queue<'a> {
    pub(super) options: &'a CollectorOptions<'a>,
    pub(super) rows: ring::Reader<'a>,
    pub(super) knots: ring::Reader<'a>,
    pub(super) holes: &'a Holes,
    pub(super) wide: bool,
}

/// What a packet's items hold.
pub(super) struct Items {
    pub(super) with_schema: bool,
    pub(super) first_index: u64,
    /// The length of the previous packet's position item. Most have the same length, and can then
    /// be written in one pass.
    pub(super) position_len: usize,
}

impl Queue<'_> {
    /// Writes all that follows the header, for the oldest `count` rows. Returns the length of the
    /// directory and of the whole, or `None` if these rows make no packet that fits.
    #[inline(always)]
    pub(super) fn write(
        &self,
        items: &mut Items,
        count: u32,
        output: &mut [u8],
    ) -> Option<(usize, usize)> {
        let (directory_len, mut len) = self.write_directory(items, count, output)?;
        if count > 0 {
            let rows = Rows { runs: self.rows.peek(count), stride: self.options.row_bytes };
            let (mut sizes, mut column) = (self.options.schema.sizes(), 0);
            let mut entry = directory_len - self.options.schema.field_count();
            while let Some(field) = &sizes.const_next() {
                let (before, rest) = output.split_at_mut_checked(len)?;
                let (word, data) = rest.split_first_chunk_mut::<WORD>()?;
                let (code, plain_len) = (before.get_mut(entry)?, count as usize * field.row_bytes);
                // A filtered block must be shorter than the plain one: that is how a reader
                // distinguishes them.
                let shorter = data.len().min(plain_len - 1);
                let block_len =
                    match (self.options.encoder)(&rows, column, field, &mut data[..shorter]) {
                        Some(Block { filter_code, len }) => {
                            *code = filter_code.get();
                            len
                        }
                        None => gather(&rows, column, field, data.get_mut(..plain_len)?)?,
                    };
                *word = (block_len as u32 | STORED).to_le_bytes();
                (len, column, entry) =
                    (len + WORD + block_len, column + field.row_bytes, entry + 1);
            }
            *output.get_mut(len..)?.first_chunk_mut()? = [0; WORD];
            len += WORD;
        }
        (len <= output.len()).then_some((directory_len, len))
    }

    /// Writes the items, entries with no filter, and the start of any body. Returns the length of the
    /// directory and of the whole, which may be more than `output` has.
    #[inline(never)]
    fn write_directory(
        &self,
        items: &mut Items,
        count: u32,
        output: &mut [u8],
    ) -> Option<(usize, usize)> {
        let options = self.options;
        loop {
            let mut sink = Sink::new(output);
            if items.with_schema {
                varint(&mut sink, SCHEMA as u64);
                varint(&mut sink, options.schema.bytes().len() as u64);
                sink.bytes(options.schema.bytes());
            }
            varint(&mut sink, POSITION as u64);
            varint(&mut sink, items.position_len as u64);
            let start = sink.len();
            varint(&mut sink, items.first_index);
            if let Some(times) = options.times.filter(|_| count > 0) {
                let rows = (self.rows.released(), count);
                (times.write)(&self.knots, rows, options.sampling.tolerance_us, &mut sink)?;
            }
            let len = sink.len() - start;
            if core::mem::replace(&mut items.position_len, len) != len {
                continue;
            }
            const { assert!(END == 0 && Filter::None.code() == 0) };
            (0..options.schema.field_count() + 1).for_each(|_| varint(&mut sink, 0));
            let directory_len = sink.len();
            sink.bytes(match self.wide {
                _ if count == 0 => &[],
                true => &const { body_header(BlockSize::MiB4) },
                false => &const { body_header(BlockSize::KiB64) },
            });
            return Some((directory_len, sink.len()));
        }
    }

    /// Frees the room of the oldest `count` rows.
    pub(super) fn release(&mut self, count: u32) {
        if let Some(times) = self.options.times {
            (times.release)(&mut self.knots, (self.rows.released(), count));
        }
        self.rows.release(count);
    }
}

/// As [`Sink::varint`], but 64 bits wide on every machine.
#[inline(never)]
pub(super) fn varint(sink: &mut Sink<'_>, mut value: u64) {
    loop {
        let is_last = value < 0x80;
        sink.byte(value as u8 | u8::from(!is_last) << 7);
        if is_last {
            return;
        }
        value >>= 7;
    }
}

/// Fills `output` with the field's part of each row, little-endian, and returns its length.
#[inline(never)]
fn gather(
    rows: &Rows<'_>,
    column: usize,
    field: &FieldSize<'_>,
    output: &mut [u8],
) -> Option<usize> {
    let mut places = output.iter_mut();
    for &(mut run) in &rows.runs {
        while let Some(row) = run.split_off(..rows.stride) {
            let part = row.get(column..)?.get(..field.row_bytes)?;
            part.iter().zip(&mut places).for_each(|(byte, place)| *place = *byte);
        }
    }
    swap_if_big_endian(output, field.element_size);
    Some(output.len())
}
