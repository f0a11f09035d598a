//! Chooses a channel's mapping and predictor from a sample of its rows.

use core::ops::Range;

use super::column::{Column, Element, difference, sign_bit};
use super::mapping::Mapping;
use super::predictor::{Order, Predictor};
use super::scale::{self, Bounds, FoundScale};
use super::{GROUP, vectorised, width, zigzag};
use crate::simd::Level;

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub(super) mapping: Mapping,
    pub(super) predictor: Predictor,
    /// The range of scales that are exact for every value so far, if the encoder may adjust the
    /// scale.
    pub(super) bounds: Option<Bounds>,
    /// The bytes of corrections per group that are expected under this plan.
    pub(super) allowance: usize,
}

impl Plan {
    pub(super) const INITIAL: Self = Self {
        mapping: Mapping::INITIAL,
        predictor: Predictor::INITIAL,
        bounds: None,
        allowance: 0,
    };

    /// Plans `rows` of `column`, which must not be empty, from a sample at `N` positions.
    #[inline(never)]
    pub(super) fn new<const N: usize, const SCALES: bool>(
        level: Level,
        column: &Column<'_>,
        rows: Range<usize>,
    ) -> Self {
        let element = column.element;
        let mut sample = Sample([[0; N]; 3]);
        sample.take(column, &rows);
        if element.is_float() && sample.keep(level, |value| !element.is_special(value)) == 0 {
            return Self::INITIAL;
        }
        let mut scaled = None;
        if SCALES
            && element.is_float()
            && element.size >= 4
            && sample.varies()
            && let Some(found) = sample.find_scale(level, column, &rows)
        {
            let (plan, bits) =
                sample.try_out::<SCALES>(level, Mapping::Scaled(found.scaled), element);
            scaled = Some((Self { bounds: found.bounds, ..plan }, bits));
            if found.is_clear && sample.changes() > N / 2 {
                return Self { bounds: found.bounds, ..plan }.smoothed::<N, SCALES>(column, &rows);
            }
        }
        // When floats are coded by their bit patterns, zeros become holes, which cost one bit each.
        let kept = if element.is_float() { sample.keep(level, |value| value != 0) } else { N };
        let (plan, bits) = if sample.varies() {
            sample.try_out::<SCALES>(level, sample.by_bits(element), element)
        } else {
            let mapping = Mapping::Linear { origin: sample.0[0][0], stride: 1 };
            (Self { mapping, ..Self::INITIAL }, 0)
        };
        let bits = if kept < N { bits * kept / N + 2 * N } else { bits };
        // A scale costs more bytes to describe and more time to decode, so it must win by a margin.
        let scaled = scaled.filter(|(_, fewer)| fewer + 64 * N / rows.len().max(1) < bits);
        scaled.map_or(plan, |(scaled, _)| scaled).smoothed::<N, SCALES>(column, &rows)
    }

    /// Switches from the second difference to the third, if that is better still.
    #[inline(never)]
    fn smoothed<const N: usize, const SCALES: bool>(
        mut self,
        column: &Column<'_>,
        rows: &Range<usize>,
    ) -> Self {
        let (Order::DeltaOfDelta, Some(span)) =
            (self.predictor.order, rows.len().checked_sub(3).filter(|&span| span > 0))
        else {
            return self;
        };
        let (mut second, mut third) = (0, 0);
        for place in 0..N {
            let (row, mut integers) = (rows.start + scatter(place, N, span), [0; 4]);
            let values: [u64; 4] = core::array::from_fn(|at| column.get(row + at));
            self.mapping.integers::<SCALES>(column.element.size, &values, &mut integers);
            let bend = |at: usize| {
                integers[at].wrapping_add(integers[at + 2]).wrapping_sub(integers[at + 1] << 1)
            };
            second += width(zigzag(bend(1)));
            third += width(zigzag(bend(1).wrapping_sub(bend(0))));
        }
        if third + (N as u32) / 4 < second {
            self.predictor.order = Order::ThirdDelta;
        }
        self
    }
}

/// A position in part `index`, counted from 0, of `len` items split into `parts` parts. It advances
/// by the golden ratio from part to part, to avoid aliasing with any period in the data.
#[inline]
pub(super) fn scatter(index: usize, parts: usize, len: usize) -> usize {
    ((256 * index + index * 159 % 256) as u64 * len as u64 / (256 * parts as u64)) as usize
}

/// Three consecutive values at each of `N` positions.
struct Sample<const N: usize>([[u64; N]; 3]);

impl<const N: usize> Sample<N> {
    fn take(&mut self, column: &Column<'_>, rows: &Range<usize>) {
        let span = rows.len().saturating_sub(2);
        for place in 0..N {
            let row = rows.start + scatter(place, N, span);
            for (after, values) in self.0.iter_mut().enumerate() {
                values[place] = column.get((row + after).min(rows.end - 1));
            }
        }
    }

    /// Replaces the places where a value fails `test` with copies of the others, if there are any.
    /// Returns how many passed.
    #[inline]
    fn keep(&mut self, level: Level, test: impl Fn(u64) -> bool) -> usize {
        let values = self.0.as_flattened();
        if vectorised(
            level,
            #[inline(always)]
            || values.iter().fold(true, |all, &value| all & test(value)),
        ) {
            return N;
        }
        let mut kept = 0;
        for place in 0..N {
            if self.0.iter().all(|values| test(values[place])) {
                self.0.iter_mut().for_each(|values| values[kept % N] = values[place]);
                kept += 1;
            }
        }
        for place in kept..N {
            self.0.iter_mut().for_each(|values| values[place] = values[(place - kept) % N]);
        }
        kept
    }

    fn varies(&self) -> bool {
        self.0.as_flattened().iter().any(|&value| value != self.0[0][0])
    }

