//! The main loop's half of a collector: decides when a packet is due, and hands out its bytes.

use core::fmt;
use core::ops::Range;
use core::time::Duration;

use super::encode::{Items, Queue};
use super::{NEVER_US, micros};
use crate::checksum::crc32;
use crate::packet::header::{Header, NARROW_LEN, WIDE_LEN};
use crate::packet::{PacketKind, Stamp};

/// The half of a collector that makes packets, one at a time. Several that share a link go in a
/// [`Link`](super::Link).
///
/// Each method that returns bytes takes the current time, from any clock. That time stamps packets
/// and drives the deadline. If the clock wraps, the waiting packet is just sent early.
pub struct Sender<'a> {
    queue: Queue<'a>,
    packet: &'a mut [u8],
    pub(super) unsent: Range<usize>,
    items: Items,
    sequence: u32,
    /// The rows dropped before the latest packet.
    reported_drops: u64,
    /// The rows of the latest packet that had any.
    pub(super) latest_rows: u16,
    /// The rows that a flush or the deadline has made due.
    due_rows: u32,
    boot: u32,
    /// The packets since the one that carried the schema, that one included; 0 if it is wanted now.
    since_schema: u32,
    schema_time_us: u64,
    /// The latest packet's schema left no room for a row, so the next must do without it.
    schema_went_alone: bool,
    /// Whether a poll has seen the oldest row, and when one first did.
    is_waiting: bool,
    waiting_since_us: u64,
    /// How many more bytes this sender has sent on a shared link than the one that has sent fewest.
    pub(super) lead: usize,
}

impl<'a> Sender<'a> {
    pub(super) fn new(queue: Queue<'a>, boot: u32, packet: &'a mut [u8]) -> Self {
        Self {
            latest_rows: queue.options.packet_rows,
            queue,
            packet,
            unsent: 0..0,
            items: Items { with_schema: false, first_index: 0, position_len: 1 },
            boot,
            sequence: 0,
            reported_drops: 0,
            due_rows: 0,
            since_schema: 0,
            schema_time_us: NEVER_US,
            schema_went_alone: false,
            is_waiting: false,
            waiting_since_us: NEVER_US,
            lead: 0,
        }
    }

    /// The bytes that are waiting to be sent. If there are none and a packet is due, it is encoded
    /// first. They stay where they are until they are [consumed](Self::consume), so DMA can send them.
    ///
    /// They are never more than one packet, so if all are consumed each time, they are a datagram.
    pub fn poll(&mut self, now: Duration) -> &[u8] {
        self.poll_us(micros(now))
    }

    /// For C, whose times are microseconds: a `Duration` would link a 64-bit division.
    #[doc(hidden)]
    pub fn poll_us(&mut self, now_us: u64) -> &[u8] {
        if self.is_due(now_us) && self.unsent.is_empty() {
            self.encode(now_us);
        }
        self.unsent()
    }

    /// What is left of the latest packet. Unlike [`poll`](Self::poll), this never makes another.
    pub fn unsent(&self) -> &[u8] {
        self.packet.get(self.unsent.clone()).unwrap_or_default()
    }

    /// Marks the first `len` bytes from [`poll`](Self::poll) as sent.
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

    /// Makes every row that is queued now due.
    pub fn flush(&mut self) {
        self.due_rows = self.queue.rows.len();
    }

    /// Makes the next packet carry the schema. Use it when you know that a reader has joined.
    pub fn send_schema(&mut self) {
        self.since_schema = 0;
    }

    /// Whether every row that was pushed, and the count of those dropped, has been handed out.
    pub fn is_idle(&self) -> bool {
        self.unsent.is_empty() && self.queue.rows.len() == 0 && !self.has_unreported_drops()
    }

    /// The rows dropped since the start, modulo 2^32.
    pub fn dropped(&self) -> u32 {
        self.queue.holes.dropped()
    }

    /// Whether any row has been pushed. The C API needs this, because its setters restart the
    /// collector.
    #[doc(hidden)]
    pub fn has_begun(&self) -> bool {
        self.sequence > 0 || !self.is_idle()
    }

    pub(super) fn source(&self) -> u16 {
        self.queue.options.source
    }

    fn has_unreported_drops(&self) -> bool {
        self.dropped() != self.reported_drops as u32
    }

    fn schema_is_old(&self, now_us: u64) -> bool {
        let period_us = self.queue.options.schema_period_us;
        period_us < NEVER_US && now_us.wrapping_sub(self.schema_time_us) >= period_us
    }

