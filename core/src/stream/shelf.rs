//! A queue of labelled byte strings in one buffer: a reader's schemas, or the packets that it holds.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::Storage;
use crate::storage::ensure;

/// Whose schema something is, or needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Key {
    pub(super) source: u32,
    pub(super) hash: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Label {
    key: Key,
    note: u64,
    len: u32,
    /// 0 once it has been taken off. Its room is won back when all before it have gone too.
    present: u32,
}

const LABEL: usize = size_of::<Label>();

/// The bytes of shelf that a string of `len` takes.
pub(super) const fn room_for(len: usize) -> usize {
    len.saturating_add(LABEL)
}

/// A string on a shelf. It is good until the next `push`.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub(super) key: Key,
    /// A number of the owner's.
    pub(super) note: u64,
    pub(super) place: Range<usize>,
}

/// Why a string was not put on a shelf.
pub(super) enum Refusal {
    /// It will fit when older ones have been taken off.
    Full,
    TooLarge,
}

#[derive(Debug)]
pub(super) struct Shelf<S> {
    buffer: S,
    used: Range<usize>,
    count: usize,
}

impl<S: Storage> Shelf<S> {
    /// Bounds the time of a search.
    const MOST_ITEMS: usize = 16 << 10;

    pub(super) const fn new(buffer: S) -> Self {
        Self { buffer, used: 0..0, count: 0 }
    }

    pub(super) fn bytes(&self, item: &Item) -> &[u8] {
        &self.buffer.bytes()[item.place.clone()]
    }

    fn label(&self, at: usize) -> Label {
        bytemuck::pod_read_unaligned(&self.buffer.bytes()[at..at + LABEL])
    }

    /// The items, oldest first, from the end of an earlier one or else from 0.
    pub(super) fn items(&self, from: usize) -> impl Iterator<Item = Item> {
        let mut at = from.max(self.used.start);
        core::iter::from_fn(move || {
            while at < self.used.end {
                let Label { key, note, len, present } = self.label(at);
                let place = at + LABEL..at + room_for(len as usize);
                at = place.end;
                if present != 0 {
                    return Some(Item { key, note, place });
                }
            }
            None
        })
    }

    pub(super) fn find(&self, key: Key, from: usize) -> Option<Item> {
        self.items(from).find(|item| item.key == key)
    }

    /// Takes an item off. Its bytes stay readable until the next `push`.
    pub(super) fn remove(&mut self, item: &Item) {
        self.buffer.bytes_mut()[item.place.start - size_of::<u32>()..item.place.start].fill(0);
        while !self.used.is_empty() && self.label(self.used.start).present == 0 {
            self.used.start += room_for(self.label(self.used.start).len as usize);
            self.count -= 1;
        }
    }

    /// Adds a string, growing the buffer if need be to no more than `most` bytes.
    pub(super) fn push(
        &mut self,
        key: Key,
        note: u64,
        bytes: &[u8],
        most: usize,
    ) -> Result<(), Refusal> {
        let (room, len) =
            (room_for(bytes.len()), bytes.len().try_into().or(Err(Refusal::TooLarge))?);
        let wanted = self.used.len().saturating_add(room);
        if self.used.end.saturating_add(room) > self.buffer.bytes().len() {
            // Where it cannot grow, the size that it has is judged below.
            let _ = ensure(&mut self.buffer, wanted.saturating_mul(2).min(most));
        }
        let size = self.buffer.bytes().len().min(most);
        if room > size {
            return Err(Refusal::TooLarge);
        }
        if self.count == Self::MOST_ITEMS {
            return Err(Refusal::Full);
        }
        if self.used.end + room > size {
            // Moving is only worth it if a good share comes free, or else every push would move all.
            if wanted > size || self.used.start < self.used.len() / 16 {
                return Err(Refusal::Full);
            }
            self.buffer.bytes_mut().copy_within(self.used.clone(), 0);
            self.used = 0..self.used.len();
        }
        let (label, string) = self.buffer.bytes_mut()[self.used.end..][..room].split_at_mut(LABEL);
        label.copy_from_slice(bytemuck::bytes_of(&Label { key, note, len, present: 1 }));
        string.copy_from_slice(bytes);
        self.used.end += room;
        self.count += 1;
        Ok(())
    }
}
