//! A queue of rows from one producer to one consumer, which needs only atomic loads and stores.
//!
//! It is not heapless's, because the row's size is known only at run time in C, and because rows
//! are encoded where they lie.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, compiler_fence};
use core::{fmt, slice};

use bytemuck::NoUninit;

use crate::codec::sensor::Rows;

/// Counts of rows, which wrap. Each has one writer.
#[derive(Debug)]
pub(super) struct Counters {
    pushed: AtomicU32,
    released: AtomicU32,
    dropped: AtomicU32,
}

impl Counters {
    pub(super) const fn new() -> Self {
        Self { pushed: AtomicU32::new(0), released: AtomicU32::new(0), dropped: AtomicU32::new(0) }
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Counters {
    fn format(&self, f: defmt::Formatter<'_>) {
        let [pushed, released, dropped] =
            [&self.pushed, &self.released, &self.dropped].map(|count| count.load(Relaxed));
        defmt::write!(f, "{} rows pushed, {} encoded, {} dropped", pushed, released, dropped);
    }
}

/// One side's view of the queue.
///
/// The rows from `released` up to `pushed` are the consumer's to read, and the others are the
/// producer's to write. Each hands rows over with a release store, which the other acquires.
struct Side<'a> {
    counters: &'a Counters,
    bytes: NonNull<u8>,
    /// `capacity` times `row_bytes`.
    len: usize,
    row_bytes: usize,
    capacity: u32,
    /// Where this side's next row is: a multiple of `row_bytes` below `len`.
    at: usize,
    memory: PhantomData<&'a mut [u8]>,
}

// SAFETY: a side touches only the rows that are its own, as above.
unsafe impl Send for Side<'_> {}

/// Makes an empty queue of `memory`, which holds a row or more. `row_bytes` is not 0.
pub(super) fn split<'a>(
    counters: &'a mut Counters,
    memory: &'a mut [u8],
    row_bytes: usize,
) -> (Producer<'a>, Consumer<'a>) {
    *counters = Counters::new();
    let capacity =
        u32::try_from(memory.len().checked_div(row_bytes).unwrap_or(0)).unwrap_or(u32::MAX);
    let (counters, bytes, len) =
        (&*counters, NonNull::from(memory).cast(), capacity as usize * row_bytes);
    let side = || Side { counters, bytes, len, row_bytes, capacity, at: 0, memory: PhantomData };
    (Producer(side()), Consumer(side()))
}

/// Why a row was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PushError {
    /// The queue is full. The row has been counted as dropped.
    Full,
    /// The row is not the size that the schema gives.
    WrongSize,
    /// A shared producer has not been given its collector.
    NotStarted,
}

impl fmt::Display for PushError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "the collector's queue is full, so the row was dropped",
            Self::WrongSize => "the row is not the size that the schema gives",
            Self::NotStarted => "the collector has not been started",
        })
    }
}

impl core::error::Error for PushError {}

/// The half of a collector that takes rows. It never waits, so an interrupt can use it.
pub struct Producer<'a>(Side<'a>);

impl Producer<'_> {
    /// Queues a row: an array, or a `repr(C)` struct of the schema's fields with no padding.
    #[inline]
    pub fn push(&mut self, row: &impl NoUninit) -> Result<(), PushError> {
        self.push_bytes(bytemuck::bytes_of(row))
    }

    /// Queues a row from its bytes.
    #[inline]
    pub fn push_bytes(&mut self, row: &[u8]) -> Result<(), PushError> {
        let Side { counters, bytes, len, row_bytes, capacity, at, .. } = self.0;
        if row.len() != row_bytes {
            return Err(PushError::WrongSize);
        }
        let pushed = counters.pushed.load(Relaxed);
        if pushed.wrapping_sub(counters.released.load(Acquire)) == capacity {
            counters.dropped.store(counters.dropped.load(Relaxed).wrapping_add(1), Relaxed);
            return Err(PushError::Full);
        }
        // SAFETY: the queue is not full, so the row at `at` is this side's, and `row` is its size.
        copy(row, unsafe { slice::from_raw_parts_mut(bytes.add(at).as_ptr(), row.len()) });
        self.0.at = if at + row.len() == len { 0 } else { at + row.len() };
        counters.pushed.store(pushed.wrapping_add(1), Release);
        Ok(())
    }
}

/// A chip's `memcpy` takes a short row a byte at a time, at several times the cost of this.
#[inline(always)]
fn copy(row: &[u8], place: &mut [u8]) {
    if row.len() > 64 {
        return place.copy_from_slice(row);
    }
    let ((words, bytes), (word_places, byte_places)) =
        (row.as_chunks::<4>(), place.as_chunks_mut());
    for (word, place) in words.iter().zip(word_places) {
        *place = *word;
        // No instruction, but it keeps the compiler from making `memcpy` of the loop.
        compiler_fence(Release);
    }
    byte_places.copy_from_slice(bytes);
}

impl fmt::Debug for Producer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.counters.fmt(f)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Producer<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        self.0.counters.format(f);
    }
}

pub(super) struct Consumer<'a>(Side<'a>);

impl Consumer<'_> {
    pub(super) fn counters(&self) -> &Counters {
        self.0.counters
    }

    pub(super) fn queued(&self) -> u32 {
        self.0.counters.pushed.load(Acquire).wrapping_sub(self.0.counters.released.load(Relaxed))
    }

    pub(super) fn dropped(&self) -> u32 {
        self.0.counters.dropped.load(Relaxed)
    }

    /// Lends the oldest `count` rows, or all if there are fewer, and then frees their room.
    pub(super) fn take<T>(&mut self, count: u32, read: impl FnOnce(Rows<'_>) -> T) -> T {
        let Side { counters, bytes, len, row_bytes, at, .. } = self.0;
        let count = count.min(self.queued());
        let total = count as usize * row_bytes;
        let before_end = total.min(len - at);
        // SAFETY: these rows have been pushed and not released, so the producer leaves them alone
        // until the store below, by which time `read` has given them up.
        let runs = unsafe {
            let run =
                |start: usize, len: usize| slice::from_raw_parts(bytes.add(start).as_ptr(), len);
            [run(at, before_end), run(0, total - before_end)]
        };
        let result = read(Rows { runs, stride: row_bytes });
        self.0.at = if at + total >= len { at + total - len } else { at + total };
        counters.released.store(counters.released.load(Relaxed).wrapping_add(count), Release);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counters_may_wrap() {
        let (mut counters, mut memory) = (Counters::new(), [0; 7]);
        let (mut producer, mut consumer) = split(&mut counters, &mut memory, 2);
        let Counters { pushed, released, dropped } = consumer.0.counters;
        [pushed, released, dropped].iter().for_each(|count| count.store(u32::MAX - 1, Relaxed));
        for round in 0..4u8 {
            let results = [0, 1, 2, 3].map(|row| producer.push(&[round, row]));
            assert_eq!(results, [Ok(()), Ok(()), Ok(()), Err(PushError::Full)]);
            assert_eq!(consumer.take(9, |rows| rows.runs.concat()), [round, 0, round, 1, round, 2]);
        }
        assert_eq!(consumer.dropped(), 2);
    }
}
