//! The sum of a slice, with NaN left out, on the vector unit.

use super::compensated::Compensated;
use crate::simd::{Isa, Kernel, Level};

/// Independent sums, enough to hide the latency of an addition at every vector width. The number
/// is the same for every instruction set, and so is the order of the additions.
const LANES: usize = 32;
/// Values that are summed plainly. This bounds the rounding error, however long the slice is.
const BLOCK: usize = 128 * LANES;

/// The sum of the values that are not NaN, computed in `f64`. It is 0 if there are none.
///
/// The result is the same on every processor, and is within 2e-14 of the exact sum, relative to
/// the sum of the magnitudes.
///
/// ```
/// assert_eq!(batchwire_core::stats::nansum(&[1.5f32, f32::NAN, 2.0]), 3.5);
/// ```
pub fn nansum<T: Copy + Into<f64>>(values: &[T]) -> f64 {
    Level::best().run(NanSum(values))
}

struct NanSum<'a, T>(&'a [T]);

impl<T: Copy + Into<f64>> Kernel for NanSum<'_, T> {
    type Output = f64;

    #[inline(always)]
    fn run<I: Isa>(self, _: I) -> f64 {
        let mut total = Compensated::new(0.0);
        for block in self.0.chunks(BLOCK) {
            total.add(sum_block(block));
        }
        total.get()
    }
}

#[inline(always)]
fn sum_block<T: Copy + Into<f64>>(block: &[T]) -> f64 {
    let (rows, tail) = block.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for row in rows {
        for (lane, &value) in lanes.iter_mut().zip(row) {
            *lane += number_or_zero(value.into());
        }
    }
    let mut sum = 0.0;
    for &value in tail {
        sum += number_or_zero(value.into());
    }
    for lane in lanes {
        sum += lane;
    }
    sum
}

#[inline(always)]
fn number_or_zero(value: f64) -> f64 {
    if value.is_nan() { 0.0 } else { value }
}

#[cfg(test)]
mod tests {
    use std::{vec, vec::Vec};

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    fn lengths() -> impl Iterator<Item = usize> {
        (0..=2 * LANES + 1).chain([BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK + 45])
    }

    #[test]
    fn whole_numbers_sum_exactly_with_nan_left_out() {
        let mut rng = SmallRng::seed_from_u64(3);
        for len in lengths() {
            let whole: Vec<Option<i16>> =
                (0..len).map(|_| rng.random_bool(0.8).then(|| rng.random())).collect();
            let expected = f64::from(whole.iter().flatten().map(|&n| i32::from(n)).sum::<i32>());
            let singles: Vec<f32> = whole.iter().map(|n| n.map_or(f32::NAN, f32::from)).collect();
            let doubles: Vec<f64> = singles.iter().map(|&value| value.into()).collect();
            assert_eq!((nansum(&singles), nansum(&doubles)), (expected, expected), "{len} values");
        }
    }

    #[test]
    fn every_instruction_set_gives_the_same_bits() {
        let mut rng = SmallRng::seed_from_u64(4);
        for len in lengths() {
            let mut value = |_| match rng.random_range(-20..20) {
                0 => f64::NAN,
                exponent => libm::scalbn(rng.random_range(-1.0..1.0), exponent),
            };
            let doubles: Vec<f64> = (0..len).map(&mut value).collect();
            let singles: Vec<f32> = doubles.iter().map(|&value| value as f32).collect();
            let bits = |level: Level| {
                [level.run(NanSum(&singles)), level.run(NanSum(&doubles))].map(f64::to_bits)
            };
            for level in Level::available() {
                assert_eq!(bits(level), bits(Level::Portable), "{level:?}, {len} values");
            }
        }
    }

    #[test]
    fn the_error_does_not_grow_with_the_length() {
        assert!((nansum(&vec![0.1; 1_000_000]) / 1e5 - 1.0).abs() < 2e-14);
        assert_eq!(nansum(&[16_777_216f32, 1.0, 1.0]), 16_777_218.0);
    }

    #[test]
    fn infinities_count() {
        let mut values = vec![1.0; 2 * BLOCK];
        values[5] = f64::INFINITY;
        assert_eq!(nansum(&values), f64::INFINITY);
        values[BLOCK + 5] = f64::NEG_INFINITY;
        assert!(nansum(&values).is_nan());
    }
}
