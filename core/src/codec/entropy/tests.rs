//! The stage beside plain models of its parts, and on blocks that are written by hand.

use std::collections::BinaryHeap;
use std::{vec, vec::Vec};

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::code::{Code, MAX_LEN};
use super::symbols::{Ranks, range, split};
use super::*;
use crate::DType;

fn unpacked(block: &[u8], filter: Filter, len: usize) -> Result<Vec<u8>, ErrorKind> {
    let (how, mut plain) =
        (Filtered { filter, element_size: 1, row_bytes: 1, distance: 1 }, vec![0; len]);
    decode(block, how, u8::write_only(&mut plain)).map(|()| plain)
}

/// Checks that `bytes`, as rows of `shape`, come back, and returns their block.
fn packed(bytes: &[u8], shape: &[usize], filter: Filter) -> Option<Vec<u8>> {
    let mut block = vec![0; bytes.len() + crate::codec::slack(bytes.len())];
    let choice = Choice { filter, distance: 1 };
    let len = encode(choice, &Block::new(DType::U8, shape, bytes), &mut block)?;
    block.truncate(len);
    assert!(len < bytes.len() && unpacked(&block, filter, bytes.len()).unwrap() == bytes);
    Some(block)
}

fn noise(rng: &mut SmallRng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes[..]);
    bytes
}

#[test]
fn a_block_that_is_written_by_hand_decodes_as_the_format_says() {
    // Two sequences and four literals. The first has a new offset of 3, the second rank 0.
    let arrays =
        [&[0, 2, 4][..], &[0, b'a', b'b', b'c', b'-'], &[0, 3, 1], &[0, 8, 0], &[0, 19, 0]];
    // The length's symbol 8 is for 8 and 9, and its one extra bit is set: a match of 13.
    let block = [&arrays.concat()[..], &[1, 0x80]].concat();
    assert_eq!(unpacked(&block, Filter::None, 21).unwrap(), b"abcabcabcabcabca-ca-c");
    for len in [20, 22] {
        assert_eq!(unpacked(&block, Filter::None, len), Err(WRONG_LENGTH));
    }
}

#[test]
fn a_code_is_complete_and_as_short_as_huffmans_unless_its_length_is_limited() {
    let mut rng = SmallRng::seed_from_u64(1);
    for round in 0..600 {
        let (mut counts, is_steep) = ([0; 256], round % 2 == 0);
        for symbol in (0..rng.random_range(0..400))
            .map(|_| rng.random::<u8>())
            .chain([3, 255])
            .collect::<Vec<_>>()
        {
            let steep = 1 << rng.random_range(0..16);
            counts[usize::from(symbol)] = if is_steep { steep } else { rng.random_range(20..60) };
        }
        let mut weights =
            BinaryHeap::from_iter(counts.iter().filter(|&&it| it > 0).map(|&it| -i64::from(it)));
        let mut shortest = 0;
        while let (Some(a), Some(b)) = (weights.pop(), weights.pop()) {
            shortest -= a + b;
            weights.push(a + b);
        }
        let code = Code::for_counts(&counts);
        let (cost, lens) = (code.cost(&counts) as i64, code.codewords().lens);
        let used = lens.iter().filter(|&&len| len > 0);
        assert_eq!(used.map(|&len| 1 << (MAX_LEN - u32::from(len))).sum::<u32>(), 1 << MAX_LEN);
        assert!(cost == shortest || is_steep && cost < shortest * 11 / 10, "{cost} for {shortest}");
        let read = Code::read(&mut Cursor(code.describe(&mut [0; _]))).unwrap();
        assert_eq!(read.codewords().lens, lens);
    }
}

#[test]
fn ranks_follow_a_list_whose_chosen_item_moves_to_the_front() {
    let (mut rng, mut ranks, mut list) =
        (SmallRng::seed_from_u64(1), Ranks::FIRST, Vec::from_iter(0..16));
    for _ in 0..1000 {
        let rank = rng.random_range(0..16);
        let slot = list.remove(usize::from(rank));
        list.insert(0, slot);
        assert_eq!((ranks.of(slot), ranks.promote(rank)), (rank, slot.into()));
    }
}

#[test]
fn every_number_lies_in_the_range_of_its_symbol() {
    for number in (0..5000).chain((12..=22).flat_map(|bits| [(1 << bits) - 1, 1 << bits])) {
        let (symbol, extra) = split(number);
        assert_eq!(range(symbol), (number >> extra << extra, extra));
    }
}

