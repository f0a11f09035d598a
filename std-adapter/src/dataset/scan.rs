//! Finds one source's packets in a file.
//!
//! An undamaged file is skimmed from header to header. If anything unexpected turns up, or in
//! salvage mode, the whole file goes through a `Reader` instead, so that only one piece of code
//! decides what is damaged or lost.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use batchwire_core::adapter::{Follower, Head, Standing};

use super::DatasetOptions;
use super::columns::Variants;
use super::error::{DatasetError, Result};
use super::found::Found;
use super::input::{self, Input};
use super::table::{File, Identity, Indexed};
use crate::packet::{Packet, PacketKind};
use crate::replay::{LoadOptions, ReplayBuffer, SavedSettings};
use crate::schema::FieldKind;
use crate::stream::{Arrival, Clocks, Event, Mode, Placement, Reader, Report, RingInput};
use crate::{ErrorKind, Limit, heap};

/// After a packet that is shorter than this, the next headers are read many at a time.
const SMALL_PACKET: u64 = 8 << 10;
const READ_AHEAD: [u64; 2] = [512, 128 << 10];

/// The schemas and the packet index, accumulated over all of a dataset's files.
#[derive(Default)]
pub(super) struct Catalogue {
    pub(super) variants: Variants,
    pub(super) index: Vec<Indexed>,
}

pub(super) struct Scan {
    pub(super) file: File,
    /// In file order.
    pub(super) packets: Vec<Found>,
    pub(super) sources: BTreeSet<u32>,
    pub(super) report: Report,
    /// The source, and its clocks if they are wanted.
    pub(super) clocks: (u32, Clocks),
}

impl Scan {
    /// Scans a file. With an `expected` identity, it ignores anything appended since then, and
    /// fails on any other change.
    pub(super) fn of(
        path: Arc<Path>,
        expected: Option<Identity>,
        options: &DatasetOptions,
        catalogue: &mut Catalogue,
    ) -> Result<Self> {
        let metadata = input::open(&path)?.metadata();
        let found_len = metadata.map_err(|error| DatasetError::io(&path, error))?.len();
        let len = expected.map_or(found_len, |(len, _)| len);
        let changed = || DatasetError::Changed { path: path.to_path_buf() };
        if found_len < len || options.ring && found_len != len {
            return Err(changed());
        }
        let first = catalogue.index.len();
        let mut scanner = Scanner::new(&path, len, options, catalogue);
        if options.mode != Mode::Strict || options.ring || scanner.skim().is_none() {
            catalogue.index.truncate(first);
            scanner = Scanner::new(&path, len, options, catalogue);
            scanner.read_all()?;
        }
        let Scanner { packets, sources, report, source, clocks, .. } = scanner;
        if options.source.is_none() && sources.len() > 1 {
            let (path, sources) = (path.to_path_buf(), Vec::from_iter(sources));
            return Err(DatasetError::SeveralSources { path, sources });
        }
        let mut checksum = crc32fast::Hasher::new();
        for packets in catalogue.index[first..].chunks(256) {
            let stated = packets.iter().map(|packet| packet.checksum.to_le_bytes());
            checksum.update(Vec::from_iter(stated).as_flattened());
        }
        let identity = (len, checksum.finalize());
        if expected.is_some_and(|expected| expected != identity) {
            return Err(changed());
        }
        let (file, clocks) = (File { path, identity, loaded: None }, (source.unwrap_or(0), clocks));
        let mut scan = Self { file, packets, sources, report, clocks };
        scan.find_saved_buffers(options, catalogue)?;
        Ok(scan)
    }

