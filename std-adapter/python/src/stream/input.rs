//! A function of Python's that reads, as a `Read`.

use std::io::{self, Read};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::buffers::as_bytes;

#[derive(Debug)]
pub struct Input {
    /// `read(offset, size)`, which returns no bytes only at the end.
    read: Py<PyAny>,
    /// The bytes that have come so far. After an exception, the same offset is asked for again.
    offset: u64,
}

impl Input {
    pub fn new(read: Py<PyAny>) -> Self {
        Self { read, offset: 0 }
    }
}

impl Read for Input {
    fn read(&mut self, space: &mut [u8]) -> io::Result<usize> {
        // Each piece is a new object, which is quickest to copy from while it is in the cache.
        const MAX_PIECE: usize = 256 << 10;
        let read = |py: Python<'_>| -> PyResult<usize> {
            let size = space.len().min(MAX_PIECE);
            let piece = as_bytes(&self.read.bind(py).call1((self.offset, size))?)?;
            let piece = piece.as_bytes();
            let Some(place) = space.get_mut(..piece.len()) else {
                let message = format!("read({size}) gave {} bytes", piece.len());
                return Err(PyValueError::new_err(message));
            };
            place.copy_from_slice(piece);
            self.offset += piece.len() as u64;
            Ok(piece.len())
        };
        Ok(Python::attach(read)?)
    }
}
