//! Data of the kinds that users pack.

use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};

pub fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    SmallRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

/// Words in a random order: it shrinks, but has no shape.
pub fn text(len: usize) -> Vec<u8> {
    const WORDS: &str = "rows of named fields become packets, which decode into one aligned batch";
    let words: Vec<_> = WORDS.split_inclusive(' ').collect();
    let word = |pick| words[usize::from(pick) % words.len()].bytes();
    noise(len / 3 + 1, 0).into_iter().flat_map(word).take(len).collect()
}

/// Frames of `len` bytes: a background with no repeats of its own, and a sprite that moves.
pub fn video(frames: usize, len: usize) -> Vec<u8> {
    let mut bytes = noise(len, 1).repeat(frames);
    for (time, frame) in bytes.chunks_mut(len).enumerate() {
        frame[time * 37 % (len - 20)..][..20].fill(time as u8);
    }
    bytes
}

/// Rows of channels that each move by a few counts.
pub fn walk(rows: usize, channels: usize) -> Vec<i16> {
    let mut values: Vec<i16> =
        noise(rows * channels, 2).iter().map(|&n| i16::from(n % 9) - 4).collect();
    for at in channels..values.len() {
        values[at] = values[at].wrapping_add(values[at - channels]);
    }
    values
}
