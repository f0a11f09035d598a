//! A stat of any kind, chosen at run time.

use std::{fmt, time::Duration};

use batchwire_core::adapter::Entry::{self, Items, Percentiles, Scalar};
use batchwire_core::adapter::{self, Shipped};
use batchwire_core::stats::{self as fixed, Item, ReportWriter, Series};
use serde::{Deserialize, Deserializer, Serialize};

use super::supplies::{ALLOCATION_OVERHEAD, Heap, MIN_CHECKED_BYTES, SharedClock, check_room};
use super::{Kind, StatsError, StatsOptions, Value};
use crate::clock::Clock;

type Numbers = Series<f64, Heap<f64>>;
type ItemList = Series<Item<String>, Heap<Item<String>>>;
/// A series, or else `S` for the scalar kinds.
type AnyKind<S> = Entry<S, Numbers, ItemList>;

/// A stat of any kind, with a window of any size or none.
///
/// ```
/// use batchwire::stats::{Kind, Stat, StatsOptions, Value};
///
/// let mut reward = Stat::new(StatsOptions::new(Kind::Sum).with_window(2))?;
/// reward.push_slice(&[1.0, 2.0, 4.0])?;
/// assert_eq!(reward.to_string(), "sum(6.0, window=2, len=2)");
/// assert_eq!(reward.reduce(), Value::Number(6.0));
/// # Ok::<(), batchwire::stats::StatsError>(())
/// ```
///
/// Its state saves and restores through serde. A restored stat runs on the system clock.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Stat(AnyKind<fixed::Stat<Heap<f64>, SharedClock>>);

/// What a worker ships and a parent merges: a few words, or the values of a kind that keeps them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Summary(Entry<fixed::Summary, Shipped<Numbers>, Shipped<ItemList>>);

/// Evaluates the same expression for whichever type holds the kind.
macro_rules! for_any_kind {
    ($entry:expr, $held:ident => $result:expr) => {
        match $entry {
            Scalar($held) => $result,
            Percentiles($held) => $result,
            Items($held) => $result,
        }
    };
}

impl Summary {
    /// The options of the stat that it came from.
    pub fn options(&self) -> StatsOptions {
        match &self.0 {
            Scalar(summary) => summary.options(),
            Percentiles(Shipped(series)) => series.options(),
            Items(Shipped(series)) => series.options(),
        }
    }

    /// The memory that a copy of its texts takes.
    pub(super) fn text_bytes(&self) -> usize {
        self.items().map_or(0, |series| text_bytes(series.values()))
    }

    fn scalar(&self) -> Option<&fixed::Summary> {
        if let Scalar(summary) = &self.0 { Some(summary) } else { None }
    }

    fn numbers(&self) -> Option<&Numbers> {
        if let Percentiles(Shipped(series)) = &self.0 { Some(series) } else { None }
    }

    fn items(&self) -> Option<&ItemList> {
        if let Items(Shipped(series)) = &self.0 { Some(series) } else { None }
    }
}

impl Stat {
    /// An empty stat on the system clock. A window's memory is reserved now.
    pub fn new(options: impl Into<StatsOptions>) -> Result<Self, StatsError> {
        let options = options.into();
        Ok(Self(match options.kind() {
            Kind::Item | Kind::ItemSeries => Items(Series::new(options)?),
            kind if kind == Kind::Percentiles || options.keeps_window() => {
                Percentiles(Series::new(options)?)
            }
            _ => Scalar(fixed::Stat::new(options)?.with_clock(SharedClock::system())),
        }))
    }

    /// Uses `clock` for throughput from now on. Call it on a new or a restored stat.
    #[must_use]
    pub fn with_clock(mut self, clock: impl Clock + Send + Sync + 'static) -> Self {
        self.set_clock(SharedClock::new(clock));
        self
    }

    pub(super) fn set_clock(&mut self, clock: SharedClock) {
        if let Scalar(stat) = &mut self.0 {
            adapter::set_clock(stat, clock);
        }
    }

    /// Makes this the top of its tree, where a lifetime sum outlives a reduce.
    #[must_use]
    pub fn into_root(self) -> Self {
        match self.0 {
            Scalar(stat) => Self(Scalar(stat.into_root())),
            series => Self(series),
        }
    }

    /// A stat with the same options, role and clock, and no values.
    pub fn empty_copy(&self) -> Result<Self, StatsError> {
        Ok(Self(match &self.0 {
            Scalar(stat) => Scalar(stat.empty_copy()?),
            Percentiles(series) => Percentiles(series.empty_copy()?),
            Items(series) => Items(series.empty_copy()?),
        }))
    }

    /// The kind and its options.
    pub fn options(&self) -> StatsOptions {
        for_any_kind!(&self.0, held => held.options())
    }

