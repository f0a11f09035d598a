//! What a replay buffer refuses.

use std::ops::Range;
use std::{fmt, io};

use crate::stream::StreamError;
use crate::{Error, ErrorKind};

/// Why a replay buffer refused a call.
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum ReplayError {
    /// The rows, an argument or a file's data are at fault, or memory ran out.
    Data(Error),
    /// Reading or writing a file failed.
    Io(io::Error),
    /// To hold one row of `row_bytes`, the buffer needs about `needed` bytes and has `max_bytes`.
    #[non_exhaustive]
    RowTooLarge { row_bytes: usize, needed: usize, max_bytes: usize },
    /// The sample needs `needed` rows in the buffer, which has `held`.
    #[non_exhaustive]
    TooFewRows { needed: usize, held: usize },
    /// The row `id` has left or has not come. The buffer has those in `held`.
    #[non_exhaustive]
    NoSuchRow { id: u64, held: Range<u64> },
    /// The `priority` given for the row `id` is NaN, negative or too large.
    #[non_exhaustive]
    BadPriority { id: u64, priority: f64 },
    /// The file is not a saved replay buffer that this release can load, for this reason.
    BadFile(String),
    /// The file has `saved` rows, and only the newest `fitted` fit in `max_bytes`.
    #[non_exhaustive]
    DoesNotFit { saved: u64, fitted: u64, max_bytes: usize },
}

pub(super) type Result<T, E = ReplayError> = std::result::Result<T, E>;

impl From<Error> for ReplayError {
    fn from(error: Error) -> Self {
        Self::Data(error)
    }
}

impl From<ErrorKind> for ReplayError {
    fn from(kind: ErrorKind) -> Self {
        Self::Data(kind.into())
    }
}

impl From<io::Error> for ReplayError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<StreamError> for ReplayError {
    fn from(error: StreamError) -> Self {
        match error {
            StreamError::Io(error) => Self::Io(error),
            StreamError::Data(error) => Self::Data(error),
        }
    }
}

impl fmt::Display for ReplayError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data(error) => error.fmt(f),
            Self::Io(error) => error.fmt(f),
            Self::RowTooLarge { row_bytes, needed, max_bytes } => write!(
                f,
                "a row of {row_bytes} bytes needs a buffer of about {needed}, \
                 and max_bytes is {max_bytes}"
            ),
            Self::TooFewRows { needed, held } => {
                write!(f, "the buffer has {held} rows, and the sample needs at least {needed}")
            }
            Self::NoSuchRow { id, held } => {
                let why = if *id < held.start { "has left" } else { "has not been added" };
                write!(f, "row {id} {why}: the buffer has the rows {held:?}")
            }
            Self::BadPriority { id, priority } => {
                write!(f, "row {id}: the priority {priority:?} is NaN, negative or too large")
            }
            Self::BadFile(reason) => write!(f, "cannot load a replay buffer: {reason}"),
            Self::DoesNotFit { saved, fitted, max_bytes } => write!(
                f,
                "only {fitted} of the {saved} saved rows fit in {max_bytes} bytes: \
                 load with a larger max_bytes, or set evict to keep the newest"
            ),
        }
    }
}

/// The message, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for ReplayError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ReplayError {}
