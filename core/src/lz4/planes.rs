//! Decodes a block of equal-sized planes, such as stacks of frames, and stores each distinct plane
//! once.
//!
//! A match that copies a whole plane just records where that plane is, so most of a stack is never
//! written. Planes can then be anywhere in the output, so each match's source has to be looked up.

#![allow(unsafe_code)]

use super::MIN_MATCH;
use super::block::{BAD_OFFSET, CUT, copy_match, read_length, short_sequence};
use super::wide_copy::{SLACK, copy_in_vectors};
use crate::codec::{Filtered, WRONG_LENGTH};
use crate::plan::Coding;
use crate::simd::{Isa, Kernel, Level};
use crate::write_only::Byte;
use crate::{ErrorKind, Filter};

/// A block that is mostly long matches, and needs no further pass after they are decoded.
#[derive(Clone, Copy, Debug)]
pub struct SparseBlock<'a> {
    input: &'a [u8],
    has_varints: bool,
}

/// The distinct planes that have been decoded.
pub trait PlaneStore {
    /// Returns its memory, and the number of bytes in use. The rest may be overwritten, and must
    /// have room for a plane.
    fn memory(&mut self) -> (&mut [u8], usize);

    /// Keeps the plane that has just been written after the bytes in use, and returns its offset,
    /// or that of an identical plane. `earlier` has the offsets of the block's previous planes.
    fn keep(&mut self, earlier: &[usize]) -> usize;
}

impl<'a> SparseBlock<'a> {
    /// A store is quickest if it has this many bytes to spare.
    pub const SLACK: usize = SLACK;

    /// Returns `None` unless `input`, which decodes to `len` bytes, is such a block.
    pub fn new(input: &'a [u8], coding: Coding, len: usize) -> Option<Self> {
        let (has_varints, element_size) = match coding {
            Coding::Lz4 { element_size } => (false, element_size),
            Coding::Filtered(Filtered {
                filter: Filter::Delta, distance, element_size, ..
            }) if distance >= len => (true, element_size),
            _ => return None,
        };
        let is_swapped = cfg!(target_endian = "big") && element_size > 1;
        (!is_swapped && input.len() <= len / 4 && u32::try_from(len).is_ok())
            .then_some(Self { input, has_varints })
    }

    /// Decodes its planes, each of `len` bytes, into `store`, and sets `starts` to their offsets
    /// there. `len` must not be 0.
    pub fn decode(
        self,
        len: usize,
        starts: &mut [usize],
        store: &mut dyn PlaneStore,
    ) -> Result<(), ErrorKind> {
        self.decode_at(Level::best(), len, starts, store)
    }

    fn decode_at(
        self,
        level: Level,
        len: usize,
        starts: &mut [usize],
        store: &mut dyn PlaneStore,
    ) -> Result<(), ErrorKind> {
        let mut decoder = Decoder { block: self, len, literals: &[], matched: None, ended: false };
        for number in 0..starts.len() {
            let (memory, start) = store.memory();
            starts[number] = start;
            let plane = Plane { decoder: &mut decoder, memory, starts: &starts[..=number] };
            starts[number] = level.run(plane)?.unwrap_or_else(|| store.keep(&starts[..number]));
        }
        // The last sequence may have no literals.
        if !decoder.ended && decoder.matched.is_none() {
            decoder.read_sequence()?;
        }
        (decoder.ended && decoder.literals.is_empty()).then_some(()).ok_or(WRONG_LENGTH)
    }
}

struct Decoder<'a> {
    /// The block, with only its unread input.
    block: SparseBlock<'a>,
    len: usize,
    /// The remainder of the current sequence: its literals, and then its match's offset and length.
    literals: &'a [u8],
    matched: Option<(usize, usize)>,
    /// Whether the current sequence is the last.
    ended: bool,
}

impl Decoder<'_> {
    fn read_sequence(&mut self) -> Result<(), ErrorKind> {
        let SparseBlock { input, has_varints } = &mut self.block;
        let length = if *has_varints { read_length::<true> } else { read_length::<false> };
        let token = *input.split_off_first().ok_or(CUT)?;
        let count = length(token >> 4, input)?;
        self.literals = input.split_off(..count).ok_or(CUT)?;
        self.ended = input.is_empty();
        if !self.ended {
            let offset;
            (offset, *input) = input.split_first_chunk().ok_or(CUT)?;
            let len = length(token & 15, input)?.saturating_add(MIN_MATCH);
            self.matched = Some((u16::from_le_bytes(*offset).into(), len));
        }
        Ok(())
    }
}

/// Writes the last plane of `starts`, or returns the start of an earlier one that it is a copy of.
struct Plane<'p, 'a> {
    decoder: &'p mut Decoder<'a>,
    memory: &'p mut [u8],
    starts: &'p [usize],
}

impl Kernel for Plane<'_, '_> {
    type Output = Result<Option<usize>, ErrorKind>;

