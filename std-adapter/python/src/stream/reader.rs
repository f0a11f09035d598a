//! The library's reader, over a function of Python's that reads.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io::{self, Read};
use std::mem;

use batchwire::adapter::{Gathered, Join, Purpose, reshapes};
use batchwire::packet::Packet;
use batchwire::stream::{Event, Incident, Mode, Notice, Reader};
use batchwire::{Axis, ErrorKind};
use pyo3::exceptions::{PyMemoryError, PyRuntimeWarning, PyValueError};
use pyo3::prelude::*;

use super::{Report, Stamp, source_id};
use crate::errors::OrRaise;
use crate::gil;
use crate::packets::{as_bytes, decode, unpack_input};
use crate::settings::{self, Limits};

/// `read(most)`, which gives no bytes only at the end.
#[derive(Debug)]
struct Input(Py<PyAny>);

impl Read for Input {
    fn read(&mut self, space: &mut [u8]) -> io::Result<usize> {
        // Each piece is a new object, which is quickest to copy from while it is in the cache.
        const MAX: usize = 256 << 10;
        let read = |py: Python<'_>| -> PyResult<usize> {
            let most = space.len().min(MAX);
            let piece = as_bytes(&self.0.bind(py).call1((most,))?)?;
            let piece = piece.as_bytes();
            let Some(place) = space.get_mut(..piece.len()) else {
                let message = format!("read({most}) gave {} bytes", piece.len());
                return Err(PyValueError::new_err(message));
            };
            place.copy_from_slice(piece);
            Ok(piece.len())
        };
        Ok(Python::attach(read)?)
    }
}

#[pyclass(module = "batchwire._native")]
#[derive(Debug)]
pub struct PacketReader {
    packets: Packets,
    /// What a `read_all` had read when it failed, as on a port's timeout. It comes before the rest.
    gathered: Gathered,
    mode: Mode,
    limits: batchwire::Limits,
}

/// Those of the chosen source, or of all.
#[derive(Debug)]
struct Packets {
    reader: Reader<Input>,
    source: Option<u32>,
    has_met_a_limit: bool,
    /// Whether the reader's latest packet is still to be taken.
    is_pending: bool,
}

#[pymethods]
impl PacketReader {
    #[new]
    fn new(
        read: Py<PyAny>,
        salvage: bool,
        source: Option<&Bound<'_, PyAny>>,
        limits: Option<&Limits>,
    ) -> PyResult<Self> {
        let mode = if salvage { Mode::Salvage } else { Mode::Strict };
        let limits = settings::limits(limits);
        let reader = Reader::new(Input(read)).with_mode(mode).with_limits(limits);
        let source = source.map(source_id).transpose()?;
        let packets = Packets { reader, source, has_met_a_limit: false, is_pending: false };
        Ok(Self { packets, gathered: Gathered::default(), mode, limits })
    }

    /// The next packet's value and stamp, or None at the end.
    fn read<'py>(&mut self, py: Python<'py>) -> PyResult<Option<(Bound<'py, PyAny>, Stamp)>> {
        let limits = self.limits;
        let unpack = |packet: Packet<'_>| {
            let stamp = Stamp(packet.stamp());
            Ok((unpack_input(py, packet.into(), limits)?, stamp))
        };
        if let Some(packet) = self.gathered.first(&limits).or_raise()? {
            let taken = unpack(packet);
            if !lacked_memory(py, &taken) {
                self.gathered.remove_first();
            }
            return taken.map(Some);
        }
        self.gathered = Gathered::default();
        self.packets.next(py, unpack)
    }

    /// The packets that are left, joined. If that fails, they are still left.
    fn read_all<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.check_one_source()?;
        while self.packets.next(py, |packet| self.gathered.push(&packet).or_raise())?.is_some() {
            self.check_one_source()?;
        }
        let (limits, gathered, bytes) = (self.limits, &self.gathered, self.gathered.byte_len());
        let (inputs, left_out) = gil::run(py, bytes, || gathered.inputs(self.mode, &limits))?;
        left_out.map_or(Ok(()), |warning| warn(py, warning))?;
        let join = gil::run(py, bytes, || Join::new(&inputs, Purpose::Load, Axis::Rows, limits))?;
        let reshapes = reshapes(&join);
        let batch = decode(py, join, None)?;
        self.gathered = Gathered::default();
        reshapes.iter().try_fold(batch, |batch, (path, shape)| reshape(batch, path, shape))
    }

    fn report(&self) -> Report {
        Report(self.packets.reader.report())
    }

    fn sources(&self) -> BTreeMap<u32, Report> {
        self.packets.reader.sources().map(|(id, report)| (id, Report(report))).collect()
    }
}

