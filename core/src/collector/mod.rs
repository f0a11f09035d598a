//! Collects rows on a microcontroller with no heap: an interrupt pushes them, and the main loop
//! sends packets.
//!
//! ```
//! use batchwire_core::collector::{Collector, CollectorOptions, Row};
//! use core::time::Duration;
//!
//! batchwire_core::row! {
//!     struct Sample { accel: [i16; 3] }
//! }
//! const OPTIONS: CollectorOptions =
//!     CollectorOptions::new(Sample::SCHEMA, 64).with_deadline(Duration::from_millis(100));
//! let mut collector = const { Collector::<[u8; OPTIONS.memory_bytes(128)]>::new() };
//! # let boot = 7;
//! let (mut producer, mut sender) = collector.start(&OPTIONS, boot)?;
//!
//! // In the interrupt. If the queue is full, the row is dropped and counted.
//! let _ = producer.push(&Sample { accel: [1, 2, 3] });
//!
//! // In the main loop, with the time since boot.
//! assert!(sender.poll(Duration::from_millis(0)).is_empty());
//! let sent = sender.poll(Duration::from_millis(100)).len(); // hand these bytes to the UART
//! sender.consume(sent);
//! # assert!(sent > 0 && sender.is_idle());
//! # Ok::<(), batchwire_core::Error>(())
//! ```
//!
//! `docs/embedded.md` shows a whole firmware, and how to size the buffers.

mod encode;
mod filters;
mod fit;
mod holes;
pub(crate) mod link;
mod options;
mod producer;
mod ring;
pub(crate) mod row;
mod sampling;
mod sender;
#[cfg(feature = "spin")]
mod shared;
mod times;

use core::fmt;
// The queue's modules take it from here, so that the loom test can compile them over its own.
use core::sync::atomic::AtomicU32;
use core::time::Duration;

pub use link::Link;
pub use options::CollectorOptions;
pub use producer::{Producer, PushError};
pub use row::Row;
pub use sampling::Sampling;
pub use sender::Sender;
#[cfg(feature = "spin")]
pub use shared::SharedProducer;

use crate::Result;

/// The memory of a collector: a queue of rows and their times, and one packet.
///
/// A new one is all zeros, so a `static` of it takes no flash.
pub struct Collector<M> {
    counters: Counters,
    memory: M,
}

/// What a collector's two halves share, apart from its memory. All zeros are valid.
#[doc(hidden)]
#[derive(Debug)]
pub struct Counters {
    rows: ring::Counts,
    knots: ring::Counts,
    holes: holes::Holes,
}

impl<const N: usize> Collector<[u8; N]> {
    /// A collector with its own memory. [`CollectorOptions::memory_bytes`] returns `N`.
    pub const fn new() -> Self {
        Self::with_memory([0; N])
    }
}

impl<const N: usize> Default for Collector<[u8; N]> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M: AsMut<[u8]>> Collector<M> {
    /// A collector in memory that is handed in, such as a region that DMA can reach.
    pub const fn with_memory(memory: M) -> Self {
        let (rows, knots) = (ring::Counts::new(), ring::Counts::new());
        Self { counters: Counters { rows, knots, holes: holes::Holes::new() }, memory }
    }

    /// Starts a boot, with an empty queue. The two halves may go to different contexts or cores.
    ///
    /// `boot` should differ each time, or else readers can miss a reboot: take it from a random
    /// number generator, or from a counter that survives resets.
    pub fn start<'a>(
        &'a mut self,
        options: &'a CollectorOptions<'a>,
        boot: u32,
    ) -> Result<(Producer<'a>, Sender<'a>)> {
        self.counters.start(self.memory.as_mut(), options, boot)
    }
}

impl Counters {
    /// As [`Collector::start`]. C calls it directly, since making a `Collector` would link `memclr`.
    #[inline]
    pub fn start<'a>(
        &'a mut self,
        memory: &'a mut [u8],
        options: &'a CollectorOptions<'a>,
        boot: u32,
    ) -> Result<(Producer<'a>, Sender<'a>)> {
        let [packet, knots, rows] = options.divide(memory)?;
        let (row_writer, row_reader) = ring::split(&mut self.rows, rows, options.row_bytes);
        let (knot_writer, knot_reader) = ring::split(&mut self.knots, knots, times::KNOT_BYTES);
        let holes = self.holes.cleared();
        let stamper = options.times.map(|_| times::Stamper::new(knot_writer, &options.sampling));
        let queue = encode::Queue {
            options,
            rows: row_reader,
            knots: knot_reader,
            holes,
            wide: options.is_wide(),
        };
        Ok((Producer { rows: row_writer, holes, stamper }, Sender::new(queue, boot, packet)))
    }
}

impl<M> fmt::Debug for Collector<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counters.fmt(f)
    }
}

#[cfg(feature = "defmt")]
impl<M> defmt::Format for Collector<M> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "a collector that has dropped {} rows", self.counters.holes.dropped());
    }
}

/// A timestamp in microseconds, modulo 2^64.
#[inline]
const fn micros(time: Duration) -> u64 {
    time.as_secs().wrapping_mul(1_000_000).wrapping_add(time.subsec_micros() as u64)
}

/// No two timestamps are this far apart, unless the clock has gone backwards.
const NEVER_US: u64 = 1 << 63;

/// A duration in microseconds. 2^32 seconds or more counts as never.
const fn saturating_micros(time: Duration) -> u64 {
    if time.as_secs() > u32::MAX as u64 { NEVER_US } else { micros(time) }
}
