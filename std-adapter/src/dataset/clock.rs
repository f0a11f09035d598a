//! The timestamps of a table's rows, in nanoseconds. They come from a time field or from the
//! packets.
//!
//! Only a zone map is kept: the minimum and maximum time of each run of rows. The times within a
//! zone are read on demand.

use std::ops::Range;

use super::Dataset;
use super::blocks::Fetcher;
use super::columns::Columns;
use super::error::{DatasetError, Result};
use super::items::extend;
use super::table::{Boot, Table};
use crate::file::{FileError, Ticks, Wraps, saturated};
use crate::packet::PacketKind;
use crate::schema::{Epoch, Time, TimeUnit};
use crate::{ErrorKind, FieldName, heap};

/// The number of rows in each zone of a time field.
const ZONE_ROWS: usize = 1024;
/// The time of a row that has none, which is NumPy's NaT.
pub(super) const NO_TIME: i64 = i64::MIN;

pub(super) struct Clock {
    /// If this is `None`, times come from the packets, and each packet is a zone.
    field: Option<TimeField>,
    /// The unit and epoch of the stored times.
    pub(super) time: Time,
    zones: Vec<Zone>,
}

struct Zone {
    rows: Range<u64>,
    min: i64,
    max: i64,
    /// Whether its times never decrease.
    is_sorted: bool,
    /// The unwrapping state at the start of the zone: the offset added for wraparounds so far, and
    /// the previous stored value.
    before: Wraps,
}

struct TimeField {
    columns: Columns,
    ticks: Ticks,
}

/// Converts a time on the clock of `boot` to nanoseconds, and to wall-clock time if the boot has a
/// fitted clock.
fn nanos_of_micros(boot: &Boot, micros: u64) -> i64 {
    let wall = boot.wall_clock.as_ref().map(|clock| clock.wall_time_us(micros));
    saturated(wall.map_or(micros.into(), i128::from) * 1000)
}

impl Table {
    /// The time field's clock if there is such a field, or else the packets' clock.
    pub(super) fn clock(&self) -> Result<&Clock> {
        let marked = || {
            let mut fields = self.first_variant()?.shown.get().fields();
            let field =
                fields.find(|it| it.time().is_some() && it.row_bytes() == it.dtype().size())?;
            Some(field.path().segments().collect())
        };
        if let Some(clock) = self.field_clock.get() {
            return Ok(clock);
        }
        let name = self.options.time.clone().or_else(marked);
        let Some(name) = name.filter(|_| self.len() > 0 && !self.options.wall_clock) else {
            return self.packet_clock();
        };
        let clock = Clock::of_field(self, name)?;
        Ok(self.field_clock.get_or_init(|| clock))
    }

    pub(super) fn packet_clock(&self) -> Result<&Clock> {
        if let Some(clock) = self.packet_clock.get() {
            return Ok(clock);
        }
        let clock = Clock::of_packets(self)?;
        Ok(self.packet_clock.get_or_init(|| clock))
    }

    /// Whether its packets say when each row was sampled, and no field was named instead.
    pub(super) fn has_sampling_times(&self) -> bool {
        self.options.time.is_none() && self.boots.iter().all(|boot| boot.is_timed)
    }
}

impl Clock {
    /// Reads the whole field once.
    fn of_field(table: &Table, name: FieldName) -> Result<Self> {
        let columns = table.choose(&[name], "time")?.check_numbers("time")?;
        let ([column], Some(field)) = (&columns.all[..], columns.schema.get().fields().next())
        else {
            return Err(ErrorKind::InvalidArgument("time: it must name one field").into());
        };
        let (ticks, size) = (Ticks::new(column.dtype, field.time()), column.row_bytes);
        let name = field.path().to_string();
        let out_of_range = |boot: &Boot| {
            let why = FileError::TimeOutOfRange(name.clone());
            DatasetError::Unsuitable(format!("{:?}: {why}", table.path(boot.file)))
        };
        let (field, mut zones) = (TimeField { columns, ticks }, Vec::new());
        for boot in &table.boots {
            let mut wraps = (0, None);
            table.pass(&field.columns, boot.rows.clone(), |rows, fields| {
                for (start, bytes) in
                    rows.step_by(ZONE_ROWS).zip(fields[0].chunks(ZONE_ROWS * size))
                {
                    let before = wraps;
                    let (mut min, mut max, mut is_sorted) = (i64::MAX, i64::MIN, true);
                    for time in field.ticks.read(bytes, &mut wraps) {
                        let time = time.ok_or_else(|| out_of_range(boot))?;
                        (min, max, is_sorted) =
                            (min.min(time), max.max(time), is_sorted && time >= max);
                    }
                    let rows = start..start + (bytes.len() / size) as u64;
                    heap::reserve(&mut zones, 1)?;
                    zones.push(Zone { rows, min, max, is_sorted, before });
                }
                Ok(())
            })?;
        }
        Ok(Self { field: Some(field), time: ticks.time, zones })
    }

