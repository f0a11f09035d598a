//! Options, saved: alone with plain numbers, and in a state with its exact [`Float`]s.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::stats::float::Float;
use crate::stats::{Kind, StatsOptions};

#[derive(Serialize, Deserialize)]
struct Saved<F> {
    kind: Kind,
    window: Option<usize>,
    coefficient: Option<F>,
    percentiles: Option<heapless::Vec<F, { StatsOptions::MAX_PERCENTILES }>>,
    throughput: bool,
}

impl<F: From<f64> + Into<f64>> Saved<F> {
    fn of<E: ser::Error>(options: &StatsOptions) -> Result<Self, E> {
        options.validate().map_err(E::custom)?;
        let percents = options.percentiles();
        Ok(Self {
            kind: options.kind(),
            window: options.window(),
            coefficient: options.coefficient().map(F::from),
            percentiles: (!percents.is_empty())
                .then(|| percents.iter().copied().map(F::from).collect()),
            throughput: options.tracks_throughput(),
        })
    }

    fn restore<E: de::Error>(self) -> Result<StatsOptions, E> {
        type Percents = heapless::Vec<f64, { StatsOptions::MAX_PERCENTILES }>;
        let mut options = StatsOptions::new(self.kind);
        options.settings.window = self.window;
        options.settings.throughput = self.throughput;
        if let Some(coefficient) = self.coefficient {
            options = options.with_coefficient(coefficient.into());
        }
        if let Some(percents) = self.percentiles {
            let percents: Percents = percents.into_iter().map(F::into).collect();
            options = options.with_percentiles(&percents);
        }
        options.validate().map_err(E::custom)?;
        Ok(options)
    }
}

impl Serialize for StatsOptions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Saved::<f64>::of(self)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StatsOptions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Saved::<f64>::deserialize(deserializer)?.restore()
    }
}

pub(super) fn serialize<S: Serializer>(
    options: &StatsOptions,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    Saved::<Float>::of(options)?.serialize(serializer)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<StatsOptions, D::Error> {
    Saved::<Float>::deserialize(deserializer)?.restore()
}
