//! One key of a logger, reached with no look-up.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use batchwire_core::adapter::check_same;

use super::{LoggerError, key::KeyPath};
use crate::clock::Clock;
use crate::stats::{Stat, StatsOptions, Value, supplies::SharedClock};

/// Pushes under one key of a [`Logger`](super::Logger), taking only that key's lock.
#[derive(Clone, Debug)]
pub struct Handle(Arc<Keyed>);

#[derive(Debug)]
struct Keyed {
    path: KeyPath,
    stat: Mutex<Stat>,
}

impl Handle {
    pub(super) fn new(path: KeyPath, stat: Stat) -> Self {
        Self(Arc::new(Keyed { path, stat: Mutex::new(stat) }))
    }

    /// Adds a value, as [`Stat::push`] does.
    pub fn push(&self, value: impl Into<Value>) -> Result<(), LoggerError> {
        self.lock().push(value).map_err(LoggerError::at(self.path()))
    }

    /// Adds the values in order: all of them, or on an error none.
    pub fn push_slice<T: Clone + Into<Value>>(&self, values: &[T]) -> Result<(), LoggerError> {
        self.lock().push_slice(values).map_err(LoggerError::at(self.path()))
    }

    /// The key's value.
    pub fn peek(&self) -> Value {
        self.lock().peek()
    }

    /// The key's [`Stat::throughput`].
    pub fn throughput(&self) -> Option<f64> {
        self.lock().throughput()
    }

    pub(super) fn path(&self) -> &[String] {
        &self.0.path
    }

    pub(super) fn check_options(&self, options: &StatsOptions) -> Result<(), LoggerError> {
        check_same(&self.lock().options(), options).map_err(LoggerError::at(self.path()))
    }

    /// A user's clock or conversion may panic under the lock, but leaves the stat usable.
    pub(super) fn lock(&self) -> MutexGuard<'_, Stat> {
        self.0.stat.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Pushes the seconds since [`Logger::time`](super::Logger::time) when it is dropped.
#[derive(Debug)]
#[must_use = "bind it to a name such as `_timer`, or it stops at once"]
pub struct Timer {
    handle: Handle,
    clock: SharedClock,
    started: Duration,
}

impl Timer {
    pub(super) fn start(handle: Handle, clock: SharedClock) -> Self {
        Self { handle, started: clock.now(), clock }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let seconds = self.clock.now().saturating_sub(self.started).as_secs_f64();
        // Every kind takes a finite number, so this fails only if a series is out of memory.
        _ = self.handle.push(seconds);
    }
}
