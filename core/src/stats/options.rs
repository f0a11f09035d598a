//! A stat's kind and options, and which of them go together.

use core::fmt;

use super::{Kind, StatsError};

const DEFAULT_COEFFICIENT: f64 = 0.01;
const DEFAULT_PERCENTILES: [f64; 7] = [0.0, 50.0, 75.0, 90.0, 95.0, 99.0, 100.0];

/// A kind of stat, with its options. They are checked when a stat is made from them.
///
/// A bare [`Kind`] converts to its default options.
#[derive(Clone, Copy, PartialEq)]
pub struct StatsOptions {
    pub(super) settings: Settings,
    percents: [f64; Self::MAX_PERCENTILES],
    /// How many were listed, which may be more than fit.
    percent_count: Option<usize>,
}

/// The options without the list of percentiles, which would double the size of a scalar stat.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) struct Settings {
    pub(super) kind: Kind,
    pub(super) window: Option<usize>,
    pub(super) coefficient: Option<f64>,
    pub(super) throughput: bool,
    pub(super) keep: bool,
}

impl StatsOptions {
    /// The most percentiles that one stat can return.
    pub const MAX_PERCENTILES: usize = 32;

    /// The kind's defaults: no window, no throughput, a coefficient of 0.01, and the percentiles
    /// 0, 50, 75, 90, 95, 99 and 100.
    pub const fn new(kind: Kind) -> Self {
        let (window, coefficient) = (None, None);
        let options =
            Self::of(Settings { kind, window, coefficient, throughput: false, keep: false });
        match kind {
            Kind::Ema => options.with_coefficient(DEFAULT_COEFFICIENT),
            Kind::Percentiles => options.with_percentiles(&DEFAULT_PERCENTILES),
            _ => options,
        }
    }

    pub(super) const fn of(settings: Settings) -> Self {
        Self { settings, percents: [0.0; Self::MAX_PERCENTILES], percent_count: None }
    }

    /// Keeps only the last `window` values pushed. Merged values are all kept.
    #[must_use]
    pub const fn with_window(mut self, window: usize) -> Self {
        self.settings.window = Some(window);
        self
    }

    /// Keeps the last `window` values, pushed or merged, and a reduce does not clear them: for
    /// "the last 100 episodes". Each value is shipped to a parent once.
    #[must_use]
    pub const fn with_kept_window(mut self, window: usize) -> Self {
        self.settings.keep = true;
        self.with_window(window)
    }

    /// Sets the weight of a new value in a moving average.
    #[must_use]
    pub const fn with_coefficient(mut self, coefficient: f64) -> Self {
        self.settings.coefficient = Some(coefficient);
        self
    }

    /// Sets which percentiles to return, each from 0 to 100.
    #[must_use]
    pub const fn with_percentiles(mut self, percents: &[f64]) -> Self {
        self.percents = [0.0; Self::MAX_PERCENTILES];
        self.percent_count = Some(percents.len());
        if let Some((start, _)) = self.percents.split_at_mut_checked(percents.len()) {
            start.copy_from_slice(percents);
        }
        self
    }

    /// Makes a sum or a lifetime sum track its rate per second.
    #[must_use]
    pub const fn with_throughput(mut self) -> Self {
        self.settings.throughput = true;
        self
    }

    /// The kind.
    pub const fn kind(&self) -> Kind {
        self.settings.kind
    }

    /// The window, if there is one.
    pub const fn window(&self) -> Option<usize> {
        self.settings.window
    }

    /// Whether the window outlasts a reduce.
    pub const fn keeps_window(&self) -> bool {
        self.settings.keep
    }

    /// The coefficient of a moving average.
    pub const fn coefficient(&self) -> Option<f64> {
        self.settings.coefficient
    }

    /// The percentiles to return; none for any other kind.
    pub fn percentiles(&self) -> &[f64] {
        self.percents.get(..self.percent_count.unwrap_or(0)).unwrap_or(&[])
    }

    /// Whether the rate per second is tracked.
    pub const fn tracks_throughput(&self) -> bool {
        self.settings.throughput
    }

