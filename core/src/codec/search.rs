//! The thorough LZ4 encoder. It finds the matches that a general-purpose encoder would, plus those
//! at the shape's offsets.
//!
//! Literals are looked up in a hash table one by one, as in liblz4, and ever more sparsely while
//! nothing is found, so that noise costs little. That search ends where a match starts at one of
//! the shape's offsets, or at the last offset found in the table. Whichever match goes further is
//! taken.

#![allow(unsafe_code)]

use core::hint::select_unpredictable;

use super::geometry::{Geometry, OFFSETS};
use super::scan::{MIN_SHAPED, Masks, Match, STARTS, Scan, WINDOW, extend_in_tail, finish};
use super::source::Source;
use crate::lz4::sequences::{Lengths, NO_MATCH_ZONE, SEQUENCE_BYTES, SequenceWriter};
use crate::lz4::{MAX_OFFSET, MIN_MATCH};
use crate::simd::{Isa, Kernel};

/// The index of the last offset found in the table, which follows the shape's.
const RECENT: usize = OFFSETS;
/// The search's step grows by one byte after every this many misses.
const PATIENCE: usize = 64;
/// The shape's offsets are tried in this many windows after a match that the table would have missed.
const CREDIT: usize = 24;
/// After that they are skipped for `.0` windows, and then tried for `.1`.
const REST: (usize, usize) = (40, 3);

/// Where words were last seen: the low 16 bits of positions, whose differences are offsets.
pub(super) struct Table<'a> {
    /// Their number is a power of two.
    slots: &'a mut [u16],
    /// Drops the bytes of a word that are not hashed.
    unused_bits: u32,
}

impl Table<'_> {
    /// Lends an empty table for a block of `len` bytes. A small one is quicker to clear.
    #[inline(always)]
    pub(super) fn with<T>(len: usize, work: impl FnOnce(Table<'_>) -> T) -> T {
        let mut room = [core::mem::MaybeUninit::<u16>::uninit(); 8192];
        let slots = &mut room[..len.clamp(256, 8192).next_power_of_two()];
        slots.fill(core::mem::MaybeUninit::new(0));
        // SAFETY: just filled.
        let slots = unsafe { &mut *(core::ptr::from_mut(slots) as *mut [u16]) };
        // As in liblz4: with more to choose from, a fifth byte makes for longer matches.
        work(Table { slots, unused_bits: if len > MAX_OFFSET { 24 } else { 32 } })
    }

    /// Makes it hash all of each word.
    #[inline(always)]
    pub(super) fn hash_whole_words(&mut self) {
        self.unused_bits = 0;
    }

    /// Records that `word` is at `at`, and returns the distance to the slot's previous position.
    #[inline(always)]
    pub(super) fn replace(&mut self, word: u64, at: usize) -> usize {
        self.replace_key(word << self.unused_bits, at)
    }

    /// Like `replace`, in a second slot that is keyed on six bytes. `None` unless the first is
    /// keyed on four.
    ///
    /// When data has few distinct values, the latest four-byte match is seldom a long one.
    #[inline(always)]
    fn replace_longer(&mut self, word: u64, at: usize) -> Option<usize> {
        (self.unused_bits == 32).then(|| self.replace_key(word << 16, at))
    }

    #[inline(always)]
    fn replace_key(&mut self, key: u64, at: usize) -> usize {
        let hash = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 51) as usize;
        // SAFETY: there are slots, and the mask keeps the index under their number.
        let slot = unsafe { self.slots.get_unchecked_mut(hash & (self.slots.len() - 1)) };
        (at as u16).wrapping_sub(core::mem::replace(slot, at as u16)).into()
    }
}

/// Encodes a block, and returns its length if it fits the output.
pub(super) struct Encode<'a, S> {
    pub(super) source: S,
    pub(super) geometry: &'a Geometry,
    pub(super) lengths: Lengths,
    pub(super) output: &'a mut [u8],
}

