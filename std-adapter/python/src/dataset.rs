//! The compiled part of `Dataset`. `_dataset.py` adds indexing, pickling and the `DataLoader`.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use batchwire::dataset::{
    self, DatasetError, DatasetOptions, EpochOptions, Identity, Join, WindowOptions,
};
use batchwire::replay::ReplayError;
use batchwire::schema::{Epoch, Schema, Time, TimeUnit};
use batchwire::stream::Mode;
use batchwire::{Batch, Limit};
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;

use crate::destination::Destination;
use crate::device::locked;
use crate::errors::{DamageError, OrRaise, Raise};
use crate::field_names::{name, names};
use crate::memory::Recycled;
use crate::replay::output::{self, Mirrors, Output};
use crate::replay::{forks, vectors};
use crate::settings::{self, Limits, count};
use crate::stream::{Report, meaning, source_id};
use crate::{packets, shutdown};

type Object<'py> = Bound<'py, PyAny>;
type Given<'a, 'py> = Option<&'a Object<'py>>;

impl Raise for DatasetError {
    fn raise(self) -> PyErr {
        let message = self.to_string();
        match self {
            Self::Data(error) => error.raise(),
            Self::Io { error, .. } => std::io::Error::new(error.kind(), message).into(),
            Self::File { path, error, .. } => Python::attach(|py| {
                let error = error.raise();
                PyErr::from_type(error.get_type(py), format!("{path:?}: {}", error.value(py)))
            }),
            Self::Changed { .. } => DamageError::new_err(message),
            Self::NoSuchRow { .. } => PyIndexError::new_err(message),
            _ => PyValueError::new_err(message),
        }
    }
}

/// Does `work`, which reads files and so releases the GIL. A fork waits for it.
fn run<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, DatasetError> + Send,
) -> PyResult<T> {
    forks::run(py, usize::MAX, work)
}

/// Has `read` fill arrays of this schema and these rows, at `destination`.
fn fill<'py>(
    py: Python<'py>,
    mirrors: &Mutex<Mirrors>,
    outline: (Schema<'_>, usize),
    destination: Destination<'_, 'py>,
    read: impl Fn(&mut Output<'_, '_, '_>) -> Result<(), DatasetError> + Sync,
) -> PyResult<Object<'py>> {
    // A device's queue passes on only a replay buffer's errors.
    let failure = Mutex::new(None);
    let filled = output::fill(py, (mirrors, true), outline, destination, |output| {
        read(output).map_err(|error| match error {
            DatasetError::Data(error) => ReplayError::Data(error),
            other => ReplayError::BadFile(locked(&failure).insert(other).to_string()),
        })
    });
    filled
        .map(|(batch, ())| batch)
        .map_err(|error| locked(&failure).take().map_or(error, Raise::raise))
}

/// NumPy's name for a unit of time, and what it is counted from.
type Clock = (&'static str, &'static str);

fn clock(time: Time) -> Clock {
    let unit = match time.unit() {
        TimeUnit::Microseconds => "us",
        TimeUnit::Milliseconds => "ms",
        TimeUnit::Seconds => "s",
        TimeUnit::Minutes => "m",
        TimeUnit::Hours => "h",
        TimeUnit::Days => "D",
        _ => "ns",
    };
    let epoch = match time.epoch() {
        Epoch::Elapsed => "elapsed",
        Epoch::Utc => "utc",
        _ => "local",
    };
    (unit, epoch)
}

#[pyclass(frozen, module = "batchwire._native")]
#[derive(Debug)]
pub struct FileRows {
    data: dataset::Dataset,
    mirrors: Mutex<Mirrors>,
}

impl From<dataset::Dataset> for FileRows {
    fn from(data: dataset::Dataset) -> Self {
        Self { data, mirrors: Mutex::default() }
    }
}

impl FileRows {
    fn window_options(
        &self,
        ends: Given<'_, '_>,
        queue_rows: Given<'_, '_>,
    ) -> PyResult<WindowOptions> {
        let mut options = WindowOptions::new();
        if let Some(ends) = names("ends", ends, Some(self.data.schema()))? {
            options = options.with_ends(ends);
        }
        if let Some(rows) = queue_rows {
            options = options.with_queue_rows(count("queue_rows", rows)?);
        }
        Ok(options)
    }
}

