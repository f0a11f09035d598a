//! A collector's settings, and the memory that follows from them.

use core::time::Duration;

use crate::lz4::descriptor::{SHORT_HEADER, WORD};
use crate::packet::directory::Items;
use crate::packet::header::NARROW_LEN;
use crate::schema::{FieldKind, Fields, Schema};
use crate::{ErrorKind, Filter};

/// What a collector collects, and when it sends.
///
/// A row is each field's elements, in the schema's order and this machine's byte order, with no
/// padding between them.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct CollectorOptions<'a> {
    pub(super) schema: Schema<'a>,
    pub(super) packet_rows: u16,
    pub(super) source: u16,
    pub(super) schema_interval: u16,
    pub(super) filter: Filter,
    pub(super) deadline: Duration,
    /// 0 if some field is 0-d or has empty rows, which a collector cannot send.
    pub(super) row_bytes: usize,
    /// The bytes that the schema adds to a packet.
    items_bytes: usize,
}

impl<'a> CollectorOptions<'a> {
    /// Packets of `packet_rows` rows from source 0, through the sensor filter, with the schema in
    /// every 16th and no deadline.
    pub const fn new(schema: Schema<'a>, packet_rows: u16) -> Self {
        let (mut fields, mut row_bytes) = (Fields::of(&schema), 0usize);
        while let Some(field) = fields.const_next() {
            if field.row_bytes() == 0 || !matches!(field.kind(), FieldKind::Rows) {
                row_bytes = 0;
                break;
            }
            row_bytes = row_bytes.saturating_add(field.row_bytes());
        }
        Self {
            schema,
            packet_rows,
            source: 0,
            schema_interval: 16,
            filter: Filter::Auto,
            deadline: Duration::MAX,
            row_bytes,
            items_bytes: Items { schema: Some(schema.bytes()), metadata: None, position: None }
                .len(),
        }
    }

    /// Sets the id that tells this collector from others on the same link.
    #[must_use]
    pub const fn with_source(self, source: u16) -> Self {
        Self { source, ..self }
    }

    /// Sends a packet that is not full once its first row has waited this long, counted from the
    /// first poll that saw the row, or from the last packet if that left the row behind.
    #[must_use]
    pub const fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Sends the schema with every `packets`th packet. With 0, only the first has it.
    #[must_use]
    pub const fn with_schema_interval(self, packets: u16) -> Self {
        Self { schema_interval: packets, ..self }
    }

    /// Sets the filter. `Auto` and `Sensor` pack each field where that makes it smaller, and `None`
    /// sends it as it is. A collector has no LZ4 encoder, and so no `Delta`.
    #[must_use]
    pub const fn with_filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// The bytes of one row.
    pub const fn row_bytes(&self) -> usize {
        self.row_bytes
    }

    /// The bytes of the largest packet: one with the schema, and rows that do not shrink.
    pub const fn packet_bytes(&self) -> usize {
        self.body_bytes().saturating_add(NARROW_LEN + self.items_bytes + self.schema.field_count())
    }

    /// The memory of a collector whose queue holds `queue_rows`, which is at least a packet's rows.
    pub const fn memory_bytes(&self, queue_rows: usize) -> usize {
        self.packet_bytes().saturating_add(self.row_bytes.saturating_mul(queue_rows))
    }

    const fn body_bytes(&self) -> usize {
        let framing = SHORT_HEADER + WORD * self.schema.field_count() + WORD;
        self.row_bytes.saturating_mul(self.packet_rows as usize).saturating_add(framing)
    }

    pub(super) const fn check(&self) -> Result<(), ErrorKind> {
        Err(ErrorKind::InvalidArgument(match self {
            Self { row_bytes: 0, .. } => {
                "each of a collector's fields needs rows that are not empty"
            }
            Self { packet_rows: 0, .. } => "a packet needs at least one row",
            _ if !matches!(self.filter, Filter::Auto | Filter::None | Filter::Sensor) => {
                "a collector has no delta filter, only the sensor filter"
            }
            _ if self.body_bytes() > u16::MAX as usize => {
                "a collector's packet must be under 64 KiB"
            }
            _ => return Ok(()),
        }))
    }
}
