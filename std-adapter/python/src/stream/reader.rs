//! The library's reader, over a function of Python's that reads.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::mem;

use batchwire::Axis;
use batchwire::adapter::{Gathered, Plan, Purpose};
use batchwire::stream::{Mode, Reader};
use pyo3::exceptions::PyValueError;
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
        const MOST: usize = 256 << 10;
        let read = |py: Python<'_>| -> PyResult<usize> {
            let most = space.len().min(MOST);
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
    reader: Reader<Input>,
    /// What a `read_all` had read when it failed, as on a port's timeout. It comes before the rest.
    gathered: Gathered,
    source: Option<u32>,
    limits: batchwire::Limits,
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
        Ok(Self { reader, gathered: Gathered::default(), source, limits })
    }

    /// The next packet's value and stamp, or None at the end.
    fn read<'py>(&mut self, py: Python<'py>) -> PyResult<Option<(Bound<'py, PyAny>, Stamp)>> {
        if let Some(packet) = self.gathered.take_first(&self.limits).or_raise()? {
            let stamp = Stamp(packet.stamp());
            return Ok(Some((unpack_input(py, packet.into(), self.limits)?, stamp)));
        }
        self.gathered = Gathered::default();
        while let Some(packet) = self.reader.next_packet().or_raise()? {
            let stamp = packet.stamp();
            if self.source.is_none_or(|source| source == stamp.source) {
                return Ok(Some((unpack_input(py, packet.into(), self.limits)?, Stamp(stamp))));
            }
        }
        self.check_source_was_met().map(|()| None)
    }

    /// The packets that are left, joined.
    fn read_all<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.check_one_source()?;
        while let Some(packet) = self.reader.next_packet().or_raise()? {
            if self.source.is_none_or(|source| source == packet.stamp().source) {
                self.gathered.push(&packet).or_raise()?;
                self.check_one_source()?;
            }
        }
        self.check_source_was_met()?;
        let gathered = mem::take(&mut self.gathered);
        let (limits, bytes) = (self.limits, gathered.byte_len());
        let (inputs, _) = gil::run(py, bytes, || gathered.inputs(&limits))?;
        let plan = gil::run(py, bytes, || Plan::new(&inputs, Purpose::Load, Axis::Rows, limits))?;
        decode(py, plan, None)
    }

    fn report(&self) -> Report {
        Report(self.reader.report())
    }

    fn sources(&self) -> BTreeMap<u32, Report> {
        self.reader.sources().map(|(id, report)| (id, Report(report))).collect()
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
