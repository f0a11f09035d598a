//! The note that says when the packet before it arrived.
//!
//! It has the form of an empty file's end marker, from a source of its own, so release 0.1.0 skips
//! it.

use crate::checksum::crc32;
use crate::packet::header::{Header, NARROW_LEN};
use crate::packet::{Framed, PacketKind, Stamp};
use crate::schema::Schema;
use crate::{Limits, Result};

const SOURCE: u32 = 0xffff;
/// The item's tag and length. The packet's checksum, the time and the end of the items follow.
const ITEM: [u8; 2] = [8, 12];
const DIRECTORY_LEN: usize = ITEM.len() + 12 + 1;

/// When a packet was made, on its source's clock, and when it arrived, on the wall clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Arrival {
    /// The packet's source.
    pub source: u32,
    /// As in its [`Placement`](super::Placement).
    pub boot_number: u64,
    /// As in its [`Placement`](super::Placement).
    pub clock_us: u64,
    /// Microseconds since 1970, in UTC.
    pub wall_time_us: i64,
}

/// The bytes to save right after `packet`, to say that its first byte arrived at `wall_time_us`, in
/// microseconds since 1970 in UTC. It fails if `packet` does not start with a valid header.
pub fn arrival_note(packet: &[u8], wall_time_us: i64) -> Result<[u8; 55]> {
    let checksum = Header::parse(packet, &Limits::NONE)?.stated_checksum(packet);
    let mut note = [0; NARROW_LEN + DIRECTORY_LEN];
    let (front, directory) = note.split_at_mut(NARROW_LEN);
    directory[..2].copy_from_slice(&ITEM);
    directory[2..6].copy_from_slice(&checksum.to_le_bytes());
    directory[6..14].copy_from_slice(&wall_time_us.to_le_bytes());
    let header = Header {
        stamp: Stamp { kind: PacketKind::End, source: SOURCE, ..Stamp::default() },
        schema_hash: Schema::EMPTY.hash(),
        rows: 0,
        directory_len: DIRECTORY_LEN as u32,
        body_len: 0,
        has_items: true,
        wide: false,
    };
    header.write(crc32(0, directory), front);
    Ok(note)
}

/// Whether this header could be an arrival note's. A note also needs the item.
pub(super) fn may_be_note(header: &Header) -> bool {
    (header.stamp.kind, header.stamp.source) == (PacketKind::End, SOURCE)
        && header.schema_hash == Schema::EMPTY.hash()
}

/// If this is a note, the checksum of the packet that it is about, and when that arrived.
/// `bytes` start with `header`, and have its directory too.
pub(super) fn read(header: Header, bytes: &[u8]) -> Option<(u32, i64)> {
    let framed = may_be_note(&header).then_some(Framed { header, bytes })?;
    let directory =
        framed.items().ok().map(|_| &bytes[header.len()..]).filter(|_| header.has_items);
    let (checksum, rest) = directory?.strip_prefix(&ITEM)?.split_first_chunk()?;
    Some((u32::from_le_bytes(*checksum), i64::from_le_bytes(*rest.first_chunk()?)))
}
