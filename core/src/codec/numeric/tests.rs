use std::{vec, vec::Vec};

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::*;
use crate::DType;
use crate::codec::probe::WHOLE;
use crate::codec::sensor::Rows;
use crate::write_only::Byte;

fn native(values: &[u64], size: usize) -> Vec<u8> {
    let from = if cfg!(target_endian = "big") { 8 - size } else { 0 };
    values.iter().flat_map(|value| value.to_ne_bytes()[from..][..size].to_vec()).collect()
}

/// Decodes on every instruction set and by the model, and checks that they agree.
fn decoded(block: &[u8], size: usize, channels: usize, rows: usize) -> Option<Vec<u8>> {
    let expected = model::decode(block, size, channels, rows).map(|values| native(&values, size));
    for level in Level::available() {
        let mut output = vec![0xaa; size * channels * rows];
        let result =
            decode::decode(level, block, size, size * channels, u8::write_only(&mut output));
        assert!(result.ok().map(|()| output) == expected, "{level:?}: {result:?} for {block:x?}");
    }
    expected
}

/// Encodes, and checks that the same bits come back.
fn encoded(dtype: DType, channels: usize, values: &[u64]) -> Vec<u8> {
    let (size, bytes) = (dtype.size(), native(values, dtype.size()));
    let mut block = vec![0; 24 * values.len() + 100 * channels];
    let len = encode::encode_block(&bytes, size * channels, dtype, &mut block).unwrap();
    block.truncate(len);
    assert!(decoded(&block, size, channels, values.len() / channels) == Some(bytes), "{dtype}");
    block
}

/// The bits that one channel takes for each value.
fn cost(dtype: DType, values: impl IntoIterator<Item = u64>) -> f64 {
    let values = Vec::from_iter(values);
    8.0 * encoded(dtype, 1, &values).len() as f64 / values.len() as f64
}

fn single(float: f32) -> u64 {
    float.to_bits().into()
}

/// A converter's counts: a slow walk from `start`, with noise.
fn counts(seed: u64, start: i64) -> Vec<i64> {
    let (mut rng, mut level) = (SmallRng::seed_from_u64(seed), start);
    let mut next = |_| {
        level += rng.random_range(-4..=4);
        level + rng.random_range(-6..=6)
    };
    Vec::from_iter((0..1024).map(&mut next))
}

/// One channel of any kind, with stretches of other kinds and odd values in it.
fn signal(rng: &mut SmallRng, size: usize, rows: usize) -> Vec<u64> {
    let float = |float: f64| if size == 4 { single(float as f32) } else { float.to_bits() };
    let mut values = Vec::new();
    while values.len() < rows {
        let (kind, noise, stride) =
            (rng.random_range(0..9), rng.random_range(0..64), rng.random_range(1..2000));
        let scale = rng.random::<f64>() * 10f64.powi(rng.random_range(-22..22));
        let (mut n, ramp) =
            (rng.random::<i64>() >> rng.random_range(0..64), rng.random_range(-9..9));
        let odd = [
            0,
            1,
            float(-0.0),
            float(f64::NAN) + 5,
            float(f64::NEG_INFINITY),
            float(f64::MAX),
            rng.random(),
        ];
        let (rate, kinds) =
            ([0.0, 0.0, 0.02, 0.5, 0.99][rng.random_range(0..5)], rng.random_range(1..=odd.len()));
        for row in 0..rng.random_range(1..2 * rows + 1) {
            n = n
                .wrapping_add(ramp)
                .wrapping_add(rng.random::<i64>() >> 1 >> noise.max(if kind < 2 { 0 } else { 56 }));
            let short = f64::from(n as i16);
            let value = match kind {
                0 => n as u64,
                1 => (n as u64).wrapping_mul(stride),
                2 => float(short * scale),
                3 => float(short / 1000.0),
                4 => float(short * scale - 1234.5 * scale),
                5 => float((short as f32 * 0.01 - 273.15).into()),
                6 => float((row as f64 / 50.0).sin()),
                7 => (ramp * row as i64) as u64,
                _ => float(rng.random::<f64>() - 0.5),
            };
            values.push(if rng.random_bool(rate) {
                odd[odd.len() - 1 - rng.random_range(0..kinds)]
            } else {
                value
            });
        }
        values.rotate_left(1);
    }
    values.truncate(rows);
    values
}

