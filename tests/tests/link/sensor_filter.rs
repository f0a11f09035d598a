//! What the default makes of signals on the desktop, where the sensor filter is the newest allowed.

use batchwire::packet::Packet;
use batchwire::{ArrayView, Element, Filter, Limits, Packer, Release, unpack};
use rand::{Rng, SeedableRng, rngs::SmallRng};

/// The filter that the default picks, and the ratio.
fn packed<T: Element>(values: &[T], channels: usize) -> (Filter, f64) {
    packed_by(Packer::new().with_readable_by(Release::V0_1_0), values, channels)
}

pub fn packed_by<T: Element>(mut packer: Packer, values: &[T], channels: usize) -> (Filter, f64) {
    let array = ArrayView::new(values, &[values.len() / channels, channels]).unwrap();
    let bytes = packer.pack(&array).unwrap().to_vec();
    assert_eq!(unpack(&bytes).unwrap().array(0).unwrap(), array);
    let filter = Packet::parse(&bytes, &Limits::DEFAULT).unwrap().fields().next().unwrap().filter();
    (filter, array.bytes().len() as f64 / bytes.len() as f64)
}

/// Three channels that drift by under 8 a row, from just below where every width wraps.
pub fn walk(rows: usize) -> Vec<i64> {
    let (mut rng, mut values) = (SmallRng::seed_from_u64(1), [-40i64; 3]);
    let mut step = |at: usize| {
        values[at % 3] += rng.random_range(-3..4) + 2 * at as i64 % 3;
        values[at % 3]
    };
    (0..3 * rows).map(&mut step).collect()
}

#[test]
fn integers_of_every_width_that_drift_get_the_sensor_filter() {
    // 40,000 rows make several blocks.
    for values in [walk(256), walk(40_000)] {
        macro_rules! check {
            ($($integer:ty),*) => {$(
                let (filter, ratio) = packed(&values.iter().map(|&v| v as $integer).collect::<Vec<_>>(), 3);
                // Four bits a step, up to one for its width, and the framing.
                assert!(filter == Filter::Sensor && ratio > 1.3 * size_of::<$integer>() as f64, "{filter} {ratio}");
            )*};
        }
        check!(u8, i8, u16, i16, u32, i32, u64, i64);
    }
}

#[test]
fn floats_get_it_only_where_it_wins() {
    let slow: Vec<f32> = walk(1000).iter().map(|&step| 21.0 + step as f32 * 1e-4).collect();
    let (filter, ratio) = packed(&slow, 3);
    assert!(filter == Filter::Sensor && ratio > 2.5, "{filter} {ratio}");

    let mut rng = SmallRng::seed_from_u64(2);
    let wild: Vec<f32> = (0..3000).map(|_| rng.random_range(-1.0..1.0)).collect();
    let (filter, ratio) = packed(&wild, 3);
    assert!(filter == Filter::None && ratio > 0.99, "{filter} {ratio}");
}

#[test]
fn evenly_spaced_times_cost_next_to_nothing() {
    let times: Vec<i64> = (0..4000).map(|row| 1_700_000_000_000 + 2500 * row).collect();
    let (filter, ratio) = packed(&times, 1);
    assert!(filter == Filter::Sensor && ratio > 300.0, "{filter} {ratio}");
}

#[test]
fn a_pattern_that_repeats_is_left_to_lz4() {
    let cycle: Vec<i16> = walk(16).iter().cycle().take(48_000).map(|&value| value as i16).collect();
    let (filter, ratio) = packed(&cycle, 3);
    assert!(filter == Filter::None && ratio > 50.0, "{filter} {ratio}");
}
