//! The encoder and the decoder, each against lz4_flex, on every instruction set.

use std::{vec, vec::Vec};

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::delta::Delta;
use super::*;
use crate::DType;
use crate::lz4::MIN_MATCH;
use crate::write_only::Byte;

/// Bytes made of noise and of repeats at `offsets` and elsewhere, of very mixed lengths.
fn repeats(rng: &mut SmallRng, offsets: &[u16]) -> Vec<u8> {
    let sized = |rng: &mut SmallRng, bits: u32| {
        let most = 1usize << rng.random_range(0..=bits);
        rng.random_range(0..=most)
    };
    let (len, mut bytes) = (sized(rng, 17), Vec::new());
    while bytes.len() < len {
        let noise = if rng.random_bool(0.02) { sized(rng, 10) } else { sized(rng, 3) };
        bytes.extend((0..noise).map(|_| rng.random_range(0..4u8) * 85));
        let offset = match rng.random_bool(0.7) {
            true => offsets[rng.random_range(0..offsets.len())].into(),
            false => 1 + sized(rng, 8),
        };
        let longest = if rng.random_bool(0.05) { 14 } else { 9 };
        for _ in 0..if offset <= bytes.len() { sized(rng, longest) } else { 0 } {
            bytes.push(bytes[bytes.len() - offset]);
        }
    }
    bytes.truncate(len);
    bytes
}

fn cases(seed: u64, count: usize) -> impl Iterator<Item = (Vec<u8>, Geometry)> {
    let mut rng = SmallRng::seed_from_u64(seed);
    (0..count).map(move |_| {
        let shape: Vec<usize> =
            (0..rng.random_range(0..4)).map(|_| rng.random_range(1..45)).collect();
        let geometry = Geometry::of(DType::U8, &shape);
        (repeats(&mut rng, &geometry.offsets), geometry)
    })
}

/// What the thorough encoder makes of `source`, and the fast one too unless it declines.
fn encode_both(
    lengths: Lengths,
    level: Level,
    source: impl Source,
    geometry: &Geometry,
) -> Vec<Vec<u8>> {
    let output = &mut vec![0; 2 * (source.len() + slack(source.len()))][..];
    let len = level.run(search::Encode { source, geometry, lengths, output }).unwrap();
    let thorough = output[..len].to_vec();
    let fast = level.run(matcher::Encode { source, geometry, lengths, output });
    [thorough].into_iter().chain(fast.map(|fast| output[..fast.len].to_vec())).collect()
}

fn encode(level: Level, source: impl Source, geometry: &Geometry) -> Vec<Vec<u8>> {
    encode_both(Lengths::Lz4, level, source, geometry)
}

fn flex_decode(block: &[u8], len: usize) -> Option<Vec<u8>> {
    let mut output = vec![0; len];
    let len = lz4_flex::block::decompress_into(block, &mut output).ok()?;
    Some(output[..len].to_vec())
}

fn flex_encode(bytes: &[u8]) -> Vec<u8> {
    let mut output = vec![0; bytes.len() + slack(bytes.len())];
    let len = lz4_flex::block::compress_into(bytes, &mut output).unwrap();
    output[..len].to_vec()
}

/// Where the last match of a block starts and ends, read plainly from the specification.
fn last_match(mut block: &[u8]) -> Option<(usize, usize)> {
    fn length(nibble: u8, block: &mut &[u8]) -> usize {
        let extra =
            if nibble == 15 { block.iter().position(|&byte| byte != 255).unwrap() + 1 } else { 0 };
        usize::from(nibble)
            + block.split_off(..extra).unwrap().iter().map(|&b| usize::from(b)).sum::<usize>()
    }
    let (mut at, mut last) = (0, None);
    loop {
        let token = *block.split_off_first().unwrap();
        let literals = length(token >> 4, &mut block);
        let Some(rest) = block.get(literals + 2..) else { return last };
        block = rest;
        let start = at + literals;
        at = start + MIN_MATCH + length(token & 15, &mut block);
        last = Some((start, at));
    }
}

