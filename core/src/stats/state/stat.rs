//! Scalar stats and their summaries, saved.

use core::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Version;
use super::values::{Borrowed, Owned};
use crate::clock::Clock;
use crate::stats::{Buffer, Kind, Stat, StatsError, StatsOptions, Summary};
use crate::stats::{pushed::Pushed, ring::Ring, tally::Tally, throughput::Meter};

#[derive(Serialize, Deserialize)]
struct Saved<V> {
    version: Version,
    options: StatsOptions,
    root: bool,
    /// What was pushed: the slots of the window if there is one, or else a running tally.
    slots: V,
    running: Tally,
    merged: Tally,
    latest: Tally,
    banked: Tally,
    since_reduce: Duration,
}

impl<B: Buffer<f64>, C: Clock> Serialize for Stat<B, C> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (ring, running) = match self.pushed {
            Pushed::Running(tally) => (Ring::new(1), tally),
            Pushed::SumOfWindow(ring, _) | Pushed::ExtremeOfWindow(ring, _) => (ring, Tally::EMPTY),
        };
        let timed = self.settings.throughput.then(|| self.meter.since_reduce(self.clock.now()));
        Saved {
            version: Version,
            options: self.options(),
            root: self.root,
            slots: Borrowed(ring.values(self.buffer.slots())),
            running,
            merged: self.merged,
            latest: self.latest,
            banked: self.banked,
            since_reduce: timed.unwrap_or_default(),
        }
        .serialize(serializer)
    }
}

impl<'de, B: Buffer<f64>> Deserialize<'de> for Stat<B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        restore(Saved::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

fn restore<B: Buffer<f64>>(saved: Saved<Owned<f64, B>>) -> Result<Stat<B>, StatsError> {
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
    options: StatsOptions,
    tally: Tally,
}

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SavedSummary { version: Version, options: self.options(), tally: self.tally }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Summary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SavedSummary { options, tally, .. } = SavedSummary::deserialize(deserializer)?;
        if !options.kind().is_scalar() {
            return Err(de::Error::custom(StatsError::WrongType(options.kind())));
        }
        tally.check().map_err(de::Error::custom)?;
        Ok(Self { settings: options.settings, tally })
    }
}
