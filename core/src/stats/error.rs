//! What a stat refuses.

use core::fmt;

use super::{Kind, StatsOptions};

/// Why a stat refused a call. The stat is as it was before the call.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum StatsError {
    /// A name is not that of a [`Kind`].
    UnknownKind,
    /// A window has no slots.
    ZeroWindow,
    /// A moving average's coefficient is outside (0, 1].
    BadCoefficient(f64),
    /// A percentile is outside 0 to 100.
    BadPercentile(f64),
    /// A percentile is listed twice.
    RepeatedPercentile(f64),
    /// This many percentiles are listed: none, or more than [`StatsOptions::MAX_PERCENTILES`].
    PercentileCount(usize),
    /// The `option` has no meaning for this `kind`.
    #[non_exhaustive]
    NoSuchOption { kind: Kind, option: &'static str },
    /// The type that was asked for does not hold stats of this kind.
    WrongType(Kind),
    /// A stat's kind is `found` and should be `expected`.
    #[non_exhaustive]
    KindMismatch { expected: Kind, found: Kind },
    /// Two stats differ in the named option.
    OptionMismatch(&'static str),
    /// A stat of this `kind` cannot take the `value` described.
    #[non_exhaustive]
    BadValue { kind: Kind, value: &'static str },
    /// A fixed buffer has `capacity` slots and `needed` are needed.
    #[non_exhaustive]
    Full { needed: usize, capacity: usize },
    /// The allocator refused room for this many slots.
    OutOfMemory(usize),
    /// A state or a report has a version that this release cannot read.
    UnknownVersion(u8),
    /// A state contradicts itself in this way.
    BadState(&'static str),
    /// Bytes are not a valid report, for this reason.
    BadReport(&'static str),
}

impl fmt::Display for StatsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::UnknownKind => {
                f.write_str("unknown kind of stat; the kinds are:")?;
                Kind::ALL.iter().try_for_each(|kind| write!(f, " {kind}"))
            }
            Self::ZeroWindow => f.write_str("a window must hold at least one value"),
            Self::BadCoefficient(c) => write!(f, "the coefficient {c:?} is outside (0, 1]"),
            Self::BadPercentile(p) => write!(f, "the percentile {p:?} is outside 0 to 100"),
            Self::RepeatedPercentile(p) => write!(f, "the percentile {p:?} is listed twice"),
            Self::PercentileCount(count) => {
                let max = StatsOptions::MAX_PERCENTILES;
                write!(f, "{count} percentiles are listed, and 1 to {max} are allowed")
            }
            Self::NoSuchOption { kind, option } => write!(f, "the kind {kind} takes no {option}"),
            Self::WrongType(kind) => {
                let holder = match kind {
                    Kind::Percentiles => "a Series of f64",
                    Kind::Item | Kind::ItemSeries => "a Series of Item",
                    _ => "a Stat, or with a kept window by a Series of f64",
                };
                write!(f, "the kind {kind} is held by {holder}")
            }
            Self::KindMismatch { expected, found } => {
                write!(f, "the kind is {found} and should be {expected}")
            }
            Self::OptionMismatch(option) => write!(f, "the options differ in their {option}"),
            Self::BadValue { kind, value } => write!(f, "the kind {kind} cannot take {value}"),
            Self::Full { needed, capacity } => {
                write!(f, "the buffer has {capacity} slots and {needed} are needed")
            }
            Self::OutOfMemory(slots) => write!(f, "no memory for {slots} slots"),
            Self::UnknownVersion(version) => {
                write!(f, "this release cannot read stats of version {version}")
            }
            Self::BadState(reason) => write!(f, "invalid state: {reason}"),
            Self::BadReport(reason) => write!(f, "invalid report: {reason}"),
        }
    }
}

impl core::error::Error for StatsError {}
