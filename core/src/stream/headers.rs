//! Follows a stream from the fronts of its packets, for an index that leaves their bodies unread.
//!
//! It follows only a sound stream. Whatever else a caller meets, it leaves to a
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

    /// The bytes of the one that starts with `header`, as that says before it is checked.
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

    /// That of a packet that has been checked.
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

    /// The checksum that the header at the front of `bytes` states, if that is sound.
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

    /// What it states of its rows' index and sampling times.
    #[inline]
    pub fn position(&self) -> Option<Position<'a>> {
        self.position
    }

    /// If it is a note of an arrival, the checksum of the packet that arrived, and when that was.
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
    /// One that a reader would hand over, which lies here.
    Placed(Placement),
    /// An end mark or a repeat.
    PassedOver,
    /// One that shows that part of a file is missing.
    Unsound,
}

impl Default for Follower {
    fn default() -> Self {
        Self { sequence: Sequence::zeroed(), report: Report::default() }
    }
}

impl Follower {
    /// Takes the source's next packet, which is no note of an arrival.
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
