//! Any number of values, reduced as far as they can be and still merge.

use super::{Kind, compensated::Compensated, extreme::pick};

/// The extreme of `count` values for a minimum or a maximum, and otherwise their sum.
/// For a moving average, the values are the averages of `count` workers.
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

    /// Checks one that was read. A join passes over a count of 0, and would lose its total.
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
        self.count = self.count.saturating_add(other.count);
        if matches!(kind, Kind::Min | Kind::Max) {
            self.total = Compensated::new(pick(kind, self.total.get(), other.total.get()));
        } else {
            self.total.absorb(other.total);
        }
        self
    }

    #[inline]
    pub(super) fn value(self, kind: Kind) -> Option<f64> {
        match kind {
            Kind::Sum | Kind::LifetimeSum => Some(self.total.get()),
            _ if self.count == 0 => None,
            Kind::Mean | Kind::Ema => Some(self.total.get() / self.count as f64),
            _ => Some(self.total.get()),
        }
    }
}