    /// Clears `has_settings` on packets whose metadata is not a replay buffer's settings, and loads
    /// the buffer if it is a compact save.
    fn find_saved_buffers(
        &mut self,
        options: &DatasetOptions,
        catalogue: &mut Catalogue,
    ) -> Result<()> {
        let Catalogue { variants, index } = catalogue;
        let (path, mut input, mut is_compact) = (&self.file.path, Input::new(options), false);
        for found in self.packets.iter_mut().filter(|found| found.has_settings) {
            let (indexed, schema) =
                (&index[found.packets.start], &variants.all[found.variant as usize]);
            let bytes = input.read(path, indexed.bytes(), 0)?;
            let packet = Packet::parse_with_schema(bytes, schema.stored.get(), &options.limits)
                .map_err(|error| DatasetError::file(path, error.at(indexed.offset)))?;
            found.has_settings = SavedSettings::is_in(&packet);
            if found.has_settings {
                let settings = SavedSettings::read(&packet)
                    .map_err(|error| DatasetError::saved(path, error))?;
                is_compact |= settings.compact;
            }
        }
        // A compact save's packets have empty rows in place of its frames.
        let is_hollow = |found: &Found| {
            let mut fields = variants.all[found.variant as usize].stored.get().fields();
            fields.any(|field| field.row_shape()[..] == [0])
        };
        is_compact |= Found::lacks_settings(&self.packets) && self.packets.iter().any(is_hollow);
        if !is_compact {
            return Ok(());
        }
        let input = BufReader::new(input::open(path)?.take(self.file.identity.0));
        let first = self.packets[0].packets.start;
        self.packets.truncate(1);
        index.truncate(first + 1);
        match ReplayBuffer::load_from(input, LoadOptions::new()) {
            Ok(buffer) => {
                (self.packets[0].rows, self.packets[0].field_rows) = (buffer.len() as u64, None);
                (index[first].end, index[first].block_rows) = (buffer.len() as u64, 1);
                self.file.loaded = Some(buffer);
            }
            // Any row may need any part of the file.
            Err(_) if !self.report.is_lossless() => {
                (self.packets[0].rows, self.packets[0].field_rows) = (0, None);
                self.report.unreadable += std::mem::take(&mut self.report.packets);
                self.report.rows_lost += std::mem::take(&mut self.report.rows);
            }
            Err(error) => return Err(DatasetError::saved(path, error)),
        }
        Ok(())
    }
}

struct Scanner<'a> {
    path: &'a Arc<Path>,
    len: u64,
    options: &'a DatasetOptions,
    variants: &'a mut Variants,
    index: &'a mut Vec<Indexed>,
    /// The chosen source, or else the first one seen.
    source: Option<u32>,
    sources: BTreeSet<u32>,
    packets: Vec<Found>,
    report: Report,
    clocks: Clocks,
    /// The latest directory that was read: its entries, its variant and its rows.
    entries: (Vec<u8>, Option<(u32, u64)>),
    /// The rows of each of its fields.
    field_rows: Vec<usize>,
}

impl<'a> Scanner<'a> {
    fn new(
        path: &'a Arc<Path>,
        len: u64,
        options: &'a DatasetOptions,
        Catalogue { variants, index }: &'a mut Catalogue,
    ) -> Self {
        Self {
            path,
            len,
            options,
            variants,
            index,
            source: options.source,
            sources: BTreeSet::new(),
            packets: Vec::new(),
            report: Report::default(),
            clocks: Clocks::new(),
            entries: (Vec::new(), None),
            field_rows: Vec::new(),
        }
    }

    /// Records a source, and returns whether it is the one that the dataset reads.
    fn wants(&mut self, source: u32) -> bool {
        self.sources.insert(source);
        *self.source.get_or_insert(source) == source
    }

    fn read_all(&mut self) -> Result<()> {
        let (path, options) = (self.path, self.options);
        let file = input::open(path)?;
        let (start, input): (u64, Box<dyn Read>) = if options.ring {
            let ring = RingInput::new(file, &options.limits);
            let ring = ring.map_err(|error| DatasetError::stream(path, error))?;
            (ring.start(), Box::new(ring))
        } else {
            (0, Box::new(file.take(self.len)))
        };
        let mut reader = (Reader::new(input).with_mode(options.mode))
            .with_limits(options.limits)
            .with_zero_padding(options.zero_padding);
        while let Some(event) =
            reader.next_event().map_err(|error| DatasetError::stream(path, error))?
        {
            let added = match event {
                Event::Packet { packet, offset } if self.wants(packet.stamp().source) => {
                    let offset = (start + offset) % self.len.max(1);
                    let variant =
                        self.variants.meet(packet.schema().bytes(), path, &options.limits);
                    variant.and_then(|variant| {
                        let more = (packet.placement(), packet.metadata().unwrap_or_default());
                        self.add(&Head::of(&packet)?, offset, variant, more).map(drop)
                    })
                }
                Event::Arrival(arrival) => self.note(arrival),
                _ => Ok(()),
            };
            added.map_err(|error| DatasetError::file(path, error))?;
        }
        let own =
            reader.sources().find(|&(id, _)| Some(id) == self.source).map(|(_, report)| report);
        self.report =
            if self.sources.len() > 1 { own.unwrap_or_default() } else { reader.report() };
        Ok(())
    }

    fn note(&mut self, arrival: Arrival) -> crate::Result<()> {
        let is_wanted = self.options.wall_clock && Some(arrival.source) == self.source;
        if is_wanted { self.clocks.add(arrival) } else { Ok(()) }
    }

