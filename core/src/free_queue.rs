//! Gathers ids or owned items, and frees many in one call.
//!
//! ```
//! use batchwire_core::free_queue::{Due, FreeQueue, FreeQueueOptions};
//! use core::{cell::Cell, convert::Infallible, time::Duration};
//!
//! let (seconds, freed) = (Cell::new(0), Cell::new(0));
//! let clock = || Duration::from_secs(seconds.get());
//! let sink = |ids: Due<'_, u32>| {
//!     freed.set(freed.get() + ids.len());
//!     Ok::<(), Infallible>(())
//! };
//! let mut queue: FreeQueue<u32, _, _> = FreeQueue::new(sink, FreeQueueOptions::new(), clock);
//!
//! for id in 0..105 {
//!     queue.push(id)?;
//! }
//! assert_eq!(freed.get(), 101); // in one call, when more than 100 waited
//!
//! seconds.set(11);
//! queue.poll()?;
//! assert_eq!(freed.get(), 105);
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```

use core::{fmt, time::Duration};

use heapless::{Deque, deque::DequeView};

use crate::clock::Clock;

/// When a queue is flushed to its sink. A full queue is always due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct FreeQueueOptions {
    max_items: usize,
    max_interval: Duration,
}

impl FreeQueueOptions {
    /// 100 items and 10 seconds.
    pub const fn new() -> Self {
        Self { max_items: 100, max_interval: Duration::from_secs(10) }
    }

    /// Flushes when more items than this wait.
    #[must_use]
    pub const fn with_max_items(self, max_items: usize) -> Self {
        Self { max_items, ..self }
    }

    /// Flushes when more time than this has passed since the last flush.
    #[must_use]
    pub const fn with_max_interval(self, max_interval: Duration) -> Self {
        Self { max_interval, ..self }
    }

    /// The most items that wait without a flush.
    pub const fn max_items(&self) -> usize {
        self.max_items
    }
}

impl Default for FreeQueueOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// What frees a queue's items. A closure that takes [`Due`] is a sink.
pub trait Sink<T> {
    /// Why items could not be freed.
    type Error;

    /// Frees `items`, of which there is at least one.
    ///
    /// After `Ok`, the queue drops those that the sink did not take. After `Err` they stay queued,
    /// so a sink that can fail part-way takes each item as it frees it. They stay after a panic
    /// too: the next flush offers them again, but the queue's drop does not.
    fn free(&mut self, items: Due<'_, T>) -> Result<(), Self::Error>;

    /// Receives what is left when the queue is dropped and its last call of [`free`](Self::free)
    /// has failed or panicked. Items that it does not take are dropped.
    fn abandon(&mut self, items: Due<'_, T>) {
        let _ = items;
    }
}

impl<T, E, F: FnMut(Due<'_, T>) -> Result<(), E>> Sink<T> for F {
    type Error = E;

    fn free(&mut self, items: Due<'_, T>) -> Result<(), E> {
        self(items)
    }
}

/// The waiting items, oldest first. Iterating takes them out of the queue.
pub struct Due<'a, T>(&'a mut DequeView<T>);

impl<'a, T> Due<'a, T> {
    fn new(items: &'a mut DequeView<T>) -> Self {
        // Taking from the front keeps them in one piece.
        items.make_contiguous();
        Self(items)
    }

    /// The items that have not been taken.
    pub fn as_slice(&self) -> &[T] {
        self.0.as_slices().0
    }
}

impl<T> Iterator for Due<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.pop_front()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.as_slice().len();
        (len, Some(len))
    }
}

impl<T> ExactSizeIterator for Due<'_, T> {}

impl<T: fmt::Debug> fmt::Debug for Due<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}

#[cfg(feature = "defmt")]
impl<T: defmt::Format> defmt::Format for Due<'_, T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        self.as_slice().format(f);
    }
}

/// Up to `N` items on their way to a [`Sink`]. Dropping the queue flushes it.
pub struct FreeQueue<T, S: Sink<T>, C: Clock, const N: usize = 128> {
    items: Deque<T, N>,
    sink: S,
    clock: C,
    options: FreeQueueOptions,
    last_flush: Duration,
    /// Still set after a sink has panicked, since it is then unknown what the sink had freed.
    in_sink: bool,
}

impl<T, S: Sink<T>, C: Clock, const N: usize> FreeQueue<T, S, C, N> {
    /// An empty queue. Its first interval starts now.
    pub fn new(sink: S, options: FreeQueueOptions, clock: C) -> Self {
        let last_flush = clock.now();
        Self { items: Deque::new(), sink, clock, options, last_flush, in_sink: false }
    }

    /// Queues `item`, and flushes if that is due. Returns the number of items freed.
    pub fn push(&mut self, item: T) -> Result<usize, PushError<T, S::Error>> {
        match self.hold(item) {
            Ok(()) => self.poll().map_err(PushError::Sink),
            Err(item) => match self.flush() {
                Ok(freed) => Ok(freed + self.push(item)?),
                Err(error) => Err(PushError::Full(item, error)),
            },
        }
    }

    /// Queues `item` and never calls the sink. A full queue hands the item back.
    pub fn hold(&mut self, item: T) -> Result<(), T> {
        // Once the items that a panic left in doubt have been drained, the sink is trusted again.
        self.in_sink &= !self.is_empty();
        self.items.push_back(item)
    }

    /// Flushes if that is due. Returns the number of items freed.
    pub fn poll(&mut self) -> Result<usize, S::Error> {
        let due = self.len() > self.options.max_items
            || self.items.is_full()
            || self.clock.now().saturating_sub(self.last_flush) > self.options.max_interval;
        if due { self.flush() } else { Ok(0) }
    }

    /// Passes every waiting item to the sink in one call, and returns how many there were.
    pub fn flush(&mut self) -> Result<usize, S::Error> {
        let waiting = self.len();
        if waiting > 0 {
            self.in_sink = true;
            let result = self.sink.free(Due::new(&mut self.items));
            self.in_sink = false;
            result?;
            // This empties the queue even if a destructor panics, so none is freed again.
            self.items.clear();
            self.last_flush = self.clock.now();
        }
        Ok(waiting)
    }

    /// Takes items back without freeing them. Those not iterated over stay queued.
    pub fn drain(&mut self) -> Due<'_, T> {
        Due::new(&mut self.items)
    }

    /// How many items wait.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether no item waits.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}

impl<T, S: Sink<T>, C: Clock, const N: usize> Drop for FreeQueue<T, S, C, N> {
    fn drop(&mut self) {
        if (self.in_sink || self.flush().is_err()) && !self.is_empty() {
            self.sink.abandon(Due::new(&mut self.items));
        }
    }
}

impl<T, S: Sink<T>, C: Clock, const N: usize> fmt::Debug for FreeQueue<T, S, C, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FreeQueue")
            .field("len", &self.len())
            .field("capacity", &N)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<T, S: Sink<T>, C: Clock, const N: usize> defmt::Format for FreeQueue<T, S, C, N> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "FreeQueue({=usize} of {=usize}, {})", self.len(), N, self.options);
    }
}

/// The sink failed during a [`push`](FreeQueue::push).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PushError<T, E> {
    /// The item was queued, and stays so with the others. Do not push it again.
    Sink(E),
    /// The queue is full and could not be emptied. Here is the item.
    Full(T, E),
}

impl<T, E: fmt::Display> fmt::Display for PushError<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sink(error) => write!(f, "freeing failed, and the items stay queued: {error}"),
            Self::Full(_, error) => write!(f, "the free queue is full, as freeing fails: {error}"),
        }
    }
}

impl<T: fmt::Debug, E: fmt::Debug + fmt::Display> core::error::Error for PushError<T, E> {}
