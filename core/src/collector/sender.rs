//! The main loop's half of a collector: decides when a packet is due, and hands out its bytes.

use core::fmt;
use core::ops::Range;
use core::time::Duration;

use super::queue::Consumer;
use super::{CollectorOptions, encode};
use crate::packet::{PacketKind, Stamp};

/// The half of a collector that makes packets, one at a time.
///
/// Each way of taking bytes is told the time, from any clock. It stamps packets and times the
/// deadline. If the clock wraps, the packet that is waiting just goes early.
pub struct Sender<'a> {
    options: &'a CollectorOptions<'a>,
    rows: Consumer<'a>,
    packet: &'a mut [u8],
    unsent: Range<usize>,
    boot: u32,
    sequence: u32,
    /// The packets to go before one carries the schema; `None` for never.
    until_schema: Option<u16>,
    /// The total of dropped rows in the latest packet.
    reported_drops: u32,
    /// When a poll first saw the oldest row.
    waiting_since: Option<Duration>,
    /// The rows that a flush has made due.
    flushing: Option<u32>,
}

impl<'a> Sender<'a> {
    pub(super) fn new(
        options: &'a CollectorOptions<'a>,
        boot: u32,
        rows: Consumer<'a>,
        packet: &'a mut [u8],
    ) -> Self {
        Self {
            options,
            rows,
            packet,
            unsent: 0..0,
            boot,
            sequence: 0,
            until_schema: Some(0),
            reported_drops: 0,
            waiting_since: None,
            flushing: None,
        }
    }

    /// The bytes that are waiting to be sent. If there are none and a packet is due, it is encoded
    /// first. They stay where they are until they are [consumed](Self::consume), so DMA can send them.
    pub fn poll(&mut self, now: Duration) -> &[u8] {
        let queued = self.rows.queued();
        let has_news = queued > 0 || self.has_unreported_drops();
        let late = has_news && {
            let since = *self.waiting_since.get_or_insert(now);
            now.checked_sub(since).is_none_or(|waited| waited >= self.options.deadline)
        };
        let full = queued >= self.options.packet_rows.into();
        if self.unsent.is_empty() && (full || late || self.flushing.is_some()) {
            self.encode(queued.min(self.options.packet_rows.into()), now);
        }
        self.unsent()
    }

    /// What is left of the latest packet. Unlike [`poll`](Self::poll), this never makes another.
    pub fn unsent(&self) -> &[u8] {
        self.packet.get(self.unsent.clone()).unwrap_or_default()
    }

    /// Says that the first `len` bytes from [`poll`](Self::poll) have been sent.
    pub fn consume(&mut self, len: usize) {
        self.unsent.start += len.min(self.unsent.len());
    }

    /// Moves waiting bytes to `output`, as many as fit, and returns their number.
    pub fn read(&mut self, now: Duration, output: &mut [u8]) -> usize {
        let mut filled = 0;
        loop {
            let (bytes, room) = (self.poll(now), &mut output[filled..]);
            let len = bytes.len().min(room.len());
            if len == 0 {
                return filled;
            }
            room[..len].copy_from_slice(&bytes[..len]);
            self.consume(len);
            filled += len;
        }
    }

    /// Writes what is left of one packet, if one is due, and returns the number of bytes written.
    /// What `writer` does not take, through an error or a write of 0, waits for the next call.
    pub fn write_to<W: embedded_io::Write>(
        &mut self,
        now: Duration,
        writer: &mut W,
    ) -> Result<usize, W::Error> {
        let (waiting, mut written) = (self.poll(now).len(), 0);
        while written < waiting {
            let len = writer.write(self.unsent())?;
            if len == 0 {
                break;
            }
            self.consume(len);
            written += len;
        }
        Ok(written)
    }

    /// Makes every row that is queued now due, and any count of dropped rows that is yet to go.
    pub fn flush(&mut self) {
        let queued = self.rows.queued();
        self.flushing = (queued > 0 || self.has_unreported_drops()).then_some(queued);
    }

    /// Has the next packet carry the schema, as when a reader is known to have joined.
    pub fn send_schema(&mut self) {
        self.until_schema = Some(0);
    }

    /// Whether every row that was pushed, and the count of those dropped, has been handed out.
    pub fn is_idle(&self) -> bool {
        self.unsent.is_empty() && self.rows.queued() == 0 && !self.has_unreported_drops()
    }

    /// The rows dropped since the start, modulo 2^32.
    pub fn dropped(&self) -> u32 {
        self.rows.dropped()
    }

    fn has_unreported_drops(&self) -> bool {
        self.rows.dropped() != self.reported_drops
    }

    fn encode(&mut self, count: u32, now: Duration) {
        self.reported_drops = self.rows.dropped();
        let stamp = Stamp {
            kind: PacketKind::Recording,
            source: self.options.source.into(),
            boot: self.boot.into(),
            sequence: self.sequence.into(),
            time_us: (now.as_secs() as u32)
                .wrapping_mul(1_000_000)
                .wrapping_add(now.subsec_micros())
                .into(),
            dropped: self.reported_drops.into(),
        };
        let with_schema = self.until_schema == Some(0);
        let len = self.rows.take(count, |rows| {
            encode::write_packet(
                self.options,
                stamp,
                with_schema,
                (rows, count as usize),
                self.packet,
            )
        });
        debug_assert!(len.is_some(), "the buffer has room for the largest packet");
        self.unsent = 0..len.unwrap_or(0);
        self.sequence = self.sequence.wrapping_add(1);
        let until_schema =
            if with_schema { Some(self.options.schema_interval) } else { self.until_schema };
        self.until_schema = until_schema.and_then(|packets| packets.checked_sub(1));
        self.flushing =
            self.flushing.and_then(|rows| rows.checked_sub(count)).filter(|&rows| rows > 0);
        self.waiting_since = (self.rows.queued() > 0).then_some(now);
    }
}

impl fmt::Debug for Sender<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} packets made, {} bytes unsent, {:?}",
            self.sequence,
            self.unsent.len(),
            self.rows.counters()
        )
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Sender<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        let (unsent, counters) = (self.unsent.len(), self.rows.counters());
        defmt::write!(f, "{} packets made, {} bytes unsent, {}", self.sequence, unsent, counters);
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::collector::Collector;
    use crate::schema::FieldSpec;
    use crate::stream::{Buffers, Reader};
    use crate::{DType, schema};

    #[test]
    fn a_sequence_number_that_wraps_is_no_gap_and_no_reboot() {
        const OPTIONS: CollectorOptions =
            CollectorOptions::new(schema![FieldSpec::new("x", DType::U8, &[])], 1);
        for first in [(1 << 24) - 3, u32::MAX - 2] {
            let (mut collector, mut memory) = (Collector::<[u8; 200]>::new(), [0; 1000]);
            let (mut producer, mut sender) = collector.start(&OPTIONS, 1).unwrap();
            let mut reader = Reader::new(Buffers::split(&mut memory, 100, 1, 20).unwrap());
            sender.sequence = first;
            let sequences: Vec<u64> = (0..6u8)
                .filter_map(|row| {
                    producer.push(&row).unwrap();
                    let bytes = sender.poll(Duration::ZERO).to_vec();
                    sender.consume(bytes.len());
                    // The first packet after the wrap is lost.
                    (row != 3)
                        .then(|| reader.read(&mut &bytes[..]).unwrap().unwrap().stamp().sequence)
                })
                .collect();
            assert_eq!(sequences, [0xff_fffd, 0xff_fffe, 0xff_ffff, 1, 2]);
            assert_eq!((reader.report().missing, reader.report().reboots), (1, 0));
        }
    }
}
