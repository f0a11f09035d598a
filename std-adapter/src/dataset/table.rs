//! The index of a dataset: one source's packets in all its files, with their rows numbered.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{self, Path};
use std::sync::{Arc, OnceLock};

use super::DatasetOptions;
use super::blocks::Fetchers;
use super::clock::Clock;
use super::columns::{Columns, Variant};
use super::error::{DatasetError, Result};
use super::found::Found;
use super::holes;
use super::scan::{Catalogue, Scan};
use crate::file::{Runs, left_out};
use crate::packet::{PacketKind, Stamp};
use crate::replay::ReplayBuffer;
use crate::stream::{FittedClock, Report};
use crate::{ErrorKind, FieldName, heap};

/// A file's length when it was indexed, and a checksum of its packets' checksums.
pub type Identity = (u64, u32);

pub(super) struct File {
    pub(super) path: Arc<Path>,
    pub(super) identity: Identity,
    /// A compact save of a replay buffer, whose rows can be read only once it is loaded.
    pub(super) loaded: Option<ReplayBuffer>,
}

/// A packet in a file, or all the rows of a file that is loaded.
#[derive(Clone, Copy)]
pub(super) struct Indexed {
    pub(super) offset: u64,
    /// The table's row number just past this packet's last row.
    pub(super) end: u64,
    /// The sampling times of its first and last rows. If it has none, both are the packet's own
    /// time.
    pub(super) times_us: [u64; 2],
    pub(super) len: u32,
    pub(super) checksum: u32,
    pub(super) file: u32,
    pub(super) variant: u32,
    /// The rows in each block of its widest field.
    pub(super) block_rows: u32,
}

impl Indexed {
    pub(super) fn bytes(&self) -> Range<u64> {
        self.offset..self.offset + u64::from(self.len)
    }
}

/// The packets of one file from one start of the source to the next.
pub(super) struct Boot {
    pub(super) id: u64,
    pub(super) kind: PacketKind,
    pub(super) file: usize,
    pub(super) packets: Range<usize>,
    pub(super) rows: Range<u64>,
    /// Whether each packet says when its rows were sampled.
    pub(super) is_timed: bool,
    /// The mapping from its clock to the wall clock, if that was asked for and there are arrival
    /// notes.
    pub(super) wall_clock: Option<FittedClock>,
    /// The packet with the settings, if it is a saved replay buffer.
    pub(super) settings: Option<Indexed>,
}

/// A run of rows in which no packet shows a hole or the end of an episode.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub(super) rows: Range<u64>,
    /// Its last packet, if that packet's fields differ in length.
    pub(super) tail: Option<usize>,
}

pub(super) struct Table {
    pub(super) options: DatasetOptions,
    pub(super) files: Vec<File>,
    pub(super) variants: Vec<Variant>,
    /// The indices of the variants that have rows.
    used: Vec<u32>,
    pub(super) columns: Columns,
    pub(super) packets: Vec<Indexed>,
    pub(super) boots: Vec<Boot>,
    pub(super) stretches: Vec<Stretch>,
    /// The ranges of rows that may contain a hole.
    doubts: Vec<Range<u64>>,
    /// For each tail packet, the number of extra rows in each column.
    pub(super) extras: HashMap<usize, Vec<usize>>,
    /// The error message, if the columns differ too much in length to be paired row by row.
    uneven: Option<String>,
    pub(super) report: Report,
    /// The columns' rows, if they are held in memory.
    pub(super) held: Option<ReplayBuffer>,
    pub(super) fetchers: Fetchers,
    /// Each is made when it is first needed.
    pub(super) field_clock: OnceLock<Clock>,
    pub(super) packet_clock: OnceLock<Clock>,
}

impl Table {
    pub(super) fn open(paths: &[&Path], options: &DatasetOptions) -> Result<Self> {
        if paths.is_empty() {
            return Err(ErrorKind::InvalidArgument("a dataset needs at least one file").into());
        }
        let (mut catalogue, mut scans) = (Catalogue::default(), Vec::new());
        for (number, &path) in paths.iter().enumerate() {
            // Keep an absolute path, because the working directory may change.
            let path = path::absolute(path).map_err(|error| DatasetError::io(path, error))?;
            let expected = options.identities.as_ref().and_then(|all| all.get(number).copied());
            scans.push(Scan::of(path.into(), expected, options, &mut catalogue)?);
        }
        let known: BTreeSet<u32> = scans.iter().flat_map(|scan| scan.sources.clone()).collect();
        if let Some(id) = options.source.filter(|id| !known.contains(id)) {
            return Err(DatasetError::NoSuchSource { id, known: Vec::from_iter(known) });
        }
        let packets = put_in_order(&mut scans, catalogue.index)?;
        let (variants, used) = (catalogue.variants.all, used_variants(&scans));
        let columns = Columns::choose(&variants, &used, options.fields.as_deref(), "fields")?;
        let mut table = Self {
            options: options.clone(),
            files: Vec::new(),
            variants,
            used,
            columns,
            packets,
            boots: Vec::new(),
            stretches: Vec::new(),
            doubts: Vec::new(),
            extras: HashMap::new(),
            uneven: None,
            report: Report::default(),
            held: None,
            fetchers: Fetchers::default(),
            field_clock: OnceLock::new(),
            packet_clock: OnceLock::new(),
        };
        for Scan { file, packets, report, clocks: (source, clocks), .. } in scans {
            table.report = table.report.plus(report);
            table.files.push(file);
            for boot in packets.chunk_by(Found::has_boot_of) {
                table.add_boot(boot, clocks.get(source, boot[0].boot_number).cloned())?;
            }
        }
        table.packets.truncate(table.numbered().0);
        if let Some(name) = &options.time {
            table.choose(std::slice::from_ref(name), "time")?.check_numbers("time")?;
        }
        if options.in_memory {
            table.hold()?;
        }
        Ok(table)
    }