    /// Adds a number or a bool; the item kinds also take text. Percentiles refuse NaN.
    ///
    /// A [`Value::List`] adds each of its values, all or none. The `item` kind refuses a list.
    #[inline]
    pub fn push(&mut self, value: impl Into<Value>) -> Result<(), StatsError> {
        let value = value.into();
        match (&mut self.0, value.as_f64()) {
            (Scalar(stat), Some(number)) => {
                stat.push(number);
                Ok(())
            }
            (Percentiles(series), Some(number)) => series.push(number),
            _ => match value {
                Value::List(values) if self.options().kind() != Kind::Item => {
                    self.push_slice(&values)
                }
                other => self.push_slice(&[other]),
            },
        }
    }

    /// Adds the values in order: all of them, or on an error none.
    pub fn push_slice<T: Clone + Into<Value>>(&mut self, values: &[T]) -> Result<(), StatsError> {
        let kind = self.options().kind();
        let refuse = |value: Value| adapter::bad_value(kind, value.description());
        let values = values.iter().cloned().map(Into::<Value>::into);
        // The values are checked in a pass of their own, so that no list of them need be made.
        let check_numbers = || match values.clone().find(|value| value.as_f64().is_none()) {
            Some(other) => Err(refuse(other)),
            None => Ok(values.clone().map(|value| value.as_f64().unwrap_or_default())),
        };
        match &mut self.0 {
            Scalar(stat) => check_numbers().map(|all| all.for_each(|number| stat.push(number))),
            Percentiles(series) => adapter::push_all(series, check_numbers()?),
            Items(series) => {
                let items = values.map(Value::into_item);
                let texts = items.clone().map(|item| item.map(|item| text_bytes([&item])));
                let texts = texts.sum::<Result<usize, _>>().map_err(refuse)?;
                // Growing the series comes first, and may double it.
                let grows = series.options().window().is_none() && texts >= MIN_CHECKED_BYTES;
                let slots = if grows { 2 * (series.len() + items.len()) } else { 0 };
                check_room(texts + slots * size_of::<Item<String>>())?;
                adapter::push_all(series, items.map(Result::unwrap_or_default))
            }
        }
    }

    /// How many values the result covers, pushed and merged. A moving average counts as one.
    pub fn len(&self) -> usize {
        for_any_kind!(&self.0, held => held.len())
    }

    /// Whether the length is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value. Percentiles return a map with names such as `"99.9"`, and an item series a list.
    #[inline]
    pub fn peek(&self) -> Value {
        match &self.0 {
            Scalar(stat) => stat.peek().into(),
            Percentiles(series) if is_one_number(series) => series.peek().into(),
            Percentiles(series) => percentile_map(series, series.percentiles()),
            Items(series) => item_or_list(series, series.values()),
        }
    }

    /// The value of the latest [`merge`](Self::merge) alone, which a reduce does not clear.
    pub fn peek_latest(&self) -> Value {
        match &self.0 {
            Scalar(stat) => stat.peek_latest().into(),
            Percentiles(series) if is_one_number(series) => series.peek_latest().into(),
            Percentiles(series) => percentile_map(series, series.latest_percentiles()),
            Items(series) => item_or_list(series, series.latest_values().iter()),
        }
    }

    /// Returns the value and clears the stat. A moving average of pushed values, a root's lifetime
    /// sum and a kept window are not cleared.
    pub fn reduce(&mut self) -> Value {
        let value = self.peek();
        self.clear();
        value
    }

    /// Does to the stat what a reduce does.
    pub(super) fn clear(&mut self) {
        match &mut self.0 {
            Scalar(stat) => _ = stat.reduce(),
            Percentiles(series) => series.clear(),
            Items(series) => series.clear(),
        }
    }

    /// What [`ship`](Self::ship) would return, with nothing cleared.
    pub fn summary(&self) -> Result<Summary, StatsError> {
        Ok(Summary(match &self.0 {
            Scalar(stat) => Scalar(stat.summary()),
            Percentiles(series) => Percentiles(Shipped(series.summary()?)),
            Items(series) => Items(Shipped(copy_items(series)?)),
        }))
    }

    /// Reduces, and returns what a parent merges. Of a lifetime sum, that is the growth since the
    /// last reduce.
    pub fn ship(&mut self) -> Result<Summary, StatsError> {
        self.summary().inspect(|_| self.clear())
    }

    /// Writes what [`ship`](Self::ship) would return, and clears nothing.
    pub(super) fn add_to(
        &self,
        report: &mut ReportWriter<Heap<u8>>,
        key: &[&str],
    ) -> Result<(), StatsError> {
        match &self.0 {
            Scalar(stat) => report.add(key, &stat.summary()),
            Percentiles(series) => report.add_percentiles(key, series),
            Items(series) => report.add_items(key, series),
        }
    }

