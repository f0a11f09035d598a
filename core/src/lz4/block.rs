//! The block decoder. It is safe code: every copy is bounds-checked.
//!
//! Packets are mostly long matches, many of which overlap their own output. So a match is copied
//! in whole vectors, past its end where the output has room, and a repeating pattern is stored
//! from registers, never read back from bytes that were just written.

use core::hint::select_unpredictable;

use super::MIN_MATCH;
use crate::ErrorKind;
use crate::simd::{Isa, Kernel, Level};

const CUT: ErrorKind = ErrorKind::Corrupt("an LZ4 block ends inside a sequence");
const BAD_OFFSET: ErrorKind = ErrorKind::Corrupt("an LZ4 match points outside the data before it");

const VECTOR: usize = 64;
/// The bytes of a far match that are copied in one step.
const STEP: usize = 2 * VECTOR;
/// The most that a copy in vectors writes past the end of its match.
const SLACK: usize = STEP + VECTOR;

/// Decodes a block to `output[start..]`, and gives the position of its end. Matches may reach the
/// bytes before `start`. The bytes after the end may be overwritten.
pub(crate) fn decode(
    level: Level,
    input: &[u8],
    output: &mut [u8],
    start: usize,
) -> Result<usize, ErrorKind> {
    level.run(Decode { input, output, start })
}

struct Decode<'a> {
    input: &'a [u8],
    output: &'a mut [u8],
    start: usize,
}

impl Kernel for Decode<'_> {
    type Output = Result<usize, ErrorKind>;

    #[inline(always)]
    fn run<I: Isa>(self, _: I) -> Self::Output {
        let Self { mut input, output, start: mut at } = self;
        loop {
            let (offset, len);
            if let Some(head) = input.first_chunk()
                && let Some(room) = output.get_mut(at..).and_then(<[u8]>::first_chunk_mut)
                && let Some(sequence) = short_sequence(head, room)
            {
                (offset, len) = (sequence.offset, sequence.match_len);
                at += sequence.literals;
                input = &input[sequence.encoded..];
            } else {
                let (&token, rest) = input.split_first().ok_or(CUT)?;
                input = rest;
                let count = read_length(token >> 4, &mut input)?;
                let (literals, rest) = input.split_at_checked(count).ok_or(CUT)?;
                check_room(output, at, count)?;
                output[at..at + count].copy_from_slice(literals);
                at += count;
                if rest.is_empty() {
                    return Ok(at);
                }
                let (low_first, rest) = rest.split_first_chunk().ok_or(CUT)?;
                input = rest;
                offset = usize::from(u16::from_le_bytes(*low_first));
                len = read_length(token & 15, &mut input)?.saturating_add(MIN_MATCH);
            }
            if offset.wrapping_sub(1) >= at {
                return Err(BAD_OFFSET);
            }
            if len.saturating_add(SLACK) <= output.len() - at {
                copy_in_vectors(output, at, offset, len);
            } else {
                check_room(output, at, len)?;
                copy_exactly(output, at, offset, len);
            }
            at += len;
        }
    }
}

struct Sequence {
    encoded: usize,
    literals: usize,
    offset: usize,
    match_len: usize,
}

/// Reads a sequence of under 15 literals and a match of under 2 KiB, and copies its literals.
/// Match lengths are hard to predict, so they are read without a branch.
#[inline(always)]
fn short_sequence(head: &[u8; 32], room: &mut [u8; 16]) -> Option<Sequence> {
    let (literals, nibble) = (usize::from(head[0] >> 4), usize::from(head[0] & 15));
    if literals == 15 {
        return None;
    }
    room.copy_from_slice(&head[1..17]);
    let offset = usize::from(u16::from_le_bytes(load(head, 1 + literals)));
    let extra = select_unpredictable(nibble == 15, u64::from_le_bytes(load(head, 3 + literals)), 0);
    let full_bytes = extra.trailing_ones() as usize / 8;
    if full_bytes == 8 {
        return None;
    }
    let match_len =
        MIN_MATCH + nibble + 255 * full_bytes + (extra >> (8 * full_bytes)) as u8 as usize;
    let encoded = 3 + literals + full_bytes + usize::from(nibble == 15);
    Some(Sequence { encoded, literals, offset, match_len })
}

