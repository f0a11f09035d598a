//! Finds the rows of a selection that lie in a range of row numbers or of times.
//!
//! Times are those of the dataset's `between`. Finding them decodes no field but theirs.

use std::collections::HashMap;
use std::ops::Range;

use super::ticks::{Ticks, Wraps, saturated};
use super::{FileError, IndexedField, SelectedPacket};
use crate::packet::PacketKind;
use crate::schema::{Epoch, Time, TimeUnit};

/// Where rows' times come from.
#[derive(Clone, Debug)]
pub enum RowClock {
    /// A field with one number for each row, or for each packet.
    Field(Box<IndexedField>),
    /// When each row was sampled, or else when its packet was made.
    Packets,
    /// The same, converted to UTC with the arrival notes.
    Wall,
}

impl RowClock {
    /// The first of `fields` that is marked as time, or else the packets.
    pub fn usual(fields: Vec<IndexedField>) -> Self {
        let is_time = |it: &IndexedField| it.column.time.is_some() && it.column.channels() == 1;
        fields.into_iter().find(is_time).map_or(Self::Packets, |field| Self::Field(field.into()))
    }

    /// What its times count as they are stored.
    pub fn time(&self) -> Time {
        match self {
            Self::Field(field) => Ticks::new(field.column.dtype, field.column.time).time,
            Self::Packets => Time::elapsed(TimeUnit::Microseconds),
            Self::Wall => Time::new(TimeUnit::Microseconds, Epoch::Utc),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Wanted {
    Rows(Range<u64>),
    /// In nanoseconds.
    Times(RowClock, Range<i64>),
}

/// The kept rows of a selection, and the 0-d values that go with them.
#[derive(Debug, Default)]
pub struct Kept {
    rows: Numbers,
    values: Numbers,
}

impl Kept {
    /// The kept row numbers of `field`.
    pub(super) fn of(&self, field: &IndexedField) -> &Numbers {
        if field.has_rows { &self.rows } else { &self.values }
    }

    /// Leaves in `field` the count of what is kept.
    pub fn narrow(&self, field: &mut IndexedField) {
        field.is_stacked = field.rows != 1;
        field.rows = self.of(field).within(0..field.rows).map(|it| it.end - it.start).sum();
    }

    /// The original row number of a kept row of `field`.
    pub fn number(&self, field: &IndexedField, mut row: u64) -> Option<u64> {
        self.of(field).0.iter().find_map(|range| {
            let number = range.start.checked_add(row).filter(|number| range.contains(number));
            row = row.saturating_sub(range.end - range.start);
            number
        })
    }

    /// Whether something that came after `rows` rows, or as many 0-d `values`, is among these.
    pub(super) fn surrounds(&self, rows: u64, values: u64) -> bool {
        let (kept, at) =
            if self.rows.0.is_empty() { (&self.values, values) } else { (&self.rows, rows) };
        kept.0.first().zip(kept.0.last()).is_some_and(|(a, b)| (a.start..=b.end).contains(&at))
    }
}

/// Sorted ranges that are neither empty nor adjacent.
#[derive(Debug, Default)]
pub(super) struct Numbers(Vec<Range<u64>>);

impl Numbers {
    fn push(&mut self, more: Range<u64>) {
        match self.0.last_mut() {
            _ if more.is_empty() => {}
            Some(last) if last.end >= more.start => last.end = more.end,
            _ => self.0.push(more),
        }
    }

    /// Their parts in `bounds`.
    pub(super) fn within(&self, bounds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let rest = &self.0[self.0.partition_point(|range| range.end <= bounds.start)..];
        let clip = move |it: &Range<u64>| it.start.max(bounds.start)..it.end.min(bounds.end);
        rest.iter().map(clip).take_while(|range| !range.is_empty())
    }
}

/// Examines each packet of a selection that has not been narrowed yet.
#[derive(Debug)]
pub struct RangeFinder {
    wanted: Wanted,
    /// The field whose rows are numbered.
    leader: IndexedField,
    rows: Numbers,
    /// The kept 0-d values. Those of several sources may come out of order.
    values: Vec<u64>,
    rows_seen: u64,
    values_seen: u64,
    sources: HashMap<u32, Source>,
    span: Option<(i64, i64)>,
}

#[derive(Debug, Default)]
struct Source {
    boot_number: u64,
    wraps: Wraps,
    /// The number of its latest 0-d values.
    value: u64,
}

impl RangeFinder {
    pub fn new(mut wanted: Wanted, leader: IndexedField) -> Self {
        if let Wanted::Times(RowClock::Field(field), nanos) = &mut wanted {
            *nanos = Ticks::new(field.column.dtype, field.column.time).rounded(nanos.clone());
        }
        let (rows, values, sources) = Default::default();
        Self { wanted, leader, rows, values, rows_seen: 0, values_seen: 0, sources, span: None }
    }

    /// Whether it must see the packets to know what is kept of `fields`.
    pub fn needs_packets(&self, fields: &[IndexedField]) -> bool {
        matches!(self.wanted, Wanted::Times(..)) || fields.iter().any(|field| !field.has_rows)
    }

    pub fn add(&mut self, packet: &mut SelectedPacket<'_>) -> Result<(), FileError> {
        let (whole, clocks) = (packet.packet, packet.clocks);
        let (id, placement) = (whole.stamp().source, whole.placement());
        let source = self.sources.entry(id).or_default();
        if source.boot_number != placement.boot_number {
            (source.boot_number, source.wraps) = (placement.boot_number, Wraps::default());
        }
        if !packet.repeats {
            (source.value, self.values_seen) = (self.values_seen, self.values_seen + 1);
        }
        let count = packet.rows(&self.leader);
        let own = self.rows_seen..self.rows_seen.saturating_add(count as u64);
        if own.is_empty() {
            return Ok(());
        }
        self.rows_seen = own.end;
        let (mut next, mut has_kept) = (own.start, false);
        match &self.wanted {
            Wanted::Rows(rows) => has_kept = rows.start.max(own.start) < rows.end.min(own.end),
            Wanted::Times(clock, nanos) => {
                // Takes the time of the next row, or of all that are left.
                let mut take = |time: i64, is_of_all: bool| {
                    let rows = next..if is_of_all { own.end } else { next.saturating_add(1) };
                    next = rows.end;
                    if time == i64::MIN || rows.is_empty() {
                        return;
                    }
                    let (least, most) = self.span.unwrap_or((time, time));
                    self.span = Some((least.min(time), most.max(time)));
                    if nanos.contains(&time) {
                        has_kept = true;
                        self.rows.push(rows);
                    }
                };
                if let RowClock::Field(field) = clock {
                    let ticks = Ticks::new(field.column.dtype, field.column.time);
                    let mut take_all = |bytes: &[u8]| {
                        (ticks.read(bytes, &mut source.wraps))
                            .try_for_each(|time| time.map(|time| take(time, !field.has_rows)))
                            .ok_or_else(|| FileError::TimeOutOfRange(field.column.name()))
                    };
                    if !field.has_rows {
                        let mut value = Vec::new();
                        packet.decode(field, &mut value)?;
                        take_all(&value)?;
                    } else if packet.rows(field) == count {
                        packet.blocks(field, take_all)?;
                    } else {
                        let names = [&**field, &self.leader].map(|field| field.column.name());
                        return Err(FileError::TimesOfOtherRows(names));
                    }
                } else {
                    let wall = match clock {
                        RowClock::Wall => clocks.get(id, placement.boot_number).map(Some),
                        _ => Some(None),
                    };
                    let wall = wall.ok_or(FileError::NoArrivals(id))?;
                    let nanos = |micros: u64| {
                        let wall = wall.map(|clock| clock.wall_time_us(micros));
                        saturated(wall.map_or(micros.into(), i128::from) * 1000)
                    };
                    match whole.position().and_then(|position| position.times_us()) {
                        Some(sampled) if count == whole.rows() => {
                            sampled.take(count).for_each(|micros| take(nanos(micros), false))
                        }
                        None if whole.stamp().kind != PacketKind::Recording => {
                            return Err(FileError::NoTimes);
                        }
                        _ => take(nanos(placement.clock_us), true),
                    }
                }
            }
        }
        if has_kept && self.values.last() != Some(&source.value) {
            self.values.push(source.value);
        }
        Ok(())
    }

    /// The earliest and the latest time that it has seen.
    pub fn span(&self) -> Option<(i64, i64)> {
        self.span
    }

    pub fn finish(mut self) -> Kept {
        if let Wanted::Rows(rows) = self.wanted {
            self.rows.push(rows);
        }
        if !self.leader.has_rows {
            return Kept { values: self.rows, ..Kept::default() };
        }
        let mut kept = Kept { rows: self.rows, ..Kept::default() };
        self.values.sort_unstable();
        self.values.into_iter().for_each(|value| kept.values.push(value..value + 1));
        kept
    }
}
