//! The shape-aware LZ4 encoder.
//!
//! A window of 64 bytes is compared with the bytes at each of a few offsets, which gives one bit
//! mask per offset, and the offset that runs longest is taken. If several fill the window, the
//! likeliest is followed to its end.
//!
//! Where none fills it, one more offset is tried, from a small table of the places where earlier
//! matches ended. Those are the edges of whatever moves, so it finds a sprite wherever it goes.

#![allow(unsafe_code)]

use core::hint::select_unpredictable;

use super::geometry::OFFSETS;
use super::source::{Source, WINDOW};
use crate::lz4::MIN_MATCH;
use crate::lz4::sequences::{LAST_LITERALS, NO_MATCH_ZONE, SequenceWriter};
use crate::simd::{Isa, Kernel, prefetch};

/// Slots in the table, of two bytes each.
const TABLE: usize = 2048;
/// The bytes at the end of a block in which no comparison of windows starts.
const TAIL: usize = 2 * WINDOW + NO_MATCH_ZONE;
/// A shorter match saves a byte or two, and costs as much time as a long one.
pub(super) const SHORTEST: usize = 6;
/// How far ahead of a long match the cache is asked for bytes.
const PREFETCH: usize = 1024;

/// Encodes a block, and returns its length if it fits the output. No offset is 0.
pub(super) struct Encode<'a, S, const VARINTS: bool> {
    pub(super) source: S,
    pub(super) offsets: [u16; OFFSETS],
    pub(super) output: &'a mut [u8],
}

impl<S: Source, const VARINTS: bool> Kernel for Encode<'_, S, VARINTS> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) -> Option<usize> {
        let Self { source, offsets, output } = self;
        let scan = Scan { isa, source, tail: source.len().saturating_sub(TAIL) };
        let mut writer = SequenceWriter::<VARINTS>::new(output);
        // The low 16 bits of positions: their differences are offsets, and always in reach.
        let mut table = [0u16; TABLE];
        let (mut anchor, mut at) = (0, 1);
        while at < scan.tail {
            // An offset that reaches before the block is stood in for until it no longer does.
            let near =
                offsets.map(|offset| if usize::from(offset) <= at { offset.into() } else { 1 });
            let stop = offsets.into_iter().map(usize::from).filter(|&offset| offset > at);
            let stop = stop.fold(scan.tail, usize::min);
            while at < stop {
                // SAFETY: `at` is at least 1 and before the tail, and has only grown since `near`
                // was held to it.
                let Some((start, best)) = (unsafe { scan.next_match(at, &near, &mut table) })
                else {
                    at += WINDOW - (SHORTEST - 1);
                    continue;
                };
                let mut end = start + best.len();
                if end == at + WINDOW {
                    // SAFETY: the offset is at most `at`, which is a window before `end`.
                    end = unsafe { scan.extend(end, best.offset()) };
                }
                // SAFETY: `anchor` is at most `at`, and so more than 16 bytes before the end.
                let literals = unsafe { source.load_unchecked(anchor) };
                if !writer.short(&literals, start - anchor, best.offset() as u16, end - start) {
                    write_sequence(&mut writer, source, anchor, start..end, best.offset())?;
                }
                (anchor, at) = (end, end);
            }
        }
        while at + NO_MATCH_ZONE < source.len() {
            let in_reach = offsets.into_iter().map(usize::from).filter(|&offset| offset <= at);
            match in_reach.map(|offset| (match_end(source, at, offset), offset)).max() {
                Some((end, offset)) if end - at >= MIN_MATCH => {
                    write_sequence(&mut writer, source, anchor, at..end, offset)?;
                    (anchor, at) = (end, end);
                }
                _ => at += 1,
            }
        }
        source.copy(anchor, writer.literals(source.len() - anchor, 0)?);
        Some(writer.len())
    }
}

/// A match within one window. The longer is greater, and then the one of the likelier offset.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate(usize);

impl Candidate {
    #[inline(always)]
    fn new(mask: u64, likelihood: usize, offset: usize) -> Self {
        Self((mask.trailing_ones() as usize) << 24 | likelihood << 16 | offset)
    }

    /// The best of `self` and the runs that start at bit `skip` of `masks`.
    #[inline(always)]
    fn best(
        mut self,
        isa: impl Isa,
        masks: &[u64; OFFSETS],
        skip: usize,
        offsets: &[usize; OFFSETS],
    ) -> Self {
        for k in 0..OFFSETS {
            self.0 =
                isa.keep_scalar(self.0.max(Self::new(masks[k] >> skip, OFFSETS - k, offsets[k]).0));
        }
        self
    }

    #[inline(always)]
    fn len(self) -> usize {
        self.0 >> 24
    }

    #[inline(always)]
    fn offset(self) -> usize {
        self.0 & 0xffff
    }
}

#[derive(Clone, Copy)]
struct Scan<I, S> {
    isa: I,
    source: S,
    /// Where the last [`TAIL`] bytes start.
    tail: usize,
}

impl<I: Isa, S: Source> Scan<I, S> {
    /// Bit `i` says that byte `at + i` is the same as the one `offset` before it.
    ///
    /// # Safety
    ///
    /// `offset` is at most `at`, and a window from `at` is in the block.
    #[inline(always)]
    unsafe fn mask(self, at: usize, offset: usize) -> u64 {
        // SAFETY: as promised.
        let (here, there) =
            unsafe { (self.source.load_unchecked(at), self.source.load_unchecked(at - offset)) };
        self.isa.equal_mask(&here, &there)
    }

