//! What can go wrong with a stream.

use std::path::Path;
use std::{fmt, io};

use crate::Error;

/// A failure of the file or the link, or something wrong with the data.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// Reading or writing failed.
    #[error("{0}")]
    Io(io::Error),
    /// The data is invalid.
    #[error(transparent)]
    Data(#[from] Error),
}

/// Adds to `error` what was being done, and to which file.
pub(super) fn about(doing: &str, path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {doing} {path:?}: {error}"))
}

impl From<io::Error> for StreamError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Prints the message, since `unwrap` and a failing `main` use `Debug`.
impl fmt::Debug for StreamError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
