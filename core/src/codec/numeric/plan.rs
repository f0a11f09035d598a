//! Chooses a channel's mapping and predictor from a sample of its rows.

use core::ops::Range;

use super::column::{Column, Element, difference, sign_bit};
use super::mapping::Mapping;
use super::predictor::{Order, Predictor};
use super::scale::{self, Bounds};
use super::{GROUP, vectorised, width, zigzag};
use crate::simd::Level;

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub(super) mapping: Mapping,
    pub(super) predictor: Predictor,
    /// The scales that every value so far is exact with, if the encoder may move among them.
    pub(super) bounds: Option<Bounds>,
    /// The bytes of corrections that a group may have while the plan still suits it.
    pub(super) allowance: usize,
}

impl Plan {
    pub(super) const INITIAL: Self = Self {
        mapping: Mapping::INITIAL,
        predictor: Predictor::INITIAL,
        bounds: None,
        allowance: 0,
    };

    /// A plan for `rows` of `column`, which are one or more, from `N` places among them.
    #[inline(never)]
    pub(super) fn new<const N: usize, const SCALES: bool>(
        level: Level,
        column: &Column<'_>,
        rows: Range<usize>,
    ) -> Self {
        let element = column.element;
        let mut sample = Sample::<N>::take(column, &rows);
        let mut scaled = None;
        if element.is_float() {
            if sample.keep(|value| !element.is_special(value)) == 0 {
                return Self::INITIAL;
            }
            if SCALES && element.size >= 4 && sample.varies() {
                scaled =
                    scale::find(level, &sample.pairs(), element.size).map(|(scaled, bounds)| {
                        let (plan, bits) =
                            sample.try_out::<SCALES>(level, Mapping::Scaled(scaled), element);
                        (Self { bounds, ..plan }, bits)
                    });
            }
        }
        // By their bits, a float's zeros are holes, which cost a bit each.
        let kept = if element.is_float() { sample.keep(|value| value != 0) } else { N };
        let (plan, bits) = if sample.varies() {
            sample.try_out::<SCALES>(level, sample.by_bits(element), element)
        } else {
            let mapping = Mapping::Linear { origin: sample.0[0][0], stride: 1 };
            (Self { mapping, ..Self::INITIAL }, 0)
        };
        let bits = if kept < N { bits * kept / N + 2 * N } else { bits };
        // A scale takes longer to describe and to decode.
        match scaled {
            Some((scaled, fewer)) if fewer + 64 * N / rows.len().max(1) < bits => scaled,
            _ => plan,
        }
    }
}

/// The values in three rows that follow each other, at each of `N` places.
struct Sample<const N: usize>([[u64; N]; 3]);

impl<const N: usize> Sample<N> {
    #[inline(always)]
    fn take(column: &Column<'_>, rows: &Range<usize>) -> Self {
        let mut sample = Self([[0; N]; 3]);
        let span = rows.len().saturating_sub(3);
        for place in 0..N {
            let row = rows.start + place * span / (N - 1);
            let mut three = [column.get(rows.end - 1); 3];
            column.read(row, &mut three[..rows.len().min(3)]);
            sample.0.iter_mut().zip(three).for_each(|(values, value)| values[place] = value);
        }
        sample
    }

    /// Replaces the places where a value fails `test` with copies of the others, if there are any.
    /// Returns how many passed.
    #[inline(always)]
    fn keep(&mut self, test: impl Fn(u64) -> bool) -> usize {
        let mut kept = 0;
        for place in 0..N {
            if self.0.iter().all(|values| test(values[place])) {
                self.0.iter_mut().for_each(|values| values[kept % N] = values[place]);
                kept += 1;
            }
        }
        for place in kept..N {
            self.0.iter_mut().for_each(|values| values[place] = values[place - kept]);
        }
        kept
    }

    fn varies(&self) -> bool {
        self.0.as_flattened().iter().any(|&value| value != self.0[0][0])
    }

    /// Neighbours from every other place. They show both the range and the smallest steps.
    fn pairs(&self) -> [u64; N] {
        core::array::from_fn(|at| self.0[at % 2][at & !1])
    }

    /// The mapping that suits the values when they are taken by their bits.
    fn by_bits(&self, element: Element) -> Mapping {
        let ([first, second, third], size) = (&self.0, element.size);
        let (origin, values) = (first[0], self.0.as_flattened());
        let steps = || first.iter().zip(second).chain(second.iter().zip(third));
        if element.is_float() {
            let sign = sign_bit(size);
            // Floats that were widened have low bits that are always 0.
            let shift =
                values.iter().fold(element.exponent, |any, value| any | value).trailing_zeros();
            // A few round numbers say nothing of the rest.
            let changes = steps().filter(|(a, b)| a != b).count();
            let shift = if changes < N / 4 { 0 } else { shift };
            let crossings = steps().filter(|&(a, b)| (a ^ b) & sign != 0).count();
            return if crossings > N / 8 {
                Mapping::SignMagnitude { shift }
            } else {
                Mapping::Linear { origin, stride: 1 << shift }
            };
        }
        // A stride shortens only the steps that differ from the usual one.
        let usual = second[0].wrapping_sub(first[0]);
        let mut stride =
            u64::from(steps().filter(|&(a, b)| b.wrapping_sub(*a) != usual).count() < 2);
        for &value in values {
            let mut other = (difference(value, origin, size) as i64).unsigned_abs();
            while stride != 1 && other != 0 {
                (stride, other) = (other, stride % other);
            }
        }
        Mapping::Linear { origin, stride: stride.max(1) }
    }

