//! The library's writer, over a path or a file object of Python's.
//!
//! Whatever is raised, and wherever, a batch is written at most once. A packet that has started to
//! go keeps its sequence number, and is finished before the next. If `Writer.write` raises after
//! that, the caller cannot tell, and may write the batch again: its receipt then recognises it.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{mem, process};

use batchwire::adapter::{self, count_sent, count_torn, is_same_batch, prepare_packet};
use batchwire::stream::{NewFile, StreamError, Writer};
use batchwire::{ArrayView, Nested};
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use super::file_object::{Failure, FileObject};
use super::source_id;
use crate::buffers::to_bytes;
use crate::settings::{self, Limits};
use crate::{gil, shutdown, value::Value};

/// Its id, its name, and the meanings of its fields.
type Source<'py> = (Bound<'py, PyAny>, Option<String>, Option<Bound<'py, PyAny>>);

#[derive(Debug)]
enum Output {
    New(NewFile),
    /// On Windows, only a handle that is opened as Rust opens it appends atomically. Python's files
    /// seek to the end and then write, so two appenders can write over each other.
    Appended(File, PathBuf),
    Object(FileObject),
}

/// Stands for a batch that the writer has taken.
#[pyclass(frozen, module = "batchwire._native")]
#[derive(Debug)]
struct Receipt(adapter::Receipt);

/// A packet that a file object may not have in full.
#[derive(Debug)]
struct Unfinished {
    packet: Py<PyBytes>,
    /// The offset to resume from. If that is unknown it is 0, since readers discard a duplicate.
    written: usize,
    receipt: adapter::Receipt,
}

#[derive(Debug)]
struct Stream {
    /// It numbers the packets, and is left to write only the end mark.
    writer: Writer<Vec<u8>>,
    output: Output,
    unfinished: Option<Unfinished>,
    is_whole: bool,
    /// Whether it is written whole, and may have a torn packet. The writer then refuses all calls.
    is_broken: bool,
}

#[pyclass(module = "batchwire._native")]
#[derive(Debug)]
pub struct PacketWriter {
    stream: Option<Stream>,
    limits: batchwire::Limits,
    /// The process that made it.
    owner: u32,
}

#[pymethods]
impl PacketWriter {
    /// `open()` returns a path or a `_files.Sink`. It is called only once the options have proved
    /// good.
    #[new]
    fn new<'py>(
        open: &Bound<'_, PyAny>,
        whole: bool,
        source: Source<'py>,
        filter: Option<&Bound<'py, PyAny>>,
        level: Option<&Bound<'py, PyAny>>,
        readable_by: Option<&Bound<'py, PyAny>>,
        limits: Option<&Limits>,
    ) -> PyResult<Self> {
        shutdown::guard_thread();
        let (source, source_name, meanings) = source;
        let (source, limits) = (source_id(&source)?, settings::limits(limits));
        let packing = settings::Packing { filter, level, readable_by };
        let packer = packing.apply(batchwire::Packer::new())?.with_threads(settings::threads());
        let writer = if whole { Writer::whole(Vec::new()) } else { Writer::recording(Vec::new()) };
        let mut writer = writer?.with_source(source).with_packer(packer.with_limits(limits));
        if let Some(name) = source_name {
            writer = writer.with_source_name(name);
        }
        for (field, meaning) in super::meaning::by_field(meanings.as_ref())? {
            writer = writer.with_meaning(field, meaning);
        }
        let (py, opened) = (open.py(), open.call0()?);
        let output = if !opened.is_instance_of::<PyString>() {
            Output::Object(opened.extract()?)
        } else if whole {
            Output::New(NewFile::create(opened.extract::<PathBuf>()?)?)
        } else {
            let path: PathBuf = opened.extract()?;
            let file = py.detach(|| File::options().append(true).create(true).open(&path));
            Output::Appended(file.map_err(|error| os_error(error, &path))?, path)
        };
        let stream = Stream { writer, output, unfinished: None, is_whole: whole, is_broken: false };
        Ok(Self { stream: Some(stream), limits, owner: process::id() })
    }

    /// Leaves a receipt in `unconfirmed[0]` as soon as it has taken the batch. If the one that is
    /// there already is for the same batch, that is not written again.
    fn write(&mut self, value: &Bound<'_, PyAny>, unconfirmed: &Bound<'_, PyList>) -> PyResult<()> {
        shutdown::guard_thread();
        if self.is_inherited() {
            return Err(PyRuntimeError::new_err(
                "a writer cannot be used after a fork: give each process its own, with its own source",
            ));
        }
        let stream = self.stream.as_mut();
        let stream = stream.ok_or_else(|| PyValueError::new_err("the writer is closed"))?;
        let (py, value) = (value.py(), Value::of(value, &self.limits)?);
        let (views, bytes) = (value.views()?, value.byte_len());
        let earlier = unconfirmed.get_item(0)?.cast::<Receipt>().ok().map(|it| it.get().0);
        let is_retry = match &earlier {
            Some(earlier) if !stream.is_broken => {
                gil::run(py, bytes, || is_same_batch(&mut stream.writer, &views, earlier))?
            }
            _ => false,
        };
        if let Err(error) = stream.finish_packet(py) {
            // The caller has moved on to another batch, and a packet that the file never accepts
            // must not block all the others. Readers count it as missing.
            let is_left = |it: &mut Unfinished| Some(it.receipt) == earlier && it.written == 0;
            if !is_retry && stream.unfinished.take_if(is_left).is_some() {
                unconfirmed.set_item(0, py.None())?;
            }
            return Err(error);
        }
        if is_retry { Ok(()) } else { stream.write(&views, bytes, unconfirmed) }
    }

    /// Marks the end of a stream that is written whole, and gives a new file its name.
    fn finish(&mut self, py: Python<'_>) -> PyResult<()> {
        shutdown::guard_thread();
        let Some(mut stream) = self.take() else { return Ok(()) };
        // Drop a failed packet that was never started, but finish one that was, so that the
        // recording does not end in the middle of a packet.
        stream.unfinished.take_if(|it| it.written == 0);
        stream.finish_packet(py)?;
        let end_mark = gil::run(py, 0, || stream.writer.finish())?;
        // Waiting for the disk is heavy, whatever the size.
        match stream.output {
            Output::New(mut file) => gil::run(py, usize::MAX, || {
                file.write_all(&end_mark).and_then(|()| file.commit()).map_err(StreamError::from)
            }),
            Output::Object(file) if stream.is_whole => {
                file.send(&to_bytes(py, &end_mark)?, 0).map_err(|failure| failure.error)
            }
            _ => Ok(()),
        }
    }

    /// Stops with no end mark, and removes a new file.
    fn abandon(&mut self) {
        shutdown::guard_thread();
        drop(self.take());
    }
}

