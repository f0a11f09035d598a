//! Reads and verifies packets' blocks, and caches a few decoded ones.

use std::collections::{HashMap, VecDeque};
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use batchwire_core::adapter::{Byte, Coding, Head, Op, Place, Source, Spread, operations};

use super::error::{DatasetError, Result};
use super::input::Input;
use super::table::{Indexed, Table};
use crate::packet::Packet;
use crate::{Error, ErrorKind, heap};

/// Adjacent packets are read together, up to this many bytes, so that they stay in the CPU cache.
const READ_AHEAD: u64 = 256 << 10;
/// The size of a fetcher's cache of decoded blocks. It may be exceeded to hold two blocks per
/// column.
const CACHE_BYTES: usize = 4 << 20;
/// A packet's block list is cached only if the packet is this many times larger than the list.
const WORTH_REMEMBERING: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Block {
    /// The offset of the encoded bytes in the packet.
    at: u32,
    size: u32,
    /// The CRC of the encoded bytes. It is set only if the packet's block list is cached.
    crc: u32,
    pub(super) coding: Coding,
    /// The offset in the field of the bytes that it decodes to.
    pub(super) start: usize,
    pub(super) len: usize,
}

/// The blocks of a packet whose checksum has passed.
#[derive(Clone, Default)]
pub(super) struct Blocks {
    all: Vec<Block>,
    /// Each field's range in `all`.
    fields: Vec<Range<usize>>,
}

impl Blocks {
    /// The decoded size of the field at `position`.
    pub(super) fn field_len(&self, position: usize) -> usize {
        self.all[self.fields[position].clone()].last().map_or(0, |last| last.start + last.len)
    }

    /// The blocks that overlap the range `bytes` of a field, each with its index.
    pub(super) fn covering(
        &self,
        position: usize,
        bytes: Range<usize>,
    ) -> impl Iterator<Item = (usize, &Block)> {
        let numbers = self.fields[position].clone();
        let own = &self.all[numbers.clone()];
        let first = own.partition_point(|block| block.start + block.len <= bytes.start);
        let rest = (numbers.start + first..).zip(&own[first..]);
        rest.take_while(move |(_, block)| block.start < bytes.end)
    }

    fn list(&mut self, packet: &Packet<'_>) -> crate::Result<()> {
        self.all.clear();
        self.fields.clear();
        for field in packet.fields() {
            let first = self.all.len();
            for Op { source, coding, place: Place { start, len, .. }, .. } in operations(&field) {
                let Source::Bytes(bytes) = source else { unreachable!("a packet has no log") };
                let at = (bytes.as_ptr().addr() - packet.bytes().as_ptr().addr()) as u32;
                heap::reserve(&mut self.all, 1)?;
                self.all.push(Block { at, size: bytes.len() as u32, crc: 0, coding, start, len });
            }
            self.fields.push(first..self.all.len());
        }
        Ok(())
    }
}

/// State that all of a table's fetchers share.
#[derive(Default)]
pub(super) struct Fetchers {
    idle: Mutex<Vec<Buffers>>,
    /// The block lists of large packets whose checksum has passed. After that, a single block can
    /// be read alone and verified against the CRC recorded here.
    remembered: Mutex<HashMap<usize, Arc<Blocks>>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct Buffers {
    input: Input,
    blocks: Blocks,
    cache: Cache,
}

/// Reads a table's files for the duration of one call.
pub(super) struct Fetcher<'t> {
    table: &'t Table,
    buffers: Buffers,
}

impl<'t> Fetcher<'t> {
    pub(super) fn new(table: &'t Table) -> Self {
        let new = || Buffers { input: Input::new(&table.options), ..Buffers::default() };
        Self { table, buffers: locked(&table.fetchers.idle).pop().unwrap_or_else(new) }
    }

    /// Reads the whole of the `indexed` packet and verifies it.
    pub(super) fn packet(&mut self, indexed: &Indexed) -> Result<Packet<'_>> {
        checked(self.table, &mut self.buffers.input, indexed, 0)
    }

    /// Opens packet `number`, and reads ahead as far as packet `last`. A large packet's block list
    /// is cached if `is_partial` is set, which means that more of the packet will probably be read
    /// later.
    pub(super) fn open(
        &mut self,
        number: usize,
        last: usize,
        is_partial: bool,
    ) -> Result<Opened<'_>> {
        let (table, Buffers { input, blocks, cache }) = (self.table, &mut self.buffers);
        let (indexed, last) = (&table.packets[number], &table.packets[last]);
        let is_large =
            |count: usize| count * size_of::<Block>() * WORTH_REMEMBERING < indexed.len as usize;
        let remembered = || locked(&table.fetchers.remembered).get(&number).cloned();
        let blocks = match is_large(2).then(remembered).flatten() {
            Some(blocks) => Listed::Remembered(blocks),
            None => {
                let end = if last.file == indexed.file { last.bytes().end } else { u64::MAX };
                let packet = checked(table, input, indexed, end.min(indexed.offset + READ_AHEAD))?;
                blocks.list(&packet)?;
                if is_partial && blocks.all.len() > 1 && is_large(blocks.all.len()) {
                    for block in &mut blocks.all {
                        let coded = &packet.bytes()[block.at as usize..][..block.size as usize];
                        block.crc = crc32fast::hash(coded);
                    }
                    locked(&table.fetchers.remembered).insert(number, Arc::new(blocks.clone()));
                }
                Listed::Fresh(blocks)
            }
        };
        let is_checked = matches!(blocks, Listed::Fresh(_));
        Ok(Opened { blocks, bytes: BlockBytes { table, number, input, cache, is_checked } })
    }
}

