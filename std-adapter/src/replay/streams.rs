//! Tracks each row's stream, the next row in that stream, and episode boundaries.
//!
//! While all rows are in stream 0 and none ends an episode, this takes no memory. After that, each
//! row has a [`Mark`] in a log, and each stream with a row in the buffer has a slot in a hash
//! table.

use std::ops::Range;

use batchwire_core::adapter::{Log as _, prefetch};

use super::pages::{Log, footprint, vec_for};
use crate::Result;
use crate::random::mix;

/// A mark has 31 bits for a distance, and 31 for a slot.
pub(super) const MAX_ROWS: u64 = (1 << 31) - 2;
const MARK: u64 = size_of::<u64>() as u64;
const MIN_SLOTS: usize = 4;
const NONE: u32 = u32::MAX;

/// What is known of a row besides its fields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tag {
    /// Its environment or actor.
    pub stream: u64,
    /// Whether it is the last of an episode.
    pub ends: bool,
    /// Whether it starts an episode. With `None`, that follows from the stream's last row.
    pub starts: Option<bool>,
    /// Its priority to the power alpha.
    pub scaled: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Mark {
    /// The distance to the stream's next row, or 0 if that has not come.
    next: u32,
    pub(super) slot: u32,
    pub(super) ends: bool,
    pub(super) starts: bool,
}

impl Mark {
    /// The id of the stream's next row, given this row's `id`. Unless episodes may be crossed, it
    /// must be in the same episode.
    #[inline]
    pub(super) fn after(self, id: u64, across_episodes: bool) -> Option<u64> {
        (self.next > 0 && (across_episodes || !self.ends)).then(|| id + u64::from(self.next))
    }
}

/// A stream, or a free slot. Slots stay where they are, since marks name them.
#[derive(Clone, Copy)]
struct Slot {
    stream: u64,
    /// The id of its newest row, or `u64::MAX` if it is free.
    newest: u64,
    /// The next slot with the same hash, or the next free one.
    next: u32,
    /// The head of the hash chain whose bucket index is this slot's index.
    bucket: u32,
}

/// `held`, in each method, is the ids of the rows in the buffer.
pub(super) struct Streams {
    pub(super) log: Log,
    /// The first row that has a mark, or `u64::MAX`.
    marked: u64,
    /// The one row with no mark that starts an episode.
    first_start: u64,
    /// Empty, or a power of two in length.
    slots: Vec<Slot>,
    free: u32,
    count: usize,
}

impl Streams {
    /// For rows from `first_id` on, of which the first starts an episode.
    pub(super) fn new(page_bytes: usize, first_id: u64) -> Self {
        let log = Log::new(page_bytes);
        Self { log, marked: u64::MAX, first_start: first_id, slots: vec![], free: NONE, count: 0 }
    }

    /// The first of the rows that has a mark.
    pub(super) fn first_marked(&self, held: &Range<u64>) -> Option<u64> {
        Some(self.marked.max(held.start)).filter(|id| held.contains(id))
    }

    /// How many streams have rows with marks.
    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// An exclusive upper bound on the marks' slots.
    pub(super) fn slots(&self) -> usize {
        self.slots.len().max(1)
    }

    /// The memory of a table for `count` streams.
    pub(super) fn table_bytes_for(count: usize) -> usize {
        footprint(Self::slots_for(count).saturating_mul(size_of::<Slot>()))
    }

    fn slots_for(count: usize) -> usize {
        count.max(MIN_SLOTS).checked_next_power_of_two().unwrap_or(usize::MAX)
    }

    pub(super) fn table_bytes(&self) -> usize {
        footprint(size_of_val(&self.slots[..]))
    }

    /// The bytes of the log that the marks of the rows `ids` have.
    pub(super) fn place(ids: Range<u64>) -> Range<u64> {
        ids.start * MARK..ids.end * MARK
    }

    /// Whether the next row needs a mark. `follows` says whether the buffer holds the row before
    /// it.
    pub(super) fn marks(&self, tag: &Tag, follows: bool) -> bool {
        self.marked != u64::MAX
            || tag.stream != 0
            || tag.ends
            || tag.starts == Some(true) && follows
    }

    /// The bytes of the log that the next row needs, and the number of streams that the table must
    /// grow to hold, if it must.
    pub(super) fn needs(&self, tag: &Tag, held: &Range<u64>) -> (Range<u64>, Option<usize>) {
        if !self.marks(tag, !held.is_empty()) {
            return (0..0, None);
        }
        // The last row with no mark gets one, to say where its next row is.
        let first = held.end - u64::from(self.marked == u64::MAX && !held.is_empty());
        let is_full = self.free == NONE && self.find(tag.stream).is_none();
        (Self::place(first..held.end + 1), is_full.then_some(self.count + 1))
    }

    /// Makes the table long enough for `count` streams, which is more than it has.
    pub(super) fn reserve(&mut self, count: usize) -> Result<()> {
        let len = Self::slots_for(count);
        let mut slots = vec_for(len)?;
        slots.extend(self.slots.iter().map(|slot| Slot { bucket: NONE, ..*slot }));
        slots.resize(len, Slot { stream: 0, newest: u64::MAX, next: NONE, bucket: NONE });
        (self.slots, self.free) = (slots, NONE);
        for slot in (0..len).rev() {
            let head = match self.slots[slot] {
                Slot { newest: u64::MAX, .. } => &mut self.free,
                Slot { stream, .. } => &mut self.slots[mix(stream) as usize & (len - 1)].bucket,
            };
            self.slots[slot].next = std::mem::replace(head, slot as u32);
        }
        Ok(())
    }

