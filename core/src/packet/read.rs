//! Reads a packet: checks it once, then lends its fields.

use core::fmt;

use super::Position;
use super::directory::{FieldEntry, Items};
use super::header::{Header, PacketKind, Stamp};
use crate::lz4::descriptor::{SHORT_HEADER, STORED, WORD};
use crate::lz4::{BlockSize, FrameOptions};
use crate::plan::{Coding, Op, Place, Source};
use crate::schema::{Field, FieldKind, Fields, Schema};
use crate::stream::Placement;
use crate::stream::placement::Outline;
use crate::wire::{Cursor, Sink};
use crate::write_only::Byte;
use crate::{Error, ErrorKind, Filter, Level, Limit, Limits, Result};

/// The start of a packet's LZ4 frame: independent blocks, and no checksums of LZ4's own.
pub(crate) const fn body_header(block_size: BlockSize) -> [u8; SHORT_HEADER] {
    let mut bytes = [0; SHORT_HEADER];
    let options = FrameOptions::new().with_content_checksum(false).with_block_size(block_size);
    options.write_header(&mut Sink::new(&mut bytes));
    bytes
}

/// A packet's bytes, whole, with a valid header. The rest is unchecked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Framed<'a> {
    pub(crate) header: Header,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Framed<'a> {
    /// The packet at the front of `input`.
    pub(crate) fn at_front(input: &'a [u8], limits: &Limits) -> Result<Self, ErrorKind> {
        let header = Header::parse(input, limits)?;
        // The limit guarantees that the length fits a `usize`.
        let bytes = input.get(..header.packet_len() as usize);
        Ok(Self { header, bytes: bytes.ok_or(ErrorKind::Truncated("a packet"))? })
    }

    /// The packet that is all of `input`.
    pub(crate) fn exactly(input: &'a [u8], limits: &Limits) -> Result<Self> {
        let framed = Self::at_front(input, limits)?;
        if framed.bytes.len() < input.len() {
            let more =
                ErrorKind::InvalidArgument("more bytes follow the packet: read them as a stream");
            return Err(Error::from(more).at(framed.bytes.len() as u64));
        }
        Ok(framed)
    }

    pub(crate) fn verify(&self) -> Result<(), ErrorKind> {
        self.header.verify(self.bytes)
    }

    /// The items, the fields' entries, and the body.
    #[inline]
    fn parts(&self) -> Result<(Items<'a>, Cursor<'a>, &'a [u8]), ErrorKind> {
        let (directory, body) =
            self.bytes[self.header.len()..].split_at(self.header.directory_len as usize);
        let mut entries = Cursor(directory);
        let items =
            if self.header.has_items { Items::read(&mut entries)? } else { Items::default() };
        Ok((items, entries, body))
    }

    pub(crate) fn items(&self) -> Result<Items<'a>, ErrorKind> {
        Ok(self.parts()?.0)
    }

    pub(crate) fn position(&self) -> Result<Option<Position<'a>>, ErrorKind> {
        self.items()?.position.map(|item| Position::read(item, self.header.rows)).transpose()
    }

    /// The schema that the packet carries, or else `known` if that is the one that it names.
    pub(crate) fn schema(&self, known: Option<Schema<'a>>, limits: &Limits) -> Result<Schema<'a>> {
        let hash = self.header.schema_hash;
        let schema = match (self.items()?.schema, known) {
            (Some(bytes), Some(known)) if bytes == known.bytes() => known,
            (Some(bytes), _) => Schema::parse(bytes, limits)?,
            (None, Some(known)) if known.hash() == hash => known,
            (None, _) if self.header.stamp.kind == PacketKind::End => Schema::EMPTY,
            (None, _) => return Err(ErrorKind::MissingSchema(hash).into()),
        };
        match schema.hash() == hash {
            true => Ok(schema),
            false => {
                Err(ErrorKind::Corrupt("a packet carries a schema that it does not name").into())
            }
        }
    }

    /// Validates the packet and returns it, placed by its own header alone.
    pub(crate) fn open(self, schema: Schema<'a>, limits: &Limits) -> Result<Packet<'a>> {
        let decoded_len = self.check(schema, limits)?;
        let placement = Placement::alone(&Outline::new(self.header, self.bytes));
        Ok(self.lend(schema, decoded_len, placement)?)
    }

    /// Lends a packet for which [`check`](Self::check) has returned `decoded_len`.
    #[inline]
    pub(crate) fn lend(
        self,
        schema: Schema<'a>,
        decoded_len: usize,
        placement: Placement,
    ) -> Result<Packet<'a>, ErrorKind> {
        Ok(Packet { framed: self, schema, placement, decoded_len, walk: self.walk(schema)?.1 })
    }

    #[inline]
    fn walk(&self, schema: Schema<'a>) -> Result<(Items<'a>, Walk<'a>), ErrorKind> {
        let (items, entries, body) = self.parts()?;
        let rows = usize::try_from(self.header.rows).map_err(|_| ErrorKind::Overflow)?;
        let (largest_block, blocks) = split_body(body)?;
        let (fields, blocks) = (Fields::of(&schema), Cursor(blocks));
        Ok((items, Walk { fields, entries, blocks, rows, largest_block }))
    }

    /// Checks that the directory and the blocks agree with `schema` and with each other. Returns the
    /// bytes that the packet decodes to.
    pub(crate) fn check(&self, schema: Schema<'a>, limits: &Limits) -> Result<usize> {
        let ((items, mut rest), mut decoded_len) = (self.walk(schema)?, 0u64);
        let mut first_rows = None;
        while let Some((field, entry)) = rest.next_entry()? {
            first_rows = first_rows.or((field.kind() == FieldKind::Rows).then_some(entry.rows));
            decoded_len = decoded_len.saturating_add(entry.len as u64);
            limits.check(Limit::DecodedBytes, decoded_len).map_err(|kind| field.error(kind))?;
            rest.take_blocks(field, entry)?;
        }
        if !(rest.entries.is_empty() && rest.blocks.is_empty()) {
            return Err(ErrorKind::Corrupt("a packet holds more than its schema's fields").into());
        }
        if rest.rows != first_rows.unwrap_or(schema.field_count().min(1)) {
            return Err(ErrorKind::Corrupt("a packet's row count is not its first field's").into());
        }
        items.position.map(|item| Position::read(item, self.header.rows)).transpose()?;
        Ok(decoded_len as usize)
    }
}

