//! Saving to a path or a file object, and loading from one.

use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use batchwire::adapter::open_saved;
use batchwire::replay::{LoadOptions, ReplayBuffer, ReplayError, SaveOptions};
use batchwire::stream::NewFile;
use pyo3::exceptions::{PyBlockingIOError, PyValueError};
use pyo3::prelude::*;

use super::{Object, forks};
use crate::buffers::{as_bytes, to_bytes};
use crate::{gil, shutdown};

/// A file object is given this much at a time, since each call may wait long for the GIL.
const PIECE_BYTES: usize = 1 << 20;

pub fn save(buffer: &ReplayBuffer, file: &Object<'_>, options: SaveOptions) -> PyResult<()> {
    let py = file.py();
    let Some(write) = method(file, "write")? else {
        let path: PathBuf = file.extract()?;
        return forks::run_interruptibly(py, |stop| -> Result<(), ReplayError> {
            let mut file = Until(NewFile::create(path)?, stop);
            buffer.save_to(&mut file, options)?;
            Ok(file.0.commit()?)
        });
    };
    let is_raw = file.is_instance(&py.import("io")?.getattr("RawIOBase")?)?;
    forks::run_calling_back(py, |stop| {
        let mut pieces = BufWriter::with_capacity(PIECE_BYTES, Until(Method(&write, is_raw), stop));
        let saved = buffer.save_to(Until(&mut pieces, stop), options);
        // Dropping the buffered writer would retry the write that has just failed.
        drop(pieces.into_parts());
        saved
    })
}

pub fn load(file: &Object<'_>, options: LoadOptions) -> PyResult<ReplayBuffer> {
    let py = file.py();
    let Some(read) = method(file, "read")? else {
        let path: PathBuf = file.extract()?;
        return gil::run_interruptibly(py, |stop| {
            ReplayBuffer::load_from(Until(open_saved(&path)?, stop), options)
        });
    };
    gil::run_interruptibly(py, |stop| {
        let pieces = io::BufReader::with_capacity(PIECE_BYTES, Method(&read, true));
        ReplayBuffer::load_from(Until(pieces, stop), options)
    })
}

/// The method of that `name`, unless `file` is a path.
fn method(file: &Object<'_>, name: &str) -> PyResult<Option<Py<PyAny>>> {
    shutdown::guard_thread();
    let method = if file.hasattr("__fspath__")? { None } else { file.getattr_opt(name)? };
    Ok(method.map(Bound::unbind))
}

/// Fails once the flag is set.
struct Until<'s, T>(T, &'s AtomicBool);

impl<T> Until<'_, T> {
    fn inner(&mut self) -> io::Result<&mut T> {
        if self.1.load(Relaxed) { Err(io::Error::other("stopped")) } else { Ok(&mut self.0) }
    }
}

impl<T: Write> Write for Until<'_, T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner()?.flush()
    }
}

impl<T: Read> Read for Until<'_, T> {
    fn read(&mut self, space: &mut [u8]) -> io::Result<usize> {
        self.inner()?.read(space)
    }
}

/// A file object's `read` or `write`, and whether `None` from it means that it would block. Many
/// other objects write everything, and return no count.
struct Method<'a>(&'a Py<PyAny>, bool);

impl Method<'_> {
    /// Makes a `call`, whose result is `None` if the file would block.
    fn attached(
        &self,
        call: impl FnOnce(&Object<'_>) -> PyResult<Option<usize>>,
    ) -> io::Result<usize> {
        shutdown::guard_thread();
        let count = Python::try_attach(|py| {
            call(self.0.bind(py))?.ok_or_else(|| PyBlockingIOError::new_err("the file would block"))
        });
        // Of kind `Other`, so that no exception is mistaken for an interruption and retried.
        count.ok_or_else(|| io::Error::other("Python has ended"))?.map_err(io::Error::other)
    }
}

impl Write for Method<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attached(|write| {
            let count = write.call1((to_bytes(write.py(), bytes)?,))?;
            let written =
                count.extract().map_or(bytes.len(), |count: usize| count.min(bytes.len()));
            Ok((!(self.1 && count.is_none())).then_some(written))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Method<'_> {
    fn read(&mut self, space: &mut [u8]) -> io::Result<usize> {
        self.attached(|read| {
            let (size, piece) = (space.len(), read.call1((space.len(),))?);
            if piece.is_none() {
                return Ok(None);
            }
            let piece = as_bytes(&piece)?;
            let (piece, len) = (piece.as_bytes(), piece.as_bytes().len());
            let too_long = || PyValueError::new_err(format!("read({size}) gave {len} bytes"));
            space.get_mut(..len).ok_or_else(too_long)?.copy_from_slice(piece);
            Ok(Some(len))
        })
    }
}