    fn bucket(&self, stream: u64) -> usize {
        mix(stream) as usize & self.slots.len().wrapping_sub(1)
    }

    fn chain(&self, stream: u64) -> impl Iterator<Item = usize> {
        let link = |slot: u32| (slot != NONE).then_some(slot as usize);
        let first = self.slots.get(self.bucket(stream)).and_then(|slot| link(slot.bucket));
        std::iter::successors(first, move |&slot| link(self.slots[slot].next))
    }

    fn find(&self, stream: u64) -> Option<usize> {
        self.chain(stream).find(|&slot| self.slots[slot].stream == stream)
    }

    fn open(&mut self, stream: u64, newest: u64) -> usize {
        let (slot, bucket) = (self.free as usize, self.bucket(stream));
        let next = std::mem::replace(&mut self.slots[bucket].bucket, self.free);
        (self.free, self.count) = (self.slots[slot].next, self.count + 1);
        self.slots[slot] = Slot { stream, newest, next, ..self.slots[slot] };
        slot
    }

    /// Notes the row that follows `held`. There is room for all that it [`needs`](Self::needs).
    pub(super) fn push(&mut self, tag: &Tag, held: &Range<u64>) {
        let id = held.end;
        if !self.marks(tag, !held.is_empty()) {
            if let Some(starts) = tag.starts.filter(|_| held.is_empty()) {
                self.first_start = if starts { id } else { u64::MAX };
            }
            return;
        }
        if self.marked == u64::MAX {
            self.marked = id;
            if !held.is_empty() {
                // It gets slot 0, which is the implicit slot of rows with no mark.
                self.open(0, id - 1);
                self.write(id - 1, Mark { next: 0, ..self.mark(id - 1, held) });
                self.marked = id - 1;
            }
        }
        let (slot, starts) = match self.find(tag.stream) {
            Some(slot) => {
                let last = std::mem::replace(&mut self.slots[slot].newest, id);
                let mark = self.mark(last, held);
                self.write(last, Mark { next: (id - last) as u32, ..mark });
                (slot, mark.ends)
            }
            None => (self.open(tag.stream, id), true),
        };
        let starts = tag.starts.unwrap_or(starts);
        self.write(id, Mark { next: 0, slot: slot as u32, ends: tag.ends, starts });
    }

    /// Forgets the stream of the oldest row, if that is its last.
    pub(super) fn evict(&mut self, held: &Range<u64>) {
        let mark = self.mark(held.start, held);
        if held.start < self.marked || mark.next > 0 {
            return;
        }
        let Slot { stream, next, .. } = self.slots[mark.slot as usize];
        let bucket = self.bucket(stream);
        let before = self.chain(stream).find(|&slot| self.slots[slot].next == mark.slot);
        match before {
            Some(before) => self.slots[before].next = next,
            None => self.slots[bucket].bucket = next,
        }
        let slot = &mut self.slots[mark.slot as usize];
        (slot.newest, slot.next, self.free) = (u64::MAX, self.free, mark.slot);
        self.count -= 1;
    }

    /// Frees the table, once there are no rows. The row `next` will start an episode if streams
    /// were told apart or if `restarts`.
    pub(super) fn clear(&mut self, next: u64, restarts: bool) {
        if restarts || self.marked != u64::MAX {
            self.first_start = next;
        }
        (self.marked, self.slots, self.free, self.count) = (u64::MAX, Vec::new(), NONE, 0);
    }

    #[inline]
    pub(super) fn mark(&self, id: u64, held: &Range<u64>) -> Mark {
        if id < self.marked {
            let (next, starts) = (u32::from(id + 1 < held.end), id == self.first_start);
            return Mark { next, slot: 0, ends: false, starts };
        }
        let bytes = self.log.tail(id * MARK).first_chunk::<{ MARK as usize }>();
        let [next, slot]: [u32; 2] = bytemuck::cast(*bytes.expect("no mark is on two pages"));
        Mark { next: next >> 1, slot: slot >> 1, ends: next & 1 == 1, starts: slot & 1 == 1 }
    }

    #[inline]
    pub(super) fn prefetch(&self, id: u64) {
        if id >= self.marked {
            prefetch(self.log.tail(id * MARK).as_ptr());
        }
    }

    fn write(&mut self, id: u64, mark: Mark) {
        let words =
            [mark.next << 1 | u32::from(mark.ends), mark.slot << 1 | u32::from(mark.starts)];
        self.log.tail_mut(id * MARK)[..MARK as usize].copy_from_slice(bytemuck::bytes_of(&words));
    }

    /// The tag of the row `id`, whose scaled priority is `scaled`.
    pub(super) fn tag(&self, id: u64, held: &Range<u64>, scaled: f32) -> Tag {
        let Mark { slot, ends, starts, .. } = self.mark(id, held);
        let stream = if id < self.marked { 0 } else { self.slots[slot as usize].stream };
        Tag { stream, ends, starts: Some(starts), scaled }
    }
}