impl PacketWriter {
    fn is_inherited(&self) -> bool {
        self.owner != process::id()
    }

    /// A forked child gets nothing, since it must neither end its parent's file nor remove it.
    fn take(&mut self) -> Option<Stream> {
        let stream = self.stream.take()?;
        if !self.is_inherited() {
            return Some(stream);
        }
        if let Output::New(file) = stream.output {
            mem::forget(file);
        }
        None
    }
}

impl Drop for PacketWriter {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl Stream {
    fn write(
        &mut self,
        views: &Nested<ArrayView<'_>>,
        bytes: usize,
        unconfirmed: &Bound<'_, PyList>,
    ) -> PyResult<()> {
        let (py, writer) = (unconfirmed.py(), &mut self.writer);
        let (file, bytes): (&mut (dyn Write + Send), _) = match &mut self.output {
            Output::New(file) => (file, bytes),
            // As with Python's own files, other threads run while it waits for the disk.
            Output::Appended(file, _) => (file, usize::MAX),
            Output::Object(file) => {
                let (packet, receipt) = gil::run(py, bytes, move || prepare_packet(writer, views))?;
                let (packet, kept) = (to_bytes(py, packet)?, Bound::new(py, Receipt(receipt))?);
                let sent = match file.send(&packet, 0) {
                    Err(Failure { error, written: Some(0) }) => return Err(error),
                    sent => sent,
                };
                count_sent(&mut self.writer);
                unconfirmed.set_item(0, kept)?;
                return sent.map_err(|failure| self.keep(packet.unbind(), receipt, failure));
            }
        };
        let (receipt, written) = gil::run(py, bytes, || {
            prepare_packet(writer, views).map(|(packet, receipt)| (receipt, file.write_all(packet)))
        })?;
        if let Err(error) = written {
            count_torn(&mut self.writer);
            return Err(match &self.output {
                Output::Appended(_, path) => os_error(error, path),
                _ => error.into(),
            });
        }
        count_sent(&mut self.writer);
        unconfirmed.set_item(0, Receipt(receipt))
    }

    fn finish_packet(&mut self, py: Python<'_>) -> PyResult<()> {
        let (Some(Unfinished { packet, written, receipt }), Output::Object(file)) =
            (self.unfinished.take(), &self.output)
        else {
            return Ok(());
        };
        file.send(packet.bind(py), written).map_err(|failure| self.keep(packet, receipt, failure))
    }

    /// Keeps a packet to be finished later, and returns the exception that stopped it.
    fn keep(&mut self, packet: Py<PyBytes>, receipt: adapter::Receipt, failure: Failure) -> PyErr {
        if failure.written.is_none() {
            count_torn(&mut self.writer);
            self.is_broken = self.is_whole;
        }
        let written = failure.written.unwrap_or(0);
        self.unfinished = (!self.is_broken).then_some(Unfinished { packet, written, receipt });
        failure.error
    }
}

/// The exception that Python's own files raise, with its `errno` and `filename`.
fn os_error(error: io::Error, path: &Path) -> PyErr {
    let Some(code) = error.raw_os_error() else { return error.into() };
    let message = error.to_string();
    let message = message.trim_end_matches(&format!(" (os error {code})")).to_owned();
    // Only Windows reads the last, and takes `errno` from it.
    PyOSError::new_err((code, message, path.as_os_str().to_owned(), code))
}
