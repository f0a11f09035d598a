//! Collects rows on a chip with no heap: an interrupt pushes them, and the main loop sends packets.
//!
//! ```
//! use batchwire_core::collector::{Collector, CollectorOptions};
//! use batchwire_core::{DType, schema, schema::FieldSpec};
//! use core::time::Duration;
//!
//! const OPTIONS: CollectorOptions = CollectorOptions::new(schema![FieldSpec::new("accel", DType::I16, &[3])], 64)
//!     .with_deadline(Duration::from_millis(100));
//! let mut collector = const { Collector::<[u8; OPTIONS.memory_bytes(128)]>::new() };
//! # let boot = 7;
//! let (mut producer, mut sender) = collector.start(&OPTIONS, boot)?;
//!
//! // In the interrupt. If the queue is full, the row is dropped and counted.
//! let _ = producer.push(&[1i16, 2, 3]);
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
mod options;
mod queue;
mod sender;
#[cfg(feature = "spin")]
mod shared;

use core::fmt;

pub use options::CollectorOptions;
pub use queue::{Producer, PushError};
pub use sender::Sender;
#[cfg(feature = "spin")]
pub use shared::SharedProducer;

use crate::{ErrorKind, Result};

/// The memory of a collector: a queue of rows, and one packet.
///
/// A new one is all zeros, so a `static` of it takes no flash.
pub struct Collector<M> {
    counters: queue::Counters,
    memory: M,
}

impl<const N: usize> Collector<[u8; N]> {
    /// A collector with its own memory. [`CollectorOptions::memory_bytes`] gives `N`.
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
        Self { counters: queue::Counters::new(), memory }
    }

    /// Starts a boot, with an empty queue. The two halves may go to different contexts or cores.
    ///
    /// `boot` should differ each time, or else readers can miss a reboot: take it from a random
    /// number generator, or from a counter that outlives a reset.
    pub fn start<'a>(
        &'a mut self,
        options: &'a CollectorOptions<'a>,
        boot: u32,
    ) -> Result<(Producer<'a>, Sender<'a>)> {
        options.check()?;
        let memory = self.memory.as_mut();
        let (needed, available) = (options.memory_bytes(options.packet_rows.into()), memory.len());
        if needed > available {
            return Err(ErrorKind::OutputTooSmall { needed, available }.into());
        }
        let (packet, rows) = memory.split_at_mut(options.packet_bytes());
        let (producer, consumer) = queue::split(&mut self.counters, rows, options.row_bytes);
        Ok((producer, Sender::new(options, boot, consumer, packet)))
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
        self.counters.format(f);
    }
}
