//! Any number of values, reduced as far as they can be and still merge.

use super::{Kind, compensated::Compensated, exact::ExactSum, extreme::pick};

/// The extreme of `count` values for a minimum or a maximum, and otherwise their sum.
/// For a moving average, the values are the averages of `count` workers. For a standard
/// deviation, the two parts of `total` are the mean and the sum of the squared distances from it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Tally {
    pub(super) count: u64,
    pub(super) total: Compensated,
}

impl Tally {
    pub(super) const EMPTY: Self = Self::new(0.0, 0);

    pub(super) const fn new(total: f64, count: u64) -> Self {
        Self { count, total: Compensated::new(total) }
    }

    /// The tally of one value, which must not be NaN.
    #[inline]
    pub(super) fn of_one(kind: Kind, value: f64) -> Self {
        // An infinity's distance from the mean is undefined.
        let squares = if kind == Kind::Std && value.is_infinite() { f64::NAN } else { 0.0 };
        Self { count: 1, total: Compensated::of_parts([value, squares]) }
    }

    /// The tally of the values that are not NaN.
    pub(super) fn of<'a>(kind: Kind, values: impl Iterator<Item = &'a f64>) -> Self {
        let values = values.copied().filter(|value| !value.is_nan());
        if matches!(kind, Kind::Sum | Kind::Mean) {
            let mut sum = ExactSum::new();
            values.for_each(|value| sum.exchange(value, None));
            return Self::new(sum.get(), sum.count() as u64);
        }
        values.fold(Self::EMPTY, |all, value| all.joined(kind, Self::of_one(kind, value)))
    }

    /// Checks one that was read. A join skips a count of 0, and would lose its total.
    #[cfg(feature = "serde")]
    pub(super) fn check(self) -> Result<(), super::StatsError> {
        if self.count == 0 && self != Self::EMPTY {
            return Err(super::StatsError::BadState("a total of no values is not 0"));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn joined(mut self, kind: Kind, other: Self) -> Self {
        if other.count == 0 {
            return self;
        }
        if self.count == 0 {
            return other;
        }
        match kind {
            Kind::Min | Kind::Max => {
                self.total = Compensated::new(pick(kind, self.total.get(), other.total.get()));
            }
            Kind::Std => self.total = self.moments_with(other),
            _ => self.total.absorb(other.total),
        }
        self.count = self.count.saturating_add(other.count);
        self
    }

    /// Chan's pairwise update. Unlike a sum of squares, it loses nothing to a large mean.
    fn moments_with(self, other: Self) -> Compensated {
        let ([mean, squares], [other_mean, other_squares]) =
            (self.total.parts(), other.total.parts());
        let (count, step) = (self.count as f64, other_mean - mean);
        let shift = step * (other.count as f64 / (count + other.count as f64));
        Compensated::of_parts([mean + shift, squares + other_squares + step * shift * count])
    }

    #[inline]
    pub(super) fn value(self, kind: Kind) -> Option<f64> {
        match kind {
            Kind::Sum | Kind::LifetimeSum => Some(self.total.get()),
            _ if self.count == 0 => None,
            Kind::Mean | Kind::Ema => Some(self.total.get() / self.count as f64),
            Kind::Std => Some(libm::sqrt(self.total.parts()[1] / self.count as f64)),
            _ => Some(self.total.get()),
        }
    }
}