    /// The first match in the window at `at`, and where it starts. Its offset is at most `at`.
    ///
    /// # Safety
    ///
    /// `at` is at least 1 and before the tail, and no offset is greater.
    #[inline(always)]
    unsafe fn next_match(
        self,
        at: usize,
        offsets: &[usize; OFFSETS],
        table: &mut [u16; TABLE],
    ) -> Option<(usize, Candidate)> {
        let mut masks = [0; OFFSETS];
        for k in 0..OFFSETS {
            // SAFETY: as promised.
            masks[k] = unsafe { self.mask(at, offsets[k]) };
        }
        // SAFETY: the tail is longer than a word.
        let word = u64::from_le_bytes(unsafe { self.source.load_unchecked(at) });
        let slot = &mut table[(word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize % TABLE];
        let seen = usize::from((at as u16).wrapping_sub(core::mem::replace(slot, at as u16)));

        let best = Candidate(0).best(self.isa, &masks, 0, offsets);
        if best.len() == WINDOW {
            return Some((at, best));
        }
        let seen = select_unpredictable(seen.wrapping_sub(1) < at, seen, 1);
        // SAFETY: `seen` has just been held to `at`.
        let seen_mask = unsafe { self.mask(at, seen) };
        let best = best.max(Candidate::new(seen_mask, 0, seen));
        if best.len() >= SHORTEST {
            return Some((at, best));
        }
        let mut skip = run_starts(seen_mask).trailing_zeros() as usize;
        for mask in masks {
            skip = self.isa.keep_scalar(skip.min(run_starts(mask).trailing_zeros() as usize));
        }
        (skip < WINDOW).then(|| {
            (
                at + skip,
                Candidate::new(seen_mask >> skip, 0, seen).best(self.isa, &masks, skip, offsets),
            )
        })
    }

    /// The end of a match that is known to hold up to `known`.
    ///
    /// # Safety
    ///
    /// `offset` is at most `known` less a window.
    #[inline(always)]
    unsafe fn extend(self, known: usize, offset: usize) -> usize {
        let bytes = self.source.unfiltered().as_ptr();
        // Back to the start of a cache line, so that one load of each pair is aligned.
        let mut at = known - (bytes.addr() + known) % WINDOW;
        // What lies before `known` may be the literals before the match.
        let mut passed = (1 << (known - at)) - 1;
        // Only a match that has come this far is worth looking back over for zeros.
        let mut long = known + offset.max(PREFETCH);
        while at < self.tail {
            if let Some(distance) = self.source.distance()
                && at >= long
            {
                (at, long) = (self.pass_zeros(at, offset, distance), usize::MAX);
                continue;
            }
            prefetch(bytes.wrapping_add(at + PREFETCH));
            prefetch(bytes.wrapping_add(at + PREFETCH + WINDOW));
            // SAFETY: `at` is within a window of `known` or after it, and the tail has two windows.
            let (first, second) =
                unsafe { (self.mask(at, offset), self.mask(at + WINDOW, offset)) };
            let first = first | core::mem::take(&mut passed);
            if first & second != u64::MAX {
                let (one, two) = (first.trailing_ones(), WINDOW as u32 + second.trailing_ones());
                return at + select_unpredictable(first == u64::MAX, two, one) as usize;
            }
            at += 2 * WINDOW;
        }
        match_end(self.source, at.max(known), offset)
    }

    /// Takes a match at `offset` on from `at`, over bytes that the delta filter makes zeros.
    ///
    /// Zeros match zeros. So if there are only zeros from `offset` back, it is enough to find where
    /// they end, which takes half the loads.
    #[inline(always)]
    fn pass_zeros(self, at: usize, offset: usize, distance: usize) -> usize {
        let plain = Scan { isa: self.isa, source: self.source.unfiltered(), tail: self.tail };
        let from = at.checked_sub(offset.next_multiple_of(WINDOW));
        let Some(mut end) = from.filter(|&from| from >= distance) else { return at };
        while end < self.tail {
            prefetch(plain.source.as_ptr().wrapping_add(end + PREFETCH));
            prefetch(plain.source.as_ptr().wrapping_add(end + PREFETCH + WINDOW));
            // SAFETY: `end` is at least `distance`, and the tail has two windows.
            let same = unsafe { plain.mask(end, distance) & plain.mask(end + WINDOW, distance) };
            if same != u64::MAX {
                break;
            }
            end += 2 * WINDOW;
        }
        end.max(at)
    }
}

/// Bit `i` says that [`SHORTEST`] bits of `mask` are set from bit `i` on.
#[inline(always)]
pub(super) fn run_starts(mask: u64) -> u64 {
    let pairs = mask & mask >> 1;
    pairs & pairs >> 2 & pairs >> (SHORTEST - 2)
}

/// The end of the match at `at`, in the tail of the block.
#[inline(always)]
fn match_end(source: impl Source, mut at: usize, offset: usize) -> usize {
    let limit = source.len() - LAST_LITERALS;
    while at + 8 <= limit && source.load::<8>(at) == source.load(at - offset) {
        at += 8;
    }
    while at < limit && source.load::<1>(at) == source.load(at - offset) {
        at += 1;
    }
    at
}

#[inline(always)]
fn write_sequence<const VARINTS: bool>(
    writer: &mut SequenceWriter<'_, VARINTS>,
    source: impl Source,
    anchor: usize,
    matched: core::ops::Range<usize>,
    offset: usize,
) -> Option<()> {
    source.copy(anchor, writer.literals(matched.start - anchor, matched.len())?);
    writer.end(offset as u16, matched.len())
}