    /// How many of the `2 * N` steps are not 0.
    fn changes(&self) -> usize {
        let values = self.0.as_flattened();
        values.iter().zip(&values[N..]).filter(|(a, b)| a != b).count()
    }

    /// Searches for a scale using adjacent pairs from every other position. Those show both the
    /// range and the smallest steps.
    #[inline(never)]
    fn find_scale(
        &self,
        level: Level,
        column: &Column<'_>,
        rows: &Range<usize>,
    ) -> Option<FoundScale> {
        let mut pairs: [u64; N] = core::array::from_fn(|at| self.0[at % 2][at & !1]);
        // Make a few pairs farther apart. On a ramp, the spacing can be refined only through gaps
        // of every size.
        for (index, [.., a, b]) in pairs.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let row = rows.start + rows.len() * (2 * index + 1) / (N / 4);
            let pair =
                [row, (row + [4, 14][index % 2]).min(rows.end - 1)].map(|row| column.get(row));
            if !pair.iter().any(|&value| column.element.is_special(value)) {
                [*a, *b] = pair;
            }
        }
        scale::find(level, &pairs, column.element.size)
    }

    /// The best mapping for coding the values by their bit patterns.
    fn by_bits(&self, element: Element) -> Mapping {
        let ([first, second, third], size) = (&self.0, element.size);
        let (origin, values) = (first[0], self.0.as_flattened());
        let steps = || first.iter().zip(second).chain(second.iter().zip(third));
        if element.is_float() {
            let sign = sign_bit(size);
            // Floats that were widened have low bits that are always 0.
            let shift =
                values.iter().fold(element.exponent, |any, value| any | value).trailing_zeros();
            // A few round numbers are no evidence about the rest.
            let shift = if self.changes() < N / 4 { 0 } else { shift };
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

    /// The best plan with `mapping`, and its estimated size in bits for `N` values.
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
                    mapping.integers::<SCALES>(element.size, values, integers);
                }
                let [levels, steps, bends] = &mut integers;
                mapping.misses::<SCALES>(element.size, (&self.0[2], bends), &mut spare);
                let corrections = correction_bits(&spare, &self.0[2], &mapping, element.size);
                for ((level, step), bend) in levels.iter().zip(&mut *steps).zip(&mut *bends) {
                    let second = bend.wrapping_sub(*step);
                    *step = step.wrapping_sub(*level);
                    *bend = second.wrapping_sub(*step);
                }
                let (step, spread) = centre(level, steps, &mut spare);
                // A typical step this close to 0 is just sampling noise.
                let step = if (step as i64).unsigned_abs() <= spread / 2 { 0 } else { step };
                let bits = |numbers: &[u64; N], centre: u64| {
                    numbers
                        .iter()
                        .map(|n| width(zigzag(n.wrapping_sub(centre))) as usize)
                        .sum::<usize>()
                };
                let mut best = (
                    Predictor { order: Order::Delta, state: [levels[0], step, 0] },
                    bits(steps, step),
                );
                // Compute the level's exact centre only if it might win.
                let mut last = middle(levels);
                if bits(levels, last) < best.1 + N {
                    last = centre(level, levels, &mut spare).0;
                }
                // The others have to win clearly, since a sample can miss a level's drift or a step.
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

/// Estimates the size in bits of the corrections for these misses.
#[cfg_attr(not(target_os = "none"), inline(always))]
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

/// A number near the median: the median of three medians of three (Tukey's ninther).
#[inline(always)]
fn middle<const N: usize>(numbers: &[u64; N]) -> u64 {
    let median = |[a, b, c]: [i64; 3]| a.min(b).max(a.max(b).min(c));
    let three = |first: usize| median([0, 3, 6].map(|at| numbers[(first + at) * N / 9 % N] as i64));
    median([three(0), three(1), three(2)]) as u64
}

/// The centre that gives `numbers` the shortest codes, ignoring outliers, and their interquartile
/// range.
#[cfg_attr(not(target_os = "none"), inline(always))]
fn centre<const N: usize>(level: Level, numbers: &[u64; N], sorted: &mut [u64; N]) -> (u64, u64) {
    sort(level, numbers, sorted);
    let (low, high) = (sorted[N / 4], sorted[N - 1 - N / 4]);
    let spread = high.wrapping_sub(low);
    // Zigzag has -1 in one bit and 1 in two, so of two neighbours the higher is the centre.
    if spread == 0 && sorted[1] == low && sorted[N - 1 - N / 8] == low.wrapping_add(1) {
        return (low.wrapping_add(1), 0);
    }
    (low.wrapping_add(spread.div_ceil(2)), spread)
}

/// Sorts signed numbers by counting the smaller ones: no branch to mispredict, and little code.
#[inline(never)]
pub(super) fn sort<const N: usize>(level: Level, numbers: &[u64; N], sorted: &mut [u64; N]) {
    vectorised(
        level,
        #[inline(always)]
        || {
            sorted.fill(i64::MIN as u64);
            // Sixteen numbers and their ranks fill the vector registers.
            for some in numbers.as_chunks::<16>().0 {
                let mut ranks = [0usize; 16];
                for &other in numbers {
                    for (rank, &number) in ranks.iter_mut().zip(some) {
                        *rank += usize::from((other as i64) < number as i64);
                    }
                    // Keeps the compiler from vectorising the outer loop instead.
                    core::hint::black_box(());
                }
                ranks.iter().zip(some).for_each(|(&rank, &number)| sorted[rank % N] = number);
            }
            // Equal numbers have the same rank, which leaves the following slots empty. Fill those
            // in.
            let mut last = i64::MIN;
            for place in sorted {
                last = last.max(*place as i64);
                *place = last as u64;
            }
        },
    );
}