/// The maximum block size of `body`, and its blocks.
fn split_body(body: &[u8]) -> Result<(usize, &[u8]), ErrorKind> {
    use BlockSize::*;
    const HEADERS: [([u8; SHORT_HEADER], BlockSize); 4] = [
        (body_header(KiB64), KiB64),
        (body_header(KiB256), KiB256),
        (body_header(MiB1), MiB1),
        (body_header(MiB4), MiB4),
    ];
    if body.is_empty() {
        return Ok((0, body));
    }
    let split = |(header, size): &([u8; SHORT_HEADER], BlockSize)| {
        Some((size.bytes(), body.strip_prefix(header)?.strip_suffix(&[0; WORD])?))
    };
    HEADERS.iter().find_map(split).ok_or(ErrorKind::Corrupt("a packet's body is not its LZ4 frame"))
}

/// Steps through a packet's fields, entries and blocks together.
#[derive(Clone)]
struct Walk<'a> {
    fields: Fields<'a>,
    entries: Cursor<'a>,
    blocks: Cursor<'a>,
    rows: usize,
    largest_block: usize,
}

impl<'a> Walk<'a> {
    fn next_entry(&mut self) -> Result<Option<(Field<'a>, FieldEntry)>> {
        let Some(field) = self.fields.next() else { return Ok(None) };
        let entry = FieldEntry::read(&mut self.entries, &field, self.rows);
        Ok(Some((field, entry.map_err(|kind| field.error(kind))?)))
    }

    fn take_blocks(&mut self, field: Field<'a>, entry: FieldEntry) -> Result<EncodedField<'a>> {
        let all = self.blocks.0;
        for place in entry.blocks() {
            let block = take_block(&mut self.blocks, &field, &entry, place.len());
            if block.map_err(|kind| field.error(kind))?.0.len().max(place.len())
                > self.largest_block
            {
                return Err(
                    field.error(ErrorKind::Corrupt("a block is larger than its frame allows"))
                );
            }
        }
        Ok(EncodedField { field, entry, blocks: &all[..all.len() - self.blocks.0.len()] })
    }
}

/// The data and the coding of the next block, which decodes to `len` bytes.
#[inline]
fn take_block<'a>(
    blocks: &mut Cursor<'a>,
    field: &Field<'_>,
    entry: &FieldEntry,
    len: usize,
) -> Result<(&'a [u8], Coding), ErrorKind> {
    let word = u32::from_le_bytes(blocks.array()?);
    let data = blocks.take((word & !STORED) as usize)?;
    Ok((data, entry.coding(field, word & STORED != 0, data.len(), len)?))
}

/// A packet whose checksums and structure have been checked, with its schema.
#[derive(Clone)]
pub struct Packet<'a> {
    pub(crate) framed: Framed<'a>,
    schema: Schema<'a>,
    pub(crate) placement: Placement,
    decoded_len: usize,
    walk: Walk<'a>,
}

impl<'a> Packet<'a> {
    /// Checks that `bytes` are exactly one packet, which carries its schema.
    pub fn parse(bytes: &'a [u8], limits: &Limits) -> Result<Self> {
        Self::check(bytes, None, limits)
    }