    /// Indexes a packet, and returns whether its directory is consistent with the previous
    /// packet's. `metadata` is needed only if packets may have been lost.
    fn add(
        &mut self,
        head: &Head<'_>,
        offset: u64,
        variant: u32,
        (placement, metadata): (Placement, &[u8]),
    ) -> crate::Result<bool> {
        let (stamp, position, rows) = (head.stamp(), head.position(), head.rows());
        let is_same = self.entries.1 == Some((variant, rows)) && self.entries.0 == head.entries();
        let (field_rows, block_rows) = match self.packets.last().filter(|_| is_same) {
            Some(last) => (last.field_rows.clone(), self.index[last.packets.end - 1].block_rows),
            None => self.read_entries(head, variant)?,
        };
        let sampled = position.and_then(|it| Some([it.first_time_us()?, it.last_time_us()?]));
        let indexed = Indexed {
            offset,
            end: rows,
            times_us: sampled.unwrap_or([placement.clock_us; 2]),
            len: u32::try_from(head.packet_len()).map_err(|_| ErrorKind::Overflow)?,
            checksum: head.checksum(),
            file: 0,
            variant,
            block_rows,
        };
        heap::reserve(self.index, 1)?;
        self.index.push(indexed);
        let found = Found {
            packets: self.index.len() - 1..self.index.len(),
            variant,
            rows,
            field_rows,
            kind: stamp.kind,
            boot_id: stamp.boot,
            boot_number: placement.boot_number,
            sequence: placement.sequence,
            index: position.map(|position| position.first_index()),
            dropped: stamp.dropped as u32,
            may_have_hole: placement.may_have_hole,
            is_timed: sampled.is_some(),
            has_settings: (stamp.kind, stamp.sequence, rows) == (PacketKind::File, 0, 0)
                && head.has_metadata(),
            may_have_tags: stamp.kind == PacketKind::File
                && (1..=metadata.len() as u64 / 4).contains(&rows),
        };
        let is_expected = found.is_expected(self.packets.last(), self.index);
        if !self.packets.last_mut().is_some_and(|last| last.absorb(&found)) {
            heap::reserve(&mut self.packets, 1)?;
            self.packets.push(found);
        }
        Ok(is_expected)
    }

    /// Returns each field's row count, or `None` if they all equal the header's, and the number of
    /// rows per block of the widest field.
    fn read_entries(
        &mut self,
        head: &Head<'_>,
        variant: u32,
    ) -> crate::Result<(Option<Box<[usize]>>, u32)> {
        let schema = self.variants.all[variant as usize].stored.get();
        let (mut fields, mut differ, mut widest) = (schema.fields(), false, (0, 0));
        let all = &mut self.field_rows;
        all.clear();
        head.fields(schema, |rows, block_rows| {
            let field = fields.next().filter(|field| field.kind() == FieldKind::Rows);
            differ |= field.is_some() && rows as u64 != head.rows();
            widest = widest.max(field.map_or((0, 0), |field| (field.row_bytes(), block_rows)));
            all.push(field.map_or(head.rows() as usize, |_| rows));
        })?;
        head.entries().clone_into(&mut self.entries.0);
        self.entries.1 = Some((variant, head.rows()));
        Ok((differ.then(|| all[..].into()), u32::try_from(widest.1).unwrap_or(u32::MAX)))
    }

    /// Reads only the packets' headers and directories. Returns `None` unless the file is an
    /// undamaged stream.
    fn skim(&mut self) -> Option<()> {
        let mut heads = Heads::new(self);
        let (mut followers, mut schemas) = (BTreeMap::<u32, Follower>::new(), Schemas::default());
        let mut latest = None;
        while heads.next < self.len {
            let (offset, head) = heads.next()?;
            let (source, earlier) = (head.stamp().source, latest.take());
            if let Some((checksum, wall_time_us)) = head.arrival() {
                let Some((_, mut arrival)) =
                    earlier.filter(|&(own, _): &(u32, Arrival)| own == checksum)
                else {
                    continue;
                };
                arrival.wall_time_us = wall_time_us;
                if self.options.wall_clock {
                    heads.verify(offset..heads.next)?;
                    self.note(arrival).ok()?;
                }
                continue;
            }
            self.options.limits.check(Limit::Sources, followers.len() as u64).ok()?;
            let follower = followers.entry(source).or_default();
            let placement = match follower.follow(&head) {
                Standing::Placed(placement) if self.wants(source) => placement,
                Standing::Unsound => return None,
                _ => continue,
            };
            let (variant, has_come) = schemas.variant_of(self, &head, offset)?;
            follower.report.before_schema += u64::from(!has_come);
            let is_expected = self.add(&head, offset, variant, (placement, &[])).ok()?;

            let mut arrival = Arrival::default();
            (arrival.source, arrival.boot_number, arrival.clock_us) =
                (source, placement.boot_number, placement.clock_us);
            latest = Some((head.checksum(), arrival));
            if !is_expected {
                // Either this packet or the one before may be the cause.
                let own = &self.index[self.packets[0].packets.start..];
                own[own.len().saturating_sub(2)..]
                    .iter()
                    .try_for_each(|it| heads.verify(it.bytes()))?;
            }
        }
        // Verify the last packet, since no later one confirms its times.
        if let Some(last) = self.packets.last().filter(|last| last.is_timed) {
            heads.verify(self.index[last.packets.end - 1].bytes())?;
        }
        let own = self.source.and_then(|source| followers.get(&source));
        self.report = own.map(|follower| follower.report).unwrap_or_default();
        (!followers.values().any(Follower::is_in_file)).then_some(())
    }
}

