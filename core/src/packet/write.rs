//! Writes a batch as a packet.

use core::fmt;

use super::body_header;
use super::directory::{FieldEntry, Items, MAX_ENTRY};
use super::header::{Header, NARROW_LEN, Stamp, WIDE_LEN};
use super::settings::Settings;
use crate::checksum::crc32;
use crate::codec::{self, Block, Choice, FILTER_NAMES, swap_if_big_endian};
use crate::lz4::BlockSize;
use crate::lz4::descriptor::{SHORT_HEADER, STORED, WORD};
use crate::schema::Field;
use crate::wire::{Cursor, Sink};
use crate::{BatchView, ErrorKind, Filter, Level, Limit, Limits, Release, Result};

/// A batch that is about to be written as a packet, and the settings for that.
///
/// Writing takes about 20 KiB of stack. Microcontrollers use a [`Collector`](crate::collector)
/// instead.
#[derive(Clone, Copy)]
pub struct Draft<'a> {
    batch: BatchView<'a>,
    stamp: Stamp,
    items: Items<'a>,
    filters: &'a dyn Fn(&Field<'_>) -> Filter,
    settings: Settings,
    limits: Limits,
}

impl<'a> Draft<'a> {
    /// A standalone packet that carries its schema, with filters chosen from the data.
    pub fn new(batch: BatchView<'a>) -> Self {
        let items = Items { schema: Some(batch.schema().bytes()), metadata: None, position: None };
        let (stamp, limits) = (Stamp::default(), Limits::DEFAULT);
        Self {
            batch,
            stamp,
            items,
            filters: &|_| Filter::Auto,
            settings: Settings::default(),
            limits,
        }
    }

    /// Sets where the packet comes from, and when.
    #[must_use]
    pub fn with_stamp(self, stamp: Stamp) -> Self {
        Self { stamp, ..self }
    }

    /// Sets whether the packet carries its schema, or only names it.
    #[must_use]
    pub fn with_schema_carried(self, carried: bool) -> Self {
        let schema = carried.then_some(self.batch.schema().bytes());
        Self { items: Items { schema, ..self.items }, ..self }
    }

    /// Attaches bytes of your own, which readers get from [`Packet::metadata`](super::Packet).
    #[must_use]
    pub fn with_metadata(self, metadata: &'a [u8]) -> Self {
        Self { items: Items { metadata: Some(metadata), ..self.items }, ..self }
    }

    /// Attaches the item that places its rows, already encoded.
    #[doc(hidden)]
    #[must_use]
    pub fn with_position_item(self, item: &'a [u8]) -> Self {
        Self { items: Items { position: Some(item), ..self.items }, ..self }
    }

