//! Options, saved.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::stats::{Kind, StatsOptions};

#[derive(Serialize, Deserialize)]
struct Saved<P> {
    kind: Kind,
    window: Option<usize>,
    coefficient: Option<f64>,
    percentiles: Option<P>,
    throughput: bool,
}

impl Serialize for StatsOptions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.validate().map_err(ser::Error::custom)?;
        Saved {
            kind: self.kind(),
            window: self.window(),
            coefficient: self.coefficient(),
            percentiles: Some(self.percentiles()).filter(|percents| !percents.is_empty()),
            throughput: self.tracks_throughput(),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StatsOptions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        type Percents = heapless::Vec<f64, { StatsOptions::MAX_PERCENTILES }>;
        let saved = Saved::<Percents>::deserialize(deserializer)?;
        let mut options = Self::new(saved.kind);
        options.settings.window = saved.window;
        options.settings.throughput = saved.throughput;
        if let Some(coefficient) = saved.coefficient {
            options = options.with_coefficient(coefficient);
        }
        if let Some(percents) = saved.percentiles {
            options = options.with_percentiles(&percents);
        }
        options.validate().map_err(de::Error::custom)?;
        Ok(options)
    }
}
