//! A logger's values, nested as its keys are.

use super::key::{self, THROUGHPUT_SUFFIX};
use super::{Key, Logger};
use crate::clock::Clock;
use crate::stats::stat::stat_result_bytes;
use crate::stats::{Kind, Stat, Value};

type Map = Vec<(String, Value)>;

impl Logger {
    /// The value under a key, or the nested values under a prefix. There is none if no key has that
    /// prefix.
    pub fn peek(&self, key: impl Key) -> Option<Value> {
        self.look(key, Stat::peek)
    }

    /// As [`peek`](Self::peek), for the latest aggregate that had each key.
    pub fn peek_latest(&self, key: impl Key) -> Option<Value> {
        self.look(key, Stat::peek_latest)
    }

    fn look(&self, key: impl Key, read: fn(&Stat) -> Value) -> Option<Value> {
        let prefix = key::path(key);
        let mut results = Map::new();
        for (path, handle) in key::under(&self.read().stats, &prefix) {
            let value = read(&handle.lock());
            let Some((name, parents)) = path[prefix.len()..].split_last() else {
                return Some(value);
            };
            level(&mut results, parents).push((name.clone(), value));
        }
        (!results.is_empty()).then_some(Value::Map(results))
    }

    /// Reduces every key, and returns the values as nested maps.
    ///
    /// A key that tracks throughput is followed by `KEY_throughput`. For a sum that is a number,
    /// and for a lifetime sum a map of `since_last_reduce` and `since_last_restore`.
    pub fn compile(&self) -> Value {
        let mut book = self.write();
        let mut results = Map::new();
        for (path, handle) in &book.stats {
            let Some((name, parents)) = path.split_last() else { continue };
            let mut stat = handle.lock();
            let rates = throughputs(&stat);
            let map = level(&mut results, parents);
            map.push((name.clone(), stat.reduce()));
            map.extend(rates.map(|rates| (format!("{name}{THROUGHPUT_SUFFIX}"), rates)));
        }
        book.reduced_at = self.clock.now();
        Value::Map(results)
    }
}

/// An approximate upper bound on the memory of the results under `key`, from a peek or a compile.
pub fn logger_result_bytes(logger: &Logger, key: impl Key) -> usize {
    // Each part may start a map, and a throughput repeats the last.
    let part_bytes = |part: &String| 2 * part.len() + 4 * size_of::<(String, Value)>();
    let key_bytes = |path: &[String]| path.iter().map(part_bytes).sum::<usize>();
    key::under(&logger.read().stats, &key::path(key))
        .map(|(path, handle)| key_bytes(path) + stat_result_bytes(&handle.lock()))
        .sum()
}

fn throughputs(stat: &Stat) -> Option<Value> {
    let options = stat.options();
    options.tracks_throughput().then(|| match options.kind() {
        Kind::LifetimeSum => Value::Map(vec![
            ("since_last_reduce".into(), stat.throughput().into()),
            ("since_last_restore".into(), stat.throughput_since_restore().into()),
        ]),
        _ => stat.throughput().into(),
    })
}

/// The map under `parents`. Keys come in order, so one that is there already is the last entry.
fn level<'a>(map: &'a mut Map, parents: &[String]) -> &'a mut Map {
    parents.iter().fold(map, |map, name| {
        if !matches!(map.last(), Some((last, Value::Map(_))) if last == name) {
            map.push((name.clone(), Value::Map(Map::new())));
        }
        match map.last_mut() {
            Some((_, Value::Map(inner))) => inner,
            _ => unreachable!("the last entry was just found or made to be a map"),
        }
    })
}
