//! A hash table of recent planes, keyed by checksum, and the limit on how far back a new row may
//! link to one.
//!
//! With one environment a row's frames were all in the last few rows. With thousands they are
//! thousands of rows back. The user does not say which it is, so both the table's size and the
//! reach follow what the rows turn out to need: each grows when that would save more memory than it
//! costs.

use std::num::NonZeroU8;

use batchwire_core::adapter::{FARTHEST, Plane};

use super::budget::Budget;
use super::pages::{footprint, vec_for};
use crate::Result;

/// The slots that a checksum may be in. The least recently used one is replaced.
const WAYS: usize = 8;
/// One plane in this many is also noted in a list that has a much longer memory.
const SAMPLED: u32 = 16;
const SLOTS_PER_SAMPLE: usize = 2;
const OCTAVES: usize = FARTHEST.ilog2() as usize;

/// What a plane is looked up by. It says only where to look: bytes are always compared.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Digest {
    hash: u32,
    class: u16,
}

impl Digest {
    /// `class` is under the default limit on fields.
    pub(super) fn of(bytes: &[u8], class: usize) -> Self {
        // A CRC is linear, so planes that differ in a pattern could crowd into a few slots.
        let hash = crc32fast::hash(bytes).wrapping_mul(0x9e37_79b1);
        Self { hash: hash ^ hash >> 15, class: class as u16 }
    }
}

#[derive(Clone, Copy)]
struct Slot {
    plane: Plane,
    hash: u32,
    class: u16,
    /// The last octave of distance that it has been counted in.
    octave: NonZeroU8,
}

impl Slot {
    fn has(slot: &Option<Self>, digest: Digest) -> bool {
        slot.is_some_and(|slot| (slot.hash, slot.class) == (digest.hash, digest.class))
    }
}

/// How much the log of planes holds, and is likely to hold once the buffer is full.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) held: u64,
    pub(super) full: u64,
}

pub(super) struct Seen {
    /// Sets of [`WAYS`], each with the most recently used first.
    slots: Vec<Option<Slot>>,
    /// The hashes of sampled planes.
    samples: Vec<u32>,
    /// The number of lookups that missed, and how many of those the sampled list still knew.
    missed: u32,
    forgotten: u32,
    /// Any plane this near may be used.
    near: u64,
    /// The bytes that reaching into each further octave has saved, or would have, while the log
    /// grew from `since`.
    saved: [f32; OCTAVES],
    since: u64,
}

impl Seen {
    /// The memory of a table of this many slots.
    pub(super) fn heap_bytes(slots: usize) -> usize {
        footprint(slots * size_of::<Option<Slot>>())
            + footprint(slots / SLOTS_PER_SAMPLE * size_of::<u32>())
    }

    /// `slots` is 0, or a power of two of at least [`WAYS`].
    pub(super) fn new(slots: usize, near: u64) -> Result<Self> {
        let (mut table, mut samples) = (vec_for(slots)?, vec_for(slots / SLOTS_PER_SAMPLE)?);
        table.resize(slots, None);
        samples.resize(slots / SLOTS_PER_SAMPLE, u32::MAX);
        let saved = [0.0; OCTAVES];
        Ok(Self { slots: table, samples, missed: 0, forgotten: 0, near, saved, since: 0 })
    }

    pub(super) fn slots(&self) -> usize {
        self.slots.len()
    }

    fn set(&mut self, hash: u32) -> &mut [Option<Slot>] {
        let set = (u64::from(hash) * (self.slots.len() / WAYS) as u64) >> 32;
        &mut self.slots[set as usize * WAYS..][..WAYS]
    }

    /// Finds the plane that had this digest, and marks it as the most recently used.
    pub(super) fn find(&mut self, digest: Digest) -> Option<Plane> {
        let sample = (digest.hash / SAMPLED) as usize & (self.samples.len() - 1);
        let is_known = digest.hash.is_multiple_of(SAMPLED)
            && std::mem::replace(&mut self.samples[sample], digest.hash) == digest.hash;
        let set = self.set(digest.hash);
        if let Some(way) = set.iter().position(|slot| Slot::has(slot, digest)) {
            set[..=way].rotate_right(1);
            return set[0].map(|slot| slot.plane);
        }
        (self.missed, self.forgotten) = (self.missed + 1, self.forgotten + u32::from(is_known));
        if self.missed as usize > 8 * self.slots.len() {
            (self.missed, self.forgotten) = (self.missed / 2, self.forgotten / 2);
        }
        None
    }

    /// Lets later rows find `plane`, in place of any other with its digest.
    pub(super) fn insert(&mut self, digest: Digest, plane: Plane) {
        let set = self.set(digest.hash);
        let way = set.iter().position(|slot| Slot::has(slot, digest)).unwrap_or(WAYS - 1);
        set[..=way].rotate_right(1);
        set[0] =
            Some(Slot { plane, hash: digest.hash, class: digest.class, octave: NonZeroU8::MIN });
    }

    /// Whether a row may use the plane that `digest` has just found. The plane takes `len` bytes,
    /// and needs the log from `distance` before its `end`.
    ///
    /// Whatever a row links to stays as long as the row does, so a reach of `n` bytes ties up `n`
    /// bytes of evicted rows. That pays if storing those distant planes again would take more.
    pub(super) fn reaches(
        &mut self,
        digest: Digest,
        (distance, end): (u64, u64),
        len: impl FnOnce() -> usize,
        extent: Extent,
    ) -> bool {
        if distance <= self.near || distance > extent.full / 2 {
            return distance <= self.near;
        }
        while end - self.since > extent.full / 2 {
            self.since += (end - self.since).div_ceil(2);
            self.saved.iter_mut().for_each(|saved| *saved /= 2.0);
        }
        // Refusing a plane costs one copy of it, however many rows would have used it.
        let octave = distance.next_power_of_two().ilog2() as u8;
        if let Some(slot) = &mut self.set(digest.hash)[0]
            && slot.octave.get() < octave
        {
            slot.octave = NonZeroU8::MIN.saturating_add(octave - 1);
            self.saved[usize::from(octave)] += len() as f32;
        }
        let scale = extent.full as f32 / (end - self.since) as f32;
        (usize::from(octave)..OCTAVES).any(|far| self.saved[far] * scale >= (1u64 << far) as f32)
    }

    /// The size of a larger table, if the planes that this one has forgotten cost more memory than
    /// the larger table would.
    pub(super) fn wanted(&self, budget: &Budget, extent: Extent) -> Option<usize> {
        let slots = (4 * self.slots.len()).min(budget.most_slots);
        let share = (self.forgotten * SAMPLED) as f32 / self.missed as f32;
        let pays = share * extent.held as f32 >= Self::heap_bytes(slots) as f32;
        (self.forgotten >= 4 && share >= 1.0 / 64.0 && pays && slots > self.slots.len())
            .then_some(slots)
    }

    /// Moves to a table of more `slots`.
    pub(super) fn grow(&mut self, slots: usize) -> Result<()> {
        let larger = Self { saved: self.saved, since: self.since, ..Self::new(slots, self.near)? };
        for slot in std::mem::replace(self, larger).slots.into_iter().flatten() {
            // A set's slots go only to the sets that it has been split into.
            if let Some(free) = self.set(slot.hash).iter_mut().find(|slot| slot.is_none()) {
                *free = Some(slot);
            }
        }
        Ok(())
    }
}
