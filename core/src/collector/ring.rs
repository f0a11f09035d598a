//! A ring of equal items from one writer to one reader, which needs only atomic loads and stores.
//!
//! It is not heapless's, because an item's size is known only at run time in C, and because rows
//! are encoded where they lie.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::compiler_fence;

use super::AtomicU32;

/// Counts of items, which wrap. Each has one writer.
///
/// The items from `released` up to `pushed` are the reader's, and the others are the writer's. Each
/// hands items over with a release store, which the other acquires.
#[derive(Debug)]
pub(super) struct Counts {
    pushed: AtomicU32,
    released: AtomicU32,
}

impl Counts {
    pub(super) const fn new() -> Self {
        Self { pushed: AtomicU32::new(0), released: AtomicU32::new(0) }
    }
}

struct Side<'a> {
    counts: &'a Counts,
    bytes: NonNull<u8>,
    item_bytes: usize,
    capacity: u32,
    /// The slot of this side's next item: below `capacity`, unless that is 0.
    at: u32,
    memory: PhantomData<&'a mut [u8]>,
}

// SAFETY: a side touches only the items that are its own, as `Counts` says.
unsafe impl Send for Side<'_> {}

impl Side<'_> {
    /// The next `count` slots, at most the capacity: those before the ring's end, and the rest.
    fn runs(&self, count: u32) -> [*mut [u8]; 2] {
        let before_end = count.min(self.capacity - self.at);
        let bytes = |slots: u32| slots as usize * self.item_bytes;
        let start = self.bytes.as_ptr();
        [
            core::ptr::slice_from_raw_parts_mut(
                start.wrapping_add(bytes(self.at)),
                bytes(before_end),
            ),
            core::ptr::slice_from_raw_parts_mut(start, bytes(count - before_end)),
        ]
    }

    /// Hands the next `count` slots to the other side, through this side's own count.
    #[inline(always)]
    fn advance(&mut self, own: &AtomicU32, count: u32) {
        self.at = count.checked_sub(self.capacity - self.at).unwrap_or(self.at.wrapping_add(count));
        own.store(own.load(Relaxed).wrapping_add(count), Release);
    }
}

/// Makes an empty ring of as many items as `memory` holds.
#[inline(always)]
pub(super) fn split<'a>(
    counts: &'a mut Counts,
    memory: &'a mut [u8],
    item_bytes: usize,
) -> (Writer<'a>, Reader<'a>) {
    *counts = Counts::new();
    let capacity = memory.len().checked_div(item_bytes).unwrap_or(0).try_into().unwrap_or(u32::MAX);
    let (counts, bytes) = (&*counts, NonNull::from(memory).cast());
    let side = || Side { counts, bytes, item_bytes, capacity, at: 0, memory: PhantomData };
    (Writer(side()), Reader(side()))
}

pub(super) struct Writer<'a>(Side<'a>);

impl Writer<'_> {
    pub(super) fn item_bytes(&self) -> usize {
        self.0.item_bytes
    }

    /// The items pushed so far, modulo 2^32.
    pub(super) fn pushed(&self) -> u32 {
        self.0.counts.pushed.load(Relaxed)
    }

    /// How many items can be pushed. It only grows until one is.
    #[inline]
    pub(super) fn room(&self) -> u32 {
        self.0.capacity - self.pushed().wrapping_sub(self.0.counts.released.load(Acquire))
    }

    /// Pushes `item`, unless it has the wrong size or there is no room. Says whether it did.
    #[inline(always)]
    pub(super) fn push(&mut self, item: &[u8]) -> bool {
        let Side { counts, bytes, item_bytes, at, .. } = self.0;
        if item.len() != item_bytes || self.room() == 0 {
            return false;
        }
        // SAFETY: there is room, so the slot at `at` is this side's, and `item` is its size.
        copy_row(item, unsafe {
            slice::from_raw_parts_mut(bytes.add(at as usize * item.len()).as_ptr(), item.len())
        });
        self.0.advance(&counts.pushed, 1);
        true
    }

    /// Pushes the first `count` of `items`, or as many as there is room for. If `items` has fewer
    /// than that, it pushes none.
    pub(super) fn extend(&mut self, mut items: &[u8], count: u32) {
        let count = count.min(self.room());
        for run in self.0.runs(count) {
            let Some(part) = items.split_off(..run.len()) else { return };
            // SAFETY: there is room for `count`, so these slots are this side's.
            copy_block(part, unsafe { &mut *run });
        }
        self.0.advance(&self.0.counts.pushed, count);
    }
}

/// Copies chunks of `N` bytes with plain loads and stores, and returns what is left over.
///
/// A chip's `memcpy` takes a short row a byte at a time, and Rust's own is 900 bytes of flash.
#[inline(always)]
fn copy_chunks<'a, 'b, const N: usize>(
    from: &'a [u8],
    to: &'b mut [u8],
) -> (&'a [u8], &'b mut [u8]) {
    let ((chunks, rest), (places, rest_place)) = (from.as_chunks::<N>(), to.as_chunks_mut::<N>());
    for (chunk, place) in chunks.iter().zip(places) {
        let (words, word_places) = (chunk.as_chunks::<4>().0, place.as_chunks_mut::<4>().0);
        match (words, word_places) {
            ([a, b, c, d], [w, x, y, z]) => (*w, *x, *y, *z) = (*a, *b, *c, *d),
            _ => *place = *chunk,
        }
        // No instruction, but it keeps the compiler from making `memcpy` of the loop.
        compiler_fence(Release);
    }
    (rest, rest_place)
}

#[inline(always)]
fn copy_row(row: &[u8], place: &mut [u8]) {
    if !cfg!(target_os = "none") {
        return place.copy_from_slice(row);
    }
    let (rest, place) = copy_chunks::<4>(row, place);
    copy_chunks::<1>(rest, place);
}

#[inline(always)]
fn copy_block(block: &[u8], place: &mut [u8]) {
    let (rest, place) =
        if cfg!(target_os = "none") { copy_chunks::<16>(block, place) } else { (block, place) };
    copy_row(rest, place);
}

pub(super) struct Reader<'a>(Side<'a>);

impl Reader<'_> {
    /// The items released so far, modulo 2^32.
    pub(super) fn released(&self) -> u32 {
        self.0.counts.released.load(Relaxed)
    }

    /// How many items wait. It only grows until some are released.
    pub(super) fn len(&self) -> u32 {
        self.0.counts.pushed.load(Acquire).wrapping_sub(self.released())
    }

    /// The oldest `count` items, or all if there are fewer, in two runs.
    pub(super) fn peek(&self, count: u32) -> [&[u8]; 2] {
        let [first, second] = self.0.runs(count.min(self.len()));
        // SAFETY: these items have been pushed, so the writer leaves them alone until `release`,
        // which cannot be called while they are borrowed.
        unsafe { [&*first, &*second] }
    }

    /// Frees the room of the oldest `count` items, or of all if there are fewer.
    pub(super) fn release(&mut self, count: u32) {
        self.0.advance(&self.0.counts.released, count.min(self.len()));
    }
}
