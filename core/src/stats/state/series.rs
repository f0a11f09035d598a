//! Series, saved.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Version;
use super::values::{Borrowed, Owned};
use crate::stats::{Buffer, Kind, Sample, Series, StatsError, StatsOptions};

#[derive(Serialize, Deserialize)]
struct Saved<M, P> {
    version: Version,
    options: StatsOptions,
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

impl<'de, T: Sample<Stored: Deserialize<'de>>, B: Buffer<T>> Deserialize<'de> for Series<T, B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        restore(Saved::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

fn restore<T: Sample, B: Buffer<T>>(
    saved: Saved<Owned<T, B>, Owned<T, B>>,
) -> Result<Series<T, B>, StatsError> {
    let mut series = holding(saved.options, saved.merged)?;
    let pushed = saved.pushed.values();
    if saved.latest > series.merged {
        return Err(StatsError::BadState("the latest merge is longer than all merges"));
    }
    if pushed.len() > series.ring.window() {
        return Err(StatsError::BadState("there are more values than the window holds"));
    }
    series.buffer.reserve(saved.options.window().unwrap_or(0))?;
    (series.latest, series.retired) = (saved.latest, saved.retired);
    series.push_slice(pushed)?;
    Ok(series)
}

/// A series with these values as its merged ones.
fn holding<T: Sample, B: Buffer<T>>(
    options: StatsOptions,
    merged: Owned<T, B>,
) -> Result<Series<T, B>, StatsError> {
    let len = merged.values().len();
    let mut series = Series::over(options, merged.buffer)?;
    series.check_values(&series.buffer.slots()[..len])?;
    if options.kind() == Kind::Item && len > 1 {
        return Err(StatsError::BadState("there is more than one latest item"));
    }
    series.merged = len;
    Ok(series)
}

/// A series that is serialized as a worker ships it: its options and its values alone.
#[derive(Clone, Debug)]
pub struct Shipped<S>(pub S);

#[derive(Serialize, Deserialize)]
struct SavedShipped<V> {
    version: Version,
    options: StatsOptions,
    values: V,
}

impl<T: Sample<Stored: Serialize>, B: Buffer<T>> Serialize for Shipped<&Series<T, B>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let values = Borrowed(self.0.values());
        SavedShipped { version: Version, options: self.0.options, values }.serialize(serializer)
    }
}

impl<T: Sample<Stored: Serialize>, B: Buffer<T>> Serialize for Shipped<Series<T, B>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Shipped(&self.0).serialize(serializer)
    }
}

impl<'de, T: Sample<Stored: Deserialize<'de>>, B: Buffer<T>> Deserialize<'de>
    for Shipped<Series<T, B>>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SavedShipped { options, values, .. } = SavedShipped::deserialize(deserializer)?;
        holding(options, values).map(Self).map_err(de::Error::custom)
    }
}