    /// Sets what picks each field's filter.
    #[must_use]
    pub fn with_filters(self, filters: &'a dyn Fn(&Field<'_>) -> Filter) -> Self {
        Self { filters, ..self }
    }

    /// Sets the level. [`Level::Small`] takes memory from the heap, and is refused without `std`.
    #[must_use]
    pub fn with_level(self, level: Level) -> Self {
        Self { settings: Settings { level, ..self.settings }, ..self }
    }

    /// Writes only what `release` can read. `Auto` chooses among that release's filters, and any
    /// other filter or level is refused.
    #[must_use]
    pub fn with_readable_by(self, release: Release) -> Self {
        Self { settings: Settings { readable_by: Some(release), ..self.settings }, ..self }
    }

    /// Sets the limits on the packet's size, decoded and stored.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The bytes of output that writing needs: a little over 1.1 times the batch's own.
    pub fn bound(&self) -> Result<usize> {
        let (mut decoded, mut blocks) = (0u64, 0);
        for (field, rows, bytes) in self.batch.columns() {
            decoded = decoded.saturating_add(bytes.len() as u64);
            self.limits.check(Limit::DecodedBytes, decoded).map_err(|kind| field.error(kind))?;
            // Any filter may be chosen, so allow for whichever makes the most blocks.
            let entry =
                |filter| FieldEntry::new(&field, rows, Choice { filter, distance: 0 }, Level::Fast);
            let entries = FILTER_NAMES.iter().map(|&(_, filter)| entry(filter));
            blocks +=
                entries.min_by_key(|entry| entry.block_bytes).map_or(0, |it| it.blocks().count());
        }
        let decoded = decoded as usize;
        let framing = WIDE_LEN + self.directory_bound() + SHORT_HEADER + WORD;
        let bound = framing.checked_add(extra_room(decoded, blocks));
        Ok(bound.and_then(|bound| bound.checked_add(decoded)).ok_or(ErrorKind::Overflow)?)
    }

    fn directory_bound(&self) -> usize {
        self.items.len() + MAX_ENTRY * self.batch.schema().field_count()
    }

    /// Writes the packet and returns its length. `output` must have [`bound`](Self::bound) bytes,
    /// any of which may be overwritten.
    pub fn write(&self, output: &mut [u8]) -> Result<usize> {
        self.assemble(output, |blocks, body, crc| {
            blocks.fold(0, |at, block| {
                block.encode(&mut body[at..]);
                block.settle(body, at, at, crc)
            })
        })
    }

    /// Writes everything around the blocks, which `fill` writes, returning their length.
    fn assemble(
        &self,
        output: &mut [u8],
        fill: impl FnOnce(Blocks<'_>, &mut [u8], &mut u32) -> usize,
    ) -> Result<usize> {
        let needed = self.bound()?;
        if output.len() < needed {
            return Err(ErrorKind::OutputTooSmall { needed, available: output.len() }.into());
        }
        let rows = self.batch.rows();
        let (directory_len, largest_block) = self.write_directory(rows, &mut output[WIDE_LEN..])?;
        let (directory, body) = output[WIDE_LEN..].split_at_mut(directory_len);
        let (mut crc, mut body_len) = (crc32(0, directory), 0);
        if largest_block > 0 {
            let (start, rest) = body.split_at_mut(SHORT_HEADER);
            start.copy_from_slice(&body_header(BlockSize::holding(largest_block)));
            crc = crc32(crc, start);
            let entries = Cursor(&directory[self.items.len()..]);
            let blocks = Blocks { columns: self.batch.columns(), entries, rows, field: None };
            let len = fill(blocks, rest, &mut crc);
            rest[len..][..WORD].fill(0);
            (crc, body_len) = (crc32(crc, &[0; WORD]), SHORT_HEADER + len + WORD);
        }

        let mut header = Header {
            stamp: self.stamp,
            schema_hash: self.batch.schema().hash(),
            rows: rows as u64,
            directory_len: (u32::try_from(WIDE_LEN + directory_len).map(|_| directory_len as u32))
                .map_err(|_| {
                    ErrorKind::InvalidArgument("a packet's metadata must be under 4 GiB")
                })?,
            body_len: body_len as u64,
            has_items: self.items.any(),
            wide: true,
        };
        if header.fits_narrow() {
            header.wide = false;
            output.copy_within(WIDE_LEN..WIDE_LEN + directory_len + body_len, NARROW_LEN);
        }
        self.limits.check(Limit::PacketBytes, header.packet_len())?;
        header.write(crc, &mut output[..header.len()]);
        Ok(header.packet_len() as usize)
    }

    /// Picks each field's coding. Returns the directory's length, and that of the largest block.
    fn write_directory(&self, packet_rows: usize, output: &mut [u8]) -> Result<(usize, usize)> {
        let (directory, scratch) = output.split_at_mut(self.directory_bound());
        let (mut sink, mut largest_block) = (Sink::new(directory), 0);
        self.items.write(&mut sink);
        for (field, rows, bytes) in self.batch.columns() {
            let chosen = self.settings.choose((self.filters)(&field), &field, bytes, scratch);
            let (choice, level) = chosen.map_err(|kind| field.error(kind))?;
            let entry = FieldEntry::new(&field, rows, choice, level);
            entry.write(&field, packet_rows, &mut sink);
            largest_block = largest_block.max(entry.block_bytes);
        }
        Ok((sink.len(), largest_block))
    }
}

/// [`Draft::write`], but the blocks are handed to `run` as jobs, to be shared among threads. The packet
/// is the same too, unless a job is left undone: that block is stored as it is.
pub fn write_with(
    draft: &Draft<'_>,
    output: &mut [u8],
    run: impl for<'j> FnOnce(&mut (dyn Iterator<Item = BlockJob<'j>> + Send)),
) -> Result<usize> {
    draft.assemble(output, |blocks, body, crc| {
        let mut room = &mut *body;
        let mut jobs = blocks.clone().map_while(|plain| {
            Some(BlockJob { plain, output: room.split_off_mut(..plain.room())? }.prepared())
        });
        run(&mut jobs);
        jobs.for_each(drop);
        let settle =
            |(from, to), block: Plain<'_>| (from + block.room(), block.settle(body, from, to, crc));
        blocks.fold((0, 0), settle).1
    })
}

impl fmt::Debug for Draft<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Draft").field("batch", &self.batch).field("stamp", &self.stamp))
            .finish_non_exhaustive()
    }
}