/// Any dtype, its number of channels, and rows.
fn table(rng: &mut SmallRng, max_rows: usize) -> (DType, usize, Vec<u64>) {
    let any = DType::ALL[rng.random_range(0..DType::ALL.len())];
    let dtype = [any, DType::F32, DType::F64][rng.random_range(0..3)];
    let (rows, channels) = (rng.random_range(1..=max_rows), rng.random_range(1..4));
    let columns = Vec::from_iter((0..channels).map(|_| signal(rng, dtype.size(), rows)));
    (
        dtype,
        channels,
        Vec::from_iter((0..rows * channels).map(|at| columns[at % channels][at / channels])),
    )
}

#[test]
fn a_block_that_is_spelled_out_from_the_document_is_decoded() {
    let mut block = vec![0xc0, 0x1d];
    block.extend(100f64.to_le_bytes());
    // The last integer is 2,200 and the step 1. The fill is a NaN, and row 1 is a hole.
    block.extend([0xb0, 0x22, 2, 0xc2, 0x23, 0x01, 0xc0, 0x7f, 0xc3, 1]);
    // Corrections of 0, 0 and -1, shifted by 4. Codes of 0, 3 and 1, the last with a patch of 50.
    block.extend([0x84, 1, 0b100, 65 + 2, 0b01_11_00, 6, 2, 50]);
    let expected = [single(22.01), 0x7fc0_0123, single(22.0), single(21.0) - 16];
    assert_eq!(decoded(&block, 4, 1, 4), Some(native(&expected, 4)));
}

#[test]
fn a_product_is_rounded_before_its_offset_is_added() {
    // 3 times 0.1 rounds to 0.3 and one bit. A fused multiply-add would leave half of that bit.
    let block =
        [&[0xc0, 0x28][..], &0.1f64.to_le_bytes(), &(-0.3f64).to_le_bytes(), &[6, 0]].concat();
    assert_eq!(decoded(&block, 8, 1, 1), Some(native(&[(1023 - 54) << 52], 8)));
}

#[test]
fn any_rows_come_back_bit_for_bit() {
    let mut rng = SmallRng::seed_from_u64(1);
    for round in 0..600 {
        let (dtype, channels, values) = table(&mut rng, [5, 70, 600][round % 3]);
        encoded(dtype, channels, &values);
    }
}

#[test]
fn a_field_of_a_ring_is_encoded_as_it_would_be_alone() {
    let mut rng = SmallRng::seed_from_u64(2);
    for round in 0..300 {
        let (dtype, channels, values) = table(&mut rng, 100);
        let (bytes, rows) = (native(&values, dtype.size()), values.len() / channels);
        let row = bytes.len() / rows;
        let ring = Vec::from_iter(bytes.chunks(row).flat_map(|row| [&[7; 3], row, &[9]].concat()));
        let runs = ring.split_at(rng.random_range(0..=rows) * (row + 4)).into();
        let encode = if round % 2 == 0 { encode } else { encode_integers };
        let (mut alone, mut block) =
            (vec![0; 30 * bytes.len() + 300], vec![0; 30 * bytes.len() + 300]);
        let len = encode(Rows::contiguous(&bytes, row), 0..row, dtype, &mut alone).unwrap();
        let ring = Rows { runs, stride: row + 4 };
        assert_eq!(encode(ring, 3..3 + row, dtype, &mut block[..len - 1]), None);
        assert_eq!(encode(ring, 3..3 + row, dtype, &mut block[..len]), Some(len));
        assert_eq!(block[..len], alone[..len]);
        assert!(decoded(&block[..len], dtype.size(), channels, rows) == Some(bytes));
    }
}

#[test]
fn a_changed_block_is_read_or_refused_as_the_model_does() {
    let (mut rng, mut outcomes) = (SmallRng::seed_from_u64(3), [0; 2]);
    for _ in 0..300 {
        let (dtype, channels, values) = table(&mut rng, 80);
        let block = encoded(dtype, channels, &values);
        for _ in 0..12 {
            let (mut changed, at) = (block.clone(), rng.random_range(0..block.len()));
            match rng.random_range(0..5) {
                0 => changed.truncate(at),
                1 => changed[at] = rng.random_range(0xbe..0xc8),
                2 => changed[at % 24] = rng.random(),
                _ => changed[at] ^= 1 << rng.random_range(0..8),
            }
            let output = decoded(&changed, dtype.size(), channels, values.len() / channels);
            outcomes[usize::from(output.is_some())] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 500), "{outcomes:?}");
}

