//! Writes and reads a block's bytes a word at a time. Both keep counting past the end of their
//! buffer without touching memory there, so the bounds are checked once per group instead of once
//! per number.

use super::{GROUP, low_bits, positions};
use crate::ErrorKind;

/// The continuation bit in a list of positions.
const MORE: u8 = 0x80;

/// Writes the bytes that fit, and counts them all. It may overwrite a few bytes after the last one.
pub(super) struct Writer<'a> {
    output: &'a mut [u8],
    len: usize,
}

impl<'a> Writer<'a> {
    pub(super) fn new(output: &'a mut [u8]) -> Self {
        Self { output, len: 0 }
    }

    /// The bytes given so far, written or not.
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Discards all but the first `len` bytes.
    pub(super) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub(super) fn fits(&self) -> bool {
        self.len <= self.output.len()
    }

    #[inline]
    pub(super) fn byte(&mut self, byte: u8) {
        if let Some(place) = self.output.get_mut(self.len) {
            *place = byte;
        }
        self.len += 1;
    }

    /// The low `len` bytes of `word`.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(super) fn word(&mut self, word: u64, len: usize) {
        let rest = self.output.get_mut(self.len..).unwrap_or_default();
        match rest.first_chunk_mut() {
            Some(place) => *place = word.to_le_bytes(),
            None => rest.iter_mut().zip(word.to_le_bytes()).for_each(|(place, byte)| *place = byte),
        }
        self.len += len;
    }

    /// The low `len` bytes of each of `words`, which are at most a group.
    #[inline]
    pub(super) fn words(&mut self, words: &[u64], len: usize) {
        let len = len.min(8);
        // One check up front removes the bounds checks from the loop.
        if cfg!(not(target_os = "none"))
            && let Some(room) = self
                .output
                .get_mut(self.len..)
                .and_then(<[u8]>::first_chunk_mut::<{ 8 * GROUP + 8 }>)
        {
            for (index, word) in words.iter().enumerate() {
                room[index * len % (8 * GROUP)..][..8].copy_from_slice(&word.to_le_bytes());
            }
            self.len += words.len() * len;
        } else if self.fits() {
            words.iter().for_each(|&word| self.word(word, len));
        } else {
            self.len += words.len() * len;
        }
    }

    pub(super) fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    /// A set of positions that is not empty, as a mask if [`is_mask`] and otherwise as a list.
    #[inline]
    pub(super) fn set(&mut self, set: u32) {
        if is_mask(set) {
            return self.word(set.into(), 4);
        }
        for position in positions(set) {
            self.byte(position as u8 | if set >> position > 1 { MORE } else { 0 });
        }
    }
}

/// Whether a mask is no longer than a list for this set.
#[inline]
pub(super) fn is_mask(set: u32) -> bool {
    set.count_ones() >= 4
}

/// Returns zeros past the end.
pub(super) struct Reader<'a> {
    input: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(input: &'a [u8]) -> Self {
        Self { input, at: 0 }
    }

    /// The bytes that are left, or an error if more were taken than there are.
    #[inline]
    pub(super) fn left(&self) -> Result<usize, ErrorKind> {
        self.input
            .len()
            .checked_sub(self.at)
            .ok_or(ErrorKind::Corrupt("a numeric block ends early"))
    }

    #[inline]
    pub(super) fn byte(&mut self) -> u8 {
        self.at += 1;
        self.input.get(self.at - 1).copied().unwrap_or(0)
    }

    /// Moves on by `len` bytes, and returns a reader of them.
    #[inline(always)]
    pub(super) fn skip(&mut self, len: usize) -> Self {
        self.at += len;
        Self { input: self.input, at: self.at - len }
    }

    /// The eight bytes that are `ahead`.
    #[inline(always)]
    pub(super) fn peek(&self, ahead: usize) -> u64 {
        let at = self.at + ahead;
        match self.input.get(at..at + 8) {
            Some(word) => u64::from_le_bytes(bytemuck::pod_read_unaligned(word)),
            None => last_word(self.input, at),
        }
    }

    /// A number of `len` bytes, which are at most 8.
    #[inline(always)]
    pub(super) fn word(&mut self, len: usize) -> u64 {
        self.skip(len).peek(0) & low_bits(8 * len as u32)
    }

    /// Fills `words`, at most a group, with numbers of `len` bytes. Their higher bytes are
    /// unspecified.
    #[inline(always)]
    pub(super) fn words(&mut self, words: &mut [u64], len: usize) {
        let from = self.skip(words.len() * len);
        let len = len.min(8);
        // One check up front removes the bounds checks from the loop.
        match from.input.get(from.at..).and_then(<[u8]>::first_chunk::<{ 8 * GROUP + 8 }>) {
            Some(bytes) => words.iter_mut().enumerate().for_each(|(index, word)| {
                let at = index * len % (8 * GROUP);
                *word = u64::from_le_bytes(bytemuck::pod_read_unaligned(&bytes[at..at + 8]));
            }),
            None => words.iter_mut().enumerate().for_each(|(at, word)| *word = from.peek(at * len)),
        }
    }

    pub(super) fn varint(&mut self) -> Result<u64, ErrorKind> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte();
            value |= u64::from(byte & 0x7f) << shift;
            if (shift > 0 && byte == 0) || (shift == 63 && byte > 1) {
                break;
            } else if byte < 0x80 {
                return Ok(value);
            }
        }
        self.left()?;
        Err(ErrorKind::Corrupt("a numeric block has a varint that is padded or over 64 bits"))
    }

    /// A set of positions that are under `count`.
    #[inline(always)]
    pub(super) fn set(&mut self, is_mask: bool, count: usize) -> Result<u32, ErrorKind> {
        const BAD: ErrorKind =
            ErrorKind::Corrupt("a numeric block has a position out of order or outside its group");
        let mut set = if is_mask { self.word(4) } else { 0 };
        let mut more = !is_mask;
        while more {
            let byte = self.byte();
            let position = byte & !MORE;
            if usize::from(position) >= GROUP || set >> position != 0 {
                return Err(BAD);
            }
            (set, more) = (set | 1 << position, byte >= MORE);
        }
        if set >> count == 0 { Ok(set as u32) } else { Err(BAD) }
    }
}

#[cold]
fn last_word(input: &[u8], at: usize) -> u64 {
    input.iter().skip(at).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}
