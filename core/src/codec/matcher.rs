//! The fast LZ4 encoder, for frames that mostly repeat the previous frame.
//!
//! Each window is compared at a few offsets, giving one bit mask per offset. The first run of equal
//! bytes is taken, at the offset where it is longest. Two offsets are tried besides the shape's:
//!
//! - one from a small hash table of the positions where earlier matches ended. Those are the edges
//!   of moving objects, so it finds a sprite wherever it goes;
//! - the last such offset that won, which suits the sprite's next line, or a scrolling scene. While
//!   windows have no match, it is replaced by the offset of each earlier frame in turn.
//!
//! Each match starts where the last one ended, so the search is one long chain of dependent loads.
//! To hide that latency, the two halves of a block are interleaved, with few branches.

#![allow(unsafe_code)]

use core::hint::select_unpredictable;

use super::geometry::{Geometry, OFFSETS};
use super::scan::{Match, STARTS, Scan, WINDOW, extend_in_tail, finish, write_any};
use super::source::Source;
use crate::lz4::sequences::{Lengths, NO_MATCH_ZONE, SequenceWriter};
use crate::lz4::{MAX_OFFSET, MIN_MATCH};
use crate::simd::{Isa, Kernel};

/// The low 16 bits of positions: their differences are offsets, and always in reach.
type Table = [u16; 1024];

// The indices of the two extra offsets, which follow the shape's.
const RECENT: usize = OFFSETS;
const SEEN: usize = OFFSETS + 1;

/// Encodes a block, if each half of it fits half of the output.
pub(super) struct Encode<'a, S> {
    pub(super) source: S,
    pub(super) geometry: &'a Geometry,
    pub(super) lengths: Lengths,
    pub(super) output: &'a mut [u8],
}

/// An encoded block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Encoded {
    pub(super) len: usize,
    /// How many of those bytes come from windows with no match, where a hash table might find more.
    pub(super) unexplained: usize,
}

impl<S: Source> Kernel for Encode<'_, S> {
    type Output = Option<Encoded>;

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) -> Option<Encoded> {
        let Self { source, geometry, lengths, output } = self;
        let (scan, half) = (Scan::new(isa, source), output.len() / 2);
        let (front, back) = output.split_at_mut(half);
        let (table, other_table) = (&mut [0; _], &mut [0; _]);
        // Split before the middle, because the first frame has nothing to match and so takes
        // longer.
        let middle = source.len() / 16 * 7 + 1;
        let no_room = SequenceWriter::new(&mut [], lengths);
        let second = Lane::new(middle, scan.tail, scan.last_end(), no_room);

        // The second half's first match becomes the first half's last, so that no run of literals
        // is split. The lane has no output yet, so it stops at that match.
        let Err((mut second, joint)) = second.run_alone(scan, other_table, geometry) else {
            return None;
        };
        let [front, back] = [front, back].map(|output| SequenceWriter::new(output, lengths));
        (second.anchor, second.at, second.writer) = (joint.end, joint.end, back);
        let mut first = Lane::new(1, joint.start.saturating_sub(WINDOW), joint.start, front);
        first.anchor = 0;

        while first.reach(geometry) && second.reach(geometry) {
            while first.at < first.stop && second.at < second.stop {
                // SAFETY: just checked.
                let found = unsafe { [first.find(scan, table), second.find(scan, other_table)] };
                first.take(scan, found[0], geometry).ok()?;
                second.take(scan, found[1], geometry).ok()?;
            }
        }
        let mut first = first.run_alone(scan, table, geometry).ok()?;
        let second = second.run_alone(scan, other_table, geometry).ok()?;
        write_any(source, &mut first.writer, first.anchor, joint)?;

        let unexplained = first.unexplained + second.unexplained;
        let (front_len, back_len) = (first.writer.len(), second.finish(source, geometry)?);
        output.copy_within(half..half + back_len, front_len);
        Some(Encoded { len: front_len + back_len, unexplained })
    }
}

/// The encoding of one part of a block.
struct Lane<'a> {
    /// The start of the pending literals.
    anchor: usize,
    /// The next window. It is at least 1.
    at: usize,
    /// Every offset is in `1..=at`.
    offsets: [usize; SEEN + 1],
    /// The position where the next of the shape's offsets becomes usable, or else `last_window`.
    stop: usize,
    /// Windows start before this, which is no later than the block's tail.
    last_window: usize,
    /// Matches end here at the latest.
    last_end: usize,
    /// The offset of the earlier frame that was tried last.
    earlier_frame: usize,
    unexplained: usize,
    writer: SequenceWriter<'a>,
}

/// The first match in a window, followed for up to 64 bytes beyond it.
#[derive(Clone, Copy)]
struct WindowMatch {
    /// Where it starts in the window, or [`WINDOW`] if there is none.
    skip: usize,
    end: usize,
    offset: usize,
    goes_on: bool,
}

impl<'a> Lane<'a> {
    #[inline(always)]
    fn new(at: usize, last_window: usize, last_end: usize, writer: SequenceWriter<'a>) -> Self {
        Self {
            anchor: at,
            at,
            offsets: [1; _],
            stop: 0,
            last_window,
            last_end,
            earlier_frame: 0,
            unexplained: 0,
            writer,
        }
    }

