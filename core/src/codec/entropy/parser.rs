//! Parses a block into sequences, each of literals followed by a match. A match may reach back to
//! the block's start.
//!
//! Each window is compared at a few known offsets: the shape's hints, and the last two others that
//! were used. These are cheap to code. The hash table is consulted only if none of them has a long
//! match, and its match must be longer by enough to pay for a new offset.

#![allow(unsafe_code)]

use core::cmp::Reverse;
use core::hint::select_unpredictable;
use core::ops::Range;
use std::vec::Vec;

use super::scratch;
use super::symbols::MIN_MATCH;
use crate::ErrorKind;
use crate::simd::{Isa, Kernel, Level};

/// Offsets at which the bytes are likely to repeat, the likeliest first. None is 0.
pub(super) type Hints = [usize; HINTS];
const HINTS: usize = 4;
/// The hints, and then the latest offsets from the table.
const OFFSETS: usize = HINTS + 2;

/// The bytes that one comparison covers.
const WINDOW: usize = 64;
const WORD: usize = size_of::<u64>();
/// The maximum hash table size. A larger table finds slightly more, but no longer fits the L1
/// cache.
const SLOTS: usize = 1 << 13;
/// A match at a known offset that starts within this many bytes is taken without searching those
/// bytes. That avoids an unpredictable branch, and favours known offsets. A larger value would miss
/// new offsets.
const FEW_LITERALS: usize = 4;
/// After a match this long, the table is not asked for a longer one.
const LONG_ENOUGH: usize = 16;
/// The extra cost in bytes of a new offset over a recent one.
const NEW_OFFSET: usize = 2;
/// The maximum number of incompressible bytes that are skipped without a search.
const MAX_SKIP: usize = 1024;
/// The longest match that the next one may absorb. The limit keeps parsing time linear.
const MAX_MERGE: usize = 2048;

#[derive(Clone, Copy)]
pub(super) struct Sequence {
    pub(super) literals: u32,
    pub(super) len: u32,
    pub(super) offset: u32,
}

/// The parser's working memory.
#[derive(Default)]
pub(super) struct Parser {
    table: Vec<u32>,
    sequences: Vec<Sequence>,
}

impl Parser {
    /// The sequences of `bytes`, which are at most a block. Literals may follow the last.
    pub(super) fn parse(&mut self, bytes: &[u8], hints: Hints) -> Result<&[Sequence], ErrorKind> {
        assert!(!hints.contains(&0) && u32::try_from(bytes.len()).is_ok());
        let Self { table, sequences } = self;
        let slots = (bytes.len() / 4).next_power_of_two().clamp(16, SLOTS);
        table.clear();
        sequences.clear();
        scratch::reserve(table, slots)?;
        scratch::reserve(sequences, bytes.len() / MIN_MATCH)?;
        table.resize(slots, 0);
        // Offsets in a short block are cheap, so shorter matches pay.
        match bytes.len() <= 16 << 10 {
            true => Level::best().run(Parse::<5> { bytes, hints, table, sequences }),
            false => Level::best().run(Parse::<6> { bytes, hints, table, sequences }),
        }
        Ok(sequences)
    }
}

/// The hash table is keyed on `HASHED` bytes.
struct Parse<'a, const HASHED: usize> {
    bytes: &'a [u8],
    hints: Hints,
    /// All zeros. Its length is a power of two, and at least 2.
    table: &'a mut [u32],
    sequences: &'a mut Vec<Sequence>,
}

impl<const HASHED: usize> Kernel for Parse<'_, HASHED> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) {
        let Self { bytes, hints, table, sequences } = self;
        let table = Table::<HASHED> { shift: u64::BITS - table.len().ilog2(), slots: table };
        let mut search = Search { scan: Scan { isa, bytes }, table, offsets: [1; OFFSETS] };
        let mut found = Parsed { sequences, start: 0, end: 0 };
        let (mut at, tail) = (1, bytes.len().saturating_sub(WINDOW));
        while at < tail {
            // A hint that would reach before the block's start is replaced by 1 until it is in
            // range.
            search.offsets[..HINTS].copy_from_slice(&hints.map(|it| if it <= at { it } else { 1 }));
            let stop = hints.into_iter().filter(|&hint| hint > at).fold(tail, usize::min);
            while at < stop {
                // SAFETY: `at` is at least 1 and before the tail. It has only grown since the
                // offsets were checked against it and the table's positions were stored.
                unsafe {
                    match search.match_at(at, found.end) {
                        Ok((place, offset)) => {
                            at = found.add(search.scan, place, offset, at > found.end)
                        }
                        Err(next) => at = next,
                    }
                }
            }
        }
        while at + WORD <= bytes.len() {
            // SAFETY: as above, and a word from `at` is in the block.
            let Some((end, offset)) = (unsafe { search.match_in_tail(at) }) else {
                at += 1;
                continue;
            };
            at = found.push(at - found.end, at, end, offset);
        }
    }
}