impl<S: Source> Kernel for Encode<'_, S> {
    type Output = Option<usize>;

    // Its windows are 32 bytes, and most of its matches are short.
    const USES_AVX512: bool = false;

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) -> Option<usize> {
        let Self { source, geometry, lengths, output } = self;
        let scan = Scan::new(isa, source);
        let last_start = source.len().saturating_sub(NO_MATCH_ZONE);
        Table::with(
            source.len(),
            #[inline(always)]
            |table| {
                let mut writer = SequenceWriter::new(output, lengths);
                let mut search = Search {
                    scan,
                    table,
                    last_start,
                    offsets: [1; _],
                    anchor: 0,
                    at: 1,
                    misses: 0,
                    credit: CREDIT,
                };
                while search.at < last_start {
                    let next_reach = search.reach(geometry);
                    while search.at < next_reach {
                        let found = match search.next_of_any() {
                            None => search.next_in_table(),
                            found => found,
                        };
                        search.take(found, &mut writer)?;
                        search.credit -= 1;
                        if search.credit == 0 {
                            for _ in 0..REST.0 {
                                let found = search.next_in_table();
                                search.take(found, &mut writer)?;
                            }
                            search.credit = REST.1;
                        }
                    }
                }
                finish(source, writer, search.anchor)
            },
        )
    }
}

struct Search<'t, I, S> {
    scan: Scan<I, S>,
    table: Table<'t>,
    /// Matches start before this, which is more than a word before the end of the block.
    last_start: usize,
    /// Every offset is in `1..=at`.
    offsets: [usize; RECENT + 1],
    /// The start of the pending literals.
    anchor: usize,
    at: usize,
    /// The steps that have found nothing since the last match.
    misses: usize,
    /// The number of windows left before the shape's offsets are skipped.
    credit: usize,
}

