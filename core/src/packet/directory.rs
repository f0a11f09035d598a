//! What follows a packet's header in its skippable frame: optional items, then one entry a field.

use crate::codec::{Choice, Filtered, WRONG_LENGTH};
use crate::lz4::BlockSize;
use crate::plan::Coding;
use crate::schema::{Field, FieldKind};
use crate::wire::{Cursor, MAX_VARINT, Sink};
use crate::{ErrorKind, Filter, Level};

// The tags of items. A reader skips an even tag that it does not know, and refuses an odd one.
pub(crate) const END: usize = 0;
pub(crate) const SCHEMA: usize = 2;
const METADATA: usize = 4;
pub(crate) const POSITION: usize = 6;

/// The optional parts of a packet.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Items<'a> {
    pub(crate) schema: Option<&'a [u8]>,
    pub(crate) metadata: Option<&'a [u8]>,
    /// Unchecked: [`Position::read`](super::Position::read) checks it.
    pub(crate) position: Option<&'a [u8]>,
}

impl<'a> Items<'a> {
    pub(crate) const fn any(&self) -> bool {
        self.schema.is_some() || self.metadata.is_some() || self.position.is_some()
    }

    /// Writes nothing if there are none.
    pub(crate) const fn write(&self, sink: &mut Sink<'_>) {
        if let Some(schema) = self.schema {
            sink.varint(SCHEMA);
            sink.sized(schema);
        }
        if let Some(metadata) = self.metadata {
            sink.varint(METADATA);
            sink.sized(metadata);
        }
        if let Some(position) = self.position {
            sink.varint(POSITION);
            sink.sized(position);
        }
        if self.any() {
            sink.varint(END);
        }
    }

    /// The bytes that they are written in.
    pub(crate) const fn len(&self) -> usize {
        let mut sink = Sink::new(&mut []);
        self.write(&mut sink);
        sink.len()
    }

    pub(crate) fn read(cursor: &mut Cursor<'a>) -> Result<Self, ErrorKind> {
        let mut items = Self::default();
        loop {
            match cursor.varint()? {
                END => return Ok(items),
                SCHEMA => items.schema = Some(cursor.sized()?),
                METADATA => items.metadata = Some(cursor.sized()?),
                POSITION => items.position = Some(cursor.sized()?),
                tag if tag % 2 == 0 => drop(cursor.sized()?),
                tag => return Err(ErrorKind::Unknown { what: "packet item", code: tag as u64 }),
            }
        }
    }
}

// An entry's first byte: a filter's code in the low five bits, its level, and flags for the numbers
// after it.
const SMALL: u8 = 0x20;
const OWN_ROWS: u8 = 0x40;
const SPLIT: u8 = 0x80;

pub(crate) const MAX_ENTRY: usize = 1 + 3 * MAX_VARINT;

/// How one field of one packet is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FieldEntry {
    pub(crate) choice: Choice,
    pub(crate) level: Level,
    pub(crate) rows: usize,
    /// The field's bytes, decoded.
    pub(crate) len: usize,
    pub(crate) row_bytes: usize,
    /// The decoded bytes of a full block.
    pub(crate) block_bytes: usize,
}

impl FieldEntry {
    pub(crate) fn new(field: &Field<'_>, rows: usize, choice: Choice, level: Level) -> Self {
        let row_bytes = field.row_bytes();
        let len = rows * row_bytes;
        let block_bytes = choice.filter.block_bytes(field, rows);
        Self { choice, level, rows, len, row_bytes, block_bytes }
    }

    pub(crate) fn write(&self, field: &Field<'_>, packet_rows: usize, sink: &mut Sink<'_>) {
        let own_rows = field.kind() == FieldKind::Rows && self.rows != packet_rows;
        let split = self.block_bytes < self.len;
        let Choice { filter, distance } = self.choice;
        let distance = filter.rules().has_distance.then_some(distance);
        let code = filter.code() | (u8::from(self.level == Level::Small) * SMALL);
        sink.byte(code | (u8::from(own_rows) * OWN_ROWS) | (u8::from(split) * SPLIT));
        let numbers = [own_rows.then_some(self.rows), split.then_some(self.block_bytes), distance];
        numbers.into_iter().flatten().for_each(|number| sink.varint(number));
    }

