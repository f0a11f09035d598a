//! Writes queued rows as a packet: small, with no table and no scratch.

use super::CollectorOptions;
use crate::Filter;
use crate::checksum::crc32;
use crate::codec::sensor::{self, Rows};
use crate::codec::swap_if_big_endian;
use crate::lz4::BlockSize;
use crate::lz4::descriptor::{STORED, WORD};
use crate::packet::directory::Items;
use crate::packet::header::{Header, NARROW_LEN};
use crate::packet::{Stamp, body_header};
use crate::wire::Sink;

/// Writes `count` rows and returns the packet's length. `output` has the options' `packet_bytes`,
/// which is room for any rows, so this is never `None`.
pub(super) fn write_packet(
    options: &CollectorOptions<'_>,
    stamp: Stamp,
    with_schema: bool,
    (rows, count): (Rows<'_>, usize),
    output: &mut [u8],
) -> Option<usize> {
    let (front, rest) = output.split_at_mut_checked(NARROW_LEN)?;
    let filtered = options.filter != Filter::None;
    let mut sink = Sink::new(rest);
    Items { schema: with_schema.then_some(options.schema.bytes()), metadata: None, position: None }
        .write(&mut sink);
    let code =
        if filtered { const { Filter::Sensor.code() } } else { const { Filter::None.code() } };
    (0..options.schema.field_count()).for_each(|_| sink.byte(code));
    let (directory_len, mut len) = (sink.len(), sink.len());

    if count > 0 {
        sink.bytes(&const { body_header(BlockSize::KiB64) });
        len = sink.len();
        let mut column = 0;
        for (size, row_bytes) in options.schema.sizes() {
            let columns = column..column + row_bytes;
            let (word, data) = rest.get_mut(len..)?.split_first_chunk_mut::<WORD>()?;
            let plain = data.get_mut(..count * row_bytes)?;
            // A sensor block must be shorter than the plain one: that is what tells them apart.
            let shorter = plain.split_last_mut().filter(|_| filtered);
            let packed =
                shorter.and_then(|(_, room)| sensor::encode(rows, columns.clone(), size, room));
            let block_len = packed.or_else(|| gather(rows, columns.clone(), size, plain))?;
            *word = (block_len as u32 | STORED).to_le_bytes();
            (len, column) = (len + WORD + block_len, columns.end);
        }
        *rest.get_mut(len..)?.first_chunk_mut()? = [0; WORD];
        len += WORD;
    }
    let header = Header {
        stamp,
        schema_hash: options.schema.hash(),
        rows: count as u64,
        directory_len: directory_len as u32,
        body_len: (len - directory_len) as u64,
        has_items: with_schema,
        wide: false,
    };
    header.write(crc32(0, rest.get(..len)?), front);
    Some(NARROW_LEN + len)
}

/// Fills `output` with the given columns of each row, little-endian, and returns its length.
fn gather(
    rows: Rows<'_>,
    columns: core::ops::Range<usize>,
    size: usize,
    output: &mut [u8],
) -> Option<usize> {
    let mut places = output.iter_mut();
    for mut run in rows.runs {
        while let Some(row) = run.split_off(..rows.stride) {
            row.get(columns.clone())?
                .iter()
                .zip(&mut places)
                .for_each(|(byte, place)| *place = *byte);
        }
    }
    swap_if_big_endian(output, size);
    Some(output.len())
}
