//! The kinds of stat, and their names.

use core::{fmt, str::FromStr};

use super::StatsError;

/// What a stat makes of its values.
// Reports store a kind by its position: add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Kind {
    /// The sum, which is 0 for no values.
    Sum,
    /// The mean. Merging weighs each part by its number of values.
    Mean,
    /// The least value.
    Min,
    /// The greatest value.
    Max,
    /// An exponential moving average. Merging takes the mean of the workers' averages.
    Ema,
    /// A sum that a root never clears.
    LifetimeSum,
    /// Percentiles, interpolated linearly between the two nearest values.
    Percentiles,
    /// The latest item.
    Item,
    /// The items, in order.
    ItemSeries,
    /// The standard deviation of the values as a whole population, as `numpy.std` returns it.
    Std,
}

impl Kind {
    pub(super) const ALL: [Self; 10] = [
        Self::Sum,
        Self::Mean,
        Self::Min,
        Self::Max,
        Self::Ema,
        Self::LifetimeSum,
        Self::Percentiles,
        Self::Item,
        Self::ItemSeries,
        Self::Std,
    ];

    /// The name, which no release will change. [`str::parse`] reads it back.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::Min => "min",
            Self::Max => "max",
            Self::Ema => "ema",
            Self::LifetimeSum => "lifetime_sum",
            Self::Percentiles => "percentiles",
            Self::Item => "item",
            Self::ItemSeries => "item_series",
            Self::Std => "std",
        }
    }

    /// Whether the result is one number.
    pub(super) const fn is_scalar(self) -> bool {
        !matches!(self, Self::Percentiles | Self::Item | Self::ItemSeries)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Kind {
    type Err = StatsError;

    fn from_str(name: &str) -> Result<Self, StatsError> {
        Self::ALL.into_iter().find(|kind| kind.name() == name).ok_or(StatsError::UnknownKind)
    }
}
