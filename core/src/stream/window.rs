//! The reorder window: packets that arrived early wait here.
//!
//! It only chooses an order. Each source's [`Sequence`] accounts for whatever order that is.

use bytemuck::{Pod, Zeroable};

use super::index::Key;
use super::placement::Outline;
use super::sequence::{Relation, Sequence};
use super::shelf::{self, Item, Refusal, Shelf};
use crate::packet::header::Header;
use crate::{Limit, Limits, Result, Storage};

/// Packets are keyed by these bits of their sequence number, which every header has.
const KEY_MASK: u32 = (1 << 24) - 1;
/// How far ahead of the others a packet may be and still wait with them.
const MAX_AHEAD: u32 = KEY_MASK / 4;
/// Before each packet is its arrival time, or else this.
const NO_ARRIVAL: i64 = i64::MIN;
const ARRIVAL: usize = size_of::<i64>();

/// The bytes of memory that a reorder window of `packets` needs, for packets of up to
/// `packet_bytes` from `sources` sources.
pub const fn reorder_window_bytes(packet_bytes: usize, sources: usize, packets: usize) -> usize {
    let each = shelf::room_for(packet_bytes.saturating_add(ARRIVAL));
    let bytes = sources.saturating_mul(packets).saturating_add(1).saturating_mul(each);
    // A shelf closes its holes only when they are a sixteenth of it.
    bytes.saturating_add(bytes / 16)
}

/// The waiting packets of one source. They are all of one boot.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Lane {
    count: u64,
    boot: u64,
    /// The key of the earliest.
    first: u32,
    is_recording: u16,
    /// Not 0 if the source's sequence has yet to see a packet of their boot.
    is_new_boot: u16,
}

/// What is to be done with a packet that has just been found.
pub(super) enum Admission {
    /// It is followed at once.
    Now,
    /// It has been copied into the window, under this key.
    Waits(Key),
    /// The same packet is waiting already.
    Repeat,
    /// This source's earliest waiting packet must go first.
    After(u32),
}

/// A packet that has left the window. Its bytes stay until the next is admitted.
pub(super) struct Released {
    pub(super) item: Item,
    pub(super) header: Header,
    pub(super) wall_time_us: Option<i64>,
}

#[derive(Debug)]
pub(super) struct Window<S> {
    shelf: Shelf<S>,
    /// How many of a source's packets may wait.
    pub(super) packets: usize,
}

impl<S: Storage> Window<S> {
    pub(super) const fn new(packets: usize, memory: S) -> Self {
        Self { shelf: Shelf::new(memory), packets }
    }

    /// Decides what to do with `packet`, whose `bytes` are at `offset`, and copies it if it has to
    /// wait.
    pub(super) fn admit(
        &mut self,
        (sequence, lane): (&Sequence, &mut Lane),
        (packet, bytes, offset): (&Outline, &[u8], u64),
        limits: &Limits,
    ) -> Result<Admission> {
        let (stamp, relation) = (packet.header.stamp, sequence.relation(packet, self.packets));
        let key = Key { source: stamp.source, hash: stamp.sequence as u32 & KEY_MASK };
        let is_ahead = key.hash.wrapping_sub(lane.first) & KEY_MASK <= MAX_AHEAD;
        let is_just_behind =
            (lane.first.wrapping_sub(key.hash) & KEY_MASK) as usize <= self.packets;
        let joins_new_boot = lane.count > 0
            && lane.is_new_boot != 0
            && (lane.boot, lane.is_recording) == (stamp.boot, packet.is_recording().into())
            && (is_ahead || is_just_behind);
        let fits_lane = match relation {
            Relation::Standalone | Relation::Repeat => return Ok(Admission::Now),
            _ if joins_new_boot => true,
            Relation::After(0) | Relation::Late(_) => return Ok(Admission::Now),
            Relation::Start if lane.count == 0 && stamp.sequence == 0 => return Ok(Admission::Now),
            _ if lane.count == 0 => true,
            Relation::After(gap) => lane.is_new_boot == 0 && gap <= MAX_AHEAD.into(),
            Relation::Start => false,
        };
        match self.shelf.find(key, 0) {
            Some(twin) if self.bytes(&twin) == bytes => return Ok(Admission::Repeat),
            None if fits_lane => {}
            _ => return Ok(Admission::After(stamp.source)),
        }
        let parts = [&NO_ARRIVAL.to_ne_bytes(), bytes];
        match self.shelf.push(key, offset, &parts, limits.get(Limit::HeldBytes)) {
            Ok(()) => {}
            Err(Refusal::Failed(error)) => return Err(error.at(offset)),
            Err(Refusal::TooLarge) if lane.count > 0 => return Ok(Admission::After(stamp.source)),
            Err(Refusal::TooLarge) => return Ok(Admission::Now),
            Err(Refusal::Full) => {
                return Ok(self.oldest().map_or(Admission::Now, Admission::After));
            }
        }
        if lane.count == 0 {
            (lane.boot, lane.is_recording) = (stamp.boot, packet.is_recording().into());
            lane.is_new_boot = (relation == Relation::Start).into();
        }
        if lane.count == 0 || !is_ahead {
            lane.first = key.hash;
        }
        lane.count += 1;
        Ok(Admission::Waits(key))
    }

    /// The source of the packet that has waited longest.
    pub(super) fn oldest(&self) -> Option<u32> {
        self.shelf.items(0).next().map(|item| item.key.source)
    }

    /// Whether the earliest waiting packet of `source` has no more to wait for, or may not wait.
    pub(super) fn is_due(&self, source: u32, sequence: &Sequence, lane: &Lane) -> bool {
        let Some((item, header)) = self.first(source, lane) else { return false };
        lane.count > self.packets as u64
            || match sequence.relation(&Outline::new(header, self.bytes(&item)), self.packets) {
                _ if lane.is_new_boot != 0 => header.stamp.sequence == 0,
                relation => !matches!(relation, Relation::After(1..)),
            }
    }

    fn first(&self, source: u32, lane: &Lane) -> Option<(Item, Header)> {
        let key = (lane.count > 0).then_some(Key { source, hash: lane.first })?;
        let item = self.shelf.find(key, 0)?;
        Header::parse(self.bytes(&item), &Limits::NONE).ok().map(|header| (item, header))
    }

    /// Takes out the earliest waiting packet of `source`.
    pub(super) fn release(&mut self, source: u32, lane: &mut Lane) -> Option<Released> {
        let (item, header) = self.first(source, lane)?;
        self.shelf.remove(&item);
        let first_from =
            |hash| self.shelf.first_key_from(Key { source, hash }).filter(|it| it.source == source);
        // Sequence numbers wrap.
        let next = first_from(lane.first).or_else(|| first_from(0));
        (lane.first, lane.is_new_boot) = (next.map_or(0, |key| key.hash), 0);
        lane.count -= 1;
        let time = bytemuck::pod_read_unaligned(&self.shelf.bytes(&item)[..ARRIVAL]);
        Some(Released { item, header, wall_time_us: (time != NO_ARRIVAL).then_some(time) })
    }

    pub(super) fn bytes(&self, item: &Item) -> &[u8] {
        &self.shelf.bytes(item)[ARRIVAL..]
    }

    /// Keeps the arrival time of the packet that waits under `key`.
    pub(super) fn note_arrival(&mut self, key: Key, wall_time_us: i64) {
        if let Some(item) = self.shelf.find(key, 0) {
            self.shelf.bytes_mut(&item)[..ARRIVAL].copy_from_slice(&wall_time_us.to_ne_bytes());
        }
    }
}