/// Steps from one packet's header to the next.
struct Heads<'a> {
    path: &'a Arc<Path>,
    len: u64,
    options: &'a DatasetOptions,
    input: Input,
    next: u64,
    ahead: u64,
    /// The end of the latest packet that was checked whole.
    verified: u64,
}

impl<'a> Heads<'a> {
    fn new(&Scanner { path, len, options, .. }: &Scanner<'a>) -> Self {
        Self {
            path,
            len,
            options,
            input: Input::default(),
            next: 0,
            ahead: READ_AHEAD[0],
            verified: 0,
        }
    }

    // Inlined, because a `Head` is large and returning it would copy it.
    #[inline(always)]
    fn next(&mut self) -> Option<(u64, Head<'_>)> {
        let (offset, limits) = (self.next, &self.options.limits);
        let header = offset..self.len.min(offset + Head::MAX_HEADER as u64);
        let header = self.input.read(self.path, header, offset + self.ahead).ok()?;
        let needed = Head::len_at(header)?;
        // Validate the header before allocating the size that it states.
        if needed > SMALL_PACKET {
            Head::stated_checksum(header)?;
            limits.check(Limit::PacketBytes, needed).ok()?;
        }
        let front = Some(offset..offset + needed).filter(|front| front.end <= self.len)?;
        let head =
            Head::parse(self.input.read(self.path, front, offset + self.ahead).ok()?, limits)
                .ok()?;
        self.next = offset.checked_add(head.packet_len()).filter(|&end| end <= self.len)?;
        self.ahead = READ_AHEAD[usize::from(head.packet_len() < SMALL_PACKET)];
        Some((offset, head))
    }

    fn verify(&mut self, packet: Range<u64>) -> Option<()> {
        if std::mem::replace(&mut self.verified, packet.end) == packet.end {
            return Some(());
        }
        let ahead = packet.end + self.ahead;
        Head::verify(self.input.read(self.path, packet, ahead).ok()?, &self.options.limits).ok()
    }
}

/// The source's schemas, by their hashes.
#[derive(Default)]
struct Schemas {
    /// The variant of each, and the offset of the first packet that carries it.
    known: HashMap<u32, (u32, u64)>,
    /// The previous packet's schema hash and variant, if its schema had arrived by then.
    latest: Option<(u32, u32)>,
    /// The offset up to which the file has been searched for a missing schema.
    searched: u64,
}

impl Schemas {
    /// The variant of the packet at `offset`, and whether its schema had arrived by then.
    fn variant_of(
        &mut self,
        scanner: &mut Scanner<'_>,
        head: &Head<'_>,
        offset: u64,
    ) -> Option<(u32, bool)> {
        let (hash, carried) = head.schema();
        if let Some((_, variant)) = self.latest.filter(|latest| latest.0 == hash)
            && carried.is_none_or(|bytes| {
                bytes == scanner.variants.all[variant as usize].stored.get().bytes()
            })
        {
            return Some((variant, true));
        }
        self.learn(scanner, head, offset)?;
        if !self.known.contains_key(&hash) {
            // If recording began mid-stream, the schema comes later in the file.
            let mut heads = Heads { next: self.searched.max(offset), ..Heads::new(scanner) };
            while !self.known.contains_key(&hash) {
                let (offset, later) = heads.next()?;
                if later.stamp().source == head.stamp().source {
                    self.learn(scanner, &later, offset)?;
                }
            }
            self.searched = heads.next;
        }
        let (variant, from) = self.known[&hash];
        self.latest = (from <= offset).then_some((hash, variant));
        Some((variant, from <= offset))
    }

    /// Records the schema that the packet at `offset` carries, if any. On a hash collision it
    /// returns `None`, which leaves the file to a `Reader`.
    fn learn(&mut self, scanner: &mut Scanner<'_>, head: &Head<'_>, offset: u64) -> Option<()> {
        let (hash, Some(bytes)) = head.schema() else { return Some(()) };
        if crc32fast::hash(bytes) != hash {
            return None;
        }
        let variant = scanner.variants.meet(bytes, scanner.path, &scanner.options.limits).ok()?;
        (self.known.entry(hash).or_insert((variant, offset)).0 == variant).then_some(())
    }
}
