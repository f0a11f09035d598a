//! An LZ4 encoder with hash chains, for frames that are coded once and decoded many times. It takes
//! several times as long as the encoders of packets, and compresses a rendered frame better.
//!
//! Such a frame is mostly runs, so the bytes just after a match occur in many other places. The
//! bytes that straddle its end are rare, so searching for those finds the few places that continue
//! in the same way.

use crate::codec::source::Source;
use crate::lz4::MIN_MATCH;
use crate::lz4::sequences::{
    LAST_LITERALS, Lengths, NO_MATCH_ZONE, SEQUENCE_BYTES, SequenceWriter,
};

const HASH_BITS: u32 = 13;
/// How many of the latest positions are chained to an earlier one with their hash.
const CHAINED: usize = 1 << 14;
/// The number of earlier positions that one search tries.
const DEPTH: usize = 24;
/// Only this many positions at each end of a long match are hashed.
const EDGE: usize = 5;
/// The longest match whose length fits in its token.
const SHORT: usize = MIN_MATCH + 14;

#[derive(Clone, Copy)]
struct Match {
    start: usize,
    end: usize,
    offset: usize,
}

struct Finder<'a> {
    /// All that a match may cover.
    bytes: &'a [u8],
    /// The heads and links of the hash chains, as the low 16 bits of positions. They may be stale,
    /// which costs only a comparison.
    latest: [u16; 1 << HASH_BITS],
    before: [u16; CHAINED],
    /// The first position that has not been hashed yet.
    noted: usize,
}

impl Finder<'_> {
    fn word(&self, at: usize) -> u32 {
        u32::from_le_bytes(*self.bytes[at..].first_chunk().expect("searches stop before the end"))
    }

    fn hash(&self, at: usize) -> usize {
        (self.word(at).wrapping_mul(0x9e37_79b1) >> (u32::BITS - HASH_BITS)) as usize
    }

    fn note_up_to(&mut self, end: usize) {
        while self.noted < end {
            let (at, hash) = (self.noted, self.hash(self.noted));
            self.before[at % CHAINED] = core::mem::replace(&mut self.latest[hash], at as u16);
            self.noted += 1;
        }
    }

    /// The longest match that covers the four bytes from `at`, and starts no earlier than `floor`.
    fn widest(&mut self, at: usize, floor: usize) -> Option<Match> {
        self.note_up_to(at);
        let (bytes, word) = (self.bytes, self.word(at));
        let (mut link, mut last_offset, mut best) = (self.latest[self.hash(at)], 0, None);
        for _ in 0..DEPTH {
            let offset = usize::from((at as u16).wrapping_sub(link));
            if offset <= last_offset || offset > at {
                break;
            }
            if self.word(at - offset) == word {
                let mut start = at;
                while start > floor.max(offset) && bytes[start - 1] == bytes[start - 1 - offset] {
                    start -= 1;
                }
                let end = bytes.extend_by_words(at, offset, bytes.len());
                if best.is_none_or(|best: Match| end - start > best.end - best.start) {
                    best = Some(Match { start, end, offset });
                }
            }
            (link, last_offset) = (self.before[(at - offset) % CHAINED], offset);
        }
        best
    }

    /// The longest match that straddles the end of `own`.
    fn across_end(&mut self, own: Match, floor: usize) -> Option<Match> {
        if own.end - own.start > 4 * EDGE {
            self.note_up_to(own.start + EDGE);
            self.noted = self.noted.max(own.end - EDGE);
        }
        self.widest(own.end - MIN_MATCH / 2, floor)
    }
}

impl Match {
    /// The best boundary between this match and `next`, which overlaps it. `None` if this one is
    /// not worth keeping.
    fn cut_before(self, next: Self) -> Option<usize> {
        let (latest, short) = (self.end.min(next.end - MIN_MATCH), self.start + SHORT);
        // If `next` needs an extra length byte anyway, shorten this match so that it does not.
        let saves_a_byte = next.start <= short && next.end - latest > SHORT;
        let cut = if saves_a_byte { latest.min(short) } else { latest };
        (next.start >= self.start + SEQUENCE_BYTES && cut >= self.start + MIN_MATCH).then_some(cut)
    }
}

