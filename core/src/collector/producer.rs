//! The interrupt's half of a collector: queues rows, and counts those that do not fit.

use core::fmt;
use core::time::Duration;

use bytemuck::NoUninit;

use super::holes::Holes;
use super::times::Stamper;
use super::{micros, ring};

/// Why a row was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PushError {
    /// The queue is full. The row has been counted as dropped.
    Full,
    /// The row is not the size that the schema requires, or the block is not whole rows.
    WrongSize,
    /// A shared producer has not been given its collector.
    NotStarted,
    /// The collector has [`Sampling`](super::Sampling), and the push has no time.
    NeedsTime,
    /// The push has a time, and the collector has no [`Sampling`](super::Sampling).
    NoSampling,
    /// A block with a time has over 65,535 rows, or lasts over an hour.
    BlockTooLong,
}

impl fmt::Display for PushError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "the collector's queue is full, so the row was dropped",
            Self::WrongSize => "the row is not the size that the schema gives",
            Self::NotStarted => "the collector has not been started",
            Self::NeedsTime => "the collector has sampling options, so each push needs a time",
            Self::NoSampling => "a push with a time needs a collector with sampling options",
            Self::BlockTooLong => "a block with a time has over 65,535 rows, or lasts over an hour",
        })
    }
}

impl core::error::Error for PushError {}

/// The half of a collector that takes rows. It never blocks, so an interrupt can use it.
pub struct Producer<'a> {
    pub(super) rows: ring::Writer<'a>,
    pub(super) holes: &'a Holes,
    pub(super) stamper: Option<Stamper<'a>>,
}

impl Producer<'_> {
    /// Queues a row: a struct from [`row!`](crate::row), or anything else with the schema's layout.
    #[inline]
    pub fn push(&mut self, row: &impl NoUninit) -> Result<(), PushError> {
        self.push_bytes(bytemuck::bytes_of(row))
    }

    /// Queues a row from its bytes.
    #[inline]
    pub fn push_bytes(&mut self, row: &[u8]) -> Result<(), PushError> {
        if row.len() != self.rows.item_bytes() {
            return Err(PushError::WrongSize);
        } else if self.stamper.is_some() {
            return Err(PushError::NeedsTime);
        }
        if (!self.holes.is_open() || self.close_hole()) && self.rows.push(row) {
            return Ok(());
        }
        self.holes.drop_rows(1);
        Err(PushError::Full)
    }

    /// Queues a block of whole rows, such as a DMA buffer, and returns how many of them fitted.
    /// The rest, at its end, are dropped and counted.
    #[inline]
    pub fn push_rows(&mut self, rows: &[impl NoUninit]) -> Result<usize, PushError> {
        if self.stamper.is_some() {
            return Err(PushError::NeedsTime);
        }
        let block = bytemuck::cast_slice(rows);
        let count = self.count(block)?;
        let kept = self.admit(count);
        Ok(self.queue(block, kept, count))
    }

    /// Queues a row that was sampled at `time`. Use the same clock as for polling the sender.
    #[inline]
    pub fn push_at(&mut self, row: &impl NoUninit, time: Duration) -> Result<(), PushError> {
        let row = bytemuck::bytes_of(row);
        if row.len() != self.rows.item_bytes() {
            return Err(PushError::WrongSize);
        }
        if self.push_at_us(row, micros(time))? == 0 { Err(PushError::Full) } else { Ok(()) }
    }

    /// As [`push_rows`](Self::push_rows), for a block whose **last** row was sampled at `time`.
    /// [`Sampling`](super::Sampling) says how the others get theirs.
    #[inline]
    pub fn push_rows_at(
        &mut self,
        rows: &[impl NoUninit],
        time: Duration,
    ) -> Result<usize, PushError> {
        self.push_at_us(bytemuck::cast_slice(rows), micros(time))
    }

    /// For C, whose times are microseconds: a `Duration` would link a 64-bit division.
    #[doc(hidden)]
    pub fn push_at_us(&mut self, block: &[u8], time_us: u64) -> Result<usize, PushError> {
        let count = self.count(block)?;
        let stamper = self.stamper.as_mut().ok_or(PushError::NoSampling)?;
        if count == 0 {
            return Ok(0);
        }
        let times = stamper.block(count, time_us)?;
        let kept = if stamper.has_room(count) { self.admit(count) } else { 0 };
        if let Some(stamper) = &mut self.stamper {
            stamper.record(times, self.rows.pushed(), kept);
        }
        Ok(self.queue(block, kept, count))
    }

    /// For C: the bytes of one row.
    #[doc(hidden)]
    pub fn row_bytes(&self) -> usize {
        self.rows.item_bytes()
    }

    fn count(&self, block: &[u8]) -> Result<u32, PushError> {
        let count = block.len().checked_div(self.row_bytes()).unwrap_or(0);
        let is_whole = count * self.row_bytes() == block.len();
        count.try_into().ok().filter(|_| is_whole).ok_or(PushError::WrongSize)
    }

    /// How many of `count` rows can be queued. The caller must queue that many.
    fn admit(&self, count: u32) -> u32 {
        let kept = count.min(self.rows.room());
        if kept > 0 && (!self.holes.is_open() || self.close_hole()) { kept } else { 0 }
    }

    fn queue(&mut self, block: &[u8], kept: u32, count: u32) -> usize {
        self.rows.extend(block, kept);
        self.holes.drop_rows(count - kept);
        kept as usize
    }

    #[cold]
    fn close_hole(&self) -> bool {
        self.rows.room() > 0 && self.holes.close(self.rows.pushed())
    }
}

impl fmt::Debug for Producer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows pushed, {} dropped", self.rows.pushed(), self.holes.dropped())
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Producer<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{} rows pushed, {} dropped", self.rows.pushed(), self.holes.dropped());
    }
}