impl<I: Isa, S: Source> Search<'_, I, S> {
    /// Enables the offsets that are now within the block, and returns the position where the next
    /// one becomes usable.
    #[inline(always)]
    fn reach(&mut self, geometry: &Geometry) -> usize {
        let mut next = self.last_start;
        for which in 0..OFFSETS {
            match usize::from(geometry.offsets[which]) {
                offset if offset <= self.at => self.offsets[which] = offset,
                offset => next = next.min(offset),
            }
        }
        next
    }

    /// Returns the next match from the hash table if it is near, and otherwise moves on.
    #[inline(always)]
    fn next_in_table(&mut self) -> Option<Match> {
        let step = 1 + self.misses / PATIENCE;
        let until = self.last_start.min(self.at + STARTS * step);
        let found = self.look_up(until, step);
        (self.at, self.misses) = (until.max(self.at), self.misses + STARTS);
        found.map(|found| self.remember(found))
    }

    /// Returns the next match of any kind, if one at the shape's offsets starts in this window.
    #[inline(always)]
    fn next_of_any(&mut self) -> Option<Match> {
        let at = self.at;
        if at + WINDOW + NO_MATCH_ZONE > self.scan.source.len() {
            return None;
        }
        // SAFETY: just checked, and no offset is over `at`.
        let masks = unsafe { self.scan.masks(at, &self.offsets) };
        let skip = masks.starts(self.scan.isa).trailing_zeros() as usize;
        if skip == WINDOW {
            return None;
        }
        let shaped = self.longest(&masks, skip);
        let found = self.look_up(at + skip + 1, 1);
        let known = found.map_or(shaped.start, |found| found.end);
        self.credit =
            select_unpredictable(shaped.end >= known + 2 * MIN_MATCH, CREDIT, self.credit);
        let Some(found) = found else { return Some(shaped) };
        // The table's match may end sooner than the other, and still be worth a sequence if it
        // starts early enough.
        let is_better = match found.end >= shaped.end {
            true => {
                found.start <= shaped.start || found.end - shaped.end > found.start - shaped.start
            }
            false => found.start + SEQUENCE_BYTES < shaped.start,
        };
        Some(if is_better { self.remember(found) } else { shaped })
    }

    #[inline(always)]
    fn remember(&mut self, found: Match) -> Match {
        self.offsets[RECENT] = found.offset;
        found
    }

    /// The first match from the hash table, from `at` up to `until`, which is at most `last_start`.
    #[inline(always)]
    fn look_up(&mut self, until: usize, step: usize) -> Option<Match> {
        let (source, mut at) = (self.scan.source, self.at);
        let (word, mut offset, mut difference) = loop {
            if at >= until {
                return None;
            }
            // SAFETY: a word from before `last_start` is in the block.
            let word = u64::from_le_bytes(unsafe { source.load_unchecked(at) });
            let offset = self.table.replace(word, at);
            if offset.wrapping_sub(1) < at {
                // SAFETY: `offset` has just been checked to be at most `at`.
                let difference = word ^ u64::from_le_bytes(unsafe { source.load_back(at, offset) });
                if difference as u32 == 0 {
                    break (word, offset, difference);
                }
            }
            at += step;
        };
        if difference != 0
            && let Some(other) = self.table.replace_longer(word, at)
        {
            let other = select_unpredictable(other.wrapping_sub(1) < at, other, offset);
            // SAFETY: both offsets have been checked to be at most `at`.
            let its = word ^ u64::from_le_bytes(unsafe { source.load_back(at, other) });
            let is_longer = its.trailing_zeros() > difference.trailing_zeros();
            (offset, difference) =
                select_unpredictable(is_longer, (other, its), (offset, difference));
        }
        // Without this, the compiler updates everything derived from `at` on each pass of the loop.
        let (at, offset) = (self.scan.isa.keep_scalar(at), self.scan.isa.keep_scalar(offset));
        let end = match difference.trailing_zeros() as usize / 8 {
            8 => self.end(at + 8, offset),
            len => at + len,
        };
        Some(Match { start: self.back(at, offset), end: end.min(self.scan.last_end()), offset })
    }

    /// The longest match from `skip` bytes into the window at `at`, where one is known to start.
    #[inline(always)]
    fn longest(&self, masks: &Masks<{ RECENT + 1 }>, skip: usize) -> Match {
        let (len, offset) = masks.longest(self.scan.isa, skip, &self.offsets);
        debug_assert!(len >= MIN_SHAPED);
        let start = self.at + skip;
        if skip + len < WINDOW {
            return Match { start: self.back(start, offset), end: start + len, offset };
        }
        let mut best = (self.end(start + len, offset), offset);
        for (which, offset) in self.offsets.into_iter().enumerate() {
            // Another offset that matches the whole window can go further only if it matches where
            // this one stops.
            let may_win =
                masks.run(which, skip) == len && self.scan.source.same_byte(best.0, offset);
            if may_win && offset != best.1 {
                let other = (self.end(start + len, offset), offset);
                best = select_unpredictable(other.0 > best.0, other, best);
            }
        }
        Match { start: self.back(start, best.1), end: best.0, offset: best.1 }
    }

    /// The end of a match that holds up to `known`, which is at least `offset`.
    #[inline(always)]
    fn end(&self, known: usize, offset: usize) -> usize {
        let (scan, limit) = (self.scan, self.scan.last_end());
        if !(offset..scan.tail).contains(&known) {
            return extend_in_tail(scan.source, known, offset, limit);
        }
        // SAFETY: the tail has 64 bytes, and `offset` is at most `known`.
        unsafe {
            match scan.run_of_64(known, offset) {
                64 => scan.extend(known + 64, offset, limit),
                more => known + more,
            }
        }
    }

    /// Extends a match at `start` backwards over the pending literals, and returns its new start.
    #[inline(always)]
    fn back(&self, mut start: usize, offset: usize) -> usize {
        while start > self.anchor.max(offset) && self.scan.source.same_byte(start - 1, offset) {
            start -= 1;
        }
        start
    }

    /// Writes what was found, if anything, and goes on from its end. `None` if the output is full.
    #[inline(always)]
    fn take(&mut self, found: Option<Match>, writer: &mut SequenceWriter<'_>) -> Option<()> {
        let Some(found @ Match { end, .. }) = found else { return Some(()) };
        self.scan.write(writer, self.anchor, found)?;
        (self.anchor, self.at, self.misses) = (end, end, 0);
        if end < self.last_start {
            self.table.replace(u64::from_le_bytes(self.scan.source.load(end - 2)), end - 2);
        }
        Some(())
    }
}
