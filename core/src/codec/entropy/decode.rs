//! Decodes a coded form: first its four arrays, and then the sequences that they describe.

#![allow(unsafe_code)]

use core::hint::select_unpredictable;
use std::vec::Vec;

use super::bits::BitReader;
use super::symbols::{MIN_MATCH, NUMBER_SYMBOLS, RECENT, Ranks, range};
use super::{huffman, scratch};
use crate::ErrorKind;
use crate::codec::WRONG_LENGTH;
use crate::lz4::block::copy_match;
use crate::simd::{Isa, Kernel, Level};
use crate::wire::Cursor;
use crate::write_only::WriteOnly;

/// A short copy always moves this many bytes, whatever its length.
const SHORT: usize = 32;

/// Decodes one coded form from the front of `input`. It must fill `output` exactly. `arrays` grows
/// to at most the length of `output` plus [`SHORT`].
pub(super) fn decode<'o>(
    input: &mut Cursor<'_>,
    arrays: &mut Vec<u8>,
    output: &'o mut WriteOnly,
) -> Result<&'o mut [u8], ErrorKind> {
    let (level, count, literal_count) = (Level::best(), input.varint()?, input.varint()?);
    if output.len().checked_sub(literal_count).is_none_or(|matched| count > matched / MIN_MATCH) {
        return Err(WRONG_LENGTH);
    }
    let arrays = scratch::bytes(arrays, 3 * count + literal_count + SHORT)?;
    let (symbols, literals) = arrays.split_at_mut(3 * count);
    level.run(huffman::Decode { input, symbols: &mut literals[..literal_count] })?;
    for symbols in symbols.chunks_mut(count.max(1)) {
        level.run(huffman::Decode { input, symbols })?;
    }
    let extra = if count == 0 { &[] } else { input.sized()? };
    level.run(Execute { symbols, literals, extra, output })?;
    // SAFETY: the sequences and the last literals have written every byte.
    Ok(unsafe { output.assume_init() })
}

/// For each symbol from `first` on: its base value, with its number of extra bits in the low byte.
/// An invalid symbol has a base that is too large for any block.
const fn ranges(first: u8) -> [u32; 256] {
    let (mut table, mut symbol) = ([u32::MAX << 8; 256], 0);
    while symbol < NUMBER_SYMBOLS {
        let (least, extra) = range(symbol);
        table[(first + symbol) as usize] = least << 8 | extra;
        symbol += 1;
    }
    table
}

static LENGTHS: [u32; 256] = ranges(0);
static OFFSETS: [u32; 256] = ranges(RECENT);

struct Execute<'a> {
    /// The symbols of all the literal counts, then all the match lengths, then all the offsets.
    symbols: &'a [u8],
    /// Followed by [`SHORT`] bytes of padding.
    literals: &'a [u8],
    extra: &'a [u8],
    output: &'a mut WriteOnly,
}

impl Kernel for Execute<'_> {
    type Output = Result<(), ErrorKind>;

    #[inline(always)]
    fn run<I: Isa>(self, _: I) -> Self::Output {
        let Self { symbols, mut literals, extra, output } = self;
        let (counts, rest) = symbols.split_at(symbols.len() / 3);
        let (lens, offsets) = rest.split_at(counts.len());
        let (mut bits, mut at) = (BitReader::new(extra), 0);
        let (mut recent, mut ranks) = (Ranks::OFFSETS, Ranks::FIRST);
        for ((&count, &len), &offset) in counts.iter().zip(lens).zip(offsets) {
            let mut number = |table: &[u32; 256], symbol: u8| {
                let range = table[usize::from(symbol)];
                (range >> 8) + bits.read(range & 31) as u32
            };
            let count = number(&LENGTHS, count) as usize;
            let len = number(&LENGTHS, len) as usize + MIN_MATCH;
            let new = number(&OFFSETS, offset);
            let slot = &mut recent[ranks.promote(offset.min(RECENT - 1))];
            *slot = select_unpredictable(offset < RECENT, *slot, new);
            let offset = *slot as usize;

            let room = output.len() - at;
            if count + SHORT > literals.len() || count + len > room {
                return Err(WRONG_LENGTH);
            }
            if count <= SHORT && room >= SHORT {
                output.part(at, SHORT).copy_from(&literals[..SHORT]);
            } else {
                output.part(at, count).copy_from(&literals[..count]);
            }
            (literals, at) = (&literals[count..], at + count);
            // SAFETY: each match follows its literals, which follow the match before, so every byte
            // before it has been written.
            unsafe {
                if len <= offset.min(SHORT) && offset <= at && room - count >= SHORT {
                    output.raw().copy_within(at - offset..at - offset + SHORT, at);
                } else {
                    copy_match(output, at, offset, len)?;
                }
            }
            at += len;
        }
        let last = &literals[..literals.len() - SHORT];
        if last.len() != output.len() - at || bits.bytes_read() != extra.len() {
            return Err(WRONG_LENGTH);
        }
        output.part(at, last.len()).copy_from(last);
        Ok(())
    }
}