    #[inline(always)]
    fn run<I: Isa>(self, _: I) -> Self::Output {
        let Self { decoder, memory, starts } = self;
        let (len, start, mut at) = (decoder.len, starts[starts.len() - 1], 0);
        while at < len {
            if !decoder.literals.is_empty() {
                let count = decoder.literals.len().min(len - at);
                let literals;
                (literals, decoder.literals) = decoder.literals.split_at(count);
                memory[start + at..][..count].copy_from_slice(literals);
                at += count;
            } else if let Some((offset, left)) = decoder.matched {
                let (source, from) = source_of(starts, len, at, offset).ok_or(BAD_OFFSET)?;
                let count = left.min(len - at.max(from));
                decoder.matched = (count < left).then_some((offset, left - count));
                // The previous match may have continued into this plane from a different source.
                if from == at
                    && at + count == len
                    && memory[source..][..at] == memory[start..][..at]
                {
                    return Ok(Some(source));
                }
                let offset = (start + at).wrapping_sub(source + from);
                // SAFETY: all of `memory` is initialised.
                unsafe { copy_match(u8::write_only(memory), start + at, offset, count)? };
                at += count;
            } else if decoder.ended {
                return Err(WRONG_LENGTH);
            } else {
                let SparseBlock { input, has_varints } = &mut decoder.block;
                at = match has_varints {
                    true => fast_sequences::<true>(input, memory, starts, len, at),
                    false => fast_sequences::<false>(input, memory, starts, len, at),
                };
                decoder.read_sequence()?;
            }
        }
        Ok(None)
    }
}

/// Locates the byte that is `offset` before byte `at` of the last plane. Returns its plane's start,
/// and its position in that plane.
#[inline(always)]
fn source_of(starts: &[usize], len: usize, at: usize, offset: usize) -> Option<(usize, usize)> {
    let from = ((starts.len() - 1) * len + at).checked_sub(offset).filter(|_| offset > 0)?;
    // A block's length fits in 32 bits, and 32-bit division is faster.
    let (from, len) = (from as u32, len as u32);
    Some((*starts.get((from / len) as usize)?, (from % len) as usize))
}

/// Decodes sequences for as long as they are short, and neither they nor their sources reach the
/// end of a plane. Returns the new `at`.
#[inline(always)]
fn fast_sequences<const VARINTS: bool>(
    input: &mut &[u8],
    memory: &mut [u8],
    starts: &[usize],
    len: usize,
    mut at: usize,
) -> usize {
    let (output, start, mut rest) = (u8::write_only(memory), starts[starts.len() - 1], *input);
    while let Some(head) = rest.first_chunk()
        && let Some(room) = output.split_at(start + at).1.elements().first_mut()
        && let Some(sequence) = short_sequence::<VARINTS>(head, room)
        && let (to, count) = (at + sequence.literals, sequence.match_len)
        && let Some((source, from)) = source_of(starts, len, to, sequence.offset)
        && to.max(from) + count < len
        && let offset = (start + to).wrapping_sub(source + from)
        // SAFETY: all of `memory` is initialised.
        && unsafe { copy_in_vectors(output, start + to, offset, count) }
    {
        (at, rest) = (to + count, &rest[sequence.encoded..]);
    }
    *input = rest;
    at
}

#[cfg(test)]
mod tests {
    use std::vec;
    use std::vec::Vec;

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    struct Store {
        memory: Vec<u8>,
        used: usize,
        len: usize,
    }

    impl PlaneStore for Store {
        fn memory(&mut self) -> (&mut [u8], usize) {
            (&mut self.memory, self.used)
        }

        fn keep(&mut self, _: &[usize]) -> usize {
            let plane = &self.memory[self.used..][..self.len];
            let found = self.memory.chunks(self.len).position(|other| other == plane).unwrap();
            self.used = self.used.max((found + 1) * self.len);
            found * self.len
        }
    }

    /// The planes one after another, and how many are distinct.
    fn decoded(level: Level, input: &[u8], len: usize, count: usize) -> Option<(Vec<u8>, usize)> {
        let mut store = Store { memory: vec![0xee; len * count], used: 0, len };
        let (block, mut starts) = (SparseBlock { input, has_varints: false }, vec![0; count]);
        block.decode_at(level, len, &mut starts, &mut store).ok()?;
        let planes = Vec::from_iter(starts.iter().map(|&start| &store.memory[start..][..len]));
        Some((planes.concat(), store.used / len))
    }

    fn compressed(plain: &[u8]) -> Vec<u8> {
        let mut coded = vec![0; lz4_flex::block::get_maximum_output_size(plain.len())];
        let len = lz4_flex::block::compress_into(plain, &mut coded).unwrap();
        coded[..len].to_vec()
    }

    #[test]
    fn every_instruction_set_decodes_and_refuses_what_the_plain_decoder_does() {
        let mut rng = SmallRng::seed_from_u64(1);
        for _ in 0..60 {
            let (len, stack) = (rng.random_range(1..700), rng.random_range(1..5));
            let mut frames = vec![vec![7u8; len]];
            for _ in 0..8 {
                let mut frame = frames[rng.random_range(0..frames.len())].clone();
                for _ in 0..rng.random_range(0..12) {
                    let changed = frame[rng.random_range(0..len)..].iter_mut();
                    changed.take(rng.random_range(1..40)).for_each(|byte| *byte = rng.random());
                }
                frames.push(frame);
            }
            let plain = Vec::from_iter(frames.windows(stack).map(<[_]>::concat)).concat();
            let (coded, count) = (compressed(&plain), plain.len() / len);
            frames.sort();
            frames.dedup();
            for level in Level::available() {
                assert_eq!(decoded(level, &coded, len, count), Some((plain.clone(), frames.len())));
                assert_eq!(decoded(level, &coded, len, count + 1), None);
                assert_eq!(decoded(level, &coded, len, count - 1), None);
                for _ in 0..10 {
                    let (mut damaged, mut output) = (coded.clone(), vec![0; plain.len()]);
                    damaged[rng.random_range(0..coded.len())] = rng.random();
                    damaged.truncate(coded.len() - usize::from(rng.random_bool(0.1)));
                    let end = crate::lz4::block::decode(level, &damaged, &mut output, 0);
                    let found = decoded(level, &damaged, len, count).map(|(bytes, _)| bytes);
                    assert_eq!(found, (end == Ok(plain.len())).then_some(output));
                }
            }
        }
    }
}
