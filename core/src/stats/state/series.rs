//! Series, saved.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Version;
use super::values::{Borrowed, Owned};
use crate::stats::{Buffer, Kind, Options, Sample, Series, StatsError};

#[derive(Serialize, Deserialize)]
struct Saved<M, P> {
    version: Version,
    options: Options,
    merged: M,
    latest: usize,
    retired: bool,
    pushed: P,
}

impl<T: Sample<Stored: Serialize>, B: Buffer<T>> Serialize for Series<T, B> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (merged, pushed) = self.buffer.slots().split_at(self.merged);
        Saved {
            version: Version,
            options: self.options,
            merged: Borrowed(merged.iter()),
            latest: self.latest,
            retired: self.retired,
            pushed: Borrowed(self.ring.values(pushed)),
        }
        .serialize(serializer)
    }
}

/// The state of a series that holds just the values of this one, with no copy made.
pub(in crate::stats) fn shipped<T: Sample<Stored: Serialize>, B: Buffer<T>>(
    series: &Series<T, B>,
) -> impl Serialize {
    Saved {
        version: Version,
        options: series.options,
        merged: Borrowed(series.values()),
        latest: 0,
        retired: false,
        pushed: Borrowed(core::iter::empty::<&T>()),
    }
}

impl<'de, T: Sample<Stored: Deserialize<'de>>, B: Buffer<T>> Deserialize<'de> for Series<T, B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        restore(Saved::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

fn restore<T: Sample, B: Buffer<T>>(
    saved: Saved<Owned<T, B>, Owned<T, B>>,
) -> Result<Series<T, B>, StatsError> {
    let (merged, pushed) = (saved.merged.values().len(), saved.pushed.values());
    let mut series = Series::over(saved.options, saved.merged.buffer)?;
    series.check_values(&series.buffer.slots()[..merged])?;
    if saved.latest > merged {
        return Err(StatsError::BadState("the latest merge is longer than all merges"));
    }
    if pushed.len() > series.ring.window() {
        return Err(StatsError::BadState("there are more values than the window holds"));
    }
    (series.merged, series.latest, series.retired) = (merged, saved.latest, saved.retired);
    series.push_slice(pushed)?;
    if saved.options.kind() == Kind::Item && series.len() > 1 {
        return Err(StatsError::BadState("there is more than one latest item"));
    }
    Ok(series)
}
