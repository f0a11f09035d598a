//! What the Python package, the program and the CUDA adapter need besides the public API.
//!
//! They depend on this crate's exact version, so it may change in any release.

pub mod flattened;

use std::ops::Range;

use batchwire_core::adapter;
pub use batchwire_core::adapter::{Purpose, byte_len};

use self::flattened::Runs;
use crate::heap::reserve;
pub use crate::join::Join;
use crate::packet::{Packet, Stamp};
use crate::schema::Schema;
use crate::{Input, Limit, Limits, Result};

/// What the Python package and the program call each limit.
pub const LIMIT_NAMES: [(&str, Limit); 8] = [
    ("decoded_bytes", Limit::DecodedBytes),
    ("packet_bytes", Limit::PacketBytes),
    ("schema_bytes", Limit::SchemaBytes),
    ("fields", Limit::Fields),
    ("rank", Limit::Rank),
    ("depth", Limit::Depth),
    ("sources", Limit::Sources),
    ("held_bytes", Limit::HeldBytes),
];

/// Starts the CLI's metadata for a packet whose 0-d values are those of the packets before it.
/// The count of those packets follows, in decimal.
pub const SCALARS_REPEAT: &str = "0-d values repeat ";

/// Whether the 0-d values of `packet` are only those of the packet with the stamp `earlier`.
pub fn repeats_0_d_values(packet: &Packet<'_>, earlier: &Stamp) -> bool {
    let digits = packet.metadata().and_then(|text| text.strip_prefix(SCALARS_REPEAT.as_bytes()));
    let count = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    let stamp = packet.stamp();
    (stamp.source, stamp.boot) == (earlier.source, earlier.boot)
        && (1..=count.unwrap_or(0)).contains(&stamp.sequence.wrapping_sub(earlier.sequence))
}

/// Copies of packets that a reader lent, each with its schema, to be joined at the end.
#[derive(Debug, Default)]
pub struct Gathered {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// How many of the entries have been taken.
    taken: usize,
}

/// A packet's source, and the places in the gathered bytes of itself and its schema.
#[derive(Debug)]
struct Entry {
    source: u32,
    packet: Range<usize>,
    schema: Range<usize>,
}

impl Gathered {
    /// Keeps a copy of `packet`.
    pub fn push(&mut self, packet: &Packet<'_>) -> Result<()> {
        reserve(&mut self.entries, 1)?;
        let schema = match self.entries.last().map(|last| last.schema.clone()) {
            Some(last) if self.bytes[last.clone()] == *packet.schema().bytes() => last,
            _ => self.keep(packet.schema().bytes())?,
        };
        let (source, packet) = (packet.stamp().source, self.keep(packet.bytes())?);
        self.entries.push(Entry { source, packet, schema });
        Ok(())
    }

    fn keep(&mut self, bytes: &[u8]) -> Result<Range<usize>> {
        reserve(&mut self.bytes, bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(self.bytes.len() - bytes.len()..self.bytes.len())
    }

    /// The bytes that it holds.
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// The sources of the first packet and of the last.
    pub fn end_sources(&self) -> Option<(u32, u32)> {
        Some((self.entries.get(self.taken)?.source, self.entries.last()?.source))
    }

    /// Lends the first packet.
    pub fn first(&self, limits: &Limits) -> Result<Option<Packet<'_>>> {
        self.entries.get(self.taken).map(|entry| self.parse(entry, limits)).transpose()
    }

    /// Removes the first packet, if there is one.
    pub fn remove_first(&mut self) {
        self.taken = self.entries.len().min(self.taken + 1);
    }

    /// The packets, in order, and how many are left out for having only part of a flattened row.
    pub fn inputs(&self, limits: &Limits) -> Result<(Vec<Input<'_>>, usize)> {
        let (mut inputs, entries) = (Vec::new(), &self.entries[self.taken..]);
        reserve(&mut inputs, entries.len())?;
        let (mut runs, mut whole) = (None, 0);
        let (mut latest, mut latest_whole) = (None, None);
        for entry in entries {
            let packet = self.parse(entry, limits)?;
            runs.take_if(|(schema, _)| *schema != &entry.schema);
            let (_, runs) = runs.get_or_insert_with(|| (&entry.schema, Runs::new(packet.schema())));
            let turn = runs.follow(&packet);
            if turn.starts {
                inputs.truncate(whole);
                latest = latest_whole;
            }
            let earlier = latest.replace(packet.stamp());
            inputs.push(match earlier.is_some_and(|at| repeats_0_d_values(&packet, &at)) {
                true => adapter::without_0_d_values(packet.into()),
                false => packet.into(),
            });
            if turn.ends {
                (whole, latest_whole) = (inputs.len(), latest);
            }
        }
        inputs.truncate(whole);
        Ok((inputs, entries.len() - whole))
    }

    fn parse(&self, entry: &Entry, limits: &Limits) -> Result<Packet<'_>> {
        let schema = Schema::parse(&self.bytes[entry.schema.clone()], limits)?;
        Packet::parse_with_schema(&self.bytes[entry.packet.clone()], schema, limits)
    }
}

/// Whether `bytes` start as a packet does. The rest is not looked at.
pub fn is_packet(bytes: &[u8]) -> bool {
    bytes.starts_with(&adapter::PACKET_MAGIC)
}
