//! A queue of labelled byte strings in one buffer: a reader's schemas, or packets that wait.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::index::{Index, Key, Node};
use crate::storage::ensure;
use crate::{Error, ErrorKind, Storage};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Label {
    node: Node,
    note: u64,
    len: u32,
    /// 0 once it has been removed. It is then a hole, until everything before it is removed or the
    /// shelf is compacted.
    present: u32,
}

const LABEL: usize = size_of::<Label>();

/// The bytes of shelf that a string of `len` takes.
pub(super) const fn room_for(len: usize) -> usize {
    len.saturating_add(LABEL)
}

/// A string on a shelf. It is good until the next `push` or `retain`.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub(super) key: Key,
    /// A number that the owner attaches.
    pub(super) note: u64,
    pub(super) place: Range<usize>,
}

/// Why a string was not put on a shelf.
pub(super) enum Refusal {
    /// It will fit when older ones have been removed.
    Full,
    TooLarge,
    /// The buffer could have grown, but the memory was refused.
    Failed(Error),
}

#[derive(Debug)]
pub(super) struct Shelf<S> {
    buffer: S,
    used: Range<usize>,
    /// Has every item, and no hole.
    index: Index,
    /// The bytes of the holes in `used`.
    holes: usize,
}

impl<S: Storage> Shelf<S> {
    pub(super) const fn new(buffer: S) -> Self {
        Self { buffer, used: 0..0, index: Index::EMPTY, holes: 0 }
    }

    /// The bytes that its items take.
    pub(super) fn kept(&self) -> usize {
        self.used.len() - self.holes
    }

    pub(super) fn bytes(&self, item: &Item) -> &[u8] {
        &self.buffer.bytes()[item.place.clone()]
    }

    pub(super) fn bytes_mut(&mut self, item: &Item) -> &mut [u8] {
        &mut self.buffer.bytes_mut()[item.place.clone()]
    }

    fn label(&self, at: usize) -> Label {
        bytemuck::pod_read_unaligned(&self.buffer.bytes()[at..at + LABEL])
    }

    /// The items, oldest first, from the end of an earlier one or else from 0.
    pub(super) fn items(&self, from: usize) -> impl Iterator<Item = Item> {
        let mut at = from.max(self.used.start);
        core::iter::from_fn(move || {
            while at < self.used.end {
                let Label { node: Node { key, .. }, note, len, present } = self.label(at);
                let place = at + LABEL..at + room_for(len as usize);
                at = place.end;
                if present != 0 {
                    return Some(Item { key, note, place });
                }
            }
            None
        })
    }

    /// The first of [`items`](Self::items) that has `key`.
    pub(super) fn find(&self, key: Key, from: usize) -> Option<Item> {
        let first = self.index.first_from(self.buffer.bytes(), key, from);
        first.filter(|first| first.0 == key).and_then(|(_, at)| self.items(at).next())
    }

    /// The lowest key of any item that is `key` or higher.
    pub(super) fn first_key_from(&self, key: Key) -> Option<Key> {
        self.index.first_from(self.buffer.bytes(), key, 0).map(|(key, _)| key)
    }

    /// Removes an item. Its bytes stay readable until the next `push`.
    pub(super) fn remove(&mut self, item: &Item) {
        self.buffer.bytes_mut()[item.place.start - size_of::<u32>()..item.place.start].fill(0);
        self.index.remove(self.buffer.bytes_mut(), item.place.start - LABEL);
        self.holes += room_for(item.place.len());
        while !self.used.is_empty() && self.label(self.used.start).present == 0 {
            let room = room_for(self.label(self.used.start).len as usize);
            self.used.start += room;
            self.holes -= room;
        }
    }

    /// Moves the items to `keep` together at the front. Returns whether that freed any room.
    pub(super) fn retain(&mut self, keep: impl Fn(Key) -> bool) -> bool {
        let (mut from, mut end) = (0, 0);
        self.index = Index::EMPTY;
        while let Some(Item { key, place, .. }) = { self.items(from).next() } {
            if keep(key) {
                let start = place.start - LABEL;
                if start != end {
                    self.buffer.bytes_mut().copy_within(start..place.end, end);
                }
                self.index.insert(self.buffer.bytes_mut(), key, end);
                end += room_for(place.len());
            }
            from = place.end;
        }
        let won = end < self.used.end;
        (self.used, self.holes) = (0..end, 0);
        won
    }

    /// Adds `parts` as one string, growing the buffer if need be to no more than `most` bytes.
    pub(super) fn push(
        &mut self,
        key: Key,
        note: u64,
        parts: &[&[u8]],
        most: usize,
    ) -> Result<(), Refusal> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let (room, len) = (room_for(len), len.try_into().or(Err(Refusal::TooLarge))?);
        let kept = self.kept();
        let wanted = kept.saturating_add(room);
        if self.used.end.saturating_add(room) > self.buffer.bytes().len() {
            // A fixed buffer cannot grow. Its size is checked below.
            if let Err(error) = ensure(&mut self.buffer, wanted.saturating_mul(2).min(most))
                && let ErrorKind::OutOfMemory(_) = error.kind()
            {
                return Err(Refusal::Failed(error));
            }
        }
        let size = self.buffer.bytes().len().min(most);
        if room > size {
            return Err(Refusal::TooLarge);
        }
        if self.used.end + room > size {
            let freed = self.used.end - kept;
            // Compact only if that frees a good share, or else every push would move everything.
            if wanted > size || freed < kept / 16 {
                return Err(Refusal::Full);
            }
            self.retain(|_| true);
        }
        let (label, string) = self.buffer.bytes_mut()[self.used.end..][..room].split_at_mut(LABEL);
        let node = Node::zeroed();
        label.copy_from_slice(bytemuck::bytes_of(&Label { node, note, len, present: 1 }));
        parts.iter().fold(0, |at, part| {
            string[at..][..part.len()].copy_from_slice(part);
            at + part.len()
        });
        self.index.insert(self.buffer.bytes_mut(), key, self.used.end);
        self.used.end += room;
        Ok(())
    }
}