#[test]
fn skewed_bytes_cost_little_more_than_their_entropy() {
    let mut rng = SmallRng::seed_from_u64(1);
    // Six bits each: too many for them to repeat by chance.
    let bytes = Vec::from_iter((0..200_000).map(|_| 3 * rng.random_range(0..64u8)));
    let len = packed(&bytes, &[], Filter::None).unwrap().len();
    assert!((150_000..151_000).contains(&len), "{len}");
    assert_eq!(packed(&noise(&mut rng, 200_000), &[], Filter::None), None);
}

#[test]
fn a_match_reaches_across_the_largest_block_and_may_be_nearly_as_long() {
    let (mut rng, half) = (SmallRng::seed_from_u64(1), 2 << 20);
    let twice = noise(&mut rng, half).repeat(2);
    assert!(packed(&twice, &[half], Filter::None).unwrap().len() < half + 100);
    assert!(packed(&vec![7; 2 * half], &[], Filter::None).unwrap().len() < 32);
}

#[test]
fn elements_are_coded_as_little_endian_bytes() {
    let (values, mut block) = ([0x0102_0304u32; 100], [0; 1000]);
    let choice = Choice { filter: Filter::None, distance: 0 };
    let rows = Block::new(DType::U32, &[], bytemuck::cast_slice(&values));
    let len = encode(choice, &rows, &mut block).unwrap();
    assert_eq!(unpacked(&block[..len], Filter::None, 400).unwrap(), [4, 3, 2, 1].repeat(100));
    let how = Filtered { filter: Filter::None, element_size: 4, row_bytes: 4, distance: 0 };
    let mut found = [0u32; 100];
    decode(&block[..len], how, u8::write_only(bytemuck::cast_slice_mut(&mut found))).unwrap();
    assert_eq!(found, values);
}

#[test]
fn a_filters_block_is_coded_again_only_where_that_gains() {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut walk = |step: fn(&mut SmallRng) -> u8| {
        let values = (0..8000).scan(0u8, |value, _| {
            *value = value.wrapping_add(step(&mut rng));
            Some(*value)
        });
        packed(&Vec::from_iter(values), &[], Filter::Sensor).unwrap()
    };
    // Three steps in the room of sixteen, and then all of the 64 that six bits hold.
    assert_eq!(walk(|rng| [0, 0, 1, 7][rng.random_range(0..4)])[0], PARTS);
    assert_eq!(walk(|rng| rng.random_range(-32..32i8) as u8)[0], FILTERED);
}

#[test]
fn counts_that_a_block_cannot_hold_are_refused_before_memory_is_taken() {
    let huge = [0xff, 0xff, 0xff, 0xff, 0x07];
    for block in [[&[PLAIN][..], &huge, &[0]], [&[PLAIN], &[0], &huge], [&[PARTS], &huge, &[1]]] {
        assert_eq!(unpacked(&block.concat(), Filter::Sensor, 1000), Err(WRONG_LENGTH));
    }
}

#[test]
fn malformed_blocks_are_refused_with_their_cause() {
    let cause =
        |block: &[u8], len| std::format!("{}", unpacked(block, Filter::None, len).unwrap_err());
    // The symbols 0 and 1, each of one bit: no gap, a run of 2, and steps of -3 and 0 from 4.
    let code = [0b1010_0011, 0b0100_0000];
    let coded = |lane: &[u8]| [&[PLAIN, 0, 8, 2][..], &code, lane].concat();
    assert_eq!(unpacked(&coded(&[1, 0x81]), Filter::None, 8).unwrap(), [1, 0, 0, 0, 0, 0, 0, 1]);
    assert!(cause(&coded(&[2, 0x81, 0]), 8).contains("lane does not end"));
    assert!(cause(&coded(&[0]), 8).contains("lane does not end"));
    assert!(cause(&coded(&[1, 0x81, 0]), 8).contains("bytes follow"));
    // A run of three codewords of one bit, and a description that never ends.
    assert!(cause(&[PLAIN, 0, 8, 2, 0b1011_0011, 0b0110_0000, 1, 0], 8).contains("make a code"));
    assert!(cause(&[PLAIN, 0, 8, 2, 0, 0, 0], 8).contains("make a code"));
    // One literal, and then a match at an offset of 0, of 2, and of no number.
    for offset in [16, 18, 255] {
        let block = [PLAIN, 1, 1, 1, 9, 1, 1, 1, 0, 1, offset, 0];
        assert!(cause(&block, 5).contains("points outside"), "{offset}");
    }
    assert!(cause(&[PLAIN, 0, 8, 4], 8).contains("unknown form of array 4"));
    assert!(cause(&[3], 8).contains("unknown form of small block 3"));
    assert!(cause(&[FILTERED, 0], 8).contains("does not hold"));
}
