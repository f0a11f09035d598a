//! What a reader reports besides its packets: each incident, and the totals.

use core::fmt;

use super::Hole;
use crate::ErrorKind;

/// Anything in a stream other than a good packet in its expected order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Notice {
    /// Where it starts in the stream, or where the packet that revealed it does.
    pub offset: u64,
    /// The source concerned, if that is known.
    pub source: Option<u32>,
    /// What it is.
    pub incident: Incident,
    /// The rows concerned, where packets state their index: those that are missing, dropped or
    /// unreadable, or those that a late packet brings back. If packets are missing and rows were
    /// dropped at one place, both notices have the whole hole.
    pub hole: Option<Hole>,
}

/// What a [`Notice`] is about. Each adds to the [`Report`] count with the corresponding name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum Incident {
    /// A run of `bytes` that does not start with a valid header, because of `cause`.
    #[non_exhaustive]
    Skipped { bytes: u64, cause: ErrorKind },
    /// A run of `bytes` that starts with a valid header, but is not a valid packet, because of
    /// `cause`.
    #[non_exhaustive]
    Damaged { bytes: u64, cause: ErrorKind },
    /// The sequence numbers jump over this many packets.
    Missing(u64),
    /// The first packet seen of a boot has this many before it.
    JoinedLate(u64),
    /// A duplicate packet, which was discarded.
    Repeated,
    /// The source has dropped this many more rows.
    Dropped(u64),
    /// The source has started again.
    Reboot,
    /// The source's packets have another schema from here on.
    SchemaChange,
    /// A packet came before its schema. It is held, if there is room.
    BeforeSchema,
    /// A whole packet cannot be used, for this cause, such as a schema that never came.
    Unreadable(ErrorKind),
    /// A file that was written whole stops without its end marker.
    Unfinished,
    /// A packet came after a later one of its boot, and is returned out of order. It no longer
    /// counts as missing if it `was_missing`, or else as sent before joining.
    #[non_exhaustive]
    Late { was_missing: bool },
}

/// The totals of a stream, or of one source in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Report {
    /// Packets handed over.
    pub packets: u64,
    /// Their rows.
    pub rows: u64,
    /// Bytes that were in no good packet. They count against the source of the damaged packet that
    /// they belong to, if it has sent a good one. Otherwise they count against that of the next
    /// good packet, or else of the last.
    pub bytes_skipped: u64,
    /// Packets whose header arrived intact, but whose remainder did not. Those before a source's
    /// first good packet count against it too, for up to eight such sources at a time.
    pub damaged: u64,
    /// Packets that are absent between two good ones of the same boot. That includes the damaged
    /// ones. Those lost at the end of a boot or of the stream cannot be counted.
    pub missing: u64,
    /// Packets sent before the first that was seen of each boot.
    pub before_joining: u64,
    /// Packets that came again.
    pub repeated: u64,
    /// Rows that the source dropped, and never sent.
    pub rows_dropped: u64,
    /// Times that the source started again.
    pub reboots: u64,
    /// Times that the source's schema changed.
    pub schema_changes: u64,
    /// Packets that came before their schema, whether or not it came later.
    pub before_schema: u64,
    /// Whole packets that could not be used.
    pub unreadable: u64,
    /// Files, written whole, that lack their end marker.
    pub unfinished: u64,
    /// Packets that were returned out of order. Each is subtracted from the counts that its gap had
    /// increased.
    pub late: u64,
    /// Rows that were sent but not returned: those of unreadable packets, and of packets that are
    /// missing or came before joining. The last two count only if packets state their index.
    pub rows_lost: u64,
    /// Bytes of erased flash, or of zeros where those are allowed. They do not count as damage.
    pub padding_bytes: u64,
}

/// A report's counts, in a form that can live in a reader's bytes.
pub(super) type Counts = [u64; 16];

macro_rules! counts {
    ($($count:ident)*) => {
        impl Report {
            pub(super) fn from_counts([$($count),*]: Counts) -> Self {
                Self { $($count),* }
            }

            pub(super) fn to_counts(self) -> Counts {
                [$(self.$count),*]
            }
        }
    };
}
counts! {
    packets rows bytes_skipped damaged missing before_joining repeated rows_dropped reboots
    schema_changes before_schema unreadable unfinished late rows_lost padding_bytes
}

