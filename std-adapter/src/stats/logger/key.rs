//! Nested keys, and which of them can be in one logger.

use std::{collections::BTreeMap, iter, ops::Bound};

use super::{Handle, LoggerError};
use crate::stats::json::{FLOAT_MARK, FLOAT_MARK_IS_RESERVED};
use crate::stats::{StatsOptions, Value};

const MAX_DEPTH: usize = 32;
const TOO_DEEP: &str = "a key has at most 32 parts";
pub(super) const THROUGHPUT_SUFFIX: &str = "_throughput";

pub(super) type KeyPath = Vec<String>;

/// A nested key: a string is one part, whatever it contains; an array, a slice or a vector of
/// strings is several; `()` is none, which names the top level. This trait is sealed.
pub trait Key: Parts {}

impl Key for () {}
impl Key for str {}
impl Key for String {}
impl<S: AsRef<str>> Key for [S] {}
impl<S: AsRef<str>, const N: usize> Key for [S; N] {}
impl<S: AsRef<str>> Key for Vec<S> {}
impl<K: Key + ?Sized> Key for &K {}

/// Not exported, so that no other crate implements [`Key`].
pub trait Parts {
    /// The parts, outermost first.
    fn parts(&self) -> impl Iterator<Item = &str>;
}

impl Parts for () {
    fn parts(&self) -> impl Iterator<Item = &str> {
        iter::empty()
    }
}

impl Parts for str {
    fn parts(&self) -> impl Iterator<Item = &str> {
        iter::once(self)
    }
}

impl Parts for String {
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.as_str().parts()
    }
}

impl<S: AsRef<str>> Parts for [S] {
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.iter().map(S::as_ref)
    }
}

impl<S: AsRef<str>, const N: usize> Parts for [S; N] {
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.as_slice().parts()
    }
}

impl<S: AsRef<str>> Parts for Vec<S> {
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.as_slice().parts()
    }
}

impl<K: Parts + ?Sized> Parts for &K {
    fn parts(&self) -> impl Iterator<Item = &str> {
        K::parts(self)
    }
}

pub(super) fn path(key: impl Key) -> KeyPath {
    key.parts().map(String::from).collect()
}

/// Collects the values of nested maps with their paths.
pub(super) fn flatten(
    path: KeyPath,
    value: Value,
    leaves: &mut Vec<(KeyPath, Value)>,
) -> Result<(), LoggerError> {
    match value {
        _ if path.len() > MAX_DEPTH => Err(LoggerError::BadKey { key: path, reason: TOO_DEEP }),
        Value::Map(map) => map
            .into_iter()
            .try_for_each(|(name, value)| flatten([&path[..], &[name]].concat(), value, leaves)),
        value => {
            leaves.push((path, value));
            Ok(())
        }
    }
}

/// The stats whose keys start with `prefix`, in order.
pub(super) fn under<'a>(
    stats: &'a BTreeMap<KeyPath, Handle>,
    prefix: &[String],
) -> impl Iterator<Item = (&'a KeyPath, &'a Handle)> {
    let from_prefix = stats.range::<[String], _>((Bound::Included(prefix), Bound::Unbounded));
    from_prefix.take_while(|(path, _)| path.starts_with(prefix))
}

/// Checks that `path` is a valid key, and that its results would have a place of their own.
pub(super) fn check_new(
    stats: &BTreeMap<KeyPath, Handle>,
    path: &[String],
    options: &StatsOptions,
) -> Result<(), LoggerError> {
    let bad = |reason| Err(LoggerError::BadKey { key: path.to_vec(), reason });
    let Some((name, parents)) = path.split_last() else { return bad("a key needs a part") };
    if path.len() > MAX_DEPTH {
        return bad(TOO_DEEP);
    }
    if path.iter().any(|part| part == FLOAT_MARK) {
        return bad(FLOAT_MARK_IS_RESERVED);
    }

    let first_under = |prefix: &[String]| under(stats, prefix).next().map(|(path, _)| path.clone());
    let owner_of_throughput = |depth: usize| {
        let name = path[depth].strip_suffix(THROUGHPUT_SUFFIX)?;
        let owner = [&path[..depth], &[name.into()]].concat();
        stats.get(&owner)?.lock().options().tracks_throughput().then_some(owner)
    };
    let above = (1..path.len()).map(|len| &path[..len]).find(|above| stats.contains_key(*above));
    let other = above
        .map(<[String]>::to_vec)
        .or_else(|| first_under(path))
        .or_else(|| (0..path.len()).find_map(owner_of_throughput))
        .or_else(|| {
            let throughput = [parents, &[format!("{name}{THROUGHPUT_SUFFIX}")]].concat();
            first_under(&throughput).filter(|_| options.tracks_throughput())
        });
    other.map_or(Ok(()), |other| Err(LoggerError::KeyConflict { key: path.to_vec(), other }))
}
