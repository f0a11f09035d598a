use std::{vec, vec::Vec};

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::*;
use crate::simd::Level;

fn decode(
    level: Level,
    block: &[u8],
    size: usize,
    stride: usize,
    output: &mut [u8],
) -> Result<(), ErrorKind> {
    super::decode(level, block, size, stride, crate::write_only::Byte::write_only(output))
}

fn native(values: &[u64], size: usize) -> Vec<u8> {
    let from = if cfg!(target_endian = "big") { 8 - size } else { 0 };
    values.iter().flat_map(|value| value.to_ne_bytes()[from..][..size].to_vec()).collect()
}

fn encoded(rows: Rows<'_>, size: usize) -> Vec<u8> {
    let mut output = vec![0; 80 * (rows.stride + rows.runs.concat().len())];
    let len = encode(rows, 0..rows.stride, size, &mut output).unwrap();
    output[..len].to_vec()
}

/// Rows whose channels wander by steps of every width and shift, stand still, or climb evenly.
fn signals(rng: &mut SmallRng, size: usize) -> (Vec<u8>, usize) {
    let (rows, channels) = (rng.random_range(1..60), rng.random_range(1..5));
    let mut values = vec![0; rows * channels];
    for channel in 0..channels {
        let (mut value, ramp): (u64, u64) = rng.random();
        let shift = if rng.random() { 0 } else { rng.random_range(0..8 * size) };
        let (kind, widest) = (rng.random_range(0..8), rng.random_range(1..=8 * size));
        for row in 0..rows {
            values[row * channels + channel] = value;
            value = value.wrapping_add(match kind {
                0 => 0,
                1 => ramp,
                _ => ((rng.random::<i64>() >> (64 - rng.random_range(1..=widest))) << shift) as u64,
            });
        }
    }
    (native(&values, size), channels * size)
}

#[test]
fn a_small_block_has_the_bytes_that_the_format_gives() {
    // Three channels: a wander of +1, -2, +3; a constant; and a ramp down through zero.
    let bytes = native(&[100, 7, 1, 101, 7, 0, 99, 7, 0xffff, 102, 7, 0xfffe], 2);
    // The steps' codes are 2, 3 and 6, three bits each: 0b110_011_010.
    let expected =
        [[0, 100, 0, 3, 0b1001_1010, 1, 0].as_slice(), &[0x40, 7, 0], &[0x80, 1, 0, 0xff, 0xff]];
    assert_eq!(encoded(Rows::contiguous(&bytes, 6), 2), expected.concat());
}

#[test]
fn low_bits_that_never_change_cost_nothing() {
    let steps = [0, 1, 3, 2, 5, 5, 1, 0, 4];
    let [plain, shifted] = [0, 4].map(|shift| {
        encoded(Rows::contiguous(&native(&steps.map(|value| value << shift), 2), 2), 2)
    });
    assert_eq!((plain[0], shifted[0], &plain[1..]), (0, 4, &shifted[1..]));
}

#[test]
fn every_width_comes_back_on_every_instruction_set_wherever_the_ring_wraps() {
    let mut rng = SmallRng::seed_from_u64(1);
    for size in [1, 2, 4, 8].repeat(600) {
        let (bytes, stride) = signals(&mut rng, size);
        let block = encoded(Rows::contiguous(&bytes, stride), size);
        let runs = bytes.split_at(rng.random_range(1..=bytes.len() / stride) * stride).into();
        assert_eq!(encoded(Rows { runs, stride }, size), block);
        assert_eq!(
            encode(Rows { runs, stride }, 0..stride, size, &mut vec![0; block.len() - 1]),
            None
        );
        for level in Level::available() {
            let mut output = vec![0xaa; bytes.len()];
            assert_eq!(decode(level, &block, size, stride, &mut output), Ok(()));
            assert_eq!(output, bytes, "{level:?}");
        }
    }
}

#[test]
fn a_block_of_the_wrong_length_is_refused_and_a_flipped_bit_does_not_panic() {
    let mut rng = SmallRng::seed_from_u64(2);
    for size in [1, 2, 4, 8].repeat(25) {
        let (mut bytes, stride) = signals(&mut rng, size);
        let mut block = encoded(Rows::contiguous(&bytes, stride), size);
        for len in 0..block.len() {
            assert!(decode(Level::best(), &block[..len], size, stride, &mut bytes).is_err());
        }
        assert!(
            decode(Level::best(), &[&block[..], &[0]].concat(), size, stride, &mut bytes).is_err()
        );
        for bit in 0..8 * block.len() {
            block[bit / 8] ^= 1 << (bit % 8);
            let [a, b] = [Level::best(), Level::Portable].map(|level| {
                decode(level, &block, size, stride, &mut bytes).map(|()| bytes.clone())
            });
            assert_eq!(a, b);
            block[bit / 8] ^= 1 << (bit % 8);
        }
    }
}