    /// Whether there is a packet to make. It starts the deadline for rows that are new.
    pub(super) fn is_due(&mut self, now_us: u64) -> bool {
        let (options, queued) = (self.queue.options, self.queue.rows.len());
        let packet_rows = options.packet_rows.into();
        if !self.is_waiting {
            (self.is_waiting, self.waiting_since_us) = (queued > 0, now_us);
        }
        if now_us.wrapping_sub(self.waiting_since_us) >= options.deadline_us {
            self.due_rows = self.due_rows.max(queued.min(packet_rows));
        }
        queued >= packet_rows
            || self.due_rows > 0
            // No more rows can join those before a hole, and they may be what keeps the queue full.
            // If no row follows the hole, a packet with no rows reports its length.
            || self.has_unreported_drops()
            || queued > 0 && options.is_packet_of_knots(self.queue.knots.len())
            || self.since_schema > 1 && self.schema_is_old(now_us)
    }

    /// Records the rows dropped before the oldest queued row, and returns the number of rows up to
    /// the next hole.
    fn unbroken_rows(&mut self) -> u32 {
        let Queue { rows, holes, options, .. } = &self.queue;
        // The order of these loads matters: if no row is seen, every drop that is seen came before
        // the next row.
        let (mut dropped, mut count) = (holes.dropped(), rows.len());
        if count > 0 {
            dropped = self.reported_drops as u32;
            count = holes.unbroken(rows.released(), count, &mut dropped);
        }
        let more = u64::from(dropped.wrapping_sub(self.reported_drops as u32));
        self.reported_drops += more;
        self.items.first_index += more;
        count.min(options.packet_rows.into())
    }

    pub(super) fn encode(&mut self, now_us: u64) {
        let (options, available) = (self.queue.options, self.unbroken_rows());
        self.items.with_schema = !self.schema_went_alone
            && (self.since_schema == 0
                || self.since_schema.wrapping_sub(1)
                    >= u32::from(options.schema_interval).wrapping_sub(1)
                || self.schema_is_old(now_us));

        let count = match options.fit {
            Some(fit) => fit(self, available),
            None => available * u32::from(self.write(available)),
        };
        self.seal(count, now_us);
        self.schema_went_alone = count == 0 && available > 0;
    }

    /// Writes all but the header of a packet of the oldest `count` rows. Returns whether they
    /// fitted.
    #[inline(never)]
    pub(super) fn write(&mut self, count: u32) -> bool {
        let header_len = if self.queue.wide { WIDE_LEN } else { NARROW_LEN };
        let output = self.packet.get_mut(header_len..).unwrap_or_default();
        let lens = self.queue.write(&mut self.items, count, output);
        // Until it is sealed, this is where the body lies after the header.
        self.unsent = lens.map_or(0..0, |(directory_len, len)| directory_len..len);
        lens.is_some()
    }

    /// Writes the header in front of the body, and removes the packet's rows from the queue.
    #[inline(never)]
    fn seal(&mut self, count: u32, now_us: u64) {
        let (options, Range { start: directory_len, end: len }) =
            (self.queue.options, self.unsent.clone());
        debug_assert!(len > 0, "the options leave room for a packet");
        self.queue.release(count);
        let stamp = Stamp {
            kind: PacketKind::Recording,
            source: options.source.into(),
            boot: self.boot.into(),
            sequence: self.sequence.into(),
            time_us: now_us,
            dropped: self.reported_drops,
        };
        let header = Header {
            stamp,
            schema_hash: options.schema.hash(),
            rows: count.into(),
            directory_len: directory_len as u32,
            body_len: (len - directory_len) as u64,
            has_items: true,
            wide: self.queue.wide,
        };
        if let Some((front, rest)) = self.packet.split_at_mut_checked(header.len()) {
            header.write(crc32(0, rest.get(..len).unwrap_or_default()), front);
            self.unsent = 0..header.len() + len;
        }

        self.sequence = self.sequence.wrapping_add(1);
        self.items.first_index += u64::from(count);
        (self.latest_rows, self.due_rows) = (count as u16, self.due_rows.saturating_sub(count));
        (self.is_waiting, self.waiting_since_us) = (self.queue.rows.len() > 0, now_us);
        if self.items.with_schema {
            (self.since_schema, self.schema_time_us) = (1, now_us);
        } else if self.since_schema > 0 {
            self.since_schema = self.since_schema.saturating_add(1);
        }
    }
}

impl fmt::Debug for Sender<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unsent, queued, dropped) = (self.unsent.len(), self.queue.rows.len(), self.dropped());
        write!(
            f,
            "{} packets made, {unsent} bytes unsent, {queued} rows queued, {dropped} dropped",
            self.sequence
        )
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Sender<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        let (unsent, queued, dropped) = (self.unsent.len(), self.queue.rows.len(), self.dropped());
        defmt::write!(
            f,
            "{} packets made, {} bytes unsent, {} rows queued, {} dropped",
            self.sequence,
            unsent,
            queued,
            dropped
        );
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::collector::{Collector, CollectorOptions};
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