impl Drop for Fetcher<'_> {
    fn drop(&mut self) {
        self.buffers.input.close();
        locked(&self.table.fetchers.idle).push(std::mem::take(&mut self.buffers));
    }
}

fn checked<'a>(
    table: &'a Table,
    input: &'a mut Input,
    indexed: &Indexed,
    ahead: u64,
) -> Result<Packet<'a>> {
    let (path, limits) = (table.path(indexed.file as usize), &table.options.limits);
    let bytes = input.read(path, indexed.bytes(), ahead)?;
    if Head::stated_checksum(bytes) != Some(indexed.checksum) {
        return Err(DatasetError::Changed { path: path.to_path_buf() });
    }
    Packet::parse_with_schema(bytes, table.variants[indexed.variant as usize].stored.get(), limits)
        .map_err(|error| DatasetError::file(path, error.at(indexed.offset)))
}

pub(super) struct Opened<'f> {
    pub(super) blocks: Listed<'f>,
    pub(super) bytes: BlockBytes<'f>,
}

pub(super) enum Listed<'f> {
    Fresh(&'f Blocks),
    Remembered(Arc<Blocks>),
}

impl Deref for Listed<'_> {
    type Target = Blocks;

    fn deref(&self) -> &Blocks {
        match self {
            Self::Fresh(blocks) => blocks,
            Self::Remembered(blocks) => blocks,
        }
    }
}

/// Lends the bytes of an open packet's blocks.
pub(super) struct BlockBytes<'f> {
    table: &'f Table,
    number: usize,
    input: &'f mut Input,
    cache: &'f mut Cache,
    /// Whether the input holds the whole packet, whose checksum has just passed.
    is_checked: bool,
}

impl BlockBytes<'_> {
    pub(super) fn coded(&mut self, block: &Block) -> Result<&[u8]> {
        let indexed = &self.table.packets[self.number];
        let (path, start) =
            (self.table.path(indexed.file as usize), indexed.offset + u64::from(block.at));
        let bytes = self.input.read(path, start..start + u64::from(block.size), 0)?;
        match self.is_checked || crc32fast::hash(bytes) == block.crc {
            true => Ok(bytes),
            false => Err(DatasetError::Changed { path: path.to_path_buf() }),
        }
    }

    /// The decoded bytes of block `number`.
    pub(super) fn decoded(&mut self, number: usize, block: &Block) -> Result<&[u8]> {
        let key = (self.number, number);
        if !self.cache.blocks.contains_key(&key) {
            let mut output = self.cache.make_room(block.len, 2 * self.table.columns.all.len())?;
            let place = Place { field: 0, start: 0, len: block.len, spread: Spread::Contiguous };
            let source = Source::Bytes(self.coded(block)?);
            let op = Op { source, coding: block.coding, place, input: None };
            op.decode(&(), u8::write_only(&mut output[..block.len]))
                .map_err(|kind| self.blame(kind))?;
            self.cache.insert(key, output);
        }
        Ok(&self.cache.blocks[&key][..block.len])
    }

    pub(super) fn blame(&self, kind: ErrorKind) -> DatasetError {
        let indexed = &self.table.packets[self.number];
        let error = Error::from(kind).at(indexed.offset);
        DatasetError::file(self.table.path(indexed.file as usize), error)
    }
}

/// Recently decoded blocks that were only partly used, keyed by packet number and block number.
#[derive(Default)]
struct Cache {
    blocks: HashMap<(usize, usize), Vec<u8>>,
    oldest_first: VecDeque<(usize, usize)>,
    bytes: usize,
}

impl Cache {
    /// The bookkeeping cost of one cached block, in bytes.
    const OVERHEAD: usize = 128;

    /// Evicts blocks to make room, but keeps at least `least` of them. Returns a buffer of at least
    /// `len` bytes.
    fn make_room(&mut self, len: usize, least: usize) -> crate::Result<Vec<u8>> {
        let mut spare = Vec::new();
        while self.bytes + len > CACHE_BYTES && self.oldest_first.len() > least {
            let evicted = self.oldest_first.pop_front().and_then(|key| self.blocks.remove(&key));
            let evicted = evicted.unwrap_or_default();
            self.bytes -= evicted.len() + Self::OVERHEAD;
            if (len..=2 * len).contains(&evicted.len()) {
                spare = evicted;
            }
        }
        if spare.len() < len {
            heap::resize(&mut spare, len)?;
        }
        Ok(spare)
    }

    fn insert(&mut self, key: (usize, usize), bytes: Vec<u8>) {
        self.bytes += bytes.len() + Self::OVERHEAD;
        self.oldest_first.push_back(key);
        self.blocks.insert(key, bytes);
    }
}
