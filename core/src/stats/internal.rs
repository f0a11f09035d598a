//! What the std adapter and the CLI need beyond the public API. It may change in any release.

pub use super::buffer::Slots;
pub use super::compensated::Compensated;
pub use super::float::non_finite_name;
pub use super::report::{Entry, ReportReader};
pub use super::state::{Checksum, Shipped, Version, Versioned};
use super::throughput::Meter;
use super::{Buffer, Kind, Sample, Series, Stat, StatsError, StatsOptions};
use crate::clock::Clock;

/// The error for the `value` described, which a stat of this `kind` cannot take.
pub fn bad_value(kind: Kind, value: &'static str) -> StatsError {
    StatsError::BadValue { kind, value }
}

/// Checks that a stat with the options `own` can merge one with `other`, and says why not.
pub fn check_same(own: &StatsOptions, other: &StatsOptions) -> Result<(), StatsError> {
    own.check_same(other)
}

/// Checks that [`Series::merge`] will take `parts`, and reserves their room.
pub fn prepare_merge<'a, T: Sample + 'a, B: Buffer<T> + 'a>(
    series: &mut Series<T, B>,
    parts: impl IntoIterator<Item = &'a Series<T, B>>,
) -> Result<(), StatsError> {
    series.prepare_merge(parts).map(drop)
}

/// [`Series::push_slice`], with no slice. It goes through `values` twice.
pub fn push_all<T: Sample, B: Buffer<T>>(
    series: &mut Series<T, B>,
    values: impl ExactSizeIterator<Item = T> + Clone,
) -> Result<(), StatsError> {
    values.clone().try_for_each(|value| series.check_values(&[value]))?;
    series.push_checked(values)
}

/// [`Stat::with_clock`] in place.
pub fn set_clock<B, C: Clock>(stat: &mut Stat<B, C>, clock: C) {
    stat.meter = Meter::new(clock.now(), stat.meter.carried);
    stat.clock = clock;
}
