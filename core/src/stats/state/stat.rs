//! Scalar stats and their summaries, saved.

use core::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::values::{Borrowed, Owned, Plain};
use super::{Checksum, InReport, Version, Versioned};
use crate::clock::Clock;
use crate::stats::{Buffer, Kind, Stat, StatsError, StatsOptions, Summary};
use crate::stats::{pushed::Pushed, ring::Ring, tally::Tally, throughput::Meter};

#[derive(Serialize, Deserialize)]
struct Saved<V> {
    version: Version,
    #[serde(with = "super::options")]
    options: StatsOptions,
    root: bool,
    /// What was pushed: the slots of the window if there is one, or else a running tally.
    slots: V,
    running: Tally,
    merged: Tally,
    latest: Tally,
    banked: Tally,
    since_reduce: Duration,
    #[serde(default, skip_serializing_if = "Checksum::is_absent")]
    checksum: Checksum,
}

impl<V> Saved<V> {
    /// What the checksum covers.
    fn fields<'a>(&self, slots: impl Iterator<Item = &'a f64> + Clone) -> impl Serialize {
        let tallies = [self.running, self.merged, self.latest, self.banked];
        (self.options, self.root, Plain(slots), tallies, self.since_reduce)
    }
}

impl<B: Buffer<f64>, C: Clock> Serialize for Stat<B, C> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (ring, running) = match self.pushed {
            Pushed::Running(tally) => (Ring::new(1), tally),
            Pushed::SumOfWindow(ring, _)
            | Pushed::ExtremeOfWindow(ring, _)
            | Pushed::Window(ring) => (ring, Tally::EMPTY),
        };
        let timed = self.settings.throughput.then(|| self.meter.since_reduce(self.clock.now()));
        let slots = ring.values(self.buffer.slots());
        let saved = Saved {
            version: Version::Checked,
            options: self.options(),
            root: self.root,
            slots: Borrowed(slots.clone()),
            running,
            merged: self.merged,
            latest: self.latest,
            banked: self.banked,
            since_reduce: timed.unwrap_or_default(),
            checksum: Checksum::default(),
        };
        let checksum = saved.version.checksum(&saved.fields(slots));
        Saved { checksum, ..saved }.serialize(serializer)
    }
}

impl<'de, B: Buffer<f64>> Deserialize<'de> for Stat<B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        restore(Saved::deserialize(Versioned(deserializer))?).map_err(de::Error::custom)
    }
}

fn restore<B: Buffer<f64>>(saved: Saved<Owned<f64, B>>) -> Result<Stat<B>, StatsError> {
    saved.version.verify(&saved.fields(saved.slots.values().iter()), saved.checksum)?;
    let mut stat = Stat::new(saved.options)?;
    if saved.slots.values().len() > saved.options.window().unwrap_or(0) {
        return Err(StatsError::BadState("there are more values than the window holds"));
    }
    let kind = saved.options.kind();
    if saved.banked.count > 0 && !(saved.root && kind == Kind::LifetimeSum) {
        return Err(StatsError::BadState("only a lifetime sum of a root has a banked total"));
    }
    if saved.running.count > 1 && kind == Kind::Ema {
        return Err(StatsError::BadState("a moving average counts as one value"));
    }
    [saved.running, saved.merged, saved.latest, saved.banked]
        .into_iter()
        .try_for_each(Tally::check)?;
    match &mut stat.pushed {
        Pushed::Running(tally) => *tally = saved.running,
        _ if saved.running.count == 0 => stat.push_slice(saved.slots.values()),
        _ => return Err(StatsError::BadState("a stat with a window has no running total")),
    }
    let Saved { root, merged, latest, banked, since_reduce, .. } = saved;
    let meter = Meter::new(Duration::ZERO, since_reduce);
    Ok(Stat { root, merged, latest, banked, meter, ..stat })
}

#[derive(Serialize, Deserialize)]
struct SavedSummary {
    version: Version,
    #[serde(with = "super::options")]
    options: StatsOptions,
    tally: Tally,
    #[serde(default, skip_serializing_if = "Checksum::is_absent")]
    checksum: Checksum,
}

impl SavedSummary {
    #[inline]
    fn new(version: Version, summary: &Summary) -> Self {
        let (options, tally) = (summary.options(), summary.tally);
        Self { version, options, tally, checksum: version.checksum(&(&options, tally)) }
    }
}

impl Serialize for InReport<&Summary> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SavedSummary::new(Version::Unchecked, self.0).serialize(serializer)
    }
}

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SavedSummary::new(Version::Checked, self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Summary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SavedSummary { version, options, tally, checksum } =
            SavedSummary::deserialize(Versioned(deserializer))?;
        version.verify(&(&options, tally), checksum).map_err(de::Error::custom)?;
        if !options.settings.is_tallied() {
            return Err(de::Error::custom(StatsError::WrongType(options.kind())));
        }
        tally.check().map_err(de::Error::custom)?;
        Ok(Self { settings: options.settings, tally })
    }
}
