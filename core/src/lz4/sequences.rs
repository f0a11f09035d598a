//! Writes the sequences of a block: literals, then a match.

use core::hint::select_unpredictable;

use super::MIN_MATCH;
use crate::wire::Sink;

/// A block ends with at least this many literals.
pub(crate) const LAST_LITERALS: usize = 5;
/// No match starts in this many bytes at the end of a block.
pub(crate) const NO_MATCH_ZONE: usize = 11;

/// Each method returns `None` when the output is full. With `VARINTS`, long lengths are varints, as
/// the delta filter has them, and the result is not LZ4.
pub(crate) struct SequenceWriter<'a, const VARINTS: bool> {
    output: &'a mut [u8],
    len: usize,
}

impl<'a, const VARINTS: bool> SequenceWriter<'a, VARINTS> {
    #[inline(always)]
    pub(crate) fn new(output: &'a mut [u8]) -> Self {
        Self { output, len: 0 }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Writes a sequence whose literals are the first `count` of `literals`, if it is short and
    /// the output has room to spare. Says whether it did.
    #[inline(always)]
    pub(crate) fn short(
        &mut self,
        literals: &[u8; 16],
        count: usize,
        offset: u16,
        match_len: usize,
    ) -> bool {
        let code = match_len - MIN_MATCH;
        let room = self.output[self.len..].first_chunk_mut::<64>();
        let (Some(room), ..15, ..8000, false) = (room, count, code, VARINTS) else { return false };
        let extra = code.saturating_sub(15) as u16;
        let (full_bytes, last_byte) = (usize::from(extra / 255) % 32, (extra % 255) as u8);
        room[0] = (count << 4 | code.min(15)) as u8;
        room[1..17].copy_from_slice(literals);
        room[1 + count..][..2].copy_from_slice(&offset.to_le_bytes());
        room[3 + count..][..32].fill(255);
        room[3 + count + full_bytes] = last_byte;
        self.len += 3 + count + select_unpredictable(code < 15, 0, full_bytes + 1);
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
        if VARINTS {
            let mut sink = Sink::new(&mut self.output[self.len..]);
            sink.varint(extra);
            self.len += sink.finish().ok()?.len();
        } else {
            self.take(extra / 255)?.fill(255);
            self.take(1)?[0] = (extra % 255) as u8;
        }
        Some(())
    }

    #[inline(always)]
    fn take(&mut self, count: usize) -> Option<&mut [u8]> {
        let place = self.output[self.len..].get_mut(..count)?;
        self.len += count;
        Some(place)
    }
}
