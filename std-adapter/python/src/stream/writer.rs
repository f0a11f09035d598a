//! The library's writer, over a new file or a function of Python's that writes.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{mem, process};

use batchwire::stream::{NewFile, StreamError, Writer};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use super::source_id;
use crate::packets::to_bytes;
use crate::settings::{self, Limits};
use crate::{gil, value::Value};

#[derive(Debug)]
enum Output {
    File(NewFile),
    /// `write(bytes)`, which writes them all.
    Function(Py<PyAny>),
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.write(bytes),
            Self::Function(write) => {
                // Wrapped so that an `InterruptedError` does not make the packet be sent again.
                Python::attach(|py| write.call1(py, (to_bytes(py, bytes)?,)).map(drop))
                    .map_err(io::Error::other)?;
                Ok(bytes.len())
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[pyclass(module = "batchwire._native")]
#[derive(Debug)]
pub struct PacketWriter {
    writer: Option<Writer<Output>>,
    limits: batchwire::Limits,
    /// The process that made it.
    owner: u32,
}

#[pymethods]
impl PacketWriter {
    /// `open()` gives a function that writes, or the path of a file to replace. It is called only
    /// once the options have proved good.
    #[new]
    fn new(
        open: &Bound<'_, PyAny>,
        whole: bool,
        source: &Bound<'_, PyAny>,
        filter: Option<&Bound<'_, PyAny>>,
        limits: Option<&Limits>,
    ) -> PyResult<Self> {
        let (source, limits) = (source_id(source)?, settings::limits(limits));
        let packer = settings::packer(filter)?.with_threads(settings::threads());
        let output = open.call0()?;
        let output = match output.is_callable() {
            true => Output::Function(output.unbind()),
            false => Output::File(NewFile::create(output.extract::<PathBuf>()?)?),
        };
        let writer = if whole { Writer::whole(output) } else { Writer::recording(output) };
        let writer = writer?.with_source(source).with_packer(packer.with_limits(limits));
        Ok(Self { writer: Some(writer), limits, owner: process::id() })
    }

    fn write(&mut self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        if self.is_inherited() {
            return Err(PyRuntimeError::new_err(
                "a writer cannot be used after a fork: give each process its own, with its own source",
            ));
        }
        let writer = self.writer.as_mut();
        let writer = writer.ok_or_else(|| PyValueError::new_err("the writer is closed"))?;
        let (py, value) = (value.py(), Value::of(value, &self.limits)?);
        let views = value.views()?;
        gil::run(py, value.byte_len(), || writer.write(&views))
    }

    /// Marks the end of a stream that is written whole, and gives a new file its name.
    fn finish(&mut self, py: Python<'_>) -> PyResult<()> {
        let Some(writer) = self.take() else { return Ok(()) };
        // Waiting for the disk is heavy, whatever the size.
        gil::run(py, usize::MAX, || match writer.finish()? {
            Output::File(file) => file.commit().map_err(StreamError::from),
            Output::Function(_) => Ok(()),
        })
    }

    /// Stops with no end mark, and removes a new file.
    fn abandon(&mut self) {
        drop(self.take());
    }
}

impl PacketWriter {
    fn is_inherited(&self) -> bool {
        self.owner != process::id()
    }

    /// A forked child gets nothing, since it must neither end its parent's file nor remove it.
    fn take(&mut self) -> Option<Writer<Output>> {
        if self.is_inherited() {
            mem::forget(self.writer.take());
        }
        self.writer.take()
    }
}

impl Drop for PacketWriter {
    fn drop(&mut self) {
        self.abandon();
    }
}