    fn of_packets(table: &Table) -> Result<Self> {
        let mut zones = Vec::new();
        heap::reserve(&mut zones, table.packets.len())?;
        for boot in table.boots.iter().filter(|boot| !boot.rows.is_empty()) {
            let lack = match boot.wall_clock {
                None if table.options.wall_clock => {
                    Some("has no notes of when its packets arrived, which `wall_clock` needs")
                }
                _ if boot.kind != PacketKind::Recording && !boot.is_timed => {
                    Some("is no recording, and no field is marked as time: name one with `time`")
                }
                _ => None,
            };
            if let Some(lack) = lack {
                return Err(DatasetError::Unsuitable(format!(
                    "{:?} {lack}",
                    table.path(boot.file)
                )));
            }
            for number in boot.packets.clone().filter(|&number| !table.rows_of(number).is_empty()) {
                let [min, max] = table.packets[number].times_us.map(|it| nanos_of_micros(boot, it));
                let rows = table.rows_of(number);
                zones.push(Zone { rows, min, max, is_sorted: true, before: (0, None) });
            }
        }
        let epoch = if table.options.wall_clock { Epoch::Utc } else { Epoch::Elapsed };
        Ok(Self { field: None, time: Time::new(TimeUnit::Microseconds, epoch), zones })
    }

    /// The indices of the zones that cover `rows`, which must start and end at boot boundaries.
    fn zones_of(&self, rows: &Range<u64>) -> Range<usize> {
        let before = |row: u64| self.zones.partition_point(|zone| zone.rows.end <= row);
        before(rows.start)..before(rows.end)
    }

    /// Whether the time unit is known. It is unknown for an integer field that is not marked as
    /// time.
    pub(super) fn has_unit(&self) -> bool {
        let mut fields = self.field.iter().flat_map(|field| field.columns.schema.get().fields());
        fields.all(|field| field.time().is_some() || field.dtype().is_float())
    }

    /// The wraparound period in nanoseconds, if the stored times of `boot` wrap.
    pub(super) fn period(&self, table: &Table, boot: &Boot) -> Option<i64> {
        // A packet's header may have only 32 bits of its time. Sampling times have all 64.
        let is_narrow =
            || !boot.is_timed && table.packets[boot.packets.start].times_us[0] < 1 << 32;
        match &self.field {
            Some(field) => field.ticks.period(),
            None => is_narrow().then_some(1000 << 32),
        }
    }

    /// A row near the first place where the times of `rows` decrease or are missing, if any.
    pub(super) fn disorder(&self, rows: &Range<u64>) -> Option<u64> {
        let mut max = NO_TIME + 1;
        let mut goes_back =
            |zone: &&Zone| !zone.is_sorted || zone.min < std::mem::replace(&mut max, zone.max);
        self.zones[self.zones_of(rows)].iter().find(&mut goes_back).map(|zone| zone.rows.start)
    }
}

/// Looks up rows' times, and caches the two most recently used zones.
pub(super) struct Times<'t> {
    table: &'t Table,
    clock: &'t Clock,
    /// Each cached zone's index and times, most recent first.
    kept: [(usize, Vec<i64>); 2],
    /// Keeps a file open from one packet to the next.
    fetcher: Option<Fetcher<'t>>,
}

impl<'t> Times<'t> {
    pub(super) fn new(table: &'t Table, clock: &'t Clock) -> Self {
        Self { table, clock, kept: [(); 2].map(|()| (usize::MAX, Vec::new())), fetcher: None }
    }

