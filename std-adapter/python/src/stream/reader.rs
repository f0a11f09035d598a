//! The library's reader, over a function of Python's that reads.

use std::collections::BTreeMap;
use std::io::{self, Read};

use batchwire::Axis;
use batchwire::binding::{Gathered, Plan, Purpose};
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
        Ok(Self { reader, source: source.map(source_id).transpose()?, limits })
    }

    /// The next packet's value and stamp, or None at the end.
    fn read<'py>(&mut self, py: Python<'py>) -> PyResult<Option<(Bound<'py, PyAny>, Stamp)>> {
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
        let (mut gathered, mut first, mut bytes) = (Gathered::default(), self.source, 0);
        while let Some(packet) = self.reader.next_packet().or_raise()? {
            let source = packet.stamp().source;
            let first = *first.get_or_insert(source);
            if source == first {
                gathered.push(&packet).or_raise()?;
                bytes += packet.bytes().len();
            } else if self.source.is_none() {
                return Err(PyValueError::new_err(format!(
                    "the stream has the sources {first} and {source}: choose one with source="
                )));
            }
        }
        self.check_source_was_met()?;
        let limits = self.limits;
        let inputs = gil::run(py, bytes, || gathered.inputs(&limits))?;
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
