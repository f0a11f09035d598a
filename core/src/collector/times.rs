//! Carries sampling times from the producer to a packet.
//!
//! The producer queues **knots**: the times of the first and last row of each push. Times between
//! two knots are interpolated linearly. The sender merges a packet's knots into a few linear spans.

use super::encode::varint;
use super::sampling::PERIOD_BITS;
use super::{PushError, Sampling, ring};
use crate::wire::Sink;

/// A time of 8 bytes, and the low 16 bits of the count of rows pushed before that row.
pub(super) const KNOT_BYTES: usize = 10;

/// A clock that goes back, or forward by this much, ends the packet. That keeps the products below
/// from overflowing.
const MAX_SPAN_US: u64 = 1 << 46;

/// `micros * part / whole`, rounded down, in 32 bits. `part` is at most `whole`, which is 16 bits.
fn share(micros: u32, part: u32, whole: u32) -> u32 {
    let whole = whole.max(1);
    micros / whole * part + micros % whole * part / whole
}

/// The times of a block's rows.
#[derive(Clone, Copy)]
pub(super) struct BlockTimes {
    first_us: u64,
    /// From the first row to the last.
    span_us: u32,
    rows: u32,
}

/// The producer's side.
pub(super) struct Stamper<'a> {
    knots: ring::Writer<'a>,
    period: u32,
    /// How often a clock of 32 bits has wrapped.
    wraps: u32,
    /// The time of the latest push, as it was given. Before the first push, it is a time that no
    /// push can continue from.
    latest_us: u64,
}

impl<'a> Stamper<'a> {
    pub(super) fn new(knots: ring::Writer<'a>, sampling: &Sampling) -> Self {
        Self { knots, period: sampling.period, wraps: 0, latest_us: 1 << 63 }
    }

    /// Works out the times of `rows` rows, one or more, of which the last has `time_us`.
    pub(super) fn block(&mut self, rows: u32, time_us: u64) -> Result<BlockTimes, PushError> {
        let nominal = (u64::from(self.period) * u64::from(rows)) >> PERIOD_BITS;
        if rows > u16::MAX.into() || nominal > 3_600_000_000 {
            return Err(PushError::BlockTooLong);
        }
        let mut elapsed = time_us.wrapping_sub(self.latest_us);
        if (time_us | self.latest_us) >> 32 == 0 && time_us + (1 << 31) < self.latest_us {
            (self.wraps, elapsed) = (self.wraps.wrapping_add(1), elapsed & u64::from(u32::MAX));
        }
        self.latest_us = time_us;
        let last_us = time_us.wrapping_add(u64::from(self.wraps) << 32);
        let follows_on = elapsed.abs_diff(nominal) <= nominal / 16;
        let duration = if follows_on { elapsed } else { nominal } as u32;
        let first_us = last_us.saturating_sub(share(duration, rows - 1, rows).into());
        Ok(BlockTimes { first_us, span_us: (last_us - first_us) as u32, rows })
    }

    pub(super) fn has_room(&self, rows: u32) -> bool {
        self.knots.room() >= rows.min(2)
    }

    /// Queues the knots of a block's first `kept` rows, before the rows themselves are.
    pub(super) fn record(&mut self, times: BlockTimes, pushed: u32, kept: u32) {
        for row in [0, kept.wrapping_sub(1)].into_iter().take(kept as usize) {
            let time = times.first_us + u64::from(share(times.span_us, row, times.rows - 1));
            let mut knot = [0; KNOT_BYTES];
            knot[..8].copy_from_slice(&time.to_ne_bytes());
            knot[8..].copy_from_slice(&(pushed.wrapping_add(row) as u16).to_ne_bytes());
            self.knots.push(&knot);
        }
    }
}

/// A row, counted from the oldest in the queue, and its time.
#[derive(Clone, Copy)]
struct Knot {
    row: i32,
    time_us: u64,
}

impl Knot {
    /// Interpolates a knot at `row`, which lies between this knot's row and that of `next`.
    fn toward(self, next: Self, row: i32) -> Self {
        if row == next.row {
            return next;
        }
        // Only a block has rows between its knots, and its span fits 32 bits.
        let micros = next.time_us.wrapping_sub(self.time_us) as u32;
        let part = share(micros, (row - self.row) as u32, (next.row - self.row) as u32);
        Self { row, time_us: self.time_us.wrapping_add(part.into()) }
    }
}

/// The queued knots. The first is never after the oldest row, which is number `released`.
struct Knots<'a> {
    runs: [&'a [u8]; 2],
    previous: Option<(u16, i32)>,
    released: u16,
}