    pub(crate) fn read(
        cursor: &mut Cursor<'_>,
        field: &Field<'_>,
        packet_rows: usize,
    ) -> Result<Self, ErrorKind> {
        let first = cursor.byte()?;
        let rows = match (field.kind(), first & OWN_ROWS != 0) {
            (FieldKind::Rows, true) => cursor.varint()?,
            (FieldKind::Rows, false) => packet_rows,
            (_, true) => return Err(ErrorKind::Corrupt("a 0-d value has a row count")),
            (_, false) => 1,
        };
        let row_bytes = field.row_bytes();
        let len = rows.checked_mul(row_bytes).ok_or(ErrorKind::Overflow)?;
        let block_bytes = if first & SPLIT != 0 { cursor.varint()? } else { len };
        let code = first & !(SMALL | OWN_ROWS | SPLIT);
        let unknown = ErrorKind::Unknown { what: "filter", code: code.into() };
        let filter = Filter::from_code(code).ok_or(unknown)?;
        let level = if first & SMALL != 0 { Level::Small } else { Level::Fast };
        level.check_is_built()?;
        let rules = filter.rules();
        let distance = if rules.has_distance { cursor.varint()? } else { 0 };
        let choice = Choice { filter, distance };
        if rules.has_distance && distance == 0 {
            return Err(ErrorKind::Corrupt("a delta's distance is 0"));
        } else if len == 0 {
            return Ok(Self { choice, level, rows, len, row_bytes, block_bytes: 0 });
        }
        let is_part = rules.splits_rows && block_bytes < row_bytes;
        let unit = if is_part { field.dtype().size() } else { row_bytes };
        if !(1..=BlockSize::MiB4.bytes()).contains(&block_bytes) || block_bytes % unit != 0 {
            return Err(ErrorKind::Corrupt("a field's blocks have a size that cannot be"));
        }
        Ok(Self { choice, level, rows, len, row_bytes, block_bytes })
    }

    /// How a block of `field` is coded, if it has `size` bytes and decodes to `len`.
    #[inline]
    pub(crate) fn coding(
        &self,
        field: &Field<'_>,
        stored: bool,
        size: usize,
        len: usize,
    ) -> Result<Coding, ErrorKind> {
        let (Choice { filter, distance }, row_bytes) = (self.choice, self.row_bytes);
        let element_size = field.dtype().size() as u8;
        let how = Filtered { filter, element_size, row_bytes, distance };
        match stored {
            true if size == len => Ok(Coding::Stored { element_size }),
            true if size < len && self.level == Level::Small => Ok(Coding::Small(how)),
            true if size < len && filter != Filter::None => Ok(Coding::Filtered(how)),
            // One byte of LZ4 decodes to at most 255, so this refuses an impossible length before
            // memory is allocated.
            false if len / 255 <= size => Ok(Coding::Lz4 { element_size }),
            _ => Err(WRONG_LENGTH),
        }
    }

    /// The length of the block at `start`, which is less than `len`. No block holds parts of two rows.
    pub(crate) fn block_at(&self, start: usize) -> usize {
        let is_part = self.block_bytes < self.row_bytes;
        let left = if is_part { self.row_bytes - start % self.row_bytes } else { self.len - start };
        self.block_bytes.min(left)
    }

    /// The places of the blocks among the field's bytes.
    pub(crate) fn blocks(self) -> impl Iterator<Item = core::ops::Range<usize>> + Clone {
        let mut end = 0;
        core::iter::from_fn(move || {
            let start = end;
            end += (start < self.len).then(|| self.block_at(start))?;
            Some(start..end)
        })
    }
}
