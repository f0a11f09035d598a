//! What goes into a stat, and what comes out of a stat or a logger.

use batchwire_core::stats::Item;

use super::Key;

/// A value to push, a stat's result, or a logger's nested results.
///
/// It displays and serializes as [`append_json_line`](Self::append_json_line) writes it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value, such as the mean of nothing.
    None,
    /// A float. Every kind but the items returns its numbers as this.
    Number(f64),
    /// A whole number.
    Integer(i64),
    /// True or false, which the numeric kinds take as 1 and 0.
    Bool(bool),
    /// Text.
    Text(String),
    /// The items of a series.
    List(Vec<Value>),
    /// Named values in order: a level of a logger's keys, or percentiles.
    Map(Vec<(String, Value)>),
}

impl Value {
    /// The number, if this is a float, a whole number or a bool.
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Number(number) => Some(number),
            Self::Integer(integer) => Some(integer as f64),
            Self::Bool(flag) => Some(flag.into()),
            _ => None,
        }
    }

    /// The value under a key of nested maps.
    pub fn get(&self, key: impl Key) -> Option<&Self> {
        key.parts().try_fold(self, |value, part| match value {
            Self::Map(map) => map.iter().find(|(name, _)| name == part).map(|(_, value)| value),
            _ => None,
        })
    }

    /// What this is, for an error.
    pub(super) fn description(&self) -> &'static str {
        match self {
            Self::None => "a missing value",
            Self::Number(_) | Self::Integer(_) | Self::Bool(_) => "a number",
            Self::Text(_) => "text",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }

    pub(super) fn into_item(self) -> Result<Item<String>, Self> {
        match self {
            Self::Number(number) => Ok(Item::Number(number)),
            Self::Integer(integer) => Ok(Item::Integer(integer)),
            Self::Bool(flag) => Ok(Item::Bool(flag)),
            Self::Text(text) => Ok(Item::Text(text)),
            other => Err(other),
        }
    }

    pub(super) fn of_item(item: &Item<String>) -> Self {
        match item {
            Item::Number(number) => Self::Number(*number),
            Item::Integer(integer) => Self::Integer(*integer),
            Item::Bool(flag) => Self::Bool(*flag),
            Item::Text(text) => Self::Text(text.clone()),
            // Only a newer core has other items.
            _ => Self::None,
        }
    }
}

macro_rules! from_lossless {
    ($variant:ident: $($source:ty),*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

from_lossless!(Number: f32, f64);
from_lossless!(Integer: i8, i16, i32, i64, u8, u16, u32);
from_lossless!(Bool: bool);
from_lossless!(Text: &str, String);

impl From<u64> for Value {
    /// A value above `i64::MAX` becomes a float.
    #[inline]
    fn from(value: u64) -> Self {
        i64::try_from(value).map_or(Self::Number(value as f64), Self::Integer)
    }
}

impl From<usize> for Value {
    #[inline]
    fn from(value: usize) -> Self {
        (value as u64).into()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}
