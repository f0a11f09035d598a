//! The block decoder.
//!
//! Packets are mostly long matches, many of which overlap their own output. So a match is copied
//! in whole vectors, past its end where the output has room, and a repeating pattern is stored
//! from registers, never read back from bytes that were just written.
//!
//! Each sequence is bounds-checked once, here. [`copy_in_vectors`] then needs no check of its own.

#![allow(unsafe_code)]

use core::hint::select_unpredictable;

use super::MIN_MATCH;
use super::sequences::{Lengths, SHORT_LITERALS};
use super::wide_copy::{SLACK, copy_in_vectors, copy_in_words};
use crate::ErrorKind;
use crate::simd::{Isa, Kernel, Level};
use crate::wire::Cursor;
use crate::write_only::{Byte, Unset, WriteOnly};

pub(super) const CUT: ErrorKind = ErrorKind::Corrupt("an LZ4 block ends inside a sequence");
pub(super) const BAD_OFFSET: ErrorKind =
    ErrorKind::Corrupt("an LZ4 match points outside the data before it");

/// Decodes a block to `output[start..]`, and returns the position of its end. Matches may reach the
/// bytes before `start`. The bytes after the end may be overwritten.
pub(crate) fn decode(
    level: Level,
    input: &[u8],
    output: &mut [u8],
    start: usize,
) -> Result<usize, ErrorKind> {
    level.run(Decode::<false> { input, output: u8::write_only(output), start })
}

/// The same from the start of `output`, and lends what it decoded.
pub(crate) fn decode_new<'o>(
    level: Level,
    input: &[u8],
    lengths: Lengths,
    output: &'o mut WriteOnly,
) -> Result<&'o mut [u8], ErrorKind> {
    let end = match lengths {
        Lengths::Lz4 => level.run(Decode::<false> { input, output, start: 0 }),
        Lengths::Varints => level.run(Decode::<true> { input, output, start: 0 }),
    }?;
    // SAFETY: the sequences write every byte up to their end.
    Ok(unsafe { output.part(0, end).assume_init() })
}

struct Decode<'a, const VARINTS: bool> {
    input: &'a [u8],
    output: &'a mut WriteOnly,
    /// The bytes before this are initialised.
    start: usize,
}

impl<const VARINTS: bool> Kernel for Decode<'_, VARINTS> {
    type Output = Result<usize, ErrorKind>;

    #[inline(always)]
    fn run<I: Isa>(self, _: I) -> Self::Output {
        let Self { mut input, output, start: mut at } = self;
        // Sequences are then mostly a token and no more, and branches on that are well predicted.
        let is_dense = input.len() > output.len().saturating_sub(at) / 4;
        // SAFETY: each match follows its literals, which follow the match before, so every byte
        // before a match has been written.
        unsafe {
            loop {
                if is_dense {
                    fast_sequences::<VARINTS, true>(&mut input, output, &mut at);
                } else {
                    fast_sequences::<VARINTS, false>(&mut input, output, &mut at);
                }
                let Some((offset, len)) = any_sequence::<VARINTS>(&mut input, output, &mut at)?
                else {
                    return Ok(at);
                };
                copy_match(output, at, offset, len)?;
                at += len;
            }
        }
    }
}

/// Decodes sequences for as long as they are short, and far from both ends.
///
/// # Safety
///
/// The bytes before `at` are initialised.
#[inline(always)]
unsafe fn fast_sequences<const VARINTS: bool, const DENSE: bool>(
    input: &mut &[u8],
    output: &mut WriteOnly,
    at: &mut usize,
) {
    while let Some(head) = input.first_chunk()
        && *at <= output.len()
        && let Some(room) = output.split_at(*at).1.elements().first_mut()
    {
        // SAFETY: as promised, and a sequence's literals are written before its match.
        let done = unsafe {
            if DENSE && let Some(tiny) = tiny_sequence(head, room) {
                let (start, offset) = (*at + tiny.literals, tiny.offset);
                if !copy_in_words(output, start, offset)
                    && !copy_in_vectors(output, start, offset, tiny.match_len)
                {
                    return;
                }
                tiny
            } else if let Some(short) = short_sequence::<VARINTS>(head, room)
                && copy_in_vectors(output, *at + short.literals, short.offset, short.match_len)
            {
                short
            } else {
                return;
            }
        };
        *at += done.literals + done.match_len;
        *input = &input[done.encoded..];
    }
}

pub(super) struct Sequence {
    pub(super) encoded: usize,
    pub(super) literals: usize,
    pub(super) offset: usize,
    pub(super) match_len: usize,
}

/// Reads a sequence whose token holds both of its lengths, and copies its literals.
#[inline(always)]
fn tiny_sequence(head: &[u8; 48], room: &mut Unset<SHORT_LITERALS>) -> Option<Sequence> {
    let (literals, nibble) = (usize::from(head[0] >> 4), usize::from(head[0] & 15));
    if literals == 15 || nibble == 15 {
        return None;
    }
    room.set(*head[1..].first_chunk()?);
    let offset = u16::from_le_bytes(*head[1 + literals..].first_chunk()?).into();
    Some(Sequence { encoded: 3 + literals, literals, offset, match_len: MIN_MATCH + nibble })
}

