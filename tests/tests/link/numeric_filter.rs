//! What the default makes of scaled floats, clocks and simulators' states.

use batchwire::{Element, Filter, Packer};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::sensor_filter::{packed_by, walk};

fn packed<T: Element>(values: &[T], channels: usize) -> (Filter, f64) {
    packed_by(Packer::new(), values, channels)
}

#[test]
fn scaled_readings_take_about_the_bits_of_their_steps() {
    // 40,000 rows make several blocks.
    for counts in [walk(1024), walk(40_000)] {
        let singles = Vec::from_iter(counts.iter().map(|&count| count as f32 * 0.002_394_2));
        let doubles = Vec::from_iter(counts.iter().map(|&count| count as f64 / 100.0));
        for ((filter, ratio), bits) in [(packed(&singles, 3), 32.0), (packed(&doubles, 3), 64.0)] {
            assert!(filter == Filter::Numeric && bits / ratio < 4.8, "{filter} {}", bits / ratio);
        }
    }
}

#[test]
fn a_clock_takes_about_the_bits_of_its_jitter() {
    let mut rng = SmallRng::seed_from_u64(1);
    let stamp = |row: i64| 1_700_000_000_000_000_000 + 10_000_000 * row + rng.random_range(0..128);
    let (filter, ratio) = packed(&Vec::from_iter((0..4096).map(stamp)), 1);
    assert!(filter == Filter::Numeric && 64.0 / ratio < 9.0, "{filter} {}", 64.0 / ratio);
}

#[test]
fn states_with_contact_forces_that_are_mostly_zero_shrink_by_those_zeros() {
    let mut rng = SmallRng::seed_from_u64(2);
    let state = |at: usize| {
        let is_zero = at % 40 >= 20 && rng.random_bool(0.9);
        if is_zero { 0.0 } else { (rng.random::<f64>() - 0.5).powi(3) }
    };
    let (filter, ratio) = packed(&Vec::from_iter((0..40 * 1024).map(state)), 40);
    assert!(filter == Filter::Numeric && ratio > 1.9, "{filter} {ratio}");
}