#[test]
fn every_instruction_set_encodes_the_same_standard_lz4() {
    let mut fast = 0;
    for (bytes, geometry) in cases(1, 600) {
        let blocks = encode(Level::Portable, &bytes[..], &geometry);
        fast += blocks.len() - 1;
        for block in &blocks {
            assert!(flex_decode(block, bytes.len()).unwrap() == bytes);
            if let Some((start, end)) = last_match(block) {
                assert!(
                    start + 12 <= bytes.len() && end + 5 <= bytes.len(),
                    "the end-of-block rules"
                );
            }
        }
        for level in Level::available() {
            assert!(encode(level, &bytes[..], &geometry) == blocks, "{level:?}");
        }
    }
    assert!(fast > 200, "only {fast} cases reach the fast encoder");
}

#[test]
fn the_encoding_does_not_depend_on_where_the_input_lies_in_memory() {
    for (shift, (bytes, geometry)) in cases(2, 200).enumerate() {
        let moved = [&vec![0; 1 + shift % 63][..], &bytes].concat();
        let moved = &moved[moved.len() - bytes.len()..];
        assert!(
            encode(Level::best(), moved, &geometry) == encode(Level::best(), &bytes[..], &geometry)
        );
    }
}

#[test]
fn filtering_on_the_way_in_equals_filtering_first() {
    for (case, (bytes, geometry)) in cases(3, 200).enumerate() {
        let distance = if case % 4 == 0 { 1 << (case / 4 % 4) } else { 1 + case * case % 3000 };
        let earlier = |at: usize| at.checked_sub(distance).map_or(0, |at| bytes[at]);
        let filtered: Vec<u8> = (0..bytes.len()).map(|at| bytes[at] ^ earlier(at)).collect();
        for level in Level::available() {
            let source = Delta { bytes: &bytes, distance };
            for block in encode(level, source, &geometry) {
                assert!(flex_decode(&block, bytes.len()).unwrap() == filtered, "{level:?}");
            }
            for coded in encode_both(Lengths::Varints, level, source, &geometry) {
                let mut undone = vec![0; bytes.len()];
                let decoded =
                    block::decode_new(level, &coded, Lengths::Varints, u8::write_only(&mut undone));
                assert_eq!(decoded.map(|all| all.len()), Ok(bytes.len()));
                level.run(delta::Undo { bytes: &mut undone, distance });
                assert!(undone == bytes, "{level:?}");
            }
        }
    }
}

#[test]
fn a_varint_length_is_read_in_its_shortest_spelling_alone() {
    let lengths: [(&[u8], _); 6] = [
        (&[0], Some(0)),
        (&[127], Some(127)),
        (&[0x80, 1], Some(128)),
        (&[0xff, 0x7f], Some(16_383)),
        (&[0x80, 0x80, 1], Some(16_384)),
        (&[0x85, 0], None),
    ];
    for (spelling, added) in lengths {
        // The literals at the end give the first sequence all the room that its fast path asks for.
        let block = [&[0x1f, 7, 1, 0], spelling, &[0xf0, 0x80, 1], &[9; 143]].concat();
        let mut output = vec![0; 17_000];
        let decoded =
            block::decode_new(Level::best(), &block, Lengths::Varints, u8::write_only(&mut output));
        let expected = added.map(|added| [vec![7; 20 + added], vec![9; 143]].concat());
        assert_eq!(decoded.ok().map(|bytes| bytes.to_vec()), expected, "{spelling:?}");
    }
}

#[test]
fn long_runs_behind_the_delta_filter_encode_as_if_they_were_filtered_first() {
    let mut rng = SmallRng::seed_from_u64(9);
    for _ in 0..200 {
        let geometry = Geometry::of(DType::U8, &[rng.random_range(2..40), rng.random_range(2..90)]);
        let (distance, len) = (rng.random_range(1..3000), rng.random_range(3000..30_000));
        // Runs of zeros and of other bytes, with a few lone changes among them.
        let mut filtered = Vec::new();
        while filtered.len() < len {
            filtered.resize(filtered.len() + rng.random_range(1..12_000), rng.random_range(0..2));
            filtered.extend(rng.random_bool(0.5).then_some(7));
        }
        let mut bytes = filtered.clone();
        Level::best().run(delta::Undo { bytes: &mut bytes, distance });
        for level in Level::available() {
            let block = encode(level, Delta { bytes: &bytes, distance }, &geometry);
            assert!(block == encode(level, filtered.as_slice(), &geometry), "{level:?}");
            assert!(block.iter().all(|block| flex_decode(block, bytes.len()).unwrap() == filtered));
        }
    }
}