    /// Checks that a stat with these options can merge one with `other`, and says why not.
    pub(super) fn check_same(&self, other: &Self) -> Result<(), StatsError> {
        self.settings.check_same(&other.settings)?;
        if self.percent_count != other.percent_count || self.percentiles() != other.percentiles() {
            return Err(StatsError::OptionMismatch("percentiles"));
        }
        Ok(())
    }

    pub(super) fn validate(&self) -> Result<(), StatsError> {
        let Settings { kind, window, coefficient, throughput, keep } = self.settings;
        let misplaced = [
            (
                "window",
                window.is_some() && matches!(kind, Kind::Ema | Kind::LifetimeSum | Kind::Item),
            ),
            ("coefficient", coefficient.is_some() && kind != Kind::Ema),
            ("percentiles", self.percent_count.is_some() && kind != Kind::Percentiles),
            ("throughput", throughput && !matches!(kind, Kind::Sum | Kind::LifetimeSum)),
        ];
        if let Some(&(option, _)) = misplaced.iter().find(|(_, misplaced)| *misplaced) {
            return Err(StatsError::NoSuchOption { kind, option });
        }
        if keep && throughput {
            return Err(StatsError::NoSuchOption { kind, option: "throughput with a kept window" });
        }
        if window == Some(0) || keep && window.is_none() {
            return Err(StatsError::ZeroWindow);
        }
        if let Some(c) = coefficient.filter(|&c| !(c > 0.0 && c <= 1.0)) {
            return Err(StatsError::BadCoefficient(c));
        }
        let percents = self.percentiles();
        if let Some(count) = self.percent_count.filter(|_| percents.is_empty()) {
            return Err(StatsError::PercentileCount(count));
        }
        for (i, percent) in percents.iter().enumerate() {
            if !(0.0..=100.0).contains(percent) {
                return Err(StatsError::BadPercentile(*percent));
            }
            if percents[..i].contains(percent) {
                return Err(StatsError::RepeatedPercentile(*percent));
            }
        }
        Ok(())
    }
}

impl Settings {
    /// Whether a tally is all that need be shipped, as opposed to the values.
    pub(super) fn is_tallied(&self) -> bool {
        self.kind.is_scalar() && !self.keep
    }

    pub(super) fn check_same(&self, other: &Self) -> Result<(), StatsError> {
        if self.kind != other.kind {
            Err(StatsError::KindMismatch { expected: self.kind, found: other.kind })
        } else if self.window != other.window {
            Err(StatsError::OptionMismatch("window"))
        } else if self.keep != other.keep {
            Err(StatsError::OptionMismatch("keeping of the window"))
        } else if self.coefficient != other.coefficient {
            Err(StatsError::OptionMismatch("coefficient"))
        } else if self.throughput != other.throughput {
            Err(StatsError::OptionMismatch("throughput"))
        } else {
            Ok(())
        }
    }

    /// Writes a stat as `sum(6.0, window=10, len=3)`.
    pub(super) fn describe(
        &self,
        f: &mut fmt::Formatter<'_>,
        len: usize,
        value: impl FnOnce(&mut fmt::Formatter<'_>) -> fmt::Result,
    ) -> fmt::Result {
        write!(f, "{}(", self.kind)?;
        value(f)?;
        match self.window {
            Some(window) if self.keep => write!(f, ", window={window}, keep, len={len})"),
            Some(window) => write!(f, ", window={window}, len={len})"),
            None => write!(f, ", window=none, len={len})"),
        }
    }
}

impl From<Kind> for StatsOptions {
    fn from(kind: Kind) -> Self {
        Self::new(kind)
    }
}

impl fmt::Debug for StatsOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatsOptions")
            .field("kind", &self.kind())
            .field("window", &self.window())
            .field("keep", &self.keeps_window())
            .field("coefficient", &self.coefficient())
            .field("percentiles", &self.percentiles())
            .field("throughput", &self.tracks_throughput())
            .finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for StatsOptions {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "StatsOptions({}, percentiles={})", self.settings, self.percentiles());
    }
}
