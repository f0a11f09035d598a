//! Writes the sequences of a block: literals, then a match.

use core::hint::select_unpredictable;

use super::MIN_MATCH;
use crate::wire::Sink;

/// A token and an offset.
pub(crate) const SEQUENCE_BYTES: usize = 3;
/// A block ends with at least this many literals.
pub(crate) const LAST_LITERALS: usize = 5;
/// No match starts in this many bytes at the end of a block.
pub(crate) const NO_MATCH_ZONE: usize = 11;

/// The most literals of a [`short`](SequenceWriter::short) sequence.
pub(crate) const SHORT_LITERALS: usize = 32;
/// The length of its match takes at most 32 bytes as LZ4's, and 2 as a varint.
const SHORT_MATCH: usize = 8000;

/// How a length that its token cannot hold is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lengths {
    Lz4,
    /// As the delta filter has them. The result is not LZ4.
    Varints,
}

/// Each method returns `None` when the output is full.
pub(crate) struct SequenceWriter<'a> {
    /// What is left of the output.
    room: &'a mut [u8],
    capacity: usize,
    /// A field and not a type parameter: the branch on it is always predicted, and a copy of every
    /// encoder for each kind is slow to compile.
    lengths: Lengths,
}

impl<'a> SequenceWriter<'a> {
    #[inline(always)]
    pub(crate) fn new(output: &'a mut [u8], lengths: Lengths) -> Self {
        Self { capacity: output.len(), room: output, lengths }
    }

    /// Calls `write` on a copy of this writer, and takes back the result. `write` is not inlined,
    /// so the copy lets the caller's writer stay in registers.
    #[inline(always)]
    pub(crate) fn lend(&mut self, write: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let mut copy = Self { room: core::mem::take(&mut self.room), ..*self };
        write(&mut copy)?;
        self.room = copy.room;
        Some(())
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.capacity - self.room.len()
    }

    /// Writes a sequence whose literals are the first `count` of `literals`, if it is short and the
    /// output has room to spare. Returns whether it did. Lengths are hard to predict, so nothing
    /// else branches on them.
    #[inline(always)]
    pub(crate) fn short(
        &mut self,
        literals: impl FnOnce() -> [u8; SHORT_LITERALS],
        count: usize,
        offset: u16,
        match_len: usize,
    ) -> bool {
        let (code, room) = (match_len - MIN_MATCH, self.room.first_chunk_mut::<72>());
        let (Some(room), ..=SHORT_LITERALS, true) = (room, count, code < SHORT_MATCH) else {
            return false;
        };
        room[0] = (count.min(15) << 4 | code.min(15)) as u8;
        room[1] = count.wrapping_sub(15) as u8;
        let start = 1 + usize::from(count >= 15);
        room[start..][..SHORT_LITERALS].copy_from_slice(&literals());
        let (rest, extra) = (&mut room[start + count..], code.wrapping_sub(15) as u16);
        rest[..2].copy_from_slice(&offset.to_le_bytes());
        let length_bytes = if self.lengths == Lengths::Varints {
            let has_two = code >= 15 + 128;
            rest[2..4].copy_from_slice(&[extra as u8 | u8::from(has_two) << 7, (extra >> 7) as u8]);
            usize::from(code >= 15) + usize::from(has_two)
        } else {
            let full_bytes = usize::from(extra / 255) % 32;
            rest[2..34].fill(255);
            rest[2 + full_bytes] = (extra % 255) as u8;
            select_unpredictable(code < 15, 0, full_bytes + 1)
        };
        self.room = &mut core::mem::take(&mut self.room)[start + count + 2 + length_bytes..];
        true
    }

    /// Starts a sequence, and returns the place for its literals. The last has a `match_len` of 0.
    #[inline(always)]
    pub(crate) fn literals(&mut self, count: usize, match_len: usize) -> Option<&mut [u8]> {
        self.take(1)?[0] = (count.min(15) << 4 | match_len.saturating_sub(MIN_MATCH).min(15)) as u8;
        self.length(count)?;
        self.take(count)
    }

    /// Ends the sequence that [`literals`](Self::literals) started.
    #[inline(always)]
    pub(crate) fn end(&mut self, offset: u16, match_len: usize) -> Option<()> {
        self.take(2)?.copy_from_slice(&offset.to_le_bytes());
        self.length(match_len - MIN_MATCH)
    }

    #[inline(always)]
    fn length(&mut self, code: usize) -> Option<()> {
        let Some(extra) = code.checked_sub(15) else { return Some(()) };
        if self.lengths == Lengths::Varints {
            let mut sink = Sink::new(self.room);
            sink.varint(extra);
            let len = sink.finish().ok()?.len();
            self.take(len)?;
        } else {
            self.take(extra / 255)?.fill(255);
            self.take(1)?[0] = (extra % 255) as u8;
        }
        Some(())
    }

    #[inline(always)]
    fn take(&mut self, count: usize) -> Option<&mut [u8]> {
        self.room.split_off_mut(..count)
    }
}
