//! Follows a stream from its packets' headers and directories, for an index that does not read
//! their bodies.
//!
//! It handles only undamaged streams. For anything else, the caller falls back to a
//! [`Reader`](super::Reader).

use bytemuck::Zeroable;

use super::placement::Outline;
use super::sequence::Sequence;
use super::{Incident, Placement, Report, arrival};
use crate::packet::directory::{FieldEntry, Items};
use crate::packet::header::{Header, MAGIC, WIDE_LEN};
use crate::packet::{Framed, Packet, PacketKind, Position, Stamp};
use crate::schema::Schema;
use crate::wire::Cursor;
use crate::{ErrorKind, Limits};

/// A packet's header and directory. The header has passed its own check. Only the checksum of the
/// whole packet covers the directory, so what that says may be wrong.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    header: Header,
    bytes: &'a [u8],
    items: Items<'a>,
    position: Option<Position<'a>>,
    entries: &'a [u8],
}

impl<'a> Head<'a> {
    /// The bytes of the longest header.
    pub const MAX_HEADER: usize = WIDE_LEN;

    /// The size of the head that starts with `header`, as stated there and not yet verified.
    #[inline]
    pub fn len_at(header: &[u8]) -> Option<u64> {
        let frame = u32::from_le_bytes(*header.strip_prefix(&MAGIC)?.first_chunk()?);
        Some(2 * MAGIC.len() as u64 + u64::from(frame))
    }

    /// Reads the one at the front of `input`.
    #[inline]
    pub fn parse(input: &'a [u8], limits: &Limits) -> Result<Self, ErrorKind> {
        Self::after(Header::parse(input, limits)?, input)
    }

    /// The head of a validated packet.
    pub fn of(packet: &Packet<'a>) -> Result<Self, ErrorKind> {
        Self::after(packet.framed.header, packet.bytes())
    }

    #[inline]
    fn after(header: Header, input: &'a [u8]) -> Result<Self, ErrorKind> {
        let bytes = input.get(..header.len() + header.directory_len as usize);
        let bytes = bytes.ok_or(ErrorKind::Truncated("a packet"))?;
        let mut entries = Cursor(&bytes[header.len()..]);
        let items = if header.has_items { Items::read(&mut entries)? } else { Items::default() };
        let position = items.position.map(|item| Position::read(item, header.rows)).transpose()?;
        Ok(Self { header, bytes, items, position, entries: entries.0 })
    }

    /// Checks every byte of the packet that is all of `bytes`.
    pub fn verify(bytes: &[u8], limits: &Limits) -> Result<(), ErrorKind> {
        Framed::at_front(bytes, limits)?.verify()
    }

    /// The checksum that the header at the front of `bytes` states, if that header is valid.
    pub fn stated_checksum(bytes: &[u8]) -> Option<u32> {
        Some(Header::parse(bytes, &Limits::NONE).ok()?.stated_checksum(bytes))
    }

    /// The checksum that it states.
    #[inline]
    pub fn checksum(&self) -> u32 {
        self.header.stated_checksum(self.bytes)
    }

    /// The bytes of the whole packet.
    #[inline]
    pub fn packet_len(&self) -> u64 {
        self.header.packet_len()
    }

    /// Where it comes from, and when.
    #[inline]
    pub fn stamp(&self) -> Stamp {
        self.header.stamp
    }

    /// The rows of its batch.
    #[inline]
    pub fn rows(&self) -> u64 {
        self.header.rows
    }

    /// The hash of its schema, and the bytes if it carries them.
    #[inline]
    pub fn schema(&self) -> (u32, Option<&'a [u8]>) {
        (self.header.schema_hash, self.items.schema)
    }

    /// Whether the writer attached any bytes.
    #[inline]
    pub fn has_metadata(&self) -> bool {
        self.items.metadata.is_some()
    }

    /// Its rows' index and sampling times, if it stores them.
    #[inline]
    pub fn position(&self) -> Option<Position<'a>> {
        self.position
    }

    /// If it is an arrival note, the checksum of the packet that arrived, and its arrival time.
    #[inline]
    pub fn arrival(&self) -> Option<(u32, i64)> {
        arrival::read(self.header, self.bytes)
    }

    /// The bytes of the fields' entries. With the schema and the rows, they decide
    /// [`fields`](Self::fields).
    #[inline]
    pub fn entries(&self) -> &'a [u8] {
        self.entries
    }

    /// Calls `each` with the rows of each field of `schema`, and the rows in its blocks.
    pub fn fields(
        &self,
        schema: Schema<'_>,
        mut each: impl FnMut(usize, usize),
    ) -> Result<(), ErrorKind> {
        let rows = usize::try_from(self.header.rows).map_err(|_| ErrorKind::Overflow)?;
        let mut entries = Cursor(self.entries);
        for field in schema.fields() {
            let entry = FieldEntry::read(&mut entries, &field, rows)?;
            each(entry.rows, entry.block_bytes.checked_div(entry.row_bytes).unwrap_or(entry.rows));
        }
        let extra = ErrorKind::Corrupt("a packet holds more than its schema's fields");
        entries.is_empty().then_some(()).ok_or(extra)
    }
}

/// Follows one source, as a strict reader does.
#[derive(Clone, Copy)]
pub struct Follower {
    sequence: Sequence,
    /// The totals so far. It is for the caller to count packets that come before their schema.
    pub report: Report,
}

/// What a packet is to a [`Follower`].
#[derive(Clone, Copy, Debug)]
pub enum Standing {
    /// A packet that a reader would return, with its placement.
    Placed(Placement),
    /// An end marker or a duplicate.
    PassedOver,
    /// A packet that shows that part of a file is missing.
    Unsound,
}

impl Default for Follower {
    fn default() -> Self {
        Self { sequence: Sequence::zeroed(), report: Report::default() }
    }
}

impl Follower {
    /// Takes the source's next packet, which must not be an arrival note.
    #[inline]
    pub fn follow(&mut self, head: &Head<'_>) -> Standing {
        let (outline, kind) =
            (Outline::with_position(head.header, head.bytes, head.position), head.stamp().kind);
        let followed = self.sequence.follow(&outline, 0);
        let is_mark = kind == PacketKind::End && head.header.schema_hash == Schema::EMPTY.hash();
        let mut standing =
            if is_mark { Standing::PassedOver } else { Standing::Placed(followed.placement) };
        for &incident in &followed.incidents {
            self.report.count(incident, followed.hole);
            match incident {
                Incident::Unfinished => return Standing::Unsound,
                Incident::Missing(_) if kind != PacketKind::Recording => return Standing::Unsound,
                Incident::Repeated => standing = Standing::PassedOver,
                _ => {}
            }
        }
        if let Standing::Placed(_) = standing {
            self.report.count_packet(head.rows());
        }
        standing
    }

    /// Whether a file that is written whole has begun and not ended.
    pub fn is_in_file(&self) -> bool {
        self.sequence.is_in_file()
    }
}

impl core::fmt::Debug for Follower {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Follower").field("report", &self.report).finish_non_exhaustive()
    }
}

impl Report {
    /// The totals of two streams.
    #[doc(hidden)]
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        let (own, others) = (self.to_counts(), other.to_counts());
        Self::from_counts(core::array::from_fn(|at| own[at].saturating_add(others[at])))
    }
}
