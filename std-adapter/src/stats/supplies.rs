//! The memory and the time that the core's stats are given here.

use std::{fmt, sync::Arc, time::Duration};

use batchwire_core::stats::{Buffer, StatsError, adapter::Slots};

use crate::clock::{Clock, SystemClock};

/// Slots on the heap. Reserved ones are not touched until they are used, so a window that a
/// report or a state names costs no memory before values fill it.
#[derive(Debug)]
pub(super) struct Heap<T>(Vec<T>);

impl<T: Default> Buffer<T> for Heap<T> {}

impl<T: Default> Slots<T> for Heap<T> {
    fn empty() -> Self {
        Self(Vec::new())
    }

    fn reserve(&mut self, len: usize) -> Result<(), StatsError> {
        let more = len.saturating_sub(self.0.len());
        self.0.try_reserve(more).map_err(|_| StatsError::OutOfMemory(len))
    }

    #[inline]
    fn slots(&self) -> &[T] {
        &self.0
    }

    #[inline]
    fn slots_mut(&mut self, len: usize) -> &mut [T] {
        if len > self.0.len() {
            self.0.resize_with(len, T::default);
        }
        &mut self.0
    }
}

impl<T: Clone> Clone for Heap<T> {
    /// Keeps the reservation, so that pushes into a copy do not allocate either.
    fn clone(&self) -> Self {
        let mut slots = Vec::with_capacity(self.0.capacity());
        slots.extend_from_slice(&self.0);
        Self(slots)
    }
}

/// Any clock, so that the types here need no parameter for it.
#[derive(Clone)]
pub(super) struct SharedClock(Arc<dyn Clock + Send + Sync>);

impl SharedClock {
    pub(super) fn new(clock: impl Clock + Send + Sync + 'static) -> Self {
        Self(Arc::new(clock))
    }

    pub(super) fn system() -> Self {
        Self::new(SystemClock)
    }
}

impl Clock for SharedClock {
    fn now(&self) -> Duration {
        self.0.now()
    }
}

impl fmt::Debug for SharedClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Clock")
    }
}