type Recipe = (&'static str, DType, fn(f64) -> u64);

/// Checks that each recipe's floats take at most `more` bits each than their integers do.
fn assert_near_their_integers(recipes: &[Recipe], start: i64, more: f64) {
    for &(name, dtype, make) in recipes {
        let excess = |seed| {
            let counts = counts(seed, start);
            cost(dtype, counts.iter().map(|&n| make(n as f64)))
                - cost(DType::I32, counts.iter().map(|&n| n as u64))
        };
        let excess = (0..6).map(excess).sum::<f64>() / 6.0;
        assert!(excess < more, "{name} from {start}: {excess} bits more");
    }
}

#[test]
fn multiples_of_a_constant_cost_what_their_integers_do() {
    let recipes: [Recipe; 10] = [
        ("f32 product", DType::F32, |n| single(n as f32 * 0.002_394_2)),
        ("f32 quotient", DType::F32, |n| single(n as f32 / 16.4)),
        ("f32 decimal", DType::F32, |n| single((n / 1000.0) as f32)),
        ("rounded f64 product", DType::F32, |n| single((n * (9.806_65 / 2048.0)) as f32)),
        ("large steps", DType::F32, |n| single(n as f32 * 123_456.7)),
        ("f64 product", DType::F64, |n| (n * core::f64::consts::PI).to_bits()),
        ("f64 quotient", DType::F64, |n| (n / 65.5).to_bits()),
        ("f64 decimal", DType::F64, |n| (n / 1e4).to_bits()),
        ("decimal of twelve digits", DType::F64, |n| ((n + 481_370_000_000.0) / 1e10).to_bits()),
        ("widened f32", DType::F64, |n| f64::from(n as f32 * 0.061).to_bits()),
    ];
    for start in [0, -2000, 30_000] {
        assert_near_their_integers(&recipes, start, 0.4);
    }
}

#[test]
fn an_offset_or_a_second_rounding_costs_under_three_bits() {
    let recipes: [Recipe; 6] = [
        ("two constants", DType::F32, |n| single(n as f32 / 131.0 * 9.806_65)),
        ("f32 offset", DType::F32, |n| single(n as f32 / 340.0 + 36.53)),
        ("f32 bias", DType::F32, |n| single((n as f32 - 12.37) * 0.008_75)),
        ("kelvins to degrees", DType::F32, |n| single((n as f32 + 26_500.0) * 0.01 - 273.15)),
        ("rounded f64 offset", DType::F32, |n| single((n * 0.003_1 + 0.777_77) as f32)),
        ("f64 offset", DType::F64, |n| (175.0 * n / 65_535.0 - 45.0).to_bits()),
    ];
    assert_near_their_integers(&recipes, 3000, 3.0);
}

#[test]
fn an_exception_costs_only_its_own_bytes() {
    let clean = Vec::from_iter(counts(1, 2000).iter().map(|&n| (n as f64 / 100.0).to_bits()));
    let base = cost(DType::F64, clean.clone());
    let odd = [
        f64::NAN.to_bits() + 77,
        1 << 63,
        f64::INFINITY.to_bits(),
        1,
        20.001_234f64.to_bits(),
        u64::MAX,
    ];
    let mut values = clean.clone();
    odd.iter().enumerate().for_each(|(at, &odd)| values[150 * at + 9] = odd);
    let bytes = (cost(DType::F64, values) - base) * 1024.0 / 8.0;
    assert!(bytes < 16.0 * odd.len() as f64, "{bytes}");

    // A gap takes less than the readings that are missing from it.
    let gaps =
        clean.iter().enumerate().map(|(at, &value)| if at % 300 < 90 { odd[0] } else { value });
    assert!(cost(DType::F64, gaps) < 0.8 * base);
}

#[test]
fn a_channel_that_changes_its_scale_is_planned_anew() {
    let counts = counts(2, 500);
    let scaled =
        |(at, &n): (usize, &i64)| (n as f64 * if at < 512 { 0.003_3 } else { 0.071_9 }).to_bits();
    let bits = cost(DType::F64, counts.iter().enumerate().map(scaled));
    // By their bits, they would take about 48.
    assert!(bits < 16.0, "{bits}");
}

#[test]
fn a_reading_that_is_held_for_some_rows_keeps_its_scale() {
    let counts = counts(3, 700);
    for hold in 2..12 {
        let held = || (0..1024).map(|row| counts[row / hold]);
        let floats = cost(DType::F32, held().map(|n| single(n as f32 * 0.0123)));
        assert!(floats < cost(DType::I32, held().map(|n| n as u64)) + 0.5, "{hold}: {floats}");
    }
}

#[test]
fn a_clock_costs_only_its_jitter() {
    const EPOCH: u64 = 1_700_000_000_000_000_000;
    let mut rng = SmallRng::seed_from_u64(4);
    // Sixteen steps that are equally likely take four bits.
    let mut clock = |period: u64, tick: u64, mishaps: f64| {
        let mut now = EPOCH;
        Vec::from_iter((0..1024).map(|_| {
            let periods = if rng.random_bool(mishaps) { rng.random_range(0..5) } else { 1 };
            now += (periods * period + rng.random_range(0..16) * periods.min(1)) * tick;
            now
        }))
    };
    for (name, dtype, stamps, limit) in [
        ("nanoseconds", DType::I64, clock(33_333_333, 1, 0.0), 5.5),
        ("microseconds as nanoseconds", DType::I64, clock(5000, 1000, 0.0), 5.5),
        ("a counter that wraps", DType::U32, clock(9_000_000 >> 3, 1, 0.0), 5.5),
        ("gaps and repeats", DType::I64, clock(2500, 1, 0.02), 6.1),
        ("no jitter", DType::I64, Vec::from_iter((0..1024).map(|at| EPOCH + at * 1_000_000)), 0.2),
    ] {
        let bits = cost(dtype, stamps);
        assert!(bits < limit, "{name}: {bits}");
    }
}

#[test]
fn floats_with_no_scale_lose_their_zeros_and_their_unused_bits() {
    let mut rng = SmallRng::seed_from_u64(5);
    let noise = Vec::from_iter((0..1024).map(|_| (rng.random::<f64>() - 0.5).powi(3)));
    let dense = cost(DType::F64, noise.iter().map(|float| float.to_bits()));
    let sparse = noise.iter().map(|float| if rng.random_bool(0.75) { 0 } else { float.to_bits() });
    assert!(dense < 60.0 && cost(DType::F64, sparse) < 0.3 * dense);
    let widened = cost(DType::F64, noise.iter().map(|&float| f64::from(float as f32).to_bits()));
    assert!((widened - (dense - 29.0)).abs() < 0.5, "{widened} and {dense}");
    assert!(
        encoded(DType::F64, 1, &[0; 1024]).len() == 2 && cost(DType::F64, [7 << 60; 1024]) < 0.15
    );
}

#[test]
fn each_order_is_chosen_for_the_signal_that_it_predicts() {
    let mut rng = SmallRng::seed_from_u64(6);
    let mut values = Vec::from_iter((0..1024).map(|_| rng.random_range(-1..=1i64) as u64));
    for order in 0..4 {
        assert!(cost(DType::I64, values.clone()) < 3.3, "order {order}");
        (1..values.len()).for_each(|at| values[at] = values[at].wrapping_add(values[at - 1]));
    }
}

#[test]
fn the_estimate_is_within_a_twentieth_of_the_length() {
    let mut rng = SmallRng::seed_from_u64(7);
    for (channels, rows) in [(1, 1024), (6, 1000), (40, 200), (3, 20)] {
        let columns = Vec::from_iter((0..channels).map(|seed| counts(seed as u64, 900)));
        let value = |at: usize| match at % channels % 3 {
            2 => single(rng.random::<f32>().ln()),
            _ => single(columns[at % channels][at / channels] as f32 / 200.0),
        };
        let values = Vec::from_iter((0..channels * rows).map(value));
        let bytes = native(&values, 4);
        let (share, _) =
            Numeric::estimate(&Block::new(DType::F32, &[channels], &bytes), &mut []).unwrap();
        let ratio = (share * bytes.len()) as f64
            / (WHOLE * encoded(DType::F32, channels, &values).len()) as f64;
        assert!((0.95..1.05).contains(&ratio), "{channels} channels: {ratio}");
    }
}
