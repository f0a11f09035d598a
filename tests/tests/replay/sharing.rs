//! What rows cost: shared frames, key frames, and data with no structure.

use batchwire::DType;

use crate::rows::{Column, FRAME, MIB, Table, buffer, noise, random_bytes, transitions};

/// The bytes that each of the later three quarters of `rows` rows adds to a buffer.
fn cost(table: &Table, rows: usize, max_bytes: usize) -> usize {
    let buffer = buffer(max_bytes);
    buffer.extend(&table.rows(0..rows / 4)).unwrap();
    let before = buffer.nbytes();
    buffer.extend(&table.rows(rows / 4..rows)).unwrap();
    assert_eq!(buffer.len(), rows);
    table.assert_held_by(&buffer);
    (buffer.nbytes() - before) / (rows - rows / 4)
}

#[test]
fn a_transition_of_eight_frames_costs_a_fraction_of_one_in_any_layout_or_order() {
    for (environments, channels_last) in [(1, false), (1, true), (8, false), (24, true)] {
        let cost = cost(&transitions(1200, environments, channels_last, 1), 1200, 8 * MIB);
        assert!(cost < FRAME / 6, "{cost} for {environments}, {channels_last}");
    }
}

#[test]
fn stacks_and_sequences_of_noise_share_their_frames() {
    let shapes: [(&[usize], usize); 4] =
        [(&[4, 30, 30], 4), (&[3, 20, 20, 3], 3), (&[20, 64, 64], 20), (&[2, 348], 2)];
    for (shape, frames) in shapes {
        let len = shape.iter().product::<usize>() / frames;
        let film = random_bytes((400 + frames) * len, 1);
        let stacks = film.windows(frames * len).step_by(len).flatten().copied().collect();
        let cost = cost(&Table(vec![Column::new("x", DType::U8, shape, stacks)]), 400, 8 * MIB);
        assert!(cost < len * 5 / 4 + 100, "{cost} for {shape:?}");
    }
}

#[test]
fn frames_that_resemble_no_other_are_still_compressed() {
    let stripes = random_bytes(400 * 64, 1).into_iter().flat_map(|shade| [shade; 64]).collect();
    let cost = cost(&Table(vec![Column::new("x", DType::U8, &[64, 64], stripes)]), 400, 8 * MIB);
    assert!(cost < 64 * 64 / 8, "{cost}");
}

#[test]
fn noise_costs_its_own_bytes_and_a_few_more() {
    let shapes: [(DType, &[usize]); 5] = [
        (DType::F32, &[]),
        (DType::F32, &[17]),
        (DType::F64, &[45]),
        (DType::U8, &[4, 16, 16]),
        (DType::U8, &[16, 16, 4]),
    ];
    for (dtype, shape) in shapes {
        let rows = 12 * MIB / (noise(0, dtype, shape).row_bytes() + 60);
        let table = noise(rows, dtype, shape);
        let extra = cost(&table, rows, 64 * MIB) - table.row_bytes();
        assert!(extra <= 20, "{extra} more for {dtype} {shape:?}");
    }
}

#[test]
fn frames_are_compressed_again_after_a_long_stretch_of_noise() {
    let mut table = transitions(1600, 1, false, 1);
    for column in &mut table.0 {
        let len = 390 * column.row_bytes();
        column.bytes[..len].copy_from_slice(&random_bytes(len, column.name.len() as u64));
    }
    assert!(cost(&table, 1600, 16 * MIB) < FRAME / 6);
}

#[test]
fn planes_with_the_same_checksum_are_told_apart() {
    // Bytes that are followed by their own CRC all have one CRC.
    let forged = |seed| {
        let mut plane = random_bytes(124, seed);
        plane.extend(crc32fast::hash(&plane).to_le_bytes());
        plane
    };
    assert_eq!(crc32fast::hash(&forged(1)), crc32fast::hash(&forged(2)));
    let table = Table(vec![Column::new("x", DType::U8, &[128], [1, 2, 1].map(forged).concat())]);
    let buffer = buffer(MIB);
    buffer.extend(&table.rows(0..3)).unwrap();
    table.assert_held_by(&buffer);
}

#[test]
fn images_of_one_row_may_have_any_of_each_others_channels() {
    // Each channel is one of five planes, so they repeat within an image and across images.
    let image = |(name, channels, pixels): (&str, usize, usize)| {
        let (planes, picks) =
            (random_bytes(5 * pixels, 1), random_bytes(300 * 4, name.len() as u64));
        let byte = |at: usize| {
            let pick = picks[at / (pixels * channels) * channels + at % channels];
            planes[usize::from(pick % 5) * pixels + at / channels % pixels]
        };
        let bytes = (0..300 * pixels * channels).map(byte).collect();
        Column::new(name, DType::U8, &[pixels, channels], bytes)
    };
    let fields = [("a", 4, 70), ("bb", 2, 70), ("ccc", 4, 70), ("dddd", 3, 99), ("eeeee", 4, 70)];
    assert!(cost(&Table(fields.map(image).into()), 300, MIB) < 120);
}
