//! What can go wrong with a payload.

use std::{fmt, io};

use crate::{Error, ErrorKind};

/// Why a payload cannot be read or written.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum PayloadError {
    /// The base64, the LZ4 frame or the pickle is damaged, or is over a limit.
    #[error(transparent)]
    Data(#[from] Error),
    /// It holds what is described here, and not a numeric array.
    #[error("a payload must hold one numeric NumPy array, but this has {0}")]
    Unsupported(String),
    /// The input, the output or a temporary file failed.
    #[error("{0}")]
    Io(io::Error),
}

impl From<ErrorKind> for PayloadError {
    fn from(kind: ErrorKind) -> Self {
        Self::Data(kind.into())
    }
}

/// Recovers the original if the `io::Error` wraps a `PayloadError` or an [`Error`].
impl From<io::Error> for PayloadError {
    fn from(error: io::Error) -> Self {
        error.downcast().or_else(|error| error.downcast().map(Self::Data)).unwrap_or_else(Self::Io)
    }
}

impl From<PayloadError> for io::Error {
    fn from(error: PayloadError) -> Self {
        match error {
            PayloadError::Io(error) => error,
            _ => Self::new(io::ErrorKind::InvalidData, error),
        }
    }
}

/// Prints the message, since `unwrap` and a failing `main` use `Debug`.
impl fmt::Debug for PayloadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