/// Compares a block's bytes with earlier ones.
#[derive(Clone, Copy)]
struct Scan<'a, I> {
    isa: I,
    bytes: &'a [u8],
}

impl<'a, I: Isa> Scan<'a, I> {
    /// # Safety
    ///
    /// `N` bytes from `at` are in the block.
    #[inline(always)]
    unsafe fn load<const N: usize>(self, at: usize) -> &'a [u8; N] {
        debug_assert!(self.bytes[at..].len() >= N);
        // SAFETY: as promised; bytes need no alignment.
        unsafe { &*self.bytes.as_ptr().add(at).cast() }
    }

    /// # Safety
    ///
    /// A word from `at` is in the block.
    #[inline(always)]
    unsafe fn word(self, at: usize) -> u64 {
        // SAFETY: as promised.
        u64::from_le_bytes(*unsafe { self.load(at) })
    }

    /// The bits in which the word at `at` differs from the one `offset` before it.
    ///
    /// # Safety
    ///
    /// A word from `at` is in the block, and `offset` is at most `at`.
    #[inline(always)]
    unsafe fn difference(self, at: usize, offset: usize) -> u64 {
        // SAFETY: as promised.
        unsafe { self.word(at) ^ self.word(at - offset) }
    }

    /// Bit `i` says that byte `at + i` is the same as the one `offset` before it.
    ///
    /// # Safety
    ///
    /// A window from `at` is in the block, and `offset` is at most `at`.
    #[inline(always)]
    unsafe fn mask(self, at: usize, offset: usize) -> u64 {
        // SAFETY: as promised.
        unsafe { self.isa.equal_mask(self.load(at), self.load(at - offset)) }
    }

    /// The end of the match at `at` with this `offset`, capped at `limit`.
    ///
    /// # Safety
    ///
    /// `offset` is at most `at`, and `limit` is at most the block's length.
    #[inline(always)]
    unsafe fn match_end(self, mut at: usize, offset: usize, limit: usize) -> usize {
        while at < limit && at + WINDOW <= self.bytes.len() {
            // SAFETY: as promised, and just checked.
            let mask = unsafe { self.mask(at, offset) };
            if mask != u64::MAX {
                return limit.min(at + mask.trailing_ones() as usize);
            }
            at += WINDOW;
        }
        (at..limit).find(|&at| self.bytes[at] != self.bytes[at - offset]).unwrap_or(limit)
    }
}

/// The latest position for each hash of `HASHED` bytes, or 0.
struct Table<'a, const HASHED: usize> {
    slots: &'a mut [u32],
    /// The shift that reduces a hash to a slot index.
    shift: u32,
}

impl<const HASHED: usize> Table<'_, HASHED> {
    /// Drops the bytes of a word that are not hashed.
    const UNHASHED_BITS: usize = 8 * (WORD - HASHED);

    #[inline(always)]
    fn slot(&mut self, word: u64) -> &mut u32 {
        let hash = (word << Self::UNHASHED_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &mut self.slots[(hash >> self.shift) as usize]
    }

    /// Records that `word` is at `at`, and returns the distance to the slot's previous position.
    #[inline(always)]
    fn swap(&mut self, word: u64, at: usize) -> usize {
        at - core::mem::replace(self.slot(word), at as u32) as usize
    }
}

struct Search<'a, I, const HASHED: usize> {
    scan: Scan<'a, I>,
    table: Table<'a, HASHED>,
    offsets: [usize; OFFSETS],
}

