//! What a series holds.

use core::fmt;

use super::{Kind, StatsOptions};

/// A value that is kept as it is. `S` is the type of text: `&str`, or a string of any kind.
// Reports store a variant by its position: add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Item<S = &'static str> {
    /// A float, which may be NaN.
    Number(#[cfg_attr(feature = "serde", serde(with = "super::float"))] f64),
    /// A whole number.
    Integer(i64),
    /// True or false.
    Bool(bool),
    /// Text.
    Text(S),
}

impl<S> Default for Item<S> {
    fn default() -> Self {
        Self::Integer(0)
    }
}

/// What a [`Series`](super::Series) can hold: `f64` for the kinds of numbers, [`Item`] for the item kinds.
pub trait Sample: Sealed {}

impl Sample for f64 {}
impl<S: AsRef<str> + Clone> Sample for Item<S> {}

/// Not exported, so that no other crate implements [`Sample`].
pub trait Sealed: Clone + Default {
    /// The form that is serialized.
    #[cfg(feature = "serde")]
    type Stored: From<Self> + Into<Self>;

    /// The same form with any text as a `&str`, which can be serialized whatever its own type.
    #[cfg(feature = "serde")]
    fn plain(&self) -> impl serde::Serialize;

    /// Whether a series of this type can have these options.
    fn serves(options: &StatsOptions) -> bool;

    /// Whether this is a NaN that would have to be ranked.
    fn is_unrankable(&self) -> bool;

    /// Writes the value alone.
    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result;
}

impl Sealed for f64 {
    #[cfg(feature = "serde")]
    type Stored = super::float::Float;

    #[cfg(feature = "serde")]
    fn plain(&self) -> impl serde::Serialize {
        Self::Stored::from(*self)
    }

    fn serves(options: &StatsOptions) -> bool {
        options.kind() == Kind::Percentiles || options.kind().is_scalar() && options.keeps_window()
    }

    fn is_unrankable(&self) -> bool {
        self.is_nan()
    }

    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl<S: AsRef<str> + Clone> Sealed for Item<S> {
    #[cfg(feature = "serde")]
    type Stored = Self;

    #[cfg(feature = "serde")]
    fn plain(&self) -> impl serde::Serialize {
        match self {
            Self::Number(number) => Item::Number(*number),
            Self::Integer(integer) => Item::Integer(*integer),
            Self::Bool(flag) => Item::Bool(*flag),
            Self::Text(text) => Item::Text(text.as_ref()),
        }
    }

    fn serves(options: &StatsOptions) -> bool {
        matches!(options.kind(), Kind::Item | Kind::ItemSeries)
    }

    fn is_unrankable(&self) -> bool {
        false
    }

    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.describe(f),
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Text(text) => write!(f, "{:?}", text.as_ref()),
        }
    }
}
