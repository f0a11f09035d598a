//! `ReplayBuffer`.

mod forks;
mod output;
mod vectors;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use batchwire::replay::{self, LoadOptions, ReplayError, ReplayOptions};
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView, PyRange};

use crate::errors::{OrRaise, Raise};
use crate::packets::as_bytes;
use crate::settings::{self, Limits, count};
use crate::value::Value;
use crate::{gil, shutdown};

pub use forks::prepare;

type Object<'py> = Bound<'py, PyAny>;
type Vector<'py> = Bound<'py, PyUntypedArray>;

impl Raise for ReplayError {
    fn raise(self) -> PyErr {
        match self {
            Self::Data(error) => error.raise(),
            Self::Io(error) => error.into(),
            Self::NoSuchRow { .. } => PyIndexError::new_err(self.to_string()),
            _ => PyValueError::new_err(self.to_string()),
        }
    }
}

/// The latest rows of any one schema, in at most `max_bytes` of memory, to be sampled at random.
///
/// Each distinct frame is kept once, compressed, and comes back exactly. The oldest rows leave
/// first. A row's id is the number of rows that were added before it.
#[pyclass(frozen, module = "batchwire")]
#[derive(Debug)]
pub struct ReplayBuffer {
    buffer: replay::ReplayBuffer,
    /// That of the process that last used it.
    lineage: AtomicU64,
}

#[pymethods]
impl ReplayBuffer {
    #[new]
    #[pyo3(signature = (max_bytes, *, max_rows = None, seed = None, alpha = 0.6))]
    fn new(
        max_bytes: &Object<'_>,
        max_rows: Option<&Object<'_>>,
        seed: Option<&Object<'_>>,
        #[pyo3(from_py_with = shutdown::extract)] alpha: f64,
    ) -> PyResult<Self> {
        let mut options = ReplayOptions::new().with_alpha(alpha);
        if let Some(max_rows) = max_rows {
            options = options.with_max_rows(count("max_rows", max_rows)?);
        }
        if let Some(seed) = seed {
            options = options.with_seed(count("seed", seed)? as u64);
        }
        replay::ReplayBuffer::new(count("max_bytes", max_bytes)?, options).map(Self::of).or_raise()
    }

    /// Adds one row, whose arrays have no axis of rows, and returns its id.
    fn add(&self, row: &Object<'_>) -> PyResult<u64> {
        let value = Value::of(row, &batchwire::Limits::DEFAULT)?;
        let views = value.views()?;
        self.run(row.py(), value.byte_len(), |buffer| buffer.add(&views))
    }

