//! What both LZ4 encoders do with a block: compare a window of it with the bytes at several offsets,
//! follow a match to its end, and write a sequence.

#![allow(unsafe_code)]

use core::hint::select_unpredictable;

use super::source::Source;
use crate::lz4::sequences::{LAST_LITERALS, NO_MATCH_ZONE, SequenceWriter};
use crate::simd::{Isa, prefetch};

/// The bytes that are compared at every offset.
pub(super) const WINDOW: usize = 32;
/// A shorter match at one of the shape's offsets saves a byte or two, and costs as much time as a
/// long one.
pub(super) const MIN_SHAPED: usize = 6;
/// The number of positions in a window where such a match can start.
pub(super) const STARTS: usize = WINDOW - (MIN_SHAPED - 1);
/// The bytes that one step along a match covers, and half of that.
const STRIDE: usize = 128;
const HALF: usize = STRIDE / 2;
/// The bytes at the end of a block in which no such step starts.
const TAIL: usize = STRIDE + NO_MATCH_ZONE;
/// The prefetch distance within a long match.
const PREFETCH: usize = 1024;

/// The bytes from `start` to `end` are the same as those `offset` before them.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) offset: usize,
}

/// One window's bytes, compared at `N` offsets. Bit `i` of a mask says that byte `i` is the same.
pub(super) struct Masks<const N: usize>([u64; N]);

impl<const N: usize> Masks<N> {
    /// Bit `i` says that [`MIN_SHAPED`] bytes from byte `i` on are the same at some offset.
    #[inline(always)]
    pub(super) fn starts(&self, isa: impl Isa) -> u32 {
        let mut starts = 0;
        for pair in self.0.chunks(2) {
            let both = pair[0] | pair.get(1).map_or(0, |mask| mask << WINDOW);
            let twos = both & both >> 1;
            let sixes = twos & twos >> 2 & twos >> (MIN_SHAPED - 2);
            starts |= usize::try_from(sixes).map_or(sixes, |sixes| isa.keep_scalar(sixes) as u64);
        }
        // The last bits of a pair's first mask run on into its second.
        (starts | starts >> WINDOW) as u32 & ((1 << STARTS) - 1)
    }

    /// The length of the match from `skip` at offset number `which`.
    #[inline(always)]
    pub(super) fn run(&self, which: usize, skip: usize) -> usize {
        (self.0[which] >> skip).trailing_ones() as usize
    }

