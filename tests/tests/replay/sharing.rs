//! What rows cost: shared frames, key frames, and data with no structure.

use batchwire::DType;
use batchwire::replay::{AddOptions, ReplayBuffer, ReplayOptions};

use crate::rows::{Column, FRAME, MIB, Table, buffer, noise, random_bytes, reloaded, transitions};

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

/// `obs` and `next_obs` are stacks of `depth` frames of noise, from environments that take turns.
/// Frames have pixels of `pixel` bytes, which with 0 are not interleaved.
fn stacks(rows: usize, environments: usize, shape: &[usize], depth: usize, pixel: usize) -> Table {
    let len = shape.iter().product::<usize>() / depth;
    let (film, run) = (
        random_bytes((rows + depth * environments) * len, 1),
        if pixel == 0 { len } else { pixel },
    );
    let column = |(name, ahead): (&str, usize)| {
        let mut bytes = Vec::with_capacity(rows * depth * len);
        for (row, at) in (0..rows).flat_map(|row| (0..len).step_by(run).map(move |at| (row, at))) {
            for frame in ahead..ahead + depth {
                bytes.extend_from_slice(&film[(row + frame * environments) * len + at..][..run]);
            }
        }
        Column::new(name, DType::U8, shape, bytes)
    };
    Table([("obs", 0), ("next_obs", 1)].map(column).into())
}

#[test]
fn deep_and_flat_stacks_share_their_frames_and_still_do_after_a_reload() {
    let cases: [(&[usize], usize, usize); 7] = [
        (&[24, 24, 18], 6, 3),
        (&[24, 24, 20], 20, 1),
        (&[18, 20, 20], 6, 0),
        (&[4 * 900], 4, 0),
        (&[900 * 4], 4, 1),
        (&[300 * 9], 3, 3),
        (&[120, 30], 4, 0),
    ];
    for (shape, depth, pixel) in cases {
        let (table, len) =
            (stacks(90, 3, shape, depth, pixel), shape.iter().product::<usize>() / depth);
        let mut buffer = buffer(8 * MIB);
        for row in 0..90 {
            buffer.add(&table.row(row)).unwrap();
            buffer = if row % 30 == 29 { reloaded(&buffer, row == 59) } else { buffer };
        }
        table.assert_held_by(&buffer);
        let usage = buffer.usage().unwrap();
        let frames = (usage[0].bytes + usage[1].bytes - 8.0 * usage[0].planes as f64) / len as f64;
        assert!(
            frames <= (90 + 3 * depth) as f64 / 90.0 + 0.001,
            "{frames} for {shape:?}: {usage:?}"
        );
    }
}

#[test]
fn a_flat_stack_with_no_next_obs_is_cut_by_the_last_row_of_its_environment() {
    let mut table = stacks(200, 5, &[4 * 900], 4, 0);
    table.0.pop();
    let (together, apart) = (buffer(8 * MIB), buffer(8 * MIB));
    for row in 0..200 {
        apart.add_with(&table.row(row), &AddOptions::new().with_stream(row as u64 % 5)).unwrap();
    }
    (0..200).step_by(5).for_each(|row| _ = together.extend(&table.rows(row..row + 5)).unwrap());
    for buffer in [together, apart] {
        table.assert_held_by(&buffer);
        assert!(buffer.usage().unwrap()[0].bytes < 1000.0, "{:?}", buffer.usage());
    }
}

#[test]
fn thousands_of_environments_share_as_well_as_one() {
    // The first needs a larger table of planes than its budget starts with, and the second a longer reach.
    for (environments, len, max_bytes) in [(2000, 128, 32 * MIB), (200, 2048, 16 * MIB)] {
        let rows = 10 * environments;
        let (table, buffer) = (stacks(rows, environments, &[4, len], 4, 0), buffer(max_bytes));
        let mut costs = (0..rows).step_by(2 * environments).map(|start| {
            buffer.extend(&table.rows(start..start + 2 * environments)).unwrap();
            buffer.usage().unwrap().iter().map(|field| field.bytes).sum::<f64>()
                * buffer.len() as f64
        });
        let (before, after) = (costs.nth(2).unwrap(), costs.last().unwrap());
        let cost = (after - before) / (4 * environments) as f64;
        assert!(cost < (len + 32) as f64 * 1.05, "{cost} for {environments}");
        assert_eq!(buffer.len(), rows);
        table.assert_held_by(&reloaded(&buffer, true));
    }
}

#[test]
fn a_plane_that_never_changes_does_not_lengthen_the_reach() {
    let mut table = noise(8000, DType::U8, &[1000]);
    table.0.push(Column::new("map", DType::U8, &[2000], random_bytes(2000, 1).repeat(8000)));
    let buffer = ReplayBuffer::new(8 * MIB, ReplayOptions::new().with_max_rows(3000)).unwrap();
    for start in (0..8000).step_by(250) {
        buffer.extend(&table.rows(start..start + 250)).unwrap();
        assert!(buffer.nbytes() < 3000 * 1030 + 600_000, "{buffer:?}");
    }
}

#[test]
fn usage_tells_each_fields_bytes_and_how_its_planes_are_kept() {
    let mut table = transitions(200, 1, true, 1);
    table.0.extend(noise(200, DType::U8, &[100]).0);
    let stripes = random_bytes(200 * 8, 1).into_iter().flat_map(|shade| [shade; 64]).collect();
    table.0.push(Column::new("stripes", DType::U8, &[512], stripes));
    let buffer = buffer(2 * MIB);
    assert!(buffer.usage().unwrap().is_empty());
    buffer.extend(&table.rows(0..1)).unwrap();
    let before = buffer.nbytes();
    buffer.extend(&table.rows(1..200)).unwrap();
    let usage = buffer.usage().unwrap();
    let [obs, reward, next_obs, noise, stripes] = &usage[..] else { panic!("{usage:?}") };
    assert_eq!((&obs.name[..], obs.raw_bytes, obs.planes), ("obs", 4 * FRAME, 4));
    assert!(obs.shared > 790 && next_obs.shared == 600 && next_obs.patched > 180, "{usage:?}");
    assert_eq!((reward.bytes, reward.planes), (4.0, 0));
    assert_eq!((noise.bytes, noise.raw, noise.shared), (104.0, 200, 0));
    assert!(stripes.lz4 + stripes.patched > 190 && stripes.lz4 > 100, "{stripes:?}");
    // Each row also has a priority, and the place of its links.
    let total = 200.0 * (usage.iter().map(|field| field.bytes).sum::<f64>() + 12.0);
    assert!((total / (buffer.nbytes() - before) as f64 - 1.0).abs() < 0.25, "{total} {buffer:?}");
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

#[test]
fn flat_stacks_share_frames_when_their_streams_come_in_any_order_after_a_still_start() {
    let (buffer, mut stacks) = (buffer(64 * MIB), vec![vec![0u8; 4 * 400]; 13]);
    for step in 0..30 {
        for turn in 0..11 {
            let stream = (turn * (step % 12 + 1) + step) % 13;
            let row = [("obs", batchwire::ArrayView::vector(&stacks[stream]))];
            buffer
                .add_with(&row, &batchwire::replay::AddOptions::new().with_stream(stream as u64))
                .unwrap();
            if step >= 6 {
                stacks[stream].drain(..400);
                stacks[stream].extend(crate::rows::random_bytes(400, (step * 13 + stream) as u64));
            }
        }
    }
    assert_eq!(buffer.usage().unwrap()[0].planes, 4);
}