/// Reads a sequence of up to 32 literals and a match of a few KiB at most, and copies its literals.
/// Lengths are hard to predict, so they are read without a branch.
#[inline(always)]
pub(super) fn short_sequence<const VARINTS: bool>(
    head: &[u8; 48],
    room: &mut Unset<SHORT_LITERALS>,
) -> Option<Sequence> {
    let (has_more, nibble) = (head[0] >= 0xf0, usize::from(head[0] & 15));
    let literals = usize::from(head[0] >> 4) + select_unpredictable(has_more, head[1].into(), 0);
    if literals > SHORT_LITERALS {
        return None;
    }
    let start = 1 + usize::from(has_more);
    let after = head[start + literals..].first_chunk::<10>()?;
    let (offset, extra) = (after.first_chunk()?, after.last_chunk()?);
    let extra = select_unpredictable(nibble == 15, u64::from_le_bytes(*extra), 0);
    // The number of length bytes after the first, and the total that the length bytes add.
    let (more_bytes, added) = if VARINTS {
        let more_bytes = extra as usize >> 7 & 1;
        let high = select_unpredictable(more_bytes == 1, (extra >> 8) as u8, 0);
        // A third byte, or a second that is not needed.
        if usize::from(high).wrapping_sub(more_bytes) >= 127 {
            return None;
        }
        (more_bytes, extra as usize & 127 | usize::from(high) << 7)
    } else {
        if extra == u64::MAX {
            return None;
        }
        let full_bytes = extra.trailing_ones() as usize / 8;
        (full_bytes, 255 * full_bytes + usize::from((extra >> (8 * full_bytes)) as u8))
    };
    room.set(*head[start..].first_chunk()?);
    Some(Sequence {
        encoded: start + literals + 2 + usize::from(nibble == 15) + more_bytes,
        literals,
        offset: u16::from_le_bytes(*offset).into(),
        match_len: MIN_MATCH + nibble + added,
    })
}

/// Reads a sequence and copies its literals. Returns its match's offset and length, if it has one.
#[inline(always)]
fn any_sequence<const VARINTS: bool>(
    input: &mut &[u8],
    output: &mut WriteOnly,
    at: &mut usize,
) -> Result<Option<(usize, usize)>, ErrorKind> {
    let token = *input.split_off_first().ok_or(CUT)?;
    let count = read_length::<VARINTS>(token >> 4, input)?;
    let literals = input.split_off(..count).ok_or(CUT)?;
    check_room(output, *at, count)?;
    output.part(*at, count).copy_from(literals);
    *at += count;
    if input.is_empty() {
        return Ok(None);
    }
    let offset;
    (offset, *input) = input.split_first_chunk().ok_or(CUT)?;
    let len = read_length::<VARINTS>(token & 15, input)?.saturating_add(MIN_MATCH);
    Ok(Some((u16::from_le_bytes(*offset).into(), len)))
}

#[inline(always)]
pub(super) fn read_length<const VARINTS: bool>(
    nibble: u8,
    input: &mut &[u8],
) -> Result<usize, ErrorKind> {
    if nibble < 15 {
        return Ok(usize::from(nibble));
    }
    if VARINTS {
        let mut cursor = Cursor(input);
        let len = cursor.varint()?.saturating_add(15);
        *input = cursor.0;
        return Ok(len);
    }
    let mut full_bytes = 0;
    while let Some(word) = input[full_bytes..].first_chunk() {
        let run = u64::from_le_bytes(*word).trailing_ones() as usize / 8;
        full_bytes += run;
        if run < 8 {
            break;
        }
    }
    full_bytes += input[full_bytes..].iter().position(|&byte| byte != 255).ok_or(CUT)?;
    let len = full_bytes.saturating_mul(255).saturating_add(15 + usize::from(input[full_bytes]));
    *input = &input[full_bytes + 1..];
    Ok(len)
}

#[inline(always)]
fn check_room(output: &WriteOnly, at: usize, len: usize) -> Result<(), ErrorKind> {
    let (needed, available) = (at.saturating_add(len), output.len());
    if needed > available { Err(ErrorKind::OutputTooSmall { needed, available }) } else { Ok(()) }
}

/// Copies `len` bytes to `at` from `offset` before. The bytes after them may be overwritten.
///
/// # Safety
///
/// The bytes before `at` are initialised.
#[inline(always)]
pub(crate) unsafe fn copy_match(
    output: &mut WriteOnly,
    at: usize,
    offset: usize,
    len: usize,
) -> Result<(), ErrorKind> {
    // SAFETY: as promised.
    unsafe {
        if copy_in_vectors(output, at, offset, len) {
            Ok(())
        } else {
            copy_exactly(output, at, offset, len)
        }
    }
}

/// Copies a match that ends near the end of the output, and nothing more.
///
/// # Safety
///
/// The bytes before `at` are initialised.
#[inline(always)]
unsafe fn copy_exactly(
    output: &mut WriteOnly,
    mut at: usize,
    offset: usize,
    len: usize,
) -> Result<(), ErrorKind> {
    if !(1..=at).contains(&offset) {
        return Err(BAD_OFFSET);
    }
    check_room(output, at, len)?;
    let end = at + len;
    if let Some(most) = len.checked_sub(SLACK)
        // SAFETY: as promised.
        && unsafe { copy_in_vectors(output, at, offset, most) }
    {
        at += most;
    }
    // Each copy doubles the length that the next one can take from.
    let from = at - offset;
    while at < end {
        let count = (at - from).min(end - at);
        // SAFETY: these are its own bytes.
        unsafe { output.raw() }.copy_within(from..from + count, at);
        at += count;
    }
    Ok(())
}