    /// Adds rows, as arrays or as a packet, and returns their ids. `limits` are for the packet.
    ///
    /// The first rows fix the schema. Rows that do not fit it are refused and change nothing.
    #[pyo3(signature = (rows, *, limits = None))]
    fn extend<'py>(
        &self,
        rows: &Object<'py>,
        limits: Option<&Limits>,
    ) -> PyResult<Bound<'py, PyRange>> {
        let py = rows.py();
        let is_packet = rows.is_instance_of::<PyBytes>()
            || rows.is_instance_of::<PyByteArray>()
            || rows.is_instance_of::<PyMemoryView>();
        let ids = if is_packet {
            let (packet, limits) = (as_bytes(rows)?, settings::limits(limits));
            let (packet, mut batch) =
                (packet.as_bytes(), batchwire::Batch::new().with_limits(limits));
            // A short packet may hold many rows.
            self.run(py, usize::MAX, |buffer| {
                batch.unpack(packet)?;
                buffer.extend(&batch)
            })
        } else {
            let value = Value::of(rows, &batchwire::Limits::DEFAULT)?;
            let views = value.views()?;
            self.run(py, value.byte_len(), |buffer| buffer.extend(&views))
        };
        range(py, ids?)
    }

    /// Draws rows, each as likely as any other and with replacement, into new arrays or `out`.
    #[pyo3(signature = (rows, *, out = None, device = None))]
    fn sample<'py>(
        &self,
        rows: &Object<'py>,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, rows) = (rows.py(), count("rows", rows)?);
        Ok(self
            .fill(py, (None, rows), (out, device), |buffer, fields| buffer.sample(rows, fields))?
            .0)
    }

    /// Draws runs of `length` consecutive rows, and lays them end to end.
    #[pyo3(signature = (runs, length, *, out = None, device = None))]
    fn sample_runs<'py>(
        &self,
        runs: &Object<'py>,
        length: &Object<'py>,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, runs, length) = (runs.py(), count("runs", runs)?, count("length", length)?);
        let rows = runs.saturating_mul(length);
        Ok(self
            .fill(py, (None, rows), (out, device), |buffer, fields| {
                buffer.sample_runs(runs, length, fields)
            })?
            .0)
    }

    /// Draws rows by their priority to the power `alpha`. Returns the batch, the rows' ids, and
    /// their importance weights, which are at most 1.
    #[pyo3(signature = (rows, *, beta = 0.4, out = None, device = None))]
    fn sample_prioritized<'py>(
        &self,
        rows: &Object<'py>,
        #[pyo3(from_py_with = shutdown::extract)] beta: f64,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
    ) -> PyResult<(Object<'py>, Vector<'py>, Vector<'py>)> {
        let (py, rows) = (rows.py(), count("rows", rows)?);
        let (batch, (ids, weights)) =
            self.fill(py, (None, rows), (out, device), |buffer, fields| {
                buffer.sample_prioritized(rows, beta, fields)
            })?;
        Ok((batch, vectors::write::<i64>(py, &ids)?, vectors::write::<f32>(py, &weights)?))
    }

    /// Returns the rows with these ids. One that is not held is an IndexError.
    #[pyo3(signature = (ids, *, out = None, device = None))]
    fn get<'py>(
        &self,
        ids: &Object<'py>,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, ids) = (ids.py(), vectors::ids(ids)?);
        Ok(self
            .fill(py, (None, ids.len()), (out, device), |buffer, fields| buffer.get(&ids, fields))?
            .0)
    }

    /// Sets a priority for each id. Rows that have left are ignored.
    ///
    /// A priority that is NaN, negative or infinite is a ValueError, and then none is changed.
    fn update_priorities(&self, ids: &Object<'_>, priorities: &Object<'_>) -> PyResult<()> {
        let (py, ids, priorities) =
            (ids.py(), vectors::ids(ids)?, vectors::priorities(priorities)?);
        self.run(py, size_of_val(&ids[..]), |buffer| buffer.update_priorities(&ids, &priorities))
    }

    /// Moves to a sequence of draws that depends on the present one and on `number`.
    ///
    /// Processes that load one file draw the same rows until each is given its own number.
    fn branch(&self, number: &Object<'_>) -> PyResult<()> {
        let (py, number) = (number.py(), count("number", number)?);
        self.ask(py, |buffer| buffer.branch(number as u64))
    }

    /// Saves the rows, ids, priorities, settings and random state as a `.bwire` file, atomically.
    fn save(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = shutdown::extract)] path: PathBuf,
    ) -> PyResult<()> {
        self.branch_if_forked();
        forks::run_interruptibly(py, |stop| self.buffer.save_until(&path, stop))
    }

    /// Loads a saved buffer, with the budget that it had or with `max_bytes`.
    ///
    /// If the rows do not all fit, that is a ValueError, unless `evict` lets the oldest go.
    #[staticmethod]
    #[pyo3(signature = (path, *, max_bytes = None, evict = false))]
    fn load(
        py: Python<'_>,
        #[pyo3(from_py_with = shutdown::extract)] path: PathBuf,
        max_bytes: Option<&Object<'_>>,
        evict: bool,
    ) -> PyResult<Self> {
        let mut options = LoadOptions::new().with_evict(evict);
        if let Some(max_bytes) = max_bytes {
            options = options.with_max_bytes(count("max_bytes", max_bytes)?);
        }
        gil::run_interruptibly(py, |stop| replay::ReplayBuffer::load_until(&path, options, stop))
            .map(Self::of)
    }

    /// The ids of the rows that it holds.
    #[getter]
    fn ids<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyRange>> {
        range(py, self.ask(py, replay::ReplayBuffer::ids)?)
    }

    /// The memory that it has taken: rows, index and scratch.
    #[getter]
    fn nbytes(&self, py: Python<'_>) -> PyResult<usize> {
        self.ask(py, replay::ReplayBuffer::nbytes)
    }

    /// The budget.
    #[getter]
    fn max_bytes(&self) -> usize {
        self.buffer.max_bytes()
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.ask(py, replay::ReplayBuffer::len)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (rows, nbytes, most) = (self.__len__(py)?, self.nbytes(py)?, self.max_bytes());
        Ok(format!("<ReplayBuffer of {rows} rows in {nbytes} of {most} bytes>"))
    }
}

impl ReplayBuffer {
    fn of(buffer: replay::ReplayBuffer) -> Self {
        Self { buffer, lineage: AtomicU64::new(forks::lineage()) }
    }

    /// Does `work` on about `bytes` bytes. Whatever locks the buffer goes through `forks`.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        bytes: usize,
        work: impl FnOnce(&replay::ReplayBuffer) -> Result<T, ReplayError> + Send,
    ) -> PyResult<T> {
        self.branch_if_forked();
        forks::run(py, bytes, || work(&self.buffer))
    }

    /// Forked workers would otherwise all draw the same rows.
    fn branch_if_forked(&self) {
        let lineage = forks::lineage();
        if self.lineage.swap(lineage, Ordering::Relaxed) != lineage {
            self.buffer.branch(lineage);
        }
    }

    fn ask<T: Send>(
        &self,
        py: Python<'_>,
        question: impl FnOnce(&replay::ReplayBuffer) -> T + Send,
    ) -> PyResult<T> {
        self.run(py, 0, |buffer| Ok(question(buffer)))
    }
}

fn range(py: Python<'_>, ids: Range<u64>) -> PyResult<Bound<'_, PyRange>> {
    shutdown::guard_thread();
    Ok(py.get_type::<PyRange>().call1((ids.start, ids.end))?.cast_into()?)
}
