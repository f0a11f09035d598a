//! A producer that several cores or threads push to.

use core::time::Duration;

use bytemuck::NoUninit;

use super::{Producer, PushError};

/// A [`Producer`] behind a spin lock, for a `static` that several cores or threads push to.
///
/// Never share one between an interrupt and the code that it preempts: that deadlocks.
#[derive(Debug, Default)]
pub struct SharedProducer<'a>(spin::Mutex<Option<Producer<'a>>>);

impl<'a> SharedProducer<'a> {
    /// One that refuses rows until it is [`set`](Self::set).
    pub const fn new() -> Self {
        Self(spin::Mutex::new(None))
    }

    /// Gives it the producer to push to.
    pub fn set(&self, producer: Producer<'a>) {
        *self.0.lock() = Some(producer);
    }

    /// As [`Producer::push`]. The lock is held for the copy of one row.
    pub fn push(&self, row: &impl NoUninit) -> Result<(), PushError> {
        self.push_bytes(bytemuck::bytes_of(row))
    }

    /// As [`Producer::push_bytes`].
    pub fn push_bytes(&self, row: &[u8]) -> Result<(), PushError> {
        self.0.lock().as_mut().ok_or(PushError::NotStarted)?.push_bytes(row)
    }

    /// As [`Producer::push_rows`]. The lock is held for the copy of the block.
    pub fn push_rows(&self, rows: &[impl NoUninit]) -> Result<usize, PushError> {
        self.0.lock().as_mut().ok_or(PushError::NotStarted)?.push_rows(rows)
    }

    /// As [`Producer::push_at`]. A row whose time is before the last one's starts a new packet.
    pub fn push_at(&self, row: &impl NoUninit, time: Duration) -> Result<(), PushError> {
        self.0.lock().as_mut().ok_or(PushError::NotStarted)?.push_at(row, time)
    }

    /// As [`Producer::push_rows_at`].
    pub fn push_rows_at(&self, rows: &[impl NoUninit], time: Duration) -> Result<usize, PushError> {
        self.0.lock().as_mut().ok_or(PushError::NotStarted)?.push_rows_at(rows, time)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for SharedProducer<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        self.0.try_lock().as_deref().format(f);
    }
}