impl Report {
    /// Whether nothing is known to have been lost or damaged, on the link or at the source.
    pub fn is_lossless(&self) -> bool {
        let Self { bytes_skipped, missing, before_joining, rows_dropped, .. } = *self;
        bytes_skipped | missing | before_joining | rows_dropped | self.unreadable | self.unfinished
            == 0
    }

    pub(super) fn count_packet(&mut self, rows: u64) {
        self.packets += 1;
        self.rows = self.rows.saturating_add(rows);
    }

    pub(super) fn count(&mut self, incident: Incident, hole: Option<Hole>) {
        let lost = hole.map_or(0, |hole| hole.rows - hole.dropped);
        if let Incident::Missing(_) | Incident::JoinedLate(_) = incident {
            self.rows_lost = self.rows_lost.saturating_add(lost);
        }
        let (total, amount) = match incident {
            Incident::Skipped { bytes, .. } => (&mut self.bytes_skipped, bytes),
            Incident::Damaged { bytes, .. } => {
                self.damaged += 1;
                (&mut self.bytes_skipped, bytes)
            }
            Incident::Missing(packets) => (&mut self.missing, packets),
            Incident::JoinedLate(packets) => (&mut self.before_joining, packets),
            Incident::Repeated => (&mut self.repeated, 1),
            Incident::Dropped(rows) => (&mut self.rows_dropped, rows),
            Incident::Reboot => (&mut self.reboots, 1),
            Incident::SchemaChange => (&mut self.schema_changes, 1),
            Incident::BeforeSchema => (&mut self.before_schema, 1),
            Incident::Unreadable(_) => (&mut self.unreadable, 1),
            Incident::Unfinished => (&mut self.unfinished, 1),
            Incident::Late { was_missing } => {
                let absent = if was_missing { &mut self.missing } else { &mut self.before_joining };
                *absent = absent.saturating_sub(1);
                self.rows_lost = self.rows_lost.saturating_sub(lost);
                (&mut self.late, 1)
            }
        };
        *total = total.saturating_add(amount);
    }
}

/// The packets and rows, and then each other count that is not 0.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "packets: {}, rows: {}", self.packets, self.rows)?;
        let counts = [
            ("bytes skipped", self.bytes_skipped),
            ("damaged", self.damaged),
            ("missing", self.missing),
            ("before joining", self.before_joining),
            ("rows lost", self.rows_lost),
            ("late", self.late),
            ("repeated", self.repeated),
            ("rows dropped at the source", self.rows_dropped),
            ("reboots", self.reboots),
            ("schema changes", self.schema_changes),
            ("before their schema", self.before_schema),
            ("unreadable", self.unreadable),
            ("unfinished files", self.unfinished),
            ("bytes of padding", self.padding_bytes),
        ];
        let mut counts = counts.into_iter().filter(|&(_, count)| count > 0);
        counts.try_for_each(|(name, count)| write!(f, ", {name}: {count}"))
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "byte {}: ", self.offset)?;
        if let Some(source) = self.source {
            write!(f, "source {source}: ")?;
        }
        match self.incident {
            Incident::Skipped { bytes, cause } => write!(f, "{bytes} bytes skipped ({cause})"),
            Incident::Damaged { bytes, cause } => {
                write!(f, "{bytes} bytes of a packet skipped ({cause})")
            }
            Incident::Missing(packets) => write!(f, "packets missing: {packets}"),
            Incident::JoinedLate(packets) => write!(f, "packets before the first seen: {packets}"),
            Incident::Repeated => f.write_str("a packet came again"),
            Incident::Dropped(rows) => write!(f, "rows dropped at the source: {rows}"),
            Incident::Reboot => f.write_str("the source started again"),
            Incident::SchemaChange => f.write_str("the schema changes"),
            Incident::BeforeSchema => f.write_str("a packet came before its schema"),
            Incident::Unreadable(cause) => write!(f, "a packet cannot be used ({cause})"),
            Incident::Unfinished => ErrorKind::MissingEnd.fmt(f),
            Incident::Late { .. } => f.write_str("a packet came late, and is out of order"),
        }?;
        self.hole.map_or(Ok(()), |Hole { first_index, rows, .. }| {
            write!(f, " (rows {first_index} to {})", first_index + (rows - 1))
        })
    }
}
