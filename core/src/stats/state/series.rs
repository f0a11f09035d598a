//! Series, saved.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::values::{Borrowed, Owned, Plain};
use super::{Checksum, InReport, Version, Versioned};
use crate::stats::{Buffer, Kind, Sample, Series, StatsError, StatsOptions};

#[derive(Serialize, Deserialize)]
struct Saved<M, P> {
    version: Version,
    #[serde(with = "super::options")]
    options: StatsOptions,
    merged: M,
    /// For a kept window, whose merged values are all the latest, this counts the fresh values
    /// instead.
    latest: usize,
    retired: bool,
    pushed: P,
    #[serde(default, skip_serializing_if = "Checksum::is_absent")]
    checksum: Checksum,
}

impl<M, P> Saved<M, P> {
    /// What the checksum covers.
    fn fields<'a, T: Sample + 'a>(
        &self,
        merged: &'a [T],
        pushed: impl Iterator<Item = &'a T> + Clone,
    ) -> impl Serialize {
        (self.options, Plain(merged.iter()), self.latest, self.retired, Plain(pushed))
    }
}

impl<T: Sample<Stored: Serialize>, B: Buffer<T>> Serialize for Series<T, B> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // A kept window's retired values are restored as its latest merge, so only those are saved.
        let merged = match self.options.keeps_window() && self.retired {
            true => self.latest_values(),
            false => &self.buffer.slots()[..self.merged],
        };
        let saved = Saved {
            version: Version::Checked,
            options: self.options,
            merged: Borrowed(merged.iter()),
            latest: if self.options.keeps_window() { self.fresh } else { self.latest },
            retired: self.retired,
            pushed: Borrowed(self.pushed()),
            checksum: Checksum::default(),
        };
        let checksum = saved.version.checksum(&saved.fields(merged, self.pushed()));
        Saved { checksum, ..saved }.serialize(serializer)
    }
}

impl<'de, T: Sample<Stored: Deserialize<'de>>, B: Buffer<T>> Deserialize<'de> for Series<T, B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        restore(Saved::deserialize(Versioned(deserializer))?).map_err(de::Error::custom)
    }
}

fn restore<T: Sample, B: Buffer<T>>(
    saved: Saved<Owned<T, B>, Owned<T, B>>,
) -> Result<Series<T, B>, StatsError> {
    let pushed = saved.pushed.values();
    saved.version.verify(&saved.fields(saved.merged.values(), pushed.iter()), saved.checksum)?;
    let mut series = holding(saved.options, saved.merged)?;
    let (latest, fresh) = match saved.options.keeps_window() {
        true => (series.merged, saved.latest),
        false => (saved.latest, pushed.len()),
    };
    if fresh > pushed.len() {
        return Err(StatsError::BadState("more values are new than there are"));
    }
    if latest > series.merged {
        return Err(StatsError::BadState("the latest merge is longer than all merges"));
    }
    if pushed.len() > series.ring.window() {
        return Err(StatsError::BadState("there are more values than the window holds"));
    }
    series.buffer.reserve(saved.options.window().unwrap_or(0))?;
    (series.latest, series.retired) = (latest, saved.retired);
    series.push_slice(pushed)?;
    series.fresh = fresh;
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
    #[serde(with = "super::options")]
    options: StatsOptions,
    values: V,
    #[serde(default, skip_serializing_if = "Checksum::is_absent")]
    checksum: Checksum,
}

#[inline]
fn shipped<T: Sample<Stored: Serialize>, B: Buffer<T>>(
    version: Version,
    series: &Series<T, B>,
) -> impl Serialize {
    let (options, values) = (series.options, series.unshipped());
    let checksum = version.checksum(&(&options, Plain(values.clone())));
    SavedShipped { version, options, values: Borrowed(values), checksum }
}

impl<T: Sample<Stored: Serialize>, B: Buffer<T>> Serialize for InReport<&Series<T, B>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        shipped(Version::Unchecked, self.0).serialize(serializer)
    }
}

impl<T: Sample<Stored: Serialize>, B: Buffer<T>> Serialize for Shipped<Series<T, B>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        shipped(Version::Checked, &self.0).serialize(serializer)
    }
}

impl<'de, T: Sample<Stored: Deserialize<'de>>, B: Buffer<T>> Deserialize<'de>
    for Shipped<Series<T, B>>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SavedShipped::<Owned<T, B>> { version, options, values, checksum } =
            SavedShipped::deserialize(Versioned(deserializer))?;
        let fields = (&options, Plain(values.values().iter()));
        version.verify(&fields, checksum).map_err(de::Error::custom)?;
        holding(options, values).map(Self).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_window_that_was_shipped_and_merged_into_is_restored_with_its_latest_merge() {
        type Window = Series<f64, [f64; 9]>;
        let shipped = |value| {
            let mut window = Window::new(StatsOptions::new(Kind::Sum).with_kept_window(3)).unwrap();
            window.push(value).unwrap();
            window.ship().unwrap()
        };
        let (mut window, mut bytes) = (shipped(1.0), [0; 200]);
        window.merge([&shipped(2.0)]).unwrap();
        let restored: Window =
            postcard::from_bytes(postcard::to_slice(&window, &mut bytes).unwrap()).unwrap();
        assert!(restored.values().eq(&[1.0, 2.0]));
        assert_eq!([window.latest_values(), restored.latest_values()], [[2.0]; 2]);
    }
}
