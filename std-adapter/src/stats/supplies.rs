//! The heap buffers and the clock that this crate supplies to the core's stats.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{cell::Cell, fmt, hint, sync::Arc, time::Duration};

use batchwire_core::adapter::Slots;
use batchwire_core::stats::{Buffer, StatsError};
use serde::{Deserialize, Deserializer, de};

use crate::clock::{Clock, SystemClock};

thread_local! {
    /// The latest failed allocation. serde would pass on only its message.
    static REFUSAL: Cell<Option<StatsError>> = const { Cell::new(None) };
}

/// Set by an allocator that has fallen back on its last spare memory, as the Python package's does.
///
/// Keys and texts are many small allocations, none of which can fail softly. Every loop that makes
/// them also reserves room in a list, and that is refused while this is set.
pub static MEMORY_IS_SHORT: AtomicBool = AtomicBool::new(false);

/// About what the system's allocator adds to a small allocation.
pub(super) const ALLOCATION_OVERHEAD: usize = 32;

/// Less memory than this is not worth checking for.
pub(super) const MIN_CHECKED_BYTES: usize = 256 << 10;

fn refusal(values: usize) -> StatsError {
    let refusal = StatsError::OutOfMemory(values);
    REFUSAL.set(Some(refusal));
    refusal
}

/// Makes room in `items` for `more`.
pub(super) fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<(), StatsError> {
    if MEMORY_IS_SHORT.load(Relaxed) || items.try_reserve(more).is_err() {
        return Err(refusal(items.len().saturating_add(more)));
    }
    Ok(())
}

/// Checks that `bytes` can be allocated, before allocations that would abort if they failed.
#[inline]
pub fn check_room(bytes: usize) -> Result<(), StatsError> {
    if bytes < MIN_CHECKED_BYTES {
        return Ok(());
    }
    let mut trial = Vec::<u8>::new();
    let reserved = trial.try_reserve_exact(bytes);
    // The optimiser may assume that an unused allocation succeeds.
    hint::black_box(&trial);
    reserved.map_err(|_| refusal(bytes / size_of::<f64>()))
}

/// [`check_room`] for the keys and texts of a saved state. Restoring holds each text twice.
pub fn check_room_to_restore(json: &[u8]) -> Result<(), StatsError> {
    let texts = json.windows(6).filter(|word| word == b"\"text\"").count();
    let copies = if texts > 0 { 3 } else { 1 };
    check_room(json.len().saturating_add(texts * 2 * ALLOCATION_OVERHEAD).saturating_mul(copies))
}

/// Runs `deserialize`. If it runs out of memory, the error comes from `lack`, so that valid input
/// is not reported as damaged.
pub fn deserializing<T, E>(
    deserialize: impl FnOnce() -> Result<T, E>,
    lack: impl FnOnce(StatsError) -> E,
) -> Result<T, E> {
    REFUSAL.set(None);
    deserialize().map_err(|error| REFUSAL.take().map_or(error, lack))
}

/// A list that was read, for which running out of memory is an error.
pub(super) struct Listed<T>(pub(super) Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Listed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Listed<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(item) = list.next_element()? {
            reserve(&mut self.0, 1).map_err(de::Error::custom)?;
            self.0.push(item);
        }
        Ok(self)
    }
}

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
        reserve(&mut self.0, more)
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