/// Encodes `plane` as an LZ4 block, and returns the length if that fits `output`. It takes 48 KiB
/// of stack.
pub(super) fn compress(plane: &[u8], output: &mut [u8]) -> Option<usize> {
    let bytes = &plane[..plane.len().saturating_sub(LAST_LITERALS)];
    let last_start = plane.len().saturating_sub(NO_MATCH_ZONE + 1);
    let mut finder = Finder { bytes, latest: [0; 1 << HASH_BITS], before: [0; CHAINED], noted: 0 };
    let (mut writer, mut written, mut at) = (SequenceWriter::new(output, Lengths::Lz4), 0, 1);
    // A match is held until it is known where the next starts.
    let mut held = None;
    while at <= last_start || held.is_some() {
        let Some(mut own) = held.or_else(|| finder.widest(at, written)) else {
            at += 1;
            continue;
        };
        held = (own.end <= last_start).then(|| finder.across_end(own, written)).flatten();
        if let Some(next) = &mut held {
            let Some(cut) = own.cut_before(*next) else { continue };
            (own.end, next.start) = (cut, cut);
        }
        let (literals, len) = (&plane[written..own.start], own.end - own.start);
        writer.literals(literals.len(), len)?.copy_from_slice(literals);
        writer.end(own.offset as u16, len)?;
        (written, at) = (own.end, own.end);
    }
    writer.literals(plane.len() - written, 0)?.copy_from_slice(&plane[written..]);
    Some(writer.len())
}

#[cfg(test)]
mod tests {
    use std::vec;
    use std::vec::Vec;

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    /// Runs of a few colours, whose ends move a little from line to line.
    fn scene(rng: &mut SmallRng, len: usize) -> Vec<u8> {
        let (colours, width): ([[u8; 3]; 6], usize) = (rng.random(), rng.random_range(8..200));
        let mut pixels: Vec<usize> = (0..width).map(|x| x / 9 % 6).collect();
        while pixels.len() * 3 < len {
            let above = pixels.len() - width + usize::from(rng.random_ratio(1, 4));
            pixels.push(if rng.random_ratio(1, 40) {
                rng.random_range(0..6)
            } else {
                pixels[above]
            });
        }
        pixels.into_iter().flat_map(|pixel| colours[pixel]).take(len).collect()
    }

    /// Where the last match of a block starts and ends.
    fn last_match(mut block: &[u8]) -> Option<(usize, usize)> {
        let (mut at, mut last) = (0, None);
        let length = |block: &mut &[u8], nibble: u8| {
            let (mut len, mut goes_on) = (usize::from(nibble), nibble == 15);
            while goes_on {
                let byte = *block.split_off_first().unwrap();
                (len, goes_on) = (len + usize::from(byte), byte == 255);
            }
            len
        };
        loop {
            let token = *block.split_off_first().unwrap();
            let literals = length(&mut block, token >> 4);
            let Some(rest) = block.get(literals + 2..) else { return last };
            block = rest;
            let start = at + literals;
            at = start + 4 + length(&mut block, token & 15);
            last = Some((start, at));
        }
    }

    #[test]
    fn its_blocks_are_valid_lz4_and_much_shorter_than_a_greedy_encoders() {
        let (mut rng, mut ours, mut theirs) = (SmallRng::seed_from_u64(1), 0, 0);
        for len in (0..400).chain([20_000, 70_000, 140_000]) {
            let plane = scene(&mut rng, len);
            let (mut block, mut decoded) = (vec![0; len + len / 10 + 20], vec![0; len]);
            theirs += lz4_flex::block::compress_into(&plane, &mut block).unwrap();
            let size = compress(&plane, &mut block).unwrap();
            assert_eq!(
                lz4_flex::block::decompress_into(&block[..size], &mut decoded).unwrap(),
                len
            );
            assert!(decoded == plane, "{len}");
            assert!(
                last_match(&block[..size])
                    .is_none_or(|(start, end)| start + 12 <= len && end + 5 <= len)
            );
            assert_eq!(compress(&plane, &mut block[..size - 1]), None);
            ours += size;
        }
        assert!(ours * 10 < theirs * 9, "{ours} and {theirs}");
    }
}