    fn of_zone(&mut self, number: usize) -> Result<&[i64]> {
        if self.kept[0].0 != number {
            self.kept.swap(0, 1);
        }
        let ((kept, times), zone) = (&mut self.kept[0], &self.clock.zones[number]);
        if *kept == number {
            return Ok(times);
        }
        let rows =
            usize::try_from(zone.rows.end - zone.rows.start).map_err(|_| ErrorKind::Overflow)?;
        *kept = usize::MAX;
        times.clear();
        heap::reserve(times, rows)?;
        if let Some(field) = &self.clock.field {
            let mut wraps = zone.before;
            self.table.pass(&field.columns, zone.rows.clone(), |_, fields| {
                // A time that overflows was refused when the zones were made.
                let read = field.ticks.read(&fields[0], &mut wraps);
                times.extend(read.map(|time| time.unwrap_or(NO_TIME)));
                Ok(())
            })?;
        } else {
            let fetcher = self.fetcher.get_or_insert_with(|| Fetcher::new(self.table));
            let packet =
                fetcher.packet(&self.table.packets[self.table.packet_of(zone.rows.start)])?;
            let sampled = packet.position().and_then(|position| position.times_us());
            let (boot, sampled) = (
                &self.table.boots[self.table.boot_of(zone.rows.start)],
                sampled.into_iter().flatten(),
            );
            times.extend(sampled.map(|micros| nanos_of_micros(boot, micros)).take(rows));
            times.resize(rows, zone.max);
        }
        *kept = number;
        Ok(times)
    }

    pub(super) fn at(&mut self, row: u64) -> Result<i64> {
        let (zones, latest) = (&self.clock.zones, self.kept[0].0);
        let number = match zones.get(latest) {
            Some(zone) if zone.rows.contains(&row) => latest,
            _ => zones.partition_point(|zone| zone.rows.end <= row),
        };
        Ok(self.of_zone(number)?[(row - zones[number].rows.start) as usize])
    }

    /// The first of `rows` at or after `time`, or `rows.end` if there is none. Their times must be
    /// sorted.
    pub(super) fn first_from(&mut self, rows: &Range<u64>, time: i64) -> Result<u64> {
        let (zones, numbers) = (&self.clock.zones, self.clock.zones_of(rows));
        let number = numbers.start + zones[numbers.clone()].partition_point(|zone| zone.max < time);
        if number == numbers.end {
            return Ok(rows.end);
        }
        Ok(zones[number].rows.start
            + self.of_zone(number)?.partition_point(|&own| own < time) as u64)
    }
}

impl Dataset {
    /// The unit and epoch of the stored times. They come from the [time
    /// field](super::DatasetOptions::with_time) if there is one, or else from the packets.
    ///
    /// An integer field that is not marked as time is taken to count nanoseconds.
    #[doc(hidden)]
    pub fn time_unit(&self) -> Result<Time> {
        Ok(self.table.clock()?.time)
    }

    /// The time of each row in nanoseconds. A window has the time of its first row.
    ///
    /// A NaN or NaT becomes `i64::MIN`. [`between_ns`](Self::between_ns) never selects such a row.
    pub fn times_ns(&self) -> Result<Vec<i64>> {
        let (mut times, mut all) = (Times::new(&self.table, self.table.clock()?), Vec::new());
        heap::reserve(&mut all, usize::try_from(self.len()).map_err(|_| ErrorKind::Overflow)?)?;
        for run in self.items.all() {
            for item in 0..run.count {
                all.push(times.at(self.items.row(run.first + item * self.items.stride))?);
            }
        }
        Ok(all)
    }

    /// A dataset of the rows whose times are in `nanos`, or of the windows that lie within it.
    ///
    /// Times restart with each boot, so this selects the matching part of every boot.
    pub fn between_ns(&self, nanos: Range<i64>) -> Result<Self> {
        let clock = self.table.clock()?;
        let nanos = clock.field.as_ref().map_or(nanos.clone(), |field| field.ticks.rounded(nanos));
        let nanos = nanos.start.max(NO_TIME + 1)..nanos.end;
        let (mut times, mut rows) = (Times::new(&self.table, clock), Vec::new());
        for (number, zone) in clock.zones.iter().enumerate() {
            if nanos.contains(&zone.min) && nanos.contains(&zone.max) {
                extend(&mut rows, zone.rows.clone());
            } else if zone.min < nanos.end && nanos.start <= zone.max {
                let own = zone.rows.clone().zip(times.of_zone(number)?);
                own.filter(|(_, time)| nanos.contains(time))
                    .for_each(|(row, _)| extend(&mut rows, row..row + 1));
            }
        }
        Ok(self.with_items(self.items.within(&rows)))
    }
}
