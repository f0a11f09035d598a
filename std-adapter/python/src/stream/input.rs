//! A function of Python's that reads, as a `Read`.

use std::io::{self, Read, Seek, SeekFrom};

use batchwire::Limits;
use batchwire::stream::RingInput;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::buffers::as_bytes;
use crate::errors::OrRaise;

#[derive(Debug)]
pub enum Input {
    Plain(Function),
    Ring(RingInput<Function>),
}

#[derive(Debug)]
pub struct Function {
    /// `read(offset, size)`, which returns no bytes only at the end.
    read: Py<PyAny>,
    /// The bytes that have come so far. After an exception, the same offset is asked for again.
    offset: u64,
    /// That of a ring, which `read` can read at any offset.
    size: u64,
}

impl Input {
    pub fn new(read: Py<PyAny>, ring_size: Option<u64>, limits: &Limits) -> PyResult<Self> {
        let function = Function { read, offset: 0, size: ring_size.unwrap_or(0) };
        Ok(match ring_size {
            Some(_) => Self::Ring(RingInput::new(function, limits).or_raise()?),
            None => Self::Plain(function),
        })
    }
}

impl Read for Input {
    fn read(&mut self, space: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(function) => function.read(space),
            Self::Ring(ring) => ring.read(space),
        }
    }
}

impl Seek for Function {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
            SeekFrom::End(step) => self.size.checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

impl Read for Function {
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
