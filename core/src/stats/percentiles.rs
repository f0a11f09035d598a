//! The results of a series of numbers. Percentiles are found without moving or copying its values.

use core::fmt;

use super::{Buffer, Kind, Series, tally::Tally};

impl<B: Buffer<f64>> Series<f64, B> {
    /// The value of a kept window, of a kind that returns one number. Percentiles have none.
    pub fn peek(&self) -> Option<f64> {
        number(self.options.kind(), self.values())
    }

    /// The same for the latest merge alone.
    pub fn peek_latest(&self) -> Option<f64> {
        number(self.options.kind(), self.latest_values().iter())
    }

    /// The percentiles, in the order of the options. Each has no value if the series is empty.
    pub fn percentiles(&self) -> impl Iterator<Item = Option<f64>> {
        self.options.percentiles().iter().map(|&percent| percentile(self.values(), percent))
    }

    /// The percentiles of the latest merge alone.
    pub fn latest_percentiles(&self) -> impl Iterator<Item = Option<f64>> {
        let values = self.latest_values();
        self.options.percentiles().iter().map(|&percent| percentile(values.iter(), percent))
    }
}

fn number<'a>(kind: Kind, values: impl Iterator<Item = &'a f64>) -> Option<f64> {
    kind.is_scalar().then(|| Tally::of(kind, values).value(kind))?
}

fn percentile<'a>(values: impl Iterator<Item = &'a f64> + Clone, percent: f64) -> Option<f64> {
    let last = values.clone().count().checked_sub(1)?;
    let position = percent / 100.0 * last as f64;
    let rank = (position as usize).min(last);
    let weight = position - rank as f64;
    let low = select(values.clone(), rank);
    if weight == 0.0 {
        return Some(low);
    }
    let (not_above, high) = values.fold((0, f64::INFINITY), |(not_above, high), &value| {
        if value > low { (not_above, high.min(value)) } else { (not_above + 1, high) }
    });
    Some(if not_above > rank + 1 { low } else { low * (1.0 - weight) + high * weight })
}

/// The value that sorting would put at `rank`.
///
/// Each pass counts the candidates into equal ranges, and narrows the search to the least and
/// greatest value of the range that holds the rank. That settles four bits or more, so there are
/// at most 17 passes on any input.
fn select<'a>(values: impl Iterator<Item = &'a f64> + Clone, mut rank: usize) -> f64 {
    const BITS: u32 = 4;
    let keys = values.map(|value| ordered(value.to_bits() as i64));
    let widen = |(low, high): (i64, i64), key| (low.min(key), high.max(key));
    let (mut low, mut high) = keys.clone().fold((i64::MAX, i64::MIN), widen);
    while low < high {
        let span = high.abs_diff(low);
        let shift = (u64::BITS - span.leading_zeros()).saturating_sub(BITS);
        let mut ranges = [(0, (i64::MAX, i64::MIN)); 1 << BITS];
        keys.clone().for_each(|key| {
            let offset = key.wrapping_sub(low) as u64;
            if offset <= span {
                let (count, bounds) = &mut ranges[(offset >> shift) as usize];
                (*count, *bounds) = (*count + 1, widen(*bounds, key));
            }
        });
        for (count, bounds) in ranges {
            (low, high) = bounds;
            let Some(rest) = rank.checked_sub(count) else { break };
            rank = rest;
        }
    }
    f64::from_bits(ordered(low) as u64)
}

/// Maps a float's bits to an integer that sorts as the float does, and back.
fn ordered(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl<B: Buffer<f64>> fmt::Display for Series<f64, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.options.settings.describe(f, self.len(), |f| {
            match self.peek() {
                Some(value) => return fmt::Debug::fmt(&value, f),
                None if self.is_empty() || self.options.kind().is_scalar() => {
                    return f.write_str("none");
                }
                None => {}
            }
            let values = self.options.percentiles().iter().zip(self.percentiles().flatten());
            for (i, (percent, value)) in values.enumerate() {
                write!(f, "{}p{percent}=", if i > 0 { " " } else { "" })?;
                fmt::Debug::fmt(&value, f)?;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn selection_agrees_with_sorting_at_every_rank() {
        let mut rng = SmallRng::seed_from_u64(6);
        for varying_bits in [0, 2, 5, 30, 53, 64] {
            let base: u64 = rng.random();
            let mask = u64::MAX.unbounded_shr(64 - varying_bits);
            let near_base = (0..100).map(|_| f64::from_bits(base ^ rng.random::<u64>() & mask));
            let edges = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY];
            let values: Vec<f64> = near_base.filter(|value| !value.is_nan()).chain(edges).collect();
            let mut sorted = values.clone();
            sorted.sort_by(f64::total_cmp);
            for (rank, expected) in sorted.iter().enumerate() {
                assert_eq!(select(values.iter(), rank).to_bits(), expected.to_bits());
            }
        }
    }
}