/// The blocks of every field, cut as the directory that was just written says.
#[derive(Clone)]
struct Blocks<'a> {
    columns: crate::batch::Columns<'a>,
    entries: Cursor<'a>,
    rows: usize,
    /// The current field: its entry, and its bytes that are left.
    field: Option<(FieldEntry, Block<'a>)>,
}

impl<'a> Iterator for Blocks<'a> {
    type Item = Plain<'a>;

    fn next(&mut self) -> Option<Plain<'a>> {
        loop {
            if let Some((entry, rest)) = &mut self.field
                && !rest.bytes.is_empty()
            {
                let len = entry.block_at(entry.len - rest.bytes.len());
                return Some(Plain {
                    block: rest.split_off(len)?,
                    choice: entry.choice,
                    level: entry.level,
                });
            }
            let (field, _, bytes) = self.columns.next()?;
            let entry = FieldEntry::read(&mut self.entries, &field, self.rows).ok()?;
            self.field = (!bytes.is_empty()).then(|| (entry, Block::of(&field, bytes)));
        }
    }
}

/// A block, and the filter and the level to encode it with.
#[derive(Clone, Copy)]
struct Plain<'a> {
    block: Block<'a>,
    choice: Choice,
    level: Level,
}

/// The room that encoding blocks of `len` bytes in all needs, beyond `len`.
const fn extra_room(len: usize, blocks: usize) -> usize {
    // LZ4 must see little-endian bytes, so a big-endian machine needs a place to swap them.
    let swapped = if cfg!(target_endian = "big") { len } else { 0 };
    (len / 10 + blocks * (WORD + codec::slack(0))).saturating_add(swapped)
}

impl Plain<'_> {
    /// The bytes of output that [`encode`](Self::encode) needs.
    fn room(&self) -> usize {
        self.block.bytes.len() + extra_room(self.block.bytes.len(), 1)
    }

    /// Writes the block's size and its data. The data of a plain stored block is left to
    /// [`settle`](Self::settle), which then need not move it.
    fn encode(&self, output: &mut [u8]) {
        let (word, data) = output[..self.room()].split_at_mut(WORD);
        let coded = match self.level {
            #[cfg(any(feature = "std", test))]
            Level::Small => codec::entropy::encode(self.choice, &self.block, data),
            _ => self.choice.encode(&self.block, data),
        };
        let size = coded.map(|size| size as u32 | STORED).or_else(|| {
            let (bytes, output) = self.block.little_endian(data)?;
            codec::compress(bytes, &self.block.geometry, output).map(|size| size as u32)
        });
        word.copy_from_slice(&size.unwrap_or(self.block.bytes.len() as u32 | STORED).to_le_bytes());
    }

    /// Puts the block that was encoded at `from` in its final place at `to`, adds it to `crc`, and
    /// returns its end.
    fn settle(&self, output: &mut [u8], from: usize, to: usize, crc: &mut u32) -> usize {
        // Small enough that the second pass finds each piece in the cache.
        const PIECE: usize = 64 << 10;
        let word = u32::from_le_bytes(core::array::from_fn(|byte| output[from + byte]));
        let size = (word & !STORED) as usize;
        let is_plain = size == self.block.bytes.len();
        let written = if is_plain { WORD } else { WORD + size };
        if from != to {
            output.copy_within(from..from + written, to);
        }
        *crc = crc32(*crc, &output[to..to + written]);
        if is_plain {
            let pieces = output[to + WORD..][..size].chunks_mut(PIECE);
            for (place, piece) in pieces.zip(self.block.bytes.chunks(PIECE)) {
                if cfg!(target_endian = "big") {
                    place.copy_from_slice(piece);
                    swap_if_big_endian(place, self.block.element_size);
                    *crc = crc32(*crc, place);
                } else {
                    // In this order, the checksum's arithmetic hides the memory latency.
                    *crc = crc32(*crc, piece);
                    place.copy_from_slice(piece);
                }
            }
        }
        to + WORD + size
    }
}

/// The encoding of one block, which may run on any thread.
pub struct BlockJob<'a> {
    plain: Plain<'a>,
    output: &'a mut [u8],
}

impl BlockJob<'_> {
    /// Does the work.
    pub fn run(self) {
        self.plain.encode(self.output);
    }

    /// Marks the block as stored, so that the packet is valid even if the job is never run.
    fn prepared(self) -> Self {
        let word = self.plain.block.bytes.len() as u32 | STORED;
        self.output[..WORD].copy_from_slice(&word.to_le_bytes());
        self
    }
}

impl fmt::Debug for BlockJob<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes to encode as {:?}", self.plain.block.bytes.len(), self.plain.choice)
    }
}
