//! What a replay buffer refuses.

use std::ops::Range;
use std::{fmt, io};

use crate::stream::StreamError;
use crate::{DType, Error, ErrorKind};

/// Why a replay buffer refused a call.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum ReplayError {
    /// The rows, an argument or a file's data are invalid, or memory ran out.
    #[error(transparent)]
    Data(#[from] Error),
    /// Reading or writing a file failed.
    #[error("{0}")]
    Io(io::Error),
    /// To hold one row of `row_bytes`, the buffer needs about `needed` bytes and has `max_bytes`.
    #[error(
        "a row of {row_bytes} bytes needs a buffer of about {needed}, and max_bytes is {max_bytes}"
    )]
    #[non_exhaustive]
    RowTooLarge { row_bytes: usize, needed: usize, max_bytes: usize },
    /// The sample needs `needed` rows in the buffer, which has `held`.
    #[error("the buffer has {held} rows, and the sample needs at least {needed}")]
    #[non_exhaustive]
    TooFewRows { needed: usize, held: usize },
    /// The row `id` has been evicted, or has not been added yet. The buffer has the rows in `held`.
    #[error(
        "row {id} {why}: the buffer has the rows {held:?}",
        why = if *id < held.start { "has left" } else { "has not been added" }
    )]
    #[non_exhaustive]
    NoSuchRow { id: u64, held: Range<u64> },
    /// The `priority` given for the row `id` is NaN, negative or too large.
    #[error("row {id}: the priority {priority:?} is NaN, negative or too large")]
    #[non_exhaustive]
    BadPriority { id: u64, priority: f64 },
    /// The file is not a saved replay buffer that this release can load, for this reason.
    #[error("cannot load a replay buffer: {0}")]
    BadFile(String),
    /// The file has `saved` rows, and only the newest `fitted` fit in `max_bytes`.
    #[error(
        "only {fitted} of the {saved} saved rows fit in {max_bytes} bytes: \
         load with a larger max_bytes, or set evict to keep the newest"
    )]
    #[non_exhaustive]
    DoesNotFit { saved: u64, fitted: u64, max_bytes: usize },
    /// The `argument` has `found` values, and needs one for each of `rows` rows.
    #[error("{argument}: there are {found} values for {rows} rows")]
    #[non_exhaustive]
    WrongLength { argument: &'static str, found: usize, rows: usize },
    /// The `argument` has a `name` that is not one of the `known` fields.
    #[error("{argument}: the buffer has no field {name:?}, only {known:?}")]
    #[non_exhaustive]
    NoSuchField { argument: &'static str, name: String, known: Vec<String> },
    /// The reward's field, `name`, is not one integer or float in each row.
    #[error("reward: the field {name:?} is not one integer or float in each row")]
    #[non_exhaustive]
    BadReward { name: String },
    /// A `value` cannot be cast to the `dtype` of its `field`.
    #[error("field {field:?}: {value} does not fit {dtype}")]
    #[non_exhaustive]
    OutOfRange { field: String, value: String, dtype: DType },
    /// No row that can be drawn starts a whole sequence of `length` rows.
    #[error("no row that can be drawn starts a whole sequence of {length} rows")]
    #[non_exhaustive]
    NoWholeSequence { length: usize },
}

pub(super) type Result<T, E = ReplayError> = std::result::Result<T, E>;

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

/// Prints the message, since `unwrap` and a failing `main` use `Debug`.
impl fmt::Debug for ReplayError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
