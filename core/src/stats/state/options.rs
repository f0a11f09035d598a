//! Options, saved: alone with plain numbers, and in a state with its exact [`Float`]s.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::stats::float::Float;
use crate::stats::{Kind, StatsOptions};

/// A kind, combined with whether its window is kept. An older release then rejects a kept window as
/// an unknown kind, whereas it would silently skip an unknown field.
// Binary formats store a variant by its position: add new ones at the end.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SavedKind {
    Sum,
    Mean,
    Min,
    Max,
    Ema,
    LifetimeSum,
    Percentiles,
    Item,
    ItemSeries,
    Std,
    Kept(Kind),
}

impl SavedKind {
    fn of(kind: Kind, keep: bool) -> Self {
        match kind {
            _ if keep => Self::Kept(kind),
            Kind::Sum => Self::Sum,
            Kind::Mean => Self::Mean,
            Kind::Min => Self::Min,
            Kind::Max => Self::Max,
            Kind::Ema => Self::Ema,
            Kind::LifetimeSum => Self::LifetimeSum,
            Kind::Percentiles => Self::Percentiles,
            Kind::Item => Self::Item,
            Kind::ItemSeries => Self::ItemSeries,
            Kind::Std => Self::Std,
        }
    }

    fn options(self) -> StatsOptions {
        let keep = matches!(self, Self::Kept(_));
        let kind = Kind::ALL.into_iter().find(|&kind| Self::of(kind, keep) == self);
        let mut options = StatsOptions::new(kind.expect("each variant is that of a kind"));
        options.settings.keep = keep;
        options
    }
}

#[derive(Serialize, Deserialize)]
struct Saved<F> {
    kind: SavedKind,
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
            kind: SavedKind::of(options.kind(), options.keeps_window()),
            window: options.window(),
            coefficient: options.coefficient().map(F::from),
            percentiles: (!percents.is_empty())
                .then(|| percents.iter().copied().map(F::from).collect()),
            throughput: options.tracks_throughput(),
        })
    }

    fn restore<E: de::Error>(self) -> Result<StatsOptions, E> {
        type Percents = heapless::Vec<f64, { StatsOptions::MAX_PERCENTILES }>;
        let mut options = self.kind.options();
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
