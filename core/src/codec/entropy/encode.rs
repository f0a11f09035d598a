//! Writes a coded form: the literals and the sequences' numbers, each kind in an array of its own.

use core::hint::select_unpredictable;
use std::vec::Vec;

use super::bits::{BitWriter, MAX_BITS};
use super::parser::{Hints, Parser, Sequence};
use super::symbols::{MIN_MATCH, RECENT, Ranks, split};
use super::{huffman, scratch};
use crate::ErrorKind;
use crate::simd::{Isa, Kernel, Level};
use crate::wire::Sink;

/// A short copy always moves this many bytes, whatever its length.
const SHORT: usize = 32;

/// The encoder's working memory.
#[derive(Default)]
pub(super) struct Encoder {
    parser: Parser,
    arrays: Vec<u8>,
}

impl Encoder {
    /// Writes the coded form of `bytes`, which are at most a block. Fails only for lack of memory.
    pub(super) fn encode(
        &mut self,
        bytes: &[u8],
        hints: Hints,
        output: &mut Sink<'_>,
    ) -> Result<(), ErrorKind> {
        let (level, sequences) = (Level::best(), self.parser.parse(bytes, hints)?);
        let matched: u32 = sequences.iter().map(|sequence| sequence.len).sum();
        let (count, literal_count) = (sequences.len(), bytes.len() - matched as usize);
        let literal_room = if count == 0 { 0 } else { literal_count + SHORT };
        let (extra_room, lane_room) =
            (BitWriter::room(64 * count), huffman::room(count.max(literal_count)));
        let len = 3 * count + literal_room + extra_room + lane_room;
        let (symbols, rest) = scratch::bytes(&mut self.arrays, len)?.split_at_mut(3 * count);
        let (literals, rest) = rest.split_at_mut(literal_room);
        let (extra, room) = rest.split_at_mut(extra_room);
        let (literals, extra) = match count {
            0 => (bytes, &[][..]),
            _ => level.run(Split { bytes, sequences, symbols, literals, extra }),
        };

        output.varint(count);
        output.varint(literal_count);
        for symbols in [literals].into_iter().chain(symbols.chunks(count.max(1))) {
            level.run(huffman::Encode { symbols, room, output });
        }
        if count > 0 {
            output.sized(extra);
        }
        Ok(())
    }
}

/// Fills `symbols`, and returns the parts of `literals` and `extra` that it has filled.
struct Split<'a, 's> {
    bytes: &'a [u8],
    sequences: &'a [Sequence],
    symbols: &'s mut [u8],
    literals: &'a mut [u8],
    extra: &'a mut [u8],
}

impl<'a> Kernel for Split<'a, '_> {
    type Output = (&'a [u8], &'a [u8]);

    // These loops are scalar, so wider vectors would not help.
    const USES_AVX512: bool = false;

    #[inline(always)]
    fn run<I: Isa>(self, _: I) -> Self::Output {
        let Self { mut bytes, sequences, symbols, literals, extra } = self;
        let mut filled = 0;
        for sequence in sequences {
            let count = sequence.literals as usize;
            match bytes.first_chunk::<SHORT>() {
                Some(short) if count <= SHORT => literals[filled..][..SHORT].copy_from_slice(short),
                _ => literals[filled..][..count].copy_from_slice(&bytes[..count]),
            }
            (filled, bytes) = (filled + count, &bytes[count + sequence.len as usize..]);
        }
        literals[filled..][..bytes.len()].copy_from_slice(bytes);

        let (counts, rest) = symbols.split_at_mut(sequences.len());
        let (lens, offsets) = rest.split_at_mut(sequences.len());
        let (mut recent, mut ranks) = (Ranks::OFFSETS, Ranks::FIRST);
        let (mut bits, mut guesses) = (BitWriter::new(extra), [0; 1 << 10]);
        let low = |number: u32, bits: u32| u64::from(number & ((1 << bits) - 1));
        for (((sequence, count), len), offset) in
            sequences.iter().zip(counts).zip(lens).zip(offsets)
        {
            let (number, count_bits, len_bits);
            number = sequence.len - MIN_MATCH as u32;
            (*count, count_bits) = split(sequence.literals);
            (*len, len_bits) = split(number);
            let both = low(sequence.literals, count_bits) << len_bits | low(number, len_bits);

            // A hash collision only costs bits: the offset is then written as a new one.
            let guess = &mut guesses[sequence.offset.wrapping_mul(0x9e37_79b1) as usize >> 22];
            let is_recent = recent[usize::from(*guess % RECENT)] == sequence.offset;
            let (symbol, offset_bits) = split(sequence.offset);
            *offset = select_unpredictable(is_recent, ranks.of(*guess), RECENT + symbol);
            let slot = ranks.promote((*offset).min(RECENT - 1));
            (recent[slot], *guess) = (sequence.offset, slot as u8);
            let offset_bits = select_unpredictable(is_recent, 0, offset_bits);
            let (both_bits, last) = (count_bits + len_bits, low(sequence.offset, offset_bits));
            if both_bits + offset_bits <= MAX_BITS {
                bits.write(both << offset_bits | last, both_bits + offset_bits);
            } else {
                bits.write(both, both_bits);
                bits.write(last, offset_bits);
            }
        }
        (&literals[..filled + bytes.len()], bits.finish())
    }
}
