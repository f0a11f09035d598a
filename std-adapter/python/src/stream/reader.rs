//! The library's reader, over a function of Python's that reads.
//!
//! An exception can come between a call's return and its caller's, and would lose the batch. So each
//! batch has a number, and its packets are kept until the package's `Reader` says that it has
//! returned that number.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::mem;

use batchwire::adapter::{Added, Gathered, Join, Purpose, reshapes};
use batchwire::packet::Packet;
use batchwire::schema::Schema;
use batchwire::stream::{self, Clocks, Event, Incident, Mode, Notice, Placement, Reader};
use batchwire::{Axis, ErrorKind};
use pyo3::exceptions::{PyRuntimeError, PyRuntimeWarning, PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::added::{self, Columns, FittedClock};
use super::input::Input;
use super::{Report, Stamp, meaning, source_id};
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
    added: Vec<Added>,
    /// Those of them that have been found to lack values.
    warned_of: Vec<Added>,
    /// The number of the latest batch, and the packets that are kept for it.
    batches: u64,
    kept: Option<Kept>,
    /// The good packets of each source that could not be made into batches.
    refused: BTreeMap<u32, Refused>,
    all_refused: Refused,
    /// The bytes of the schema of the packet that `read` came to last.
    schema: Vec<u8>,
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

    /// Corrects the report, since the library's reader counted these packets as returned.
    fn correct(self, mut report: stream::Report) -> Report {
        report.packets -= self.packets;
        report.rows = report.rows.saturating_sub(self.rows);
        report.unreadable += self.packets;
        report.rows_lost = report.rows_lost.saturating_add(self.rows);
        Report(report)
    }
}

/// Those of the chosen source, or of all.
#[derive(Debug)]
struct Packets {
    reader: Reader<Input>,
    source: Option<u32>,
    clocks: Clocks,
    /// Whether the clocks have been fitted to the whole stream already.
    has_all_arrivals: bool,
    has_met_a_limit: bool,
    /// Whether the reader's latest packet is still to be taken.
    is_pending: bool,
}

/// The package's `_Options`.
#[derive(FromPyObject)]
struct Options<'py> {
    salvage: bool,
    source: Option<Bound<'py, PyAny>>,
    reorder_window: Bound<'py, PyAny>,
    zero_padding: bool,
    ring: bool,
    add: Vec<String>,
}

/// The members of the package's `Placement`.
type Placed = (u64, u64, u64, Option<u64>, bool, bool, bool);

fn placed(it: Placement) -> Placed {
    let Placement { boot_number, sequence, clock_us, first_index, .. } = it;
    (boot_number, sequence, clock_us, first_index, it.follows_on, it.may_have_hole, it.is_late)
}

#[pymethods]
impl PacketReader {
    /// With a `size`, `read` can read at any offset.
    #[new]
    fn new(
        read: &Bound<'_, PyAny>,
        size: Option<u64>,
        options: &Bound<'_, PyAny>,
        limits: Option<&Limits>,
    ) -> PyResult<Self> {
        shutdown::guard_thread();
        let options: Options<'_> = options.extract()?;
        let mode = if options.salvage { Mode::Salvage } else { Mode::Strict };
        let (limits, added) = (settings::limits(limits), added::named(&options.add)?);
        let source = options.source.as_ref().map(source_id).transpose()?;
        let window = settings::count("reorder_window", &options.reorder_window)?;
        let open = |mode| {
            let input = Input::new(read.clone().unbind(), size.filter(|_| options.ring), &limits)?;
            let reader = Reader::new(input).with_mode(mode).with_limits(limits);
            PyResult::Ok(reader.with_reorder_window(window).with_zero_padding(options.zero_padding))
        };
        let has_all_arrivals = size.is_some() && added.iter().any(|it| it.time().is_some());
        let clocks = has_all_arrivals.then(|| fit_clocks(open(Mode::Salvage)?)).transpose()?;
        let packets = Packets {
            reader: open(mode)?,
            source,
            clocks: clocks.unwrap_or_default(),
            has_all_arrivals,
            has_met_a_limit: false,
            is_pending: false,
        };
        let (gathered, warned_of, batches, kept, refused, all_refused) = Default::default();
        Ok(Self {
            packets,
            gathered,
            mode,
            limits,
            added,
            warned_of,
            batches,
            kept,
            refused,
            all_refused,
            schema: Vec::new(),
        })
    }