    /// The longest such match and its offset. The first offset wins a tie.
    #[inline(always)]
    pub(super) fn longest(
        &self,
        isa: impl Isa,
        skip: usize,
        offsets: &[usize; N],
    ) -> (usize, usize) {
        const { assert!(N == 6 || N == 7) };
        let key = |which: usize| self.run(which, skip) << 24 | (N - which) << 16 | offsets[which];
        let max = |a: usize, b: usize| isa.keep_scalar(a.max(b));
        // Reduce as a tree, because the next window waits on the result. The last offset is known
        // last, so it comes in last.
        let first = max(max(key(0), key(1)), max(key(2), key(3)));
        let best = max(max(first, if N == 7 { max(key(4), key(5)) } else { key(4) }), key(N - 1));
        (best >> 24, best & 0xffff)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Scan<I, S> {
    pub(super) isa: I,
    pub(super) source: S,
    /// Where the last [`TAIL`] bytes start.
    pub(super) tail: usize,
}

impl<I: Isa, S: Source> Scan<I, S> {
    #[inline(always)]
    pub(super) fn new(isa: I, source: S) -> Self {
        Self { isa, source, tail: source.len().saturating_sub(TAIL) }
    }

    /// Where a block's last match must end.
    #[inline(always)]
    pub(super) fn last_end(self) -> usize {
        self.source.len().saturating_sub(LAST_LITERALS)
    }

    /// Compares the window at `at`.
    ///
    /// # Safety
    ///
    /// The window is in the block, and no offset is over `at`.
    #[inline(always)]
    pub(super) unsafe fn masks<const N: usize>(self, at: usize, offsets: &[usize; N]) -> Masks<N> {
        let mut masks = [0; N];
        // SAFETY: as promised.
        unsafe {
            let here = self.source.load_unchecked(at);
            for which in 0..N {
                let there = self.source.load_back(at, offsets[which]);
                masks[which] = self.isa.equal_mask_32(&here, &there).into();
            }
        }
        Masks(masks)
    }

    /// How many of the 64 bytes from `at` on are the same as those `offset` before.
    ///
    /// # Safety
    ///
    /// They are in the block, and `offset` is at most `at`.
    #[inline(always)]
    pub(super) unsafe fn run_of_64(self, at: usize, offset: usize) -> usize {
        // SAFETY: as promised.
        let (here, there) =
            unsafe { (self.source.load_unchecked(at), self.source.load_back(at, offset)) };
        self.isa.equal_mask(&here, &there).trailing_ones() as usize
    }

    /// Extends a match that covers the window before `known`, and returns its end, capped at
    /// `limit`.
    ///
    /// # Safety
    ///
    /// `offset` is at most `known` less a window.
    #[inline(always)]
    pub(super) unsafe fn extend(self, known: usize, offset: usize, limit: usize) -> usize {
        let bytes = self.source.unfiltered().as_ptr();
        // Step back a little, so that one load of each pair is aligned.
        let mut at = known - (bytes.addr() + known) % WINDOW;
        // Checking for a run of zeros pays only once the match is this long.
        let (mut long, stop) = (known + offset.max(PREFETCH), limit.min(self.tail));
        while at < stop {
            if let Some(distance) = self.source.distance()
                && at >= long
            {
                (at, long) = (self.pass_zeros(at, offset, distance, stop), usize::MAX);
                continue;
            }
            prefetch(bytes.wrapping_add(at + PREFETCH));
            prefetch(bytes.wrapping_add(at + PREFETCH + HALF));
            // SAFETY: `at` is within a window of `known` or after it, and the tail has a stride.
            let load = |at: usize| unsafe {
                [self.source.load_unchecked(at), self.source.load_unchecked(at + HALF)]
            };
            let (here, there) = (load(at), load(at - offset));
            if !self.isa.all_equal(&here, &there) {
                let [one, two] = [
                    self.isa.equal_mask(&here[0], &there[0]).trailing_ones() as usize,
                    self.isa.equal_mask(&here[1], &there[1]).trailing_ones() as usize,
                ];
                return limit.min(at + select_unpredictable(one == HALF, HALF + two, one));
            }
            at += STRIDE;
        }
        extend_in_tail(self.source, at.max(known).min(limit), offset, limit)
    }

    /// Extends a match at `offset` from `at`, over bytes that the delta filter turns into zeros.
    ///
    /// Zeros match zeros. So if there are only zeros from `offset` back, it is enough to find where
    /// they end, which takes half the loads.
    #[inline(always)]
    fn pass_zeros(self, at: usize, offset: usize, distance: usize, stop: usize) -> usize {
        let plain = self.source.unfiltered();
        let from = at.checked_sub(offset.next_multiple_of(WINDOW));
        let Some(mut end) = from.filter(|&from| from >= distance) else { return at };
        while end < stop.min(self.tail) {
            prefetch(plain.as_ptr().wrapping_add(end + PREFETCH));
            prefetch(plain.as_ptr().wrapping_add(end + PREFETCH + HALF));
            // SAFETY: `end` is at least `distance`, and the tail has a stride.
            let load = |at| unsafe { [plain.load_unchecked(at), plain.load_unchecked(at + HALF)] };
            if !self.isa.all_equal(&load(end), &load(end - distance)) {
                break;
            }
            end += STRIDE;
        }
        end.max(at)
    }

    /// Writes the literals from `anchor` on, and then `found`. `None` if the output is full.
    #[inline(always)]
    pub(super) fn write(
        self,
        writer: &mut SequenceWriter<'_>,
        anchor: usize,
        found: Match,
    ) -> Option<()> {
        let (count, offset, len) =
            (found.start - anchor, found.offset as u16, found.end - found.start);
        // SAFETY: it is called only if `anchor` is before the tail, which is longer than that.
        let literals = || unsafe { self.source.load_unchecked(anchor) };
        if anchor < self.tail && writer.short(literals, count, offset, len) {
            return Some(());
        }
        writer.lend(move |writer| write_any(self.source, writer, anchor, found))
    }
}

// The functions below gain nothing from vectors, so all instruction sets share one copy of each.

/// [`Source::extend_by_words`], for where the block has no room for vectors.
#[cold]
#[inline(never)]
pub(super) fn extend_in_tail(source: impl Source, at: usize, offset: usize, limit: usize) -> usize {
    source.extend_by_words(at, offset, limit)
}

/// [`Scan::write`], for any lengths and any room.
#[cold]
#[inline(never)]
pub(super) fn write_any(
    source: impl Source,
    writer: &mut SequenceWriter<'_>,
    anchor: usize,
    Match { start, end, offset }: Match,
) -> Option<()> {
    source.copy(anchor, writer.literals(start - anchor, end - start)?);
    writer.end(offset as u16, end - start)
}

/// Writes the literals from `anchor` to the end of the block, and returns the length of all that
/// `writer` has written. `None` if the output is full.
#[inline(never)]
pub(super) fn finish(
    source: impl Source,
    mut writer: SequenceWriter<'_>,
    anchor: usize,
) -> Option<usize> {
    source.copy(anchor, writer.literals(source.len() - anchor, 0)?);
    Some(writer.len())
}
