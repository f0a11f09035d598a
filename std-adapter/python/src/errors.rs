//! The library's errors as Python's exceptions.

use std::fmt::Display;

use batchwire::ErrorKind;
use batchwire::schema::Segment;
use pyo3::exceptions::{PyMemoryError, PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::settings;

pyo3::create_exception!(
    batchwire,
    DamageError,
    PyValueError,
    "The bytes are cut short, fail a checksum, or are not what they should be."
);

/// An error that has an exception to stand for it.
pub trait Raise {
    fn raise(self) -> PyErr;
}

/// For `?` on the library's results, which cannot convert by `From`.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Raise> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(Raise::raise)
    }
}

impl Raise for batchwire::Error {
    fn raise(self) -> PyErr {
        use ErrorKind::*;
        let message = self.to_string();
        match self.kind() {
            Truncated(_) | BadMagic(_) | Checksum(_) | Corrupt(_) | UnknownVersion(_) => {
                DamageError::new_err(message)
            }
            MissingPacket { .. } | MissingEnd => DamageError::new_err(message),
            DTypeMismatch { .. } => PyTypeError::new_err(message),
            OutOfMemory(_) => PyMemoryError::new_err(message),
            LimitExceeded { limit, .. } => {
                PyValueError::new_err(message + &settings::remedy(limit))
            }
            _ => PyValueError::new_err(message),
        }
    }
}

impl Raise for ErrorKind {
    fn raise(self) -> PyErr {
        batchwire::Error::from(self).raise()
    }
}

/// `error`, with the field at `path` named as the library names it. Only the kinds of exception
/// that refuse a value are changed, so that an interrupt, say, stays what it is.
pub fn in_field(py: Python<'_>, path: &[Segment<'_>], error: PyErr) -> PyErr {
    let steps: Vec<_> = path.iter().map(Segment::to_string).collect();
    match path {
        [] => error,
        _ => with_place(py, format_args!("field {:?}", steps.join("/")), error),
    }
}

/// `error`, with `place` before its message.
pub fn with_place(py: Python<'_>, place: impl Display, error: PyErr) -> PyErr {
    let kind = error.get_type(py);
    let refusals = [py.get_type::<PyTypeError>(), py.get_type::<PyValueError>()];
    if !refusals.iter().any(|refusal| refusal.is(&kind)) {
        return error;
    }
    let placed = PyErr::from_type(kind, format!("{place}: {}", error.value(py)));
    placed.set_cause(py, error.cause(py));
    placed
}

/// A `TypeError` that says what `found` is, and what it should be.
pub fn wrong_type(expected: impl Display, found: &Bound<'_, PyAny>) -> PyErr {
    match found.get_type().name() {
        Ok(name) => PyTypeError::new_err(format!("expected {expected}, not {name}")),
        Err(error) => error,
    }
}
