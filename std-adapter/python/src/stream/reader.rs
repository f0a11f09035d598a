//! The library's reader, over a function of Python's that reads.
//!
//! An exception can come between a call's return and its caller's, and would lose the batch. So each
//! batch has a number, and its packets are kept until the package's `Reader` says that it has
//! returned that number.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::mem;

use batchwire::adapter::{Gathered, Join, Purpose, reshapes};
use batchwire::packet::Packet;
use batchwire::stream::{self, Event, Incident, Mode, Notice, Reader};
use batchwire::{Axis, ErrorKind};
use pyo3::exceptions::{PyRuntimeError, PyRuntimeWarning, PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::input::Input;
use super::{Report, Stamp, source_id};
use crate::destination::Destination;
use crate::errors::OrRaise;
use crate::packets::{decode_interruptibly, unpack_input};
use crate::settings::{self, Limits};
use crate::{gil, shutdown};

#[pyclass(module = "batchwire._native")]
#[derive(Debug)]
pub struct PacketReader {
    packets: Packets,
    /// What a `read_all` had read when it failed, as on a port's timeout. It comes before the rest.
    gathered: Gathered,
    mode: Mode,
    limits: batchwire::Limits,
    /// The number of the latest batch, and the packets that are kept for it.
    batches: u64,
    kept: Option<Kept>,
    /// The good packets of each source that could not be made into batches.
    refused: BTreeMap<u32, Refused>,
    all_refused: Refused,
}

#[derive(Clone, Copy, Debug)]
enum Kept {
    Pending,
    FirstGathered,
    AllGathered,
}

#[derive(Clone, Copy, Debug, Default)]
struct Refused {
    packets: u64,
    rows: u64,
}

impl Refused {
    fn count(&mut self, rows: usize) {
        self.packets += 1;
        self.rows = self.rows.saturating_add(rows as u64);
    }

    /// The library's reader has counted them as handed over.
    fn correct(self, mut report: stream::Report) -> Report {
        report.packets -= self.packets;
        report.rows = report.rows.saturating_sub(self.rows);
        report.unreadable += self.packets;
        Report(report)
    }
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
        shutdown::guard_thread();
        let mode = if salvage { Mode::Salvage } else { Mode::Strict };
        let limits = settings::limits(limits);
        let reader = Reader::new(Input::new(read)).with_mode(mode).with_limits(limits);
        let source = source.map(source_id).transpose()?;
        let packets = Packets { reader, source, has_met_a_limit: false, is_pending: false };
        let (gathered, refused, all_refused) = Default::default();
        Ok(Self { packets, gathered, mode, limits, batches: 0, kept: None, refused, all_refused })
    }

    /// The next packet's value, stamp and number, or None at the end. `returned` is as below.
    fn read<'py>(
        &mut self,
        py: Python<'py>,
        returned: u64,
    ) -> PyResult<Option<(Bound<'py, PyAny>, Stamp, u64)>> {
        self.begin(returned);
        let limits = self.limits;
        let unpack = |packet: Packet<'_>| {
            (
                packet.stamp(),
                packet.rows(),
                unpack_input(py, packet.into(), limits, Destination::default()),
            )
        };
        let (kept, found) = match self.gathered.first(&limits).or_raise()? {
            Some(packet) => (Kept::FirstGathered, Some(unpack(packet))),
            None => {
                self.gathered = Gathered::default();
                (Kept::Pending, self.packets.peek(py, unpack)?)
            }
        };
        let Some((stamp, rows, batch)) = found else { return Ok(None) };
        if batch.as_ref().is_err_and(|error| is_refusal(py, error)) {
            self.refused.entry(stamp.source).or_default().count(rows);
            self.all_refused.count(rows);
            self.release(kept);
        }
        Ok(Some((batch?, Stamp(stamp), self.keep(kept))))
    }

    /// The packets that are left, joined, and that batch's number.
    fn read_all<'py>(
        &mut self,
        py: Python<'py>,
        returned: u64,
    ) -> PyResult<(Bound<'py, PyAny>, u64)> {
        self.begin(returned);
        self.check_one_source()?;
        while let Some(pushed) = self.packets.peek(py, |packet| self.gathered.push(&packet))? {
            pushed.or_raise()?;
            self.packets.is_pending = false;
            self.check_one_source()?;
        }
        let (limits, gathered, bytes) = (self.limits, &self.gathered, self.gathered.byte_len());
        let (inputs, left_out) = gil::run(py, bytes, || gathered.inputs(self.mode, &limits))?;
        left_out.map_or(Ok(()), |warning| warn(py, warning))?;
        let join = gil::run(py, bytes, || Join::new(&inputs, Purpose::Load, Axis::Rows, limits))?;
        let reshapes = reshapes(&join);
        let batch = decode_interruptibly(py, join)?;
        let batch =
            reshapes.iter().try_fold(batch, |all, (path, shape)| reshape(all, path, shape))?;
        Ok((batch, self.keep(Kept::AllGathered)))
    }

    /// The number of the latest batch that was returned. Setting it frees that batch's packets.
    #[setter]
    fn set_returned(this: &Bound<'_, Self>, returned: u64) {
        // A thread that is reading has been told already.
        if let Ok(mut this) = this.try_borrow_mut() {
            this.confirm(returned);
        }
    }

    fn report(&self) -> Report {
        self.all_refused.correct(self.packets.reader.report())
    }

    fn sources(&self) -> BTreeMap<u32, Report> {
        shutdown::guard_thread();
        let refused = |id| self.refused.get(&id).copied().unwrap_or_default();
        self.packets
            .reader
            .sources()
            .map(|(id, report)| (id, refused(id).correct(report)))
            .collect()
    }
}

impl PacketReader {
    fn begin(&mut self, returned: u64) {
        shutdown::guard_thread();
        self.confirm(returned);
        self.kept = None;
    }

    fn keep(&mut self, kept: Kept) -> u64 {
        (self.kept, self.batches) = (Some(kept), self.batches + 1);
        self.batches
    }

    fn confirm(&mut self, returned: u64) {
        if let Some(kept) = self.kept.take_if(|_| returned == self.batches) {
            self.release(kept);
        }
    }

    fn release(&mut self, kept: Kept) {
        match kept {
            Kept::Pending => self.packets.is_pending = false,
            Kept::FirstGathered => self.gathered.remove_first(),
            Kept::AllGathered => self.gathered = Gathered::default(),
        }
    }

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
    /// Lends the next to `look`, or returns `None` at the end. It stays pending.
    fn peek<T>(
        &mut self,
        py: Python<'_>,
        look: impl FnOnce(Packet<'_>) -> T,
    ) -> PyResult<Option<T>> {
        if self.is_pending
            && let Some(packet) = self.reader.packet()
        {
            return Ok(Some(look(packet)));
        }
        while let Some(event) = self.reader.next_event().or_raise()? {
            match event {
                Event::Packet { packet, .. }
                    if self.source.is_none_or(|id| id == packet.stamp().source) =>
                {
                    self.is_pending = true;
                    return Ok(Some(look(packet)));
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

/// Whether `error` is the packet's own doing, and would come again. A lack of memory or an
/// interrupt is not.
fn is_refusal(py: Python<'_>, error: &PyErr) -> bool {
    error.is_instance_of::<PyValueError>(py)
        || error.is_instance_of::<PyTypeError>(py)
        || error.is_instance_of::<PyRuntimeError>(py)
}

fn warn(py: Python<'_>, message: String) -> PyResult<()> {
    // The caller of the package's `Reader`, which is one frame deep here.
    PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &CString::new(message)?, 2)
}
