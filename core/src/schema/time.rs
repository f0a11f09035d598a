//! The mark that says that a field's integers are times.

use crate::{DType, ErrorKind};

/// What a field's integers count, and from when.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Time {
    unit: TimeUnit,
    epoch: Epoch,
}

/// The time that one count stands for.
// The discriminants here and in `Epoch` are the codes that a schema stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum TimeUnit {
    Nanoseconds,
    Microseconds,
    Milliseconds,
    Seconds,
    Minutes,
    Hours,
    Days,
}

/// The moment that 0 stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Epoch {
    /// A moment that is not recorded, such as boot.
    Elapsed,
    /// The start of 1970 in UTC, with no leap seconds since.
    Utc,
    /// The start of 1970 on a wall clock whose zone is not recorded.
    Local,
}

impl TimeUnit {
    /// For the adapters: its length in nanoseconds.
    #[doc(hidden)]
    pub const fn nanos(self) -> i64 {
        const SECOND: i64 = 1_000_000_000;
        match self {
            Self::Nanoseconds => 1,
            Self::Microseconds => 1000,
            Self::Milliseconds => 1_000_000,
            Self::Seconds => SECOND,
            Self::Minutes => 60 * SECOND,
            Self::Hours => 3600 * SECOND,
            Self::Days => 86_400 * SECOND,
        }
    }
}

impl Time {
    /// Counts of `unit` since `epoch`.
    pub const fn new(unit: TimeUnit, epoch: Epoch) -> Self {
        Self { unit, epoch }
    }

    /// Counts of `unit` since a moment that is not recorded, such as boot.
    pub const fn elapsed(unit: TimeUnit) -> Self {
        Self::new(unit, Epoch::Elapsed)
    }

    /// The time that one count stands for.
    pub const fn unit(self) -> TimeUnit {
        self.unit
    }

    /// The moment that 0 stands for.
    pub const fn epoch(self) -> Epoch {
        self.epoch
    }

    pub(crate) const fn check(dtype: DType) -> Result<(), ErrorKind> {
        match dtype.is_integer() {
            true => Ok(()),
            false => Err(ErrorKind::InvalidSchema("only integers can be marked as time")),
        }
    }

    pub(super) const fn to_bytes(self) -> [u8; 2] {
        [self.unit as u8, self.epoch as u8]
    }

    /// `None` for a unit or an epoch from a later release: the integers are still usable without
    /// it.
    pub(super) const fn from_bytes(bytes: &[u8]) -> Option<Self> {
        use TimeUnit::*;
        const UNITS: [TimeUnit; 7] =
            [Nanoseconds, Microseconds, Milliseconds, Seconds, Minutes, Hours, Days];
        const EPOCHS: [Epoch; 3] = [Epoch::Elapsed, Epoch::Utc, Epoch::Local];
        match *bytes {
            [unit @ ..7, epoch @ ..3] => {
                Some(Self::new(UNITS[unit as usize], EPOCHS[epoch as usize]))
            }
            _ => None,
        }
    }
}