impl PacketReader {
    /// It is asked after each packet that is gathered, so only the last can be another source's.
    fn check_one_source(&self) -> PyResult<()> {
        match self.gathered.end_sources() {
            Some((first, last)) if first != last => Err(PyValueError::new_err(format!(
                "the stream has the sources {first} and {last}: choose one with source="
            ))),
            _ => Ok(()),
        }
    }
}

impl Packets {
    /// Lends the next to `take`, or gives `None` at the end. If `take` lacks memory, the same packet
    /// comes again.
    fn next<T>(
        &mut self,
        py: Python<'_>,
        take: impl FnOnce(Packet<'_>) -> PyResult<T>,
    ) -> PyResult<Option<T>> {
        let take = |packet: Packet<'_>| {
            let taken = take(packet);
            (lacked_memory(py, &taken), taken.map(Some))
        };
        let taken;
        if self.is_pending
            && let Some(packet) = self.reader.latest_packet()
        {
            (self.is_pending, taken) = take(packet);
            return taken;
        }
        while let Some(event) = self.reader.next_event().or_raise()? {
            match event {
                Event::Packet { packet, .. }
                    if self.source.is_none_or(|id| id == packet.stamp().source) =>
                {
                    (self.is_pending, taken) = take(packet);
                    return taken;
                }
                Event::Notice(notice) => self.warn_of_a_limit(py, notice)?,
                _ => {}
            }
        }
        self.check_source_was_met().map(|()| None)
    }

    /// The report only counts what is skipped, and these packets would be read with other limits.
    fn warn_of_a_limit(&mut self, py: Python<'_>, notice: Notice) -> PyResult<()> {
        let (Incident::Skipped { cause, .. } | Incident::Unreadable(cause)) = notice.incident
        else {
            return Ok(());
        };
        match cause {
            ErrorKind::LimitExceeded { limit, .. }
                if !mem::replace(&mut self.has_met_a_limit, true) =>
            {
                warn(py, format!("{notice}{}", settings::remedy(limit)))
            }
            _ => Ok(()),
        }
    }

    /// A wrong id must not pass for an empty stream.
    fn check_source_was_met(&self) -> PyResult<()> {
        let met: Vec<u32> = self.reader.sources().map(|(id, _)| id).collect();
        match self.source {
            Some(source) if !met.is_empty() && !met.contains(&source) => Err(
                PyValueError::new_err(format!("the stream has no source {source}, only {met:?}")),
            ),
            _ => Ok(()),
        }
    }
}

/// `dict`, with the array at `path` reshaped and in the place of its own dict. Nothing is copied.
fn reshape<'py>(
    dict: Bound<'py, PyAny>,
    path: &[String],
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    let (key, rest) = (&path[0], &path[1..]);
    if rest.is_empty() {
        return dict.get_item(key)?.call_method1("reshape", (shape,));
    }
    dict.set_item(key, reshape(dict.get_item(key)?, rest, shape)?).map(|()| dict)
}

fn lacked_memory<T>(py: Python<'_>, result: &PyResult<T>) -> bool {
    result.as_ref().is_err_and(|error| error.is_instance_of::<PyMemoryError>(py))
}

fn warn(py: Python<'_>, message: String) -> PyResult<()> {
    // The caller of the package's `Reader`, which is two frames deep here.
    PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &CString::new(message)?, 3)
}