    /// Adds what workers shipped. It stays until the next reduce, whatever the window.
    /// If any has another kind or other options, none is added.
    pub fn merge(&mut self, parts: &[Summary]) -> Result<(), StatsError> {
        self.prepare_merge(parts)?;
        check_room(parts.iter().map(Summary::text_bytes).sum())?;
        match &mut self.0 {
            Scalar(stat) => stat.merge(parts.iter().filter_map(Summary::scalar)),
            Percentiles(series) => series.merge(parts.iter().filter_map(Summary::numbers)),
            Items(series) => series.merge(parts.iter().filter_map(Summary::items)),
        }
    }

    /// Once this has passed, merging the same parts cannot fail.
    pub(super) fn prepare_merge(&mut self, parts: &[Summary]) -> Result<(), StatsError> {
        let options = self.options();
        parts.iter().try_for_each(|part| adapter::check_same(&options, &part.options()))?;
        match &mut self.0 {
            Scalar(_) => Ok(()),
            Percentiles(series) => {
                adapter::prepare_merge(series, parts.iter().filter_map(Summary::numbers))
            }
            Items(series) => {
                adapter::prepare_merge(series, parts.iter().filter_map(Summary::items))
            }
        }
    }

    /// A sum's value, or a lifetime sum's growth, per second since the last reduce.
    /// There is none if it is not tracked or no time has passed.
    pub fn throughput(&self) -> Option<f64> {
        if let Scalar(stat) = &self.0 { stat.throughput() } else { None }
    }

    /// A lifetime sum's growth per second since it was made or restored.
    /// There is none if it is not tracked or no time has passed.
    pub fn throughput_since_restore(&self) -> Option<f64> {
        if let Scalar(stat) = &self.0 { stat.throughput_since_restore() } else { None }
    }

    /// Counts both throughputs from `time` on the stat's clock, such as when the workers started.
    pub fn set_reference_time(&mut self, time: Duration) {
        if let Scalar(stat) = &mut self.0 {
            stat.set_reference_time(time);
        }
    }
}

/// A clone, for which running out of memory is an error.
pub fn try_clone_summary(summary: &Summary) -> Result<Summary, StatsError> {
    Ok(Summary(match &summary.0 {
        Scalar(summary) => Scalar(*summary),
        Percentiles(Shipped(series)) => Percentiles(Shipped(series.summary()?)),
        Items(Shipped(series)) => Items(Shipped(copy_items(series)?)),
    }))
}

/// An approximate upper bound on the memory of the result of a peek or a reduce.
pub fn stat_result_bytes(stat: &Stat) -> usize {
    match &stat.0 {
        Scalar(_) => 0,
        Percentiles(series) => {
            let entry = size_of::<(String, Value)>() + ALLOCATION_OVERHEAD;
            series.options().percentiles().len() * entry
        }
        Items(series) => {
            let list = series.len().max(series.latest_values().len()) * size_of::<Value>();
            list + text_bytes(series.values()).max(text_bytes(series.latest_values()))
        }
    }
}

/// The memory that a copy of the texts among `items` takes.
fn text_bytes<'a>(items: impl IntoIterator<Item = &'a Item<String>>) -> usize {
    let bytes = |item: &Item<String>| match item {
        Item::Text(text) => text.len() + ALLOCATION_OVERHEAD,
        _ => 0,
    };
    items.into_iter().map(bytes).sum()
}

fn copy_items(series: &ItemList) -> Result<ItemList, StatsError> {
    check_room(series.len() * size_of::<Item<String>>() + text_bytes(series.values()))?;
    series.summary()
}

fn is_one_number(series: &Numbers) -> bool {
    series.options().kind() != Kind::Percentiles
}

fn percentile_map(series: &Numbers, values: impl Iterator<Item = Option<f64>>) -> Value {
    let options = series.options();
    let names = options.percentiles().iter().map(f64::to_string);
    Value::Map(names.zip(values.map(Value::from)).collect())
}

fn item_or_list<'a>(series: &ItemList, items: impl Iterator<Item = &'a Item<String>>) -> Value {
    let mut values = items.map(Value::of_item);
    match series.options().kind() {
        Kind::Item => values.next().into(),
        _ => Value::List(values.collect()),
    }
}

impl fmt::Display for Stat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for_any_kind!(&self.0, held => fmt::Display::fmt(held, f))
    }
}

impl<'de> Deserialize<'de> for Stat {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match AnyKind::<fixed::Stat<_>>::deserialize(deserializer)? {
            Scalar(stat) => Scalar(stat.with_clock(SharedClock::system())),
            Percentiles(series) => Percentiles(series),
            Items(series) => Items(series),
        }))
    }
}