#[inline(always)]
fn read_length(nibble: u8, input: &mut &[u8]) -> Result<usize, ErrorKind> {
    if nibble < 15 {
        return Ok(usize::from(nibble));
    }
    let full_bytes = input.iter().position(|&byte| byte != 255).ok_or(CUT)?;
    let len = full_bytes.saturating_mul(255).saturating_add(15 + usize::from(input[full_bytes]));
    *input = &input[full_bytes + 1..];
    Ok(len)
}

#[inline(always)]
fn check_room(output: &[u8], at: usize, len: usize) -> Result<(), ErrorKind> {
    let (needed, available) = (at.saturating_add(len), output.len());
    if needed > available { Err(ErrorKind::OutputTooSmall { needed, available }) } else { Ok(()) }
}

/// Copies a match, and up to [`SLACK`] bytes more.
#[inline(always)]
fn copy_in_vectors(output: &mut [u8], mut at: usize, offset: usize, len: usize) {
    let end = at + len;
    if offset >= STEP {
        let first: [u8; STEP] = load(output, at - offset);
        store(output, at, first);
        // From here on, each store fills whole cache lines.
        at += STEP - (output.as_ptr().addr() + at) % VECTOR;
        while at < end {
            let bytes: [u8; STEP] = load(output, at - offset);
            store(output, at, bytes);
            at += STEP;
        }
    } else if offset > VECTOR / 2 {
        // The bytes past one period are wrong, and the next store covers them.
        let period: [u8; STEP] = load(output, at - offset);
        while at < end {
            store(output, at, period);
            at += offset;
        }
    } else {
        let (pattern, step) = short_pattern(output, at, offset, end);
        while at < end {
            store(output, at, pattern);
            store(output, at + step, pattern);
            at += 2 * step;
        }
    }
}

/// A vector of the `offset` bytes before `at`, repeated, and the length of the whole periods in it.
#[inline(always)]
fn short_pattern(output: &mut [u8], at: usize, offset: usize, end: usize) -> ([u8; VECTOR], usize) {
    if offset <= 8 && offset.is_power_of_two() {
        const SPREAD: [u64; 4] = [0x0101_0101_0101_0101, 0x0001_0001_0001_0001, 1 << 32 | 1, 1];
        let period = u64::from_le_bytes(load(output, at - offset)) & u64::MAX >> (64 - 8 * offset);
        let word = period.wrapping_mul(SPREAD[offset.trailing_zeros() as usize % 4]);
        return (bytemuck::cast([word.to_le(); VECTOR / 8]), VECTOR);
    }
    let period: [u8; VECTOR / 2] = load(output, at - offset);
    let mut place = at;
    while place < end.min(at + VECTOR) {
        store(output, place, period);
        place += offset;
    }
    (load(output, at), VECTOR - usize::from(VECTOR as u8 % offset as u8))
}

/// Copies a match and nothing more, doubling the source as its repeats pile up.
#[inline(always)]
fn copy_exactly(output: &mut [u8], mut at: usize, offset: usize, len: usize) {
    let (from, end) = (at - offset, at + len);
    while at < end {
        let count = (at - from).min(end - at);
        output.copy_within(from..from + count, at);
        at += count;
    }
}

#[inline(always)]
fn load<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut loaded = [0; N];
    loaded.copy_from_slice(&bytes[at..at + N]);
    loaded
}

#[inline(always)]
fn store<const N: usize>(bytes: &mut [u8], at: usize, value: [u8; N]) {
    bytes[at..at + N].copy_from_slice(&value);
}