#[pymethods]
impl FileRows {
    #[new]
    #[pyo3(signature = (
        paths, identities, *, source, fields, time, wall_clock, salvage, zero_padding, ring,
        in_memory, limits
    ))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        py: Python<'_>,
        paths: Vec<PathBuf>,
        identities: Option<Vec<Identity>>,
        source: Given<'_, '_>,
        fields: Given<'_, '_>,
        time: Given<'_, '_>,
        wall_clock: bool,
        salvage: bool,
        zero_padding: bool,
        ring: bool,
        in_memory: bool,
        limits: Option<&Limits>,
    ) -> PyResult<Self> {
        shutdown::guard_thread();
        let mut options = DatasetOptions::new()
            .with_wall_clock(wall_clock)
            .with_in_memory(in_memory)
            .with_mode(if salvage { Mode::Salvage } else { Mode::Strict })
            .with_zero_padding(zero_padding)
            .with_ring(ring)
            .with_limits(settings::limits(limits))
            .with_threads(settings::threads());
        if let Some(source) = source {
            options = options.with_source(source_id(source)?);
        }
        if let Some(fields) = names("fields", fields, None)? {
            options = options.with_fields(fields);
        }
        if let Some(time) = time {
            options = options.with_time(name("time", time)?);
        }
        if let Some(identities) = identities {
            options = options.with_identities(identities);
        }
        let data = run(py, || dataset::Dataset::open(&paths, &options))?;
        // Only the files' schema shows whether a tuple of names could also be one path.
        names("fields", fields, Some(data.schema()))?;
        Ok(data.into())
    }

    #[getter]
    fn rows(&self) -> u64 {
        self.data.len()
    }

    #[getter]
    fn report(&self) -> Report {
        self.data.report().into()
    }

    /// Each field's name and meaning, in the order of a batch's arrays.
    fn meanings<'py>(&self, py: Python<'py>) -> PyResult<Vec<meaning::Entry<'py>>> {
        let fields = self.data.schema().fields().zip(self.data.meanings());
        fields.map(|(field, it)| meaning::entry(py, &field.path().into(), &it)).collect()
    }

    fn identities(&self) -> Vec<(PathBuf, Identity)> {
        self.data.identities().map(|(path, identity)| (path.into(), identity)).collect()
    }

    fn get<'py>(
        &self,
        ids: &Object<'py>,
        out: Given<'_, 'py>,
        device: Given<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        let (py, ids) = (ids.py(), vectors::ids(ids, false)?.elements);
        let (outline, destination) =
            ((self.data.schema(), ids.len()), Destination::of(out, device)?);
        fill(py, &self.mirrors, outline, destination, |output| self.data.get(&ids, output))
    }

    fn slice<'py>(
        &self,
        py: Python<'py>,
        start: u64,
        rows: usize,
        out: Given<'_, 'py>,
        device: Given<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        let (outline, destination) = ((self.data.schema(), rows), Destination::of(out, device)?);
        let end = start.saturating_add(rows as u64);
        fill(py, &self.mirrors, outline, destination, |output| self.data.slice(start..end, output))
    }

    fn subset(&self, start: u64, stop: u64) -> PyResult<Self> {
        self.data.subset(start..stop).or_raise().map(Self::from)
    }

    /// What its times count.
    fn clock(&self, py: Python<'_>) -> PyResult<Clock> {
        run(py, || self.data.time_unit()).map(clock)
    }

    /// What each field counts, if it is marked as time.
    fn clocks(&self) -> Vec<Option<Clock>> {
        self.data.schema().fields().map(|field| field.time().map(clock)).collect()
    }

    #[getter]
    fn source_name(&self) -> Option<&str> {
        self.data.source_name()
    }

    fn times<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyUntypedArray>> {
        let times = run(py, || self.data.times_ns())?;
        vectors::write::<i64>(py, &times, &[times.len()])
    }

    fn between(&self, py: Python<'_>, start: i64, stop: i64) -> PyResult<Self> {
        run(py, || self.data.between_ns(start..stop)).map(Self::from)
    }

    fn windows(
        &self,
        length: &Object<'_>,
        stride: &Object<'_>,
        ends: Given<'_, '_>,
        queue_rows: Given<'_, '_>,
    ) -> PyResult<Self> {
        let (py, length) = (length.py(), count("length", length)?);
        let options = self.window_options(ends, queue_rows)?.with_stride(count("stride", stride)?);
        run(py, || self.data.windows(length, &options)).map(Self::from)
    }

    fn rows_in_doubt(&self, queue_rows: Given<'_, '_>) -> PyResult<u64> {
        Ok(self.data.rows_in_doubt(&self.window_options(None, queue_rows)?))
    }

    fn episodes(
        &self,
        py: Python<'_>,
        ends: Given<'_, '_>,
        queue_rows: Given<'_, '_>,
    ) -> PyResult<FileEpisodes> {
        let options = self.window_options(ends, queue_rows)?;
        run(py, || self.data.episodes(&options)).map(FileEpisodes)
    }

    fn join(
        &self,
        py: Python<'_>,
        name: &str,
        other: &Self,
        samples: bool,
        max_age_ns: Option<u64>,
    ) -> PyResult<Self> {
        let latest =
            max_age_ns.map(Duration::from_nanos).map_or(Join::latest(), Join::latest_within);
        let how = if samples { Join::samples() } else { latest };
        run(py, || self.data.join(name, &other.data, how)).map(Self::from)
    }

    #[pyo3(signature = (
        *, size, shuffle, seed, epoch, rank, world_size, worker, start, drop_last,
        buffer_bytes
    ))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn batches(
        this: &Bound<'_, Self>,
        size: &Object<'_>,
        shuffle: bool,
        seed: &Object<'_>,
        epoch: Given<'_, '_>,
        rank: &Object<'_>,
        world_size: &Object<'_>,
        worker: Option<(usize, usize)>,
        start: Option<&str>,
        drop_last: bool,
        buffer_bytes: Given<'_, '_>,
    ) -> PyResult<FileBatches> {
        let mut options = EpochOptions::new()
            .with_shuffle(shuffle)
            .with_drop_last(drop_last)
            .with_seed(count("seed", seed)? as u64)
            .with_rank(count("rank", rank)?, count("world_size", world_size)?);
        if let Some((worker, workers)) = worker {
            options = options.with_worker(worker, workers);
        }
        if let Some(start) = start {
            options = options.with_start(serde_json::from_str(start).map_err(|error| {
                PyValueError::new_err(format!("start: it is not a Batches.position: {error}"))
            })?);
        }
        if let Some(epoch) = epoch {
            options = options.with_epoch(count("epoch", epoch)? as u64);
        }
        if let Some(bytes) = buffer_bytes {
            options = options.with_buffer_bytes(count("buffer_bytes", bytes)?);
        }
        let batches = this.get().data.batches(count("batch_size", size)?, &options).or_raise()?;
        Ok(FileBatches {
            rows: this.clone().unbind(),
            batches: Mutex::new(batches),
            recycled: Mutex::default(),
        })
    }
}