#[test]
fn an_encoder_that_runs_out_of_room_says_so() {
    for (bytes, geometry) in cases(4, 200) {
        let (source, geometry, level) = (&bytes[..], &geometry, Level::best());
        let blocks = encode(level, source, geometry);
        let len = blocks[0].len();
        for room in [0, len / 2, len - 1, len] {
            let output = &mut vec![0; room][..];
            let found =
                level.run(search::Encode { source, geometry, lengths: Lengths::Lz4, output });
            assert_eq!(found, (room == len).then_some(len));
            let fast =
                level.run(matcher::Encode { source, geometry, lengths: Lengths::Lz4, output });
            assert!(fast.is_none_or(|fast| output[..fast.len] == blocks[1]));
        }
    }
}

#[test]
fn every_instruction_set_decodes_each_encoders_blocks_with_or_without_room_to_spare() {
    for (bytes, geometry) in cases(5, 400) {
        for block in
            [vec![flex_encode(&bytes)], encode(Level::best(), &bytes[..], &geometry)].concat()
        {
            for (level, spare) in Level::available().flat_map(|level| [(level, 0), (level, 300)]) {
                let mut output = vec![0xaa; bytes.len() + spare];
                assert_eq!(block::decode(level, &block, &mut output, 0), Ok(bytes.len()));
                assert!(output[..bytes.len()] == bytes, "{level:?}");
            }
        }
    }
}

#[test]
fn a_match_of_every_short_offset_and_length_is_its_pattern_repeated() {
    for offset in 1..200usize {
        for len in (19..400).step_by(7) {
            let lengths = |code: usize| [vec![255; code / 255], vec![(code % 255) as u8]].concat();
            let literals: Vec<u8> = (0..200).collect();
            let (head, offset_bytes) = ([0xff, 200 - 15], (offset as u16).to_le_bytes());
            let block = [&head[..], &literals, &offset_bytes, &lengths(len - 19), &[0]].concat();
            let pattern = literals[200 - offset..].iter().copied().cycle().take(len);
            let expected: Vec<u8> = literals.iter().copied().chain(pattern).collect();
            for (level, spare) in Level::available().flat_map(|level| [(level, 0), (level, 128)]) {
                let mut output = vec![0; expected.len() + spare];
                assert_eq!(block::decode(level, &block, &mut output, 0), Ok(expected.len()));
                assert!(output.starts_with(&expected), "{level:?}, offset {offset}, length {len}");
            }
        }
    }
}

#[test]
fn a_damaged_block_gives_an_error_or_what_lz4_flex_gives_and_never_a_stray_write() {
    const GUARD: usize = 256;
    let (mut rng, mut refused) = (SmallRng::seed_from_u64(6), 0);
    for (bytes, geometry) in cases(6, 1500) {
        let mut block = encode(Level::best(), &bytes[..], &geometry).swap_remove(0);
        let at = rng.random_range(0..block.len());
        match rng.random_range(0..3) {
            0 => block.truncate(at),
            1 => block[at] ^= 1 << rng.random_range(0..8),
            _ => block[at] = [0, 255][at % 2],
        }
        let room = bytes.len() - usize::from(rng.random_bool(0.1)).min(bytes.len());
        let expected = flex_decode(&block, room);
        refused += usize::from(expected.is_none());
        for level in Level::available() {
            let mut memory = vec![0xaa; room + 2 * GUARD];
            let output = &mut memory[GUARD..][..room];
            let found =
                block::decode(level, &block, output, 0).ok().map(|len| output[..len].to_vec());
            assert!(found == expected, "{level:?}");
            assert!(memory[..GUARD] == [0xaa; GUARD] && memory[GUARD + room..] == [0xaa; GUARD]);
        }
    }
    assert!((300..1400).contains(&refused), "{refused} refusals test too little of one side");
}

#[test]
fn a_small_block_of_few_values_is_matched_by_pairs_of_them() {
    let mut rng = SmallRng::seed_from_u64(9);
    let values: [[u8; 4]; 20] = core::array::from_fn(|_| rng.random());
    let bytes = Vec::from_iter((0..4000).flat_map(|_| values[rng.random_range(0..20)]));
    let block = &encode(Level::best(), &bytes[..], &Geometry::of(DType::F32, &[]))[0];
    assert!(flex_decode(block, bytes.len()).unwrap() == bytes);
    // A sequence of three bytes for each value would leave 3/4, and one for each pair 3/8.
    assert!(block.len() < bytes.len() / 2, "{}", block.len());
}