impl<I: Isa, const HASHED: usize> Search<'_, I, HASHED> {
    /// The range and offset of the best match that starts at `at` or a few bytes later. If there is
    /// none, the error is the next position to try. Pending literals start at `anchor`.
    ///
    /// # Safety
    ///
    /// A window from `at` is in the block. No offset exceeds `at`, and the table's positions are
    /// before it.
    #[inline(always)]
    unsafe fn match_at(
        &mut self,
        at: usize,
        anchor: usize,
    ) -> Result<(Range<usize>, usize), usize> {
        let scan = self.scan;
        // SAFETY: as promised.
        let new = self.table.swap(unsafe { scan.word(at) }, at);
        // Bit `i` of `starts` says that some offset has a match from `at + i`.
        let (mut masks, mut starts) = ([0; OFFSETS], 0);
        for (mask, &offset) in masks.iter_mut().zip(&self.offsets) {
            // SAFETY: as promised.
            *mask = unsafe { scan.mask(at, offset) };
            let pairs = *mask & *mask >> 1;
            starts |= pairs & pairs >> 2;
        }
        let first = starts.trailing_zeros() as usize;
        let mut skip = select_unpredictable(first <= FEW_LITERALS, first, 0);
        // Taking the maximum picks the longest match, and breaks ties by the likeliest offset.
        let mut best = 0;
        for (rank, mask) in masks.iter().enumerate() {
            let len = (mask >> skip).trailing_ones() as usize;
            best = scan.isa.keep_scalar(best.max(len << 8 | (OFFSETS - 1 - rank)));
        }
        let (mut end, mut offset) = (skip + (best >> 8), self.offsets[OFFSETS - 1 - best % 256]);

        let needed = HASHED.max(end - skip + NEW_OFFSET + 1);
        let last_word = needed.saturating_sub(WORD);
        if end < LONG_ENOUGH
            // SAFETY: the word ends well within the window, and `new` is at most `at`.
            && unsafe { scan.difference(at + last_word, new) } << (8 * (last_word + WORD - needed))
                == 0
        {
            // SAFETY: as promised.
            let new_end = unsafe { scan.mask(at, new) }.trailing_ones() as usize;
            let [.., latest, older] = &mut self.offsets;
            (skip, end, offset, *latest, *older) = select_unpredictable(
                new_end >= needed,
                (0, new_end, new, new, *latest),
                (skip, end, offset, *latest, *older),
            );
        }
        // SAFETY: as promised.
        let end = unsafe {
            match end {
                ..MIN_MATCH => return Err(self.pass_literals(at, anchor, starts)),
                WINDOW => scan.match_end(at + WINDOW, offset, scan.bytes.len()),
                _ => at + end,
            }
        };
        Ok((at + skip..end, offset))
    }

    /// The next position after `at` where `starts` or the table shows a match, or else where to
    /// resume searching. The step grows with the run of literals, so incompressible data is skipped
    /// quickly.
    ///
    /// # Safety
    ///
    /// A window from `at` is in the block, and none of the table's places is after `at`.
    #[inline(always)]
    unsafe fn pass_literals(&mut self, at: usize, anchor: usize, starts: u64) -> usize {
        let end = at + (starts.trailing_zeros() as usize).min(WINDOW - WORD);
        let (mut place, step) = (at + 1, 1 + (at - anchor) / 32);
        while place < end {
            // SAFETY: a word from before `end` is within the window.
            let word = unsafe { self.scan.word(place) };
            let slot = self.table.slot(word);
            // SAFETY: the slot's place is before this one.
            if (unsafe { self.scan.word(*slot as usize) } ^ word) << Table::<HASHED>::UNHASHED_BITS
                == 0
            {
                return place;
            }
            (*slot, place) = (place as u32, place + step);
        }
        end + select_unpredictable(starts == 0, ((end - anchor) / 512 * 32).min(MAX_SKIP), 0)
    }

    /// [`match_at`](Self::match_at), for where a window does not fit.
    ///
    /// # Safety
    ///
    /// A word from `at` is in the block. No offset exceeds `at`, and the table's positions are
    /// before it.
    #[inline(always)]
    unsafe fn match_in_tail(&mut self, at: usize) -> Option<(usize, usize)> {
        let (scan, mut best) = (self.scan, None);
        // SAFETY: as promised.
        unsafe {
            let new = self.table.swap(scan.word(at), at);
            for offset in self.offsets.into_iter().chain([new]) {
                if scan.difference(at, offset) as u32 == 0 {
                    let end = scan.match_end(at + MIN_MATCH, offset, scan.bytes.len());
                    best = best.max(Some((end, Reverse(offset))));
                }
            }
        }
        best.map(|(end, Reverse(offset))| (end, offset))
    }
}

/// The sequences so far, and where the last one's match lies.
struct Parsed<'a> {
    sequences: &'a mut Vec<Sequence>,
    start: usize,
    end: usize,
}

impl Parsed<'_> {
    /// Adds a match and returns its end. The match is first extended backwards over skipped
    /// literals, and absorbs the previous match if it covers all of that.
    ///
    /// # Safety
    ///
    /// A word from `start` is in the block, and `offset` is at most `start`.
    #[inline(always)]
    unsafe fn add(
        &mut self,
        scan: Scan<'_, impl Isa>,
        Range { mut start, end }: Range<usize>,
        offset: usize,
        is_after_literals: bool,
    ) -> usize {
        while is_after_literals && start >= offset + WORD {
            // SAFETY: just checked.
            let same =
                unsafe { scan.difference(start - WORD, offset) }.leading_zeros() as usize / 8;
            let taken = same.min(start - self.end);
            start -= taken;
            if taken < WORD {
                break;
            }
        }
        let mut literals = start - self.end;
        if self.start >= offset
            // SAFETY: the last match starts before this one, and at `offset` or later.
            && (unsafe { scan.difference(self.start, offset) } == 0)
                & (literals == 0)
                & (start - self.start <= MAX_MERGE)
            // SAFETY: the same.
            && unsafe { scan.match_end(self.start, offset, start) } == start
            && let Some(last) = self.sequences.pop()
        {
            (start, literals) = (self.start, last.literals as usize);
        }
        self.push(literals, start, end, offset)
    }

    #[inline(always)]
    fn push(&mut self, literals: usize, start: usize, end: usize, offset: usize) -> usize {
        let (literals, len, offset) = (literals as u32, (end - start) as u32, offset as u32);
        self.sequences.push(Sequence { literals, len, offset });
        (self.start, self.end) = (start, end);
        end
    }
}