    /// The same for a packet that may lack its schema, which is then `schema`.
    pub fn parse_with_schema(bytes: &'a [u8], schema: Schema<'a>, limits: &Limits) -> Result<Self> {
        Self::check(bytes, Some(schema), limits)
    }

    fn check(bytes: &'a [u8], known: Option<Schema<'a>>, limits: &Limits) -> Result<Self> {
        let framed = Framed::exactly(bytes, limits)?;
        framed.verify()?;
        framed.open(framed.schema(known, limits)?, limits)
    }

    /// The packet as it is stored.
    pub fn bytes(&self) -> &'a [u8] {
        self.framed.bytes
    }

    /// Where it comes from, and when.
    pub fn stamp(&self) -> Stamp {
        self.framed.header.stamp
    }

    /// Its rows' index and sampling times, if it stores them. A collector's packets store the
    /// index, unless they are from release 0.1.0.
    pub fn position(&self) -> Option<Position<'a>> {
        self.framed.position().ok()?
    }

    /// Its position in its source's stream. A reader also uses the earlier packets to work that
    /// out. For a packet that was parsed alone, it is limited to what the packet itself states.
    pub fn placement(&self) -> Placement {
        self.placement
    }

    /// Its fields.
    pub fn schema(&self) -> Schema<'a> {
        self.schema
    }

    /// The rows of its batch. A field may have a count of its own.
    pub fn rows(&self) -> usize {
        self.walk.rows
    }

    /// The bytes of all its fields, decoded.
    pub fn decoded_len(&self) -> usize {
        self.decoded_len
    }

    /// The bytes that the writer attached, if any.
    pub fn metadata(&self) -> Option<&'a [u8]> {
        self.framed.items().ok()?.metadata
    }

    /// Its fields' data, in the schema's order.
    pub fn fields(&self) -> impl Iterator<Item = EncodedField<'a>> + Clone + use<'a> {
        let mut walk = self.walk.clone();
        // This walk cannot fail, because it has already been made once without an error.
        core::iter::from_fn(move || {
            let (field, entry) = walk.next_entry().ok()??;
            walk.take_blocks(field, entry).ok()
        })
    }
}

impl fmt::Debug for Packet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Packet").field("stamp", &self.stamp()).field("rows", &self.rows()))
            .field("schema", &self.schema)
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Packet<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{} rows in {} bytes, {}", self.rows(), self.bytes().len(), self.stamp());
    }
}

/// One field of a packet, still encoded.
#[derive(Clone, Copy)]
pub struct EncodedField<'a> {
    field: Field<'a>,
    entry: FieldEntry,
    blocks: &'a [u8],
}

impl<'a> EncodedField<'a> {
    /// Its path, dtype and row shape.
    pub fn field(&self) -> Field<'a> {
        self.field
    }

    /// Its rows. A 0-d value counts as one.
    pub fn rows(&self) -> usize {
        self.entry.rows
    }

    /// The filter that it was written with, which is never `Auto`.
    pub fn filter(&self) -> Filter {
        self.entry.choice.filter
    }

    /// The level that it was written at.
    pub fn level(&self) -> Level {
        self.entry.level
    }

    /// The bytes that its blocks take in the packet.
    pub fn encoded_len(&self) -> usize {
        self.blocks.len()
    }

    /// The bytes that it decodes to.
    pub fn decoded_len(&self) -> usize {
        self.entry.len
    }

    /// Decodes to `output`, which has exactly [`decoded_len`](Self::decoded_len) bytes.
    pub fn decode_into(&self, output: &mut [u8]) -> Result<()> {
        let decoded = match (self.entry.len, output.len()) {
            (needed, available) if available < needed => {
                Err(ErrorKind::OutputTooSmall { needed, available })
            }
            (expected, found) if found > expected => {
                Err(ErrorKind::LengthMismatch { expected, found })
            }
            _ => operations(self).try_for_each(|op| {
                op.decode(&(), u8::write_only(output).part(op.place.start, op.place.len))
            }),
        };
        decoded.map_err(|kind| self.field.error(kind))
    }
}

/// An operation for each block of `encoded`, in order, as if it were a batch's only field.
#[inline]
pub fn operations<'a>(encoded: &EncodedField<'a>) -> impl Iterator<Item = Op<'a>> + use<'a> {
    let (EncodedField { field, entry, .. }, mut blocks) = (*encoded, Cursor(encoded.blocks));
    entry.blocks().map_while(move |range| {
        let (data, coding) = take_block(&mut blocks, &field, &entry, range.len()).ok()?;
        Some(Op::new(Source::Bytes(data), coding, Place::new(0, range.start, range.len())))
    })
}

impl fmt::Debug for EncodedField<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}, {:?}", self.field.path(), self.field, self.entry)
    }
}