    /// The numbers of packets and rows in the boots added so far.
    fn numbered(&self) -> (usize, u64) {
        self.boots.last().map_or((0, 0), |boot| (boot.packets.end, boot.rows.end))
    }

    /// Numbers the rows of one boot of the latest file. The index is compacted as it goes, keeping
    /// only packets that have data.
    fn add_boot(&mut self, packets: &[Found], wall_clock: Option<FittedClock>) -> Result<()> {
        let (file, (first_packet, first_row)) = (self.files.len() - 1, self.numbered());
        let (mut kept, mut end, first_stretch) = (first_packet, first_row, self.stretches.len());
        let settings = Indexed { file: file as u32, ..self.packets[packets[0].packets.start] };
        let mut before: Option<&Found> = None;
        let whole = self.in_whole_runs(packets)?;
        let last_full = packets.iter().rposition(Found::has_every_field).unwrap_or(0);
        for (at, found) in packets.iter().enumerate().filter(|&(at, _)| whole[at]) {
            let follows = before.replace(found).is_some_and(|before| found.follows(before));
            if !(follows && self.stretches.last().is_some_and(|last| last.tail.is_none())) {
                self.stretches.pop_if(|last| last.rows.is_empty() && last.tail.is_none());
                self.stretches.push(Stretch { rows: end..end, tail: None });
            }
            if !found.has_data() {
                continue;
            }
            let (rows, extras) = self.count_rows(found, at < last_full);
            if end.checked_add(rows).is_none_or(|end| end > i64::MAX as u64) {
                return Err(DatasetError::file(self.path(file), ErrorKind::Overflow));
            }
            for place in found.packets.clone() {
                end += if found.packets.len() == 1 { rows } else { self.packets[place].end };
                self.packets[kept] = Indexed { file: file as u32, end, ..self.packets[place] };
                kept += 1;
            }
            let stretch = self.stretches.last_mut().expect("one has been started");
            stretch.rows.end = end;
            if let Some(extras) = extras {
                stretch.tail = Some(kept - 1);
                self.extras.insert(kept - 1, extras);
            }
        }
        self.stretches.pop_if(|last| last.rows.is_empty() && last.tail.is_none());
        // Without a saved buffer's settings, its streams and episode ends are unknown.
        if Found::lacks_settings(packets) {
            self.stretches.truncate(first_stretch);
        }
        // Only a collector leaves holes, and its fields always have the header's row count.
        if packets.iter().all(|found| found.field_rows.is_none()) {
            self.doubts.extend(holes::doubts(packets, first_row));
        }
        self.boots.push(Boot {
            id: packets[0].boot_id,
            wall_clock,
            kind: packets[0].kind,
            file,
            packets: first_packet..kept,
            rows: first_row..end,
            is_timed: packets.iter().all(|found| found.rows == 0 || found.is_timed),
            settings: packets[0].has_settings.then_some(settings),
        });
        Ok(())
    }

    /// For each of `packets`, whether it is usable. It is not if it holds part of a flattened row
    /// whose remainder is lost.
    fn in_whole_runs(&mut self, packets: &[Found]) -> Result<Vec<bool>> {
        let mut whole = vec![true; packets.len()];
        if !self.variants.iter().any(Variant::has_flattened) {
            return Ok(whole);
        }
        let (mut runs, mut variant, mut start) = (Runs::default(), None, 0);
        for (at, found) in packets.iter().enumerate() {
            if variant.replace(found.variant) != Some(found.variant) {
                runs.expect(self.variants[found.variant as usize].stored.get());
            }
            let mut stamp = Stamp::default();
            stamp.sequence = found.sequence;
            let (starts, ends) = runs.follow_rows(stamp, |position| found.rows_of(position));
            start = if starts { at } else { start };
            whole[at] = false;
            if ends {
                whole[start..=at].fill(true);
            }
        }
        let broken = whole.iter().filter(|is_whole| !**is_whole).count();
        left_out(broken, self.options.mode)
            .map_err(|error| DatasetError::file(self.path(self.files.len() - 1), error))?;
        self.report.unreadable += broken as u64;
        Ok(whole)
    }