    /// The next packet's value, its stamp and placement, and its number, or None at the end.
    /// `returned` is as below.
    #[allow(clippy::type_complexity, reason = "Python takes it apart at once")]
    fn read<'py>(
        &mut self,
        py: Python<'py>,
        returned: u64,
    ) -> PyResult<Option<(Bound<'py, PyAny>, (Stamp, Placed), u64)>> {
        self.begin(returned);
        let (limits, mut columns) = (self.limits, Columns::new(&self.added));
        let mut unpack = |packet: Packet<'_>, clocks: &Clocks| {
            let (origin, rows) =
                ((Stamp(packet.stamp()), placed(packet.placement())), packet.rows());
            packet.schema().bytes().clone_into(&mut self.schema);
            let added = columns.extend(&packet, clocks, &limits).or_raise();
            let unpack = |()| unpack_input(py, packet.into(), limits, Destination::default());
            (origin, rows, added.and_then(unpack))
        };
        let (kept, found) = match self.gathered.first(&limits).or_raise()? {
            Some(packet) => (Kept::FirstGathered, Some(unpack(packet, &self.packets.clocks))),
            None => {
                self.gathered = Gathered::default();
                (Kept::Pending, self.packets.peek(py, unpack)?)
            }
        };
        let Some((origin, rows, batch)) = found else { return Ok(None) };
        if batch.as_ref().is_err_and(|error| is_refusal(py, error)) {
            self.refused.entry(origin.0.0.source).or_default().count(rows);
            self.all_refused.count(rows);
            self.release(kept);
        }
        let batch = batch?;
        self.add(columns, &batch)?;
        Ok(Some((batch, origin, self.keep(kept))))
    }

    /// The packets that are left, joined, and that batch's number.
    fn read_all<'py>(
        &mut self,
        py: Python<'py>,
        returned: u64,
    ) -> PyResult<(Bound<'py, PyAny>, u64)> {
        self.begin(returned);
        self.check_one_source()?;
        while let Some(pushed) = self.packets.peek(py, |packet, _| self.gathered.push(&packet))? {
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
        if !self.added.is_empty() {
            let (mut columns, clocks) = (Columns::new(&self.added), &self.packets.clocks);
            gil::run(py, bytes, || {
                let packets = gathered.packets(&limits)?;
                packets.iter().try_for_each(|packet| columns.extend(packet, clocks, &limits))
            })?;
            self.add(columns, &batch)?;
        }
        Ok((batch, self.keep(Kept::AllGathered)))
    }

    fn description<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        shutdown::guard_thread();
        meaning::description(py, Schema::parse(&self.schema, &self.limits).or_raise()?)
    }

    fn stop_waiting(&mut self) {
        self.packets.reader.stop_waiting();
    }

    fn clocks(&self) -> BTreeMap<(u32, u64), FittedClock> {
        shutdown::guard_thread();
        let clocks = self.packets.clocks.iter();
        clocks.map(|(id, boot_number, it)| ((id, boot_number), FittedClock(it.clone()))).collect()
    }

    /// The number of the latest batch that was returned. Setting it frees that batch's packets.
    #[setter]
    fn set_returned(this: &Bound<'_, Self>, returned: u64) {
        // A thread that is reading was already passed this number.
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

    /// Puts `columns` in `batch`, and warns once of each that lacks values.
    fn add(&mut self, columns: Columns, batch: &Bound<'_, PyAny>) -> PyResult<()> {
        for (added, rows) in columns.unknown() {
            if !self.warned_of.contains(&added) {
                self.warned_of.push(added);
                warn(batch.py(), added.lack(rows))?;
            }
        }
        columns.add_to(batch)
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

    /// This is called after each gathered packet, so only the last can be from another source.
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
        look: impl FnOnce(Packet<'_>, &Clocks) -> T,
    ) -> PyResult<Option<T>> {
        if self.is_pending
            && let Some(packet) = self.reader.packet()
        {
            return Ok(Some(look(packet, &self.clocks)));
        }
        while let Some(event) = self.reader.next_event().or_raise()? {
            match event {
                Event::Packet { packet, .. }
                    if self.source.is_none_or(|id| id == packet.stamp().source) =>
                {
                    self.is_pending = true;
                    return Ok(Some(look(packet, &self.clocks)));
                }
                Event::Notice(notice) => self.warn_of_a_limit(py, notice)?,
                Event::Arrival(arrival) if !self.has_all_arrivals => {
                    self.clocks.add(arrival).or_raise()?;
                }
                _ => {}
            }
        }
        self.check_source_was_met().map(|()| None)
    }

    /// The report would only count these packets as skipped, but higher limits would read them.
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

    /// A wrong source id must not look like an empty stream.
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

fn fit_clocks(mut reader: Reader<Input>) -> PyResult<Clocks> {
    let mut clocks = Clocks::new();
    while let Some(event) = reader.next_event().or_raise()? {
        if let Event::Arrival(arrival) = event {
            clocks.add(arrival).or_raise()?;
        }
    }
    Ok(clocks)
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

/// Whether `error` is caused by the packet itself, and so would recur. A lack of memory or an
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