impl<'a> Knots<'a> {
    fn new(knots: &'a ring::Reader<'_>, released: u32) -> Self {
        Self { runs: knots.peek(u32::MAX), previous: None, released: released as u16 }
    }

    #[inline(never)]
    fn next(&mut self) -> Option<Knot> {
        if self.runs[0].is_empty() {
            self.runs = [self.runs[1], &[]];
        }
        let (time, rest) = self.runs[0].split_first_chunk()?;
        let (place, rest) = rest.split_first_chunk()?;
        let place = u16::from_ne_bytes(*place);
        let row = match self.previous {
            Some((before, row)) => row + i32::from(place.wrapping_sub(before)),
            None => -i32::from(self.released.wrapping_sub(place)),
        };
        (self.runs[0], self.previous) = (rest, Some((place, row)));
        Some(Knot { row, time_us: u64::from_ne_bytes(*time) })
    }
}

/// The slopes that keep a line from `start` within the tolerance of each knot so far: the
/// "swinging door". A slope is microseconds over rows.
struct Door {
    start: Knot,
    low: (i64, i32),
    high: (i64, i32),
}

impl Door {
    fn new(start: Knot) -> Self {
        Self { start, low: (0, 1), high: (1, 0) }
    }

    /// Whether a span can end at `knot`. If so, the door is narrowed to pass near it.
    fn admits(&mut self, knot: Knot, tolerance: i64) -> bool {
        #[inline(never)]
        fn is_below(a: (i64, i32), b: (i64, i32)) -> bool {
            a.0 * i64::from(b.1) < b.0 * i64::from(a.1)
        }
        let (micros, rows) =
            ((knot.time_us - self.start.time_us) as i64, knot.row - self.start.row);
        if is_below((micros, rows), self.low) || is_below(self.high, (micros, rows)) {
            return false;
        }
        let (low, high) = ((micros - tolerance, rows), (micros + tolerance, rows));
        if is_below(self.low, low) {
            self.low = low;
        }
        if is_below(high, self.high) {
            self.high = high;
        }
        true
    }
}

/// The sender's side. It is reached through these pointers, so only firmware with times links it.
#[derive(Debug)]
pub(super) struct TimeWriter {
    pub(super) knot_bytes_within: fn(&Sampling, usize, usize) -> usize,
    /// Writes the time and the spans of the oldest `count` rows, one or more. `None` if the clock
    /// jumps among them.
    pub(super) write: fn(&ring::Reader<'_>, (u32, u32), u32, &mut Sink<'_>) -> Option<()>,
    /// Frees the knots that only the oldest `count` rows need.
    pub(super) release: fn(&mut ring::Reader<'_>, (u32, u32)),
}

pub(super) const TIME_WRITER: TimeWriter =
    TimeWriter { knot_bytes_within: Sampling::knot_bytes_within, write, release };

fn write(
    knots: &ring::Reader<'_>,
    (released, count): (u32, u32),
    tolerance_us: u32,
    sink: &mut Sink<'_>,
) -> Option<()> {
    let (mut knots, last_row) = (Knots::new(knots, released), count as i32 - 1);
    let mut before = knots.next()?;
    let mut after = before;
    if before.row < 0 {
        after = knots.next()?;
    }
    let first = before.toward(after, 0);
    varint(sink, first.time_us);
    let (mut door, mut end) = (Door::new(first), first);
    while end.row < last_row {
        if after.row == end.row {
            (before, after) = (after, knots.next()?);
        }
        let knot = before.toward(after, after.row.min(last_row));
        if knot.time_us < end.time_us || knot.time_us - first.time_us >= MAX_SPAN_US {
            return None;
        }
        while !door.admits(knot, tolerance_us.into()) {
            varint(sink, end.time_us - door.start.time_us);
            varint(sink, (end.row - door.start.row) as u64);
            door = Door::new(end);
        }
        end = knot;
    }
    if last_row > 0 {
        varint(sink, end.time_us - door.start.time_us);
    }
    Some(())
}

fn release(ring: &mut ring::Reader<'_>, (released, count): (u32, u32)) {
    let (mut knots, mut passed) = (Knots::new(ring, released), 0);
    while let Some(Knot { row, .. }) = knots.next() {
        if row >= count as i32 {
            // A row with no knot of its own lies in a block, whose first knot must stay.
            passed -= u32::from(row > count as i32);
            break;
        }
        passed += 1;
    }
    ring.release(passed);
}