/// One pass. Only the generator that made it has it, so its lock is never waited for.
#[pyclass(frozen, module = "batchwire._native")]
#[derive(Debug)]
pub struct FileBatches {
    rows: Py<FileRows>,
    batches: Mutex<dataset::Batches>,
    recycled: Mutex<Vec<Recycled>>,
}

#[pymethods]
impl FileBatches {
    /// The next batch in a tuple, or `None` at the end.
    fn read<'py>(
        &self,
        py: Python<'py>,
        device: Given<'_, 'py>,
    ) -> PyResult<Option<(Object<'py>,)>> {
        let (FileRows { data, mirrors }, destination) =
            (self.rows.get(), Destination::of(None, device)?.recycling(&self.recycled));
        let Some(rows) = run(py, || locked(&self.batches).next_rows())? else { return Ok(None) };
        let read = |output: &mut Output<'_, '_, '_>| locked(&self.batches).read(output).map(drop);
        Ok(Some((fill(py, mirrors, (data.schema(), rows), destination, read)?,)))
    }

    #[getter]
    fn total(&self) -> u64 {
        locked(&self.batches).total_batches()
    }

    #[getter]
    fn epoch(&self) -> u64 {
        locked(&self.batches).position().epoch()
    }

    /// The rank's batches so far, with those before its start.
    #[getter]
    fn used(&self) -> u64 {
        locked(&self.batches).position().batches()
    }

    /// As JSON.
    fn position_after(&self, batches: u64) -> PyResult<String> {
        let position = locked(&self.batches).position_after(batches);
        Ok(serde_json::to_string(&position).map_err(std::io::Error::from)?)
    }

    #[getter]
    fn rows_lost(&self) -> u64 {
        locked(&self.batches).rows_lost()
    }
}

#[pyclass(frozen, module = "batchwire._native")]
#[derive(Debug)]
pub struct FileEpisodes(dataset::Episodes);

#[pymethods]
impl FileEpisodes {
    fn lengths<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyUntypedArray>> {
        vectors::write::<i64>(py, &Vec::from_iter(self.0.lengths()), &[self.0.len()])
    }

    fn get<'py>(
        &self,
        py: Python<'py>,
        number: usize,
        device: Given<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        let (mut batch, destination) = (Batch::new(), Destination::of(None, device)?);
        run(py, || self.0.get(number, &mut batch))?;
        let limits = batchwire::Limits::DEFAULT.with(Limit::Rank, usize::MAX);
        packets::unpack_input(py, (&batch).into(), limits, destination)
    }
}
