//! The dataset's error type.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::replay::ReplayError;
use crate::stream::StreamError;
use crate::{Error, ErrorKind};

/// Why a dataset could not be opened or read.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum DatasetError {
    /// An argument is invalid, or memory ran out.
    #[error(transparent)]
    Data(#[from] Error),
    /// Reading the file at `path` failed with `error`.
    #[error("cannot read {path:?}: {error}")]
    #[non_exhaustive]
    Io { path: PathBuf, error: io::Error },
    /// The file at `path` is corrupt or otherwise invalid, as `error` explains.
    #[error("{path:?}: {error}")]
    #[non_exhaustive]
    File { path: PathBuf, error: Box<Error> },
    /// The file at `path` has changed since the dataset was opened.
    #[error("{path:?} has been cut, changed or replaced since the dataset was opened")]
    #[non_exhaustive]
    Changed { path: PathBuf },
    /// The saved replay buffer at `path` cannot be used, for this `reason`.
    #[error("{path:?}: {reason}")]
    #[non_exhaustive]
    BadBuffer { path: PathBuf, reason: String },
    /// The file at `path` has several `sources`, and none was chosen.
    #[error("{path:?} has the sources {sources:?}: choose one with `source`")]
    #[non_exhaustive]
    SeveralSources { path: PathBuf, sources: Vec<u32> },
    /// No file has the source `id`. `known` lists the sources that they do have.
    #[error("no file has the source {id}, only {known:?}")]
    #[non_exhaustive]
    NoSuchSource { id: u32, known: Vec<u32> },
    /// `argument` asks for the field `name`, but the file at `path` has only the `known` fields.
    #[error("{argument}: {path:?} has no field {name:?}, only {known:?}")]
    #[non_exhaustive]
    NoSuchField { argument: &'static str, path: PathBuf, name: String, known: Vec<String> },
    /// `field` differs between files: it is `found` in `path`, but `expected` in `first`.
    #[error("field {field:?} is {found} in {path:?}, but {expected} at the start of {first:?}")]
    #[non_exhaustive]
    Mismatch { field: String, found: String, path: PathBuf, expected: String, first: PathBuf },
    /// There is no row or episode `id`, since there are only `len`.
    #[error("index {id} is out of range for a length of {len}")]
    #[non_exhaustive]
    NoSuchRow { id: u64, len: u64 },
    /// The data does not suit the call, for this reason.
    #[error("{0}")]
    Unsuitable(String),
}

pub(super) type Result<T, E = DatasetError> = std::result::Result<T, E>;

impl DatasetError {
    pub(super) fn io(path: &Path, error: io::Error) -> Self {
        Self::Io { path: path.into(), error }
    }

    pub(super) fn file(path: &Path, error: impl Into<Error>) -> Self {
        match error.into() {
            error if matches!(error.kind(), ErrorKind::OutOfMemory(_)) => Self::Data(error),
            error => Self::File { path: path.into(), error: error.into() },
        }
    }

    pub(super) fn stream(path: &Path, error: StreamError) -> Self {
        match error {
            StreamError::Io(error) => Self::io(path, error),
            StreamError::Data(error) => Self::file(path, error),
        }
    }

    pub(super) fn saved(path: &Path, error: ReplayError) -> Self {
        match error {
            ReplayError::Io(error) => Self::io(path, error),
            ReplayError::Data(error) => Self::file(path, error),
            other => Self::BadBuffer { path: path.into(), reason: other.to_string() },
        }
    }

    /// Whether rows have gone missing from a file. Salvage mode counts such errors and continues.
    pub(super) fn is_loss(&self) -> bool {
        match self {
            Self::Io { error, .. } => error.kind() == io::ErrorKind::NotFound,
            other => matches!(other, Self::File { .. } | Self::Changed { .. }),
        }
    }
}

impl From<ErrorKind> for DatasetError {
    fn from(kind: ErrorKind) -> Self {
        Self::Data(kind.into())
    }
}

/// Converts errors from the in-memory store.
impl From<ReplayError> for DatasetError {
    fn from(error: ReplayError) -> Self {
        match error {
            ReplayError::Data(error) => Self::Data(error),
            other => Self::Unsuitable(other.to_string()),
        }
    }
}

/// Lets a dataset fill any output that a replay buffer can, such as a GPU sampler's.
impl From<DatasetError> for ReplayError {
    fn from(error: DatasetError) -> Self {
        match error {
            DatasetError::Data(error) => Self::Data(error),
            other => Self::Io(io::Error::other(other)),
        }
    }
}

/// Prints the message, because `unwrap` and a failing `main` use `Debug`.
impl fmt::Debug for DatasetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
