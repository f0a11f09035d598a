//! Estimates the entropy stage's gain over LZ4, which the choice of a filter must allow for.

use crate::codec::probe::{Share, WHOLE};

const PIECES: usize = 16;
const PIECE_WORDS: usize = 8;
/// The stage's output is seldom smaller than this share of LZ4's, however low the entropy.
const MIN_SHARE: Share = WHOLE * 3 / 5;

/// The size of the stage's output for `bytes`, as a share of their LZ4 block's.
///
/// It is the entropy of a sample of them. Words of zeros are left out, since LZ4 drops those too.
pub(crate) fn share_of_lz4(bytes: &[u8]) -> Share {
    let (words, mut counts) = (bytes.as_chunks::<8>().0, [0u16; 256]);
    // An odd spacing is less likely to alias with the row length.
    let pieces = words.chunks(PIECE_WORDS).step_by((words.len() / (PIECES * PIECE_WORDS)) | 1);
    for word in pieces.take(PIECES).flatten().filter(|&&word| word != [0; 8]) {
        word.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    }
    // A float's bits are its logarithm to within 0.09, plus a constant. This has 12 bits of fraction.
    let log = |count: u16| f32::from(count.max(1)).to_bits() >> 11;
    let total: u16 = counts.iter().sum();
    let bits: u32 = counts.iter().map(|&count| u32::from(count) * (log(total) - log(count))).sum();
    let bits_per_byte = (bits / u32::from(total.max(1))) as usize;
    ((bits_per_byte * WHOLE / 8) >> 12).clamp(MIN_SHARE, WHOLE)
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn the_share_follows_the_entropy_of_the_bytes_that_are_not_in_runs_of_zeros() {
        let mut rng = SmallRng::seed_from_u64(1);
        for (bits, percent) in [(8, 95..101), (6, 72..77), (1, 59..61)] {
            let byte = |at: usize| rng.random::<u8>() >> (8 - bits) & [255, 255, 0][at / 24 % 3];
            let share = share_of_lz4(&Vec::from_iter((0..50_000).map(byte)));
            assert!(percent.contains(&(100 * share / WHOLE)), "{bits}: {share}");
        }
    }
}