    /// The number of rows that every column has in a packet. If its fields differ in length, also
    /// each column's number of extra rows. `go_on` means that a later packet has rows of every
    /// field.
    fn count_rows(&mut self, found: &Found, go_on: bool) -> (u64, Option<Vec<usize>>) {
        let Some(counts) = &found.field_rows else { return (found.rows, None) };
        let variant = found.variant as usize;
        let own = self.columns.all.iter().map(|column| {
            column.stored[variant].and_then(|field| field.counter()).map(|at| counts[at])
        });
        let rows = own.clone().flatten().min().map_or(found.rows, |rows| rows as u64);
        let extras = Vec::from_iter(own.map(|own| own.map_or(0, |own| own - rows as usize)));
        if let (None, Some(long)) = (&self.uneven, extras.iter().position(|&extra| extra > 1)) {
            let name = self.columns.schema.get().fields().nth(long).map(|it| it.path().to_string());
            self.uneven = Some(format!(
                "{:?}: the field {:?} has {} more rows than another at byte {}: choose fields of \
                 one length, or read the dataset as episodes",
                self.path(self.files.len() - 1),
                name.unwrap_or_default(),
                extras[long],
                self.packets[found.packets.start].offset,
            ));
        }
        // A field that has run out for good, like the shorter arrays of an archive, does not end an
        // episode. But if it resumes later, and is empty here next to a single observation, this is
        // an episode of zero steps.
        let has_no_steps = go_on && rows == 1;
        let counters = self.variants[variant].fields.iter().filter_map(|field| field.counter());
        let differ = counters
            .map(|at| counts[at] as u64)
            .any(|own| own != rows && (own != 0 || has_no_steps));
        let has_any = rows > 0 || extras.iter().any(|&extra| extra > 0);
        (rows, (differ && has_any).then_some(extras))
    }

    pub(super) fn len(&self) -> u64 {
        self.packets.last().map_or(0, |packet| packet.end)
    }

    pub(super) fn path(&self, file: usize) -> &Arc<Path> {
        &self.files[file].path
    }

    pub(super) fn rows_of(&self, packet: usize) -> Range<u64> {
        packet.checked_sub(1).map_or(0, |before| self.packets[before].end)..self.packets[packet].end
    }

    pub(super) fn packet_of(&self, row: u64) -> usize {
        self.packets.partition_point(|packet| packet.end <= row)
    }

    pub(super) fn boot_of(&self, row: u64) -> usize {
        self.boots.partition_point(|boot| boot.rows.end <= row)
    }

    /// Selects fields by name, whether or not they are among the dataset's columns.
    pub(super) fn choose(&self, names: &[FieldName], argument: &'static str) -> Result<Columns> {
        Columns::choose(&self.variants, &self.used, Some(names), argument)
    }

    /// The variant whose fields set the order.
    pub(super) fn first_variant(&self) -> Option<&Variant> {
        self.used.first().map(|&number| &self.variants[number as usize])
    }

    /// Fails if the fields differ in length by more than a final observation.
    pub(super) fn check_even(&self) -> Result<()> {
        self.uneven.clone().map_or(Ok(()), |reason| Err(DatasetError::Unsuitable(reason)))
    }

    /// The stretches, without the rows that may contain a hole.
    pub(super) fn unbroken(&self, queue_rows: Option<usize>) -> Vec<Stretch> {
        holes::without(&self.stretches, &self.doubts, queue_rows)
    }
}

/// Sorts each boot's packets by sequence number, since datagrams may arrive out of order.
fn put_in_order(scans: &mut [Scan], index: Vec<Indexed>) -> Result<Vec<Indexed>> {
    for boot in scans.iter_mut().flat_map(|scan| scan.packets.chunk_by_mut(Found::has_boot_of)) {
        boot.sort_by_key(|found| found.sequence);
    }
    if scans.iter().flat_map(|scan| &scan.packets).is_sorted_by_key(|found| found.packets.start) {
        return Ok(index);
    }
    let mut sorted = Vec::new();
    heap::reserve(&mut sorted, index.len())?;
    for found in scans.iter_mut().flat_map(|scan| &mut scan.packets) {
        let start = sorted.len();
        sorted.extend_from_slice(&index[found.packets.clone()]);
        found.packets = start..sorted.len();
    }
    Ok(sorted)
}

/// The variants of the packets that have data, in order. With no data, that of the first packet.
fn used_variants(scans: &[Scan]) -> Vec<u32> {
    let (mut used, mut seen, mut last) = (Vec::new(), BTreeSet::new(), None);
    let packets = scans.iter().flat_map(|scan| &scan.packets);
    for variant in packets.clone().filter(|found| found.has_data()).map(|found| found.variant) {
        if last.replace(variant) != Some(variant) && seen.insert(variant) {
            used.push(variant);
        }
    }
    used.extend(packets.map(|found| found.variant).next().filter(|_| seen.is_empty()));
    used
}
