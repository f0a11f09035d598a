//! A collector's settings, and the memory that follows from them.
//!
//! Optional features are reached through function pointers that their setters store, so firmware
//! that does not use one does not link it.

use core::time::Duration;

use super::filters::{self, FieldEncoder};
use super::fit::{self, Fit};
use super::times::{KNOT_BYTES, TIME_WRITER, TimeWriter};
use super::{NEVER_US, Sampling, saturating_micros};
use crate::lz4::descriptor::{SHORT_HEADER, WORD};
use crate::packet::header::{NARROW_LEN, WIDE_LEN};
use crate::schema::Schema;
use crate::wire::MAX_VARINT;
use crate::{ErrorKind, Filter};

/// The maximum size of a position item without times: its tag, its length, an index, and the
/// end-of-items marker.
const POSITION_BYTES: usize = 3 + MAX_VARINT;
/// The room for a span: enough for a row after two seconds. If spans need more than the rows leave,
/// the packet takes fewer rows.
const SPAN_BYTES: usize = 4;

/// What a collector collects, and when it sends.
///
/// A row is each field's elements, in the schema's order and this machine's byte order, with no
/// padding between them.
#[derive(Clone, Copy, Debug)]
pub struct CollectorOptions<'a> {
    pub(super) schema: Schema<'a>,
    pub(super) packet_rows: u16,
    pub(super) source: u16,
    pub(super) schema_interval: u16,
    filter: Filter,
    pub(super) deadline_us: u64,
    pub(super) schema_period_us: u64,
    /// 0 if some field is 0-d or has empty rows, which a collector cannot send.
    pub(super) row_bytes: usize,
    pub(super) sampling: Sampling,
    pub(super) times: Option<&'static TimeWriter>,
    pub(super) encoder: FieldEncoder,
    pub(super) fit: Option<Fit>,
    max_packet_bytes: usize,
    /// The room that times take in a packet.
    time_bytes: usize,
    /// The room that the knots of one packet's rows take in the queue.
    knot_bytes: usize,
}

impl<'a> CollectorOptions<'a> {
    /// Packets of `packet_rows` rows from source 0, through the sensor filter, with the schema in
    /// every 16th and no deadline.
    #[inline]
    pub const fn new(schema: Schema<'a>, packet_rows: u16) -> Self {
        let (mut sizes, mut row_bytes, mut others) = (schema.sizes(), 0usize, schema.field_count());
        while let Some(field) = sizes.const_next() {
            row_bytes = row_bytes.saturating_add(field.row_bytes);
            others -= (field.row_bytes > 0) as usize;
        }
        Self {
            schema,
            packet_rows,
            source: 0,
            schema_interval: 16,
            filter: Filter::Auto,
            deadline_us: NEVER_US,
            schema_period_us: NEVER_US,
            row_bytes: if others > 0 { 0 } else { row_bytes },
            sampling: Sampling::irregular(),
            times: None,
            encoder: filters::sensor,
            fit: None,
            max_packet_bytes: usize::MAX,
            time_bytes: 0,
            knot_bytes: 0,
        }
    }

    /// Sets the id that distinguishes this collector from others on the same link.
    #[must_use]
    pub const fn with_source(self, source: u16) -> Self {
        Self { source, ..self }
    }

