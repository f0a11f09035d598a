//! Writes packets to a file object of Python's, and finds out how far a failed write got.
//!
//! An exception does not show that: a signal's handler can raise one after the bytes have gone.

use pyo3::exceptions::PyBlockingIOError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::buffers::to_bytes;

/// The package's `_files.Sink`.
#[derive(Debug, FromPyObject)]
pub struct FileObject {
    /// It is called from here, so that no exception can come between the write and its count.
    write: Py<PyAny>,
    /// Empties a buffer that `write` passes by.
    flush: Option<Py<PyAny>>,
    /// The file's `tell`, if that shows what has been written through it and nothing else.
    tell: Option<Py<PyAny>>,
    /// Whether a `write` that raises has written nothing.
    fails_cleanly: bool,
    /// Whether a `write` that returns None has written nothing, as opposed to everything.
    is_raw: bool,
}

/// A write that raised.
pub struct Failure {
    pub error: PyErr,
    /// How many of the packet's bytes are in the file, if that is known.
    pub written: Option<usize>,
}

impl FileObject {
    /// Writes `packet`, of which `before` bytes are in the file already.
    pub fn send(&self, packet: &Bound<'_, PyBytes>, before: usize) -> Result<(), Failure> {
        let (py, bytes, mut written) = (packet.py(), packet.as_bytes(), before);
        let stopped_at = |written| move |error| Failure { error, written: Some(written) };
        if let Some(flush) = &self.flush {
            flush.call0(py).map_err(stopped_at(before))?;
        }
        let start = self.position(py).map_err(stopped_at(before))?;
        while written < bytes.len() {
            let rest = match written {
                0 => packet.clone(),
                _ => to_bytes(py, &bytes[written..]).map_err(stopped_at(written))?,
            };
            let count = self.write.bind(py).call1((rest,)).map_err(|error| {
                let moved = || self.position(py).ok()??.checked_sub(start?);
                let written = match self.count_in(py, &error) {
                    Some(count) => written.checked_add(count),
                    None => moved().and_then(|moved| before.checked_add(moved.try_into().ok()?)),
                }
                .filter(|total| (written..=bytes.len()).contains(total));
                Failure { error, written }
            })?;
            // Many file objects write everything, and return no count.
            let count = match count.is_none() {
                true if self.is_raw => 0,
                true => usize::MAX,
                false => count.extract().unwrap_or(usize::MAX),
            };
            if count == 0 {
                return Err(stopped_at(written)(would_block(py)));
            }
            written = written.saturating_add(count);
        }
        Ok(())
    }

    fn position(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        self.tell.as_ref().map(|tell| tell.call0(py)?.extract(py)).transpose()
    }

    /// The bytes that the call which raised `error` wrote, if that is known without asking.
    fn count_in(&self, py: Python<'_>, error: &PyErr) -> Option<usize> {
        if error.is_instance_of::<PyBlockingIOError>(py)
            && let Ok(count) = error.value(py).getattr("characters_written")
        {
            return count.extract().ok();
        }
        self.fails_cleanly.then_some(0)
    }
}

fn would_block(py: Python<'_>) -> PyErr {
    match py.import("errno").and_then(|errno| errno.getattr("EAGAIN")) {
        Ok(code) => {
            PyBlockingIOError::new_err((code.unbind(), "the file takes no more bytes for now"))
        }
        Err(error) => error,
    }
}