    /// Enables the offsets that are now within the block. Returns whether any window remains.
    #[inline(always)]
    fn reach(&mut self, geometry: &Geometry) -> bool {
        self.stop = self.last_window;
        for which in 0..OFFSETS {
            match usize::from(geometry.offsets[which]) {
                offset if offset <= self.at => self.offsets[which] = offset,
                offset => self.stop = self.stop.min(offset),
            }
        }
        self.at < self.stop
    }

    /// Looks at the next window, with no branch.
    ///
    /// # Safety
    ///
    /// `at` is before `stop`.
    #[inline(always)]
    unsafe fn find(&mut self, scan: Scan<impl Isa, impl Source>, table: &mut Table) -> WindowMatch {
        let at = self.at;
        // SAFETY: `at` is before the tail, which is longer than a word.
        let word = u64::from_le_bytes(unsafe { scan.source.load_unchecked(at) });
        let slot = &mut table[(word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize];
        let seen = usize::from((at as u16).wrapping_sub(core::mem::replace(slot, at as u16)));
        self.offsets[SEEN] = select_unpredictable(seen.wrapping_sub(1) < at, seen, 1);

        // SAFETY: the tail is longer than a window, and no offset is over `at`.
        let masks = unsafe { scan.masks(at, &self.offsets) };
        let skip = masks.starts(scan.isa).trailing_zeros() as usize;
        let (len, offset) = masks.longest(scan.isa, skip, &self.offsets);
        // SAFETY: this is at most a window after `at`, and the tail has that and 64 bytes more.
        let more = unsafe { scan.run_of_64(at + skip + len, offset) };
        WindowMatch { skip, end: at + skip + len + more, offset, goes_on: more == 64 }
    }

    /// Extends a match to its end, or moves to the next window if there was none.
    #[inline(always)]
    fn follow(
        &mut self,
        scan: Scan<impl Isa, impl Source>,
        found: WindowMatch,
        geometry: &Geometry,
    ) -> Option<Match> {
        let WindowMatch { skip, end, offset, goes_on } = found;
        if skip == WINDOW {
            self.pass(geometry.frame);
            return None;
        }
        let end = match goes_on {
            // SAFETY: `offset` is at most `at`, which is over 64 bytes before `end`.
            true => unsafe { scan.extend(end, offset, self.last_end) },
            false => end.min(self.last_end),
        };
        let recent = &mut self.offsets;
        recent[RECENT] = select_unpredictable(offset == recent[SEEN], offset, recent[RECENT]);
        Some(Match { start: self.at + skip, end, offset })
    }

    #[inline(always)]
    fn pass(&mut self, frame: usize) {
        self.unexplained += STARTS;
        self.at += STARTS;
        let in_reach = |offset: &usize| (1..=self.at.min(MAX_OFFSET)).contains(offset);
        let next = [self.earlier_frame + frame, 2 * frame].into_iter().find(in_reach);
        if let Some(offset) = next {
            (self.earlier_frame, self.offsets[RECENT]) = (offset, offset);
        }
    }

    /// Extends and writes a match. If the output is full, the error is that match.
    #[inline(always)]
    fn take(
        &mut self,
        scan: Scan<impl Isa, impl Source>,
        found: WindowMatch,
        geometry: &Geometry,
    ) -> Result<(), Match> {
        if let Some(found) = self.follow(scan, found, geometry) {
            scan.write(&mut self.writer, self.anchor, found).ok_or(found)?;
            (self.anchor, self.at) = (found.end, found.end);
        }
        Ok(())
    }

    /// Encodes all its windows, or stops at the first match that does not fit the output.
    #[inline(always)]
    #[allow(clippy::result_large_err, reason = "it is called three times a block")]
    fn run_alone(
        mut self,
        scan: Scan<impl Isa, impl Source>,
        table: &mut Table,
        geometry: &Geometry,
    ) -> Result<Self, (Self, Match)> {
        scan.isa.call(
            #[inline(always)]
            move || {
                while self.reach(geometry) {
                    while self.at < self.stop {
                        // SAFETY: just checked.
                        let found = unsafe { self.find(scan, table) };
                        if let Err(found) = self.take(scan, found, geometry) {
                            return Err((self, found));
                        }
                    }
                }
                Ok(self)
            },
        )
    }

    /// Encodes the tail of the block, and returns the length of all that the lane wrote.
    #[inline(never)]
    fn finish(mut self, source: impl Source, geometry: &Geometry) -> Option<usize> {
        while self.at + NO_MATCH_ZONE < source.len() {
            let mut found = Match { start: self.at, end: self.at, offset: 0 };
            for offset in geometry.offsets.map(usize::from).into_iter().filter(|&it| it <= self.at)
            {
                let end = extend_in_tail(source, self.at, offset, self.last_end);
                found = if end > found.end { Match { end, offset, ..found } } else { found };
            }
            if found.end - found.start < MIN_MATCH {
                self.at += 1;
                continue;
            }
            write_any(source, &mut self.writer, self.anchor, found)?;
            (self.anchor, self.at) = (found.end, found.end);
        }
        finish(source, self.writer, self.anchor)
    }
}