    /// Sends a packet that is not full once its first row has waited this long, counted from the
    /// first poll that saw the row, or from the last packet if that left the row behind.
    #[must_use]
    pub const fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline_us: saturating_micros(deadline), ..self }
    }

    /// Sends the schema with every `packets`th packet. With 0, only the first has it.
    #[must_use]
    pub const fn with_schema_interval(self, packets: u16) -> Self {
        Self { schema_interval: packets, ..self }
    }

    /// Also sends the schema once this long has passed since it was last sent. If packets have been
    /// sent without it since then, it does not wait for the next packet, so that a reader can
    /// decode them.
    #[must_use]
    pub const fn with_schema_period(self, period: Duration) -> Self {
        Self { schema_period_us: saturating_micros(period), ..self }
    }

    /// Sets the filter. Each packs a field only where that makes it smaller.
    ///
    /// | filter | each field gets |
    /// |---|---|
    /// | `Auto`, `Sensor` | the sensor filter |
    /// | `None` | nothing |
    /// | `Image` | the image filter if its rows are frames, or else the sensor filter. A packet may then be up to 4 MiB |
    /// | `Numeric` | the smaller of the numeric filter, for floats and clocks, and the sensor filter |
    ///
    /// Firmware links only the filter that it names. A collector has no LZ4 encoder, and so no `Delta`.
    #[must_use]
    #[inline(always)]
    pub const fn with_filter(self, filter: Filter) -> Self {
        let encoder = match filters::encoder(filter) {
            Some(encoder) => encoder,
            None => self.encoder,
        };
        Self { filter, encoder, ..self }
    }

    /// As `with_filter(Filter::Numeric)`, but floats are treated as raw bits. That is as good for
    /// timestamps and counters, and links no floating-point arithmetic.
    #[must_use]
    #[inline]
    pub const fn with_clock_filter(self) -> Self {
        Self { filter: Filter::Numeric, encoder: filters::clocks, ..self }
    }

    /// Makes packets carry each row's sampling time. Each push must then have a time.
    #[must_use]
    pub const fn with_sampling(self, sampling: Sampling) -> Self {
        let rows = self.packet_rows as usize;
        let time_bytes = MAX_VARINT + SPAN_BYTES * sampling.knots(rows, 1);
        let (times, fit) = (Some(&TIME_WRITER), Some(fit::most_rows as Fit));
        Self { sampling, times, fit, time_bytes, knot_bytes: sampling.knot_bytes(rows), ..self }
    }

    /// Keeps each packet within `bytes`, so that it fits one datagram. It holds as many of the
    /// queued rows as fit, up to `packet_rows`. Starting fails if the schema, or one incompressible
    /// row, might not fit.
    #[must_use]
    pub const fn with_max_packet_bytes(self, bytes: usize) -> Self {
        Self { max_packet_bytes: bytes, fit: Some(fit::most_rows), ..self }
    }

    /// The bytes of one row.
    pub const fn row_bytes(&self) -> usize {
        self.row_bytes
    }

    /// The bytes of the largest packet: one with the schema, and rows that do not shrink.
    #[inline]
    pub const fn packet_bytes(&self) -> usize {
        let largest =
            self.empty_bytes() + self.schema_item_bytes() + self.time_bytes + self.body_bytes();
        if largest < self.max_packet_bytes { largest } else { self.max_packet_bytes }
    }

    /// The memory of a collector whose queue holds `queue_rows`, which is at least a packet's rows.
    pub const fn memory_bytes(&self, queue_rows: usize) -> usize {
        let knots = if self.times.is_some() { self.sampling.knot_bytes(queue_rows) } else { 0 };
        self.packet_bytes()
            .saturating_add(self.row_bytes.saturating_mul(queue_rows))
            .saturating_add(knots)
    }

    /// Checks the options, and divides `memory` among the packet, the knots and the rows.
    #[inline]
    pub(super) fn divide<'m>(&self, memory: &'m mut [u8]) -> Result<[&'m mut [u8]; 3], ErrorKind> {
        self.check().map_err(ErrorKind::InvalidArgument)?;
        // Nothing below can overflow, now that a packet's rows are known to total at most 4 MiB.
        let (packet_bytes, available) = (self.packet_bytes(), memory.len());
        let needed =
            packet_bytes + self.row_bytes * usize::from(self.packet_rows) + self.knot_bytes;
        let too_small = ErrorKind::OutputTooSmall { needed, available };
        let (packet, queue) = memory
            .split_at_mut_checked(packet_bytes)
            .filter(|_| needed <= available)
            .ok_or(too_small)?;
        let knot_bytes = self.times.map_or(0, |times| {
            (times.knot_bytes_within)(&self.sampling, self.row_bytes, queue.len())
        });
        let (knots, rows) = queue.split_at_mut_checked(knot_bytes).ok_or(too_small)?;
        Ok([packet, knots, rows])
    }

    #[inline]
    fn check(&self) -> Result<(), &'static str> {
        let time = if self.times.is_some() { MAX_VARINT } else { 0 };
        Err(match self {
            Self { row_bytes: 0, .. } => {
                "each of a collector's fields needs rows that are not empty"
            }
            Self { packet_rows: 0, .. } => "a packet needs at least one row",
            Self { filter: Filter::Delta, .. } => "a collector has no delta filter",
            _ if self.body_bytes() > filters::max_body_bytes(self.filter) => {
                "a packet must be under 64 KiB, or 4 MiB with the image filter"
            }
            _ if self.empty_bytes() + time + self.framing_bytes() + self.row_bytes
                > self.max_packet_bytes =>
            {
                "a row may not fit the cap on a packet's bytes"
            }
            _ if self.empty_bytes() + self.schema_item_bytes() > self.max_packet_bytes => {
                "the schema does not fit the cap on a packet's bytes"
            }
            _ => return Ok(()),
        })
    }

    /// Whether `knots` fill a packet's share of the queue, so that another block's would not fit.
    /// Before there are a packet's rows, that happens only if blocks are smaller than was promised.
    #[inline]
    pub(super) const fn is_packet_of_knots(&self, knots: u32) -> bool {
        knots as usize * KNOT_BYTES > self.knot_bytes.saturating_sub(2 * KNOT_BYTES)
    }

    /// Whether a body may be too long for the narrow header.
    #[inline]
    pub(super) const fn is_wide(&self) -> bool {
        self.body_bytes() > u16::MAX as usize
    }

    /// The maximum size of a packet with no rows and no schema.
    const fn empty_bytes(&self) -> usize {
        POSITION_BYTES
            + self.schema.field_count()
            + if self.is_wide() { WIDE_LEN } else { NARROW_LEN }
    }

    /// A tag, a length of one byte or at most five, and the schema.
    const fn schema_item_bytes(&self) -> usize {
        let len = self.schema.bytes().len();
        len + if len < 0x80 { 2 } else { 6 }
    }

    /// The LZ4 frame around the rows.
    const fn framing_bytes(&self) -> usize {
        SHORT_HEADER + WORD * self.schema.field_count() + WORD
    }

    /// Clamped to 1 GiB, far more than is allowed, so that sums of it cannot overflow.
    const fn body_bytes(&self) -> usize {
        let rows = self.row_bytes.saturating_mul(self.packet_rows as usize);
        self.framing_bytes() + if rows > 1 << 30 { 1 << 30 } else { rows }
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for CollectorOptions<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        let Self { source, packet_rows, filter, schema, .. } = self;
        defmt::write!(
            f,
            "source {}: up to {} rows in {} bytes, {}, {}",
            source,
            packet_rows,
            self.packet_bytes(),
            filter,
            schema
        );
    }
}
