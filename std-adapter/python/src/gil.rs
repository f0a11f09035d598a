//! Runs the library's work, with the GIL released if there is enough of it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::{OrRaise, Raise};

/// Less than this takes microseconds, and getting the GIL back from a busy thread takes
/// milliseconds.
const HEAVY_BYTES: usize = 32 << 10;

/// Does `work` on about `bytes` bytes.
///
/// The library is not meant to panic on any input. If it does, that is a `RuntimeError`, since
/// PyO3's own exception would pass through `except Exception`.
pub fn run<T: Send, E: Raise + Send>(
    py: Python<'_>,
    bytes: usize,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    let guarded = || catch_unwind(AssertUnwindSafe(work));
    let outcome = if bytes < HEAVY_BYTES { guarded() } else { py.detach(guarded) };
    outcome.map(OrRaise::or_raise).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(PyRuntimeError::new_err(format!("a bug in batchwire: {message}")))
    })
}