    /// The best plan with `mapping`, and about the bits that it takes for `N` values.
    #[inline(never)]
    fn try_out<const SCALES: bool>(
        &self,
        level: Level,
        mapping: Mapping,
        element: Element,
    ) -> (Plan, usize) {
        vectorised(
            level,
            #[inline(always)]
            || {
                let (mut integers, mut spare) = ([[0; N]; 3], [0; N]);
                for (values, integers) in self.0.iter().zip(&mut integers) {
                    mapping.integers::<N, SCALES>(element.size, values, integers);
                }
                let [levels, steps, bends] = &mut integers;
                mapping.misses::<N, SCALES>(element.size, (&self.0[2], bends), &mut spare);
                let corrections = correction_bits(&spare, &self.0[2], &mapping, element.size);
                for ((level, step), bend) in levels.iter().zip(&mut *steps).zip(&mut *bends) {
                    let second = bend.wrapping_sub(*step);
                    *step = step.wrapping_sub(*level);
                    *bend = second.wrapping_sub(*step);
                }
                let last = centre(level, levels, &mut spare);
                let step = centre(level, steps, &mut spare);
                let bits = |numbers: &[u64; N], centre: u64| {
                    numbers
                        .iter()
                        .map(|n| width(zigzag(n.wrapping_sub(centre))) as usize)
                        .sum::<usize>()
                };
                // The others have to win clearly, since a sample can miss a level's drift or a step.
                let mut best =
                    (Predictor { order: Order::Delta, state: [last, step, 0] }, bits(steps, step));
                for (order, bits) in
                    [(Order::Level, bits(levels, last)), (Order::DeltaOfDelta, bits(bends, 0))]
                {
                    if bits + N / 8 < best.1 {
                        best = (Predictor { order, state: [last, 0, 0] }, bits + N / 8);
                    }
                }
                let allowance = (2 * corrections / N + 3) * GROUP / 8;
                (Plan { mapping, predictor: best.0, bounds: None, allowance }, best.1 + corrections)
            },
        )
    }
}

/// About the bits that corrections take for these misses.
#[inline(always)]
pub(super) fn correction_bits<const N: usize>(
    misses: &[u64; N],
    values: &[u64; N],
    mapping: &Mapping,
    size: usize,
) -> usize {
    let shift = match mapping {
        Mapping::Scaled(scaled) if scaled.single && size == 8 => {
            f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS
        }
        _ => 0,
    };
    let bits = |(&miss, &value): (&u64, &u64)| {
        // -0 will be a hole. Any other miss also has a position, or widens its neighbours.
        let counts = miss != 0 && value != sign_bit(size);
        if counts { width(zigzag(miss) >> shift) as usize + 2 } else { 0 }
    };
    misses.iter().zip(values).map(bits).sum()
}

/// The number that `numbers` have the shortest codes about, outliers aside.
#[inline(always)]
fn centre<const N: usize>(level: Level, numbers: &[u64; N], sorted: &mut [u64; N]) -> u64 {
    sort(level, numbers, sorted);
    let (low, high) = (sorted[N / 4], sorted[N - 1 - N / 4]);
    let spread = high.wrapping_sub(low);
    // Zigzag has -1 in one bit and 1 in two, so of two neighbours the higher is the centre.
    if spread == 0 && sorted[1] == low && sorted[N - 1 - N / 8] == low.wrapping_add(1) {
        return low.wrapping_add(1);
    }
    let middle = low.wrapping_add(spread.div_ceil(2));
    // So near to 0 is the chance of the sample.
    if (middle as i64).unsigned_abs() <= spread / 2 { 0 } else { middle }
}

/// Sorts signed numbers by counting the smaller ones: no branch to mispredict, and little code.
#[inline(never)]
pub(super) fn sort<const N: usize>(level: Level, numbers: &[u64; N], sorted: &mut [u64; N]) {
    vectorised(
        level,
        #[inline(always)]
        || {
            sorted.fill(i64::MIN as u64);
            for &number in numbers {
                let rank: usize =
                    numbers.iter().map(|&other| usize::from((other as i64) < number as i64)).sum();
                sorted[rank % N] = number;
            }
            // Equal numbers went to one place, and left those after it empty.
            let mut last = i64::MIN;
            for place in sorted {
                last = last.max(*place as i64);
                *place = last as u64;
            }
        },
    );
}
