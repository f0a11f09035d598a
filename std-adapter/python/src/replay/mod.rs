//! `ReplayBuffer`.

mod arguments;
pub mod composing;
mod files;
pub mod forks;
pub mod output;
mod samples;
mod usage;
pub mod vectors;

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use batchwire::Limit;
use batchwire::adapter::{get_with, project_rows, update_shaped};
use batchwire::replay::{
    self, LoadOptions, ReplayError, ReplayOptions, SampleOptions, SaveOptions,
};
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyDict, PyMemoryView, PyRange};

use self::arguments::Tags;
use self::output::Mirrors;
use crate::buffers::as_bytes;
use crate::destination::Destination;
use crate::device::locked;
use crate::errors::{OrRaise, Raise};
use crate::settings::{self, Limits, count};
use crate::shutdown;
use crate::stream::meaning;
use crate::value::Value;

type Object<'py> = Bound<'py, PyAny>;
type Vector<'py> = Bound<'py, PyUntypedArray>;

/// Loads the package's module for the buffer, and makes forks safe.
pub fn prepare(py: Python<'_>) -> PyResult<()> {
    samples::module(py)?;
    forks::prepare(py)
}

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

/// A replay buffer that keeps the latest rows, compressed, in at most `max_bytes` of memory.
///
/// Each distinct frame is stored once, losslessly. The oldest rows are evicted first. A row's id is
/// the number of rows that were added before it.
///
/// The first rows fix the schema, or else `like` does: one row, which is not added. With `like`,
/// arrays of other dtypes are cast where NumPy's `same_kind` allows. `meanings` says what fields' values
/// stand for, as for a `Writer`. A packet's rows bring their own.
#[pyclass(frozen, module = "batchwire")]
#[derive(Debug)]
pub struct ReplayBuffer {
    buffer: replay::ReplayBuffer,
    /// That of the process that last used it.
    lineage: AtomicU64,
    mirrors: Mutex<Mirrors>,
}

#[pymethods]
#[allow(clippy::too_many_arguments, reason = "they are keywords")]
impl ReplayBuffer {
    #[new]
    #[pyo3(signature = (max_bytes, *, max_rows = None, seed = None, alpha = 0.6, like = None, meanings = None))]
    fn new(
        max_bytes: &Object<'_>,
        max_rows: Option<&Object<'_>>,
        seed: Option<&Object<'_>>,
        #[pyo3(from_py_with = shutdown::extract)] alpha: f64,
        like: Option<&Object<'_>>,
        meanings: Option<&Object<'_>>,
    ) -> PyResult<Self> {
        let mut options = ReplayOptions::new().with_alpha(alpha);
        if let Some(max_rows) = max_rows {
            options = options.with_max_rows(count("max_rows", max_rows)?);
        }
        if let Some(seed) = seed {
            options = options.with_seed(count("seed", seed)? as u64);
        }
        let max_bytes = count("max_bytes", max_bytes)?;
        let row = like.map(|like| Value::of(like, &batchwire::Limits::DEFAULT)).transpose()?;
        let mut buffer = match row {
            Some(row) => {
                replay::ReplayBuffer::like(&row.views()?, max_bytes, options).or_raise()?
            }
            None => replay::ReplayBuffer::new(max_bytes, options).or_raise()?,
        };
        for (field, meaning) in meaning::by_field(meanings)? {
            buffer = buffer.with_meaning(field, meaning).or_raise()?;
        }
        Ok(Self::of(buffer))
    }

    /// Adds one row, whose arrays have no batch axis, and returns its id. The keywords are those of
    /// `extend`, with one value each.
    #[pyo3(signature = (row, *, streams = None, ends = None, priorities = None))]
    fn add(
        &self,
        row: &Object<'_>,
        streams: Option<&Object<'_>>,
        ends: Option<&Object<'_>>,
        priorities: Option<&Object<'_>>,
    ) -> PyResult<u64> {
        let tags = Tags::new([streams, ends, priorities])?;
        let value = Value::of(row, &batchwire::Limits::DEFAULT)?;
        let views = value.views()?;
        self.run(row.py(), value.byte_len(), |buffer| buffer.add_with(&views, &tags.options()))
    }

    /// Adds rows, as arrays or as a packet, and returns their ids. `limits` are for the packet.
    ///
    /// `streams` has the number of each row's environment or actor. `ends` says which rows are the last
    /// of an episode. Each of those, and `priorities`, may be one value for all, but `ends` may be
    /// True only if no stream has two of the rows. Rows that are refused change nothing.
    #[pyo3(signature = (rows, *, limits = None, streams = None, ends = None, priorities = None))]
    fn extend<'py>(
        &self,
        rows: &Object<'py>,
        limits: Option<&Limits>,
        streams: Option<&Object<'py>>,
        ends: Option<&Object<'py>>,
        priorities: Option<&Object<'py>>,
    ) -> PyResult<Bound<'py, PyRange>> {
        let (py, tags) = (rows.py(), Tags::new([streams, ends, priorities])?);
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
                buffer.extend_with(&batch, &tags.options())
            })
        } else {
            let value = Value::of(rows, &batchwire::Limits::DEFAULT)?;
            let views = value.views()?;
            self.run(py, value.byte_len(), |buffer| buffer.extend_with(&views, &tags.options()))
        };
        range(py, ids?)
    }

    /// Samples rows uniformly, with replacement, into new arrays or `out`. With `return_ids`, it
    /// returns the batch and the rows' ids.
    #[pyo3(signature = (rows, *, out = None, device = None, fields = None, return_ids = false))]
    fn sample<'py>(
        &self,
        rows: &Object<'py>,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
        fields: Option<&Object<'py>>,
        return_ids: bool,
    ) -> PyResult<Object<'py>> {
        let (batch, sample) =
            self.draw(rows, &self.sample_options(fields, None)?, Destination::of(out, device)?)?;
        samples::with_ids(batch, return_ids.then_some(&sample.ids))
    }

    /// Samples runs of `length` rows with consecutive ids, and concatenates them.
    #[pyo3(signature = (runs, length, *, out = None, device = None, return_ids = false))]
    fn sample_runs<'py>(
        &self,
        runs: &Object<'py>,
        length: &Object<'py>,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
        return_ids: bool,
    ) -> PyResult<Object<'py>> {
        let (py, runs, length) = (runs.py(), count("runs", runs)?, count("length", length)?);
        let (batch, ids) = self.fill_shaped(
            py,
            (&[runs.saturating_mul(length)], |schema, _| {
                project_rows(schema, &SampleOptions::new(), &[])
            }),
            Destination::of(out, device)?,
            |buffer, arrays| buffer.sample_runs(runs, length, arrays),
        )?;
        samples::with_ids(batch, return_ids.then_some(&ids))
    }

    /// Samples rows in proportion to their priority to the power `alpha`. Returns the batch, the
    /// rows' ids, and their importance weights, which are at most 1.
    #[pyo3(signature = (rows, *, beta = 0.4, out = None, device = None, fields = None))]
    fn sample_prioritized<'py>(
        &self,
        rows: &Object<'py>,
        #[pyo3(from_py_with = shutdown::extract)] beta: f64,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
        fields: Option<&Object<'py>>,
    ) -> PyResult<(Object<'py>, Vector<'py>, Object<'py>)> {
        let destination = Destination::of(out, device)?;
        let (batch, sample) =
            self.draw(rows, &self.sample_options(fields, Some(beta))?, destination)?;
        let (py, shape) = (rows.py(), [sample.ids.len()]);
        let ids = vectors::write::<i64>(py, &sample.ids, &shape)?;
        let [weights] =
            destination.beside([vectors::write::<f32>(py, &sample.weights, &shape)?])?;
        Ok((batch, ids, weights))
    }

    /// Samples transitions of up to `n_step` steps, which may be a range.
    ///
    /// The field `reward` is the discounted sum, the fields `from_last` are the last row's, and the
    /// others are the first row's. A transition stops at an episode's end or its stream's newest row.
    #[pyo3(
        signature = (
            rows, *, n_step = None, gamma = 0.99, reward = None, from_last = None,
            prioritized = false, beta = 0.4, fields = None, out = None, device = None,
        ),
        text_signature = "($self, rows, *, n_step=1, gamma=0.99, reward='reward', from_last=None, \
            prioritized=False, beta=0.4, fields=None, out=None, device=None)"
    )]
    fn sample_transitions<'py>(
        &self,
        rows: &Object<'py>,
        n_step: Option<&Object<'py>>,
        #[pyo3(from_py_with = shutdown::extract)] gamma: f64,
        reward: Option<&Object<'py>>,
        from_last: Option<&Object<'py>>,
        prioritized: bool,
        #[pyo3(from_py_with = shutdown::extract)] beta: f64,
        fields: Option<&Object<'py>>,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, rows, beta) = (rows.py(), count("rows", rows)?, prioritized.then_some(beta));
        let options = self.transition_options([n_step, reward, from_last, fields], gamma, beta)?;
        self.transitions(py, (None, &[rows]), &options, Destination::of(out, device)?)
    }

    /// The same for the transitions that start at the rows `ids`.
    #[pyo3(
        signature = (
            ids, *, n_step = None, gamma = 0.99, reward = None, from_last = None, fields = None,
            out = None, device = None,
        ),
        text_signature = "($self, ids, *, n_step=1, gamma=0.99, reward='reward', from_last=None, \
            fields=None, out=None, device=None)"
    )]
    fn get_transitions<'py>(
        &self,
        ids: &Object<'py>,
        n_step: Option<&Object<'py>>,
        #[pyo3(from_py_with = shutdown::extract)] gamma: f64,
        reward: Option<&Object<'py>>,
        from_last: Option<&Object<'py>>,
        fields: Option<&Object<'py>>,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, ids) = (ids.py(), vectors::ids(ids, false)?);
        let options = self.transition_options([n_step, reward, from_last, fields], gamma, None)?;
        self.transitions(
            py,
            (Some(&ids.elements), &ids.shape),
            &options,
            Destination::of(out, device)?,
        )
    }

    /// Samples sequences of one stream's rows, as arrays of the shape `[sequences, length, ...]`.
    ///
    /// A sequence is cut short at its stream's newest row, and at an episode's end unless
    /// `across_episodes` is set. It is then padded with zeros. With `whole`, only full-length
    /// sequences are sampled.
    #[pyo3(signature = (
        sequences, length, *, across_episodes = false, whole = false, prioritized = false,
        beta = 0.4, fields = None, out = None, device = None,
    ))]
    fn sample_sequences<'py>(
        &self,
        sequences: &Object<'py>,
        length: &Object<'py>,
        across_episodes: bool,
        whole: bool,
        prioritized: bool,
        #[pyo3(from_py_with = shutdown::extract)] beta: f64,
        fields: Option<&Object<'py>>,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, shape) = (length.py(), [count("sequences", sequences)?]);
        let options =
            self.sequence_options(fields, across_episodes, prioritized.then_some(beta))?;
        let length = count("length", length)?;
        self.sequences(
            py,
            (None, &shape),
            (length, &options.with_whole(whole)),
            Destination::of(out, device)?,
        )
    }

    /// The same for the sequences that start at the rows `ids`.
    #[pyo3(signature = (
        ids, length, *, across_episodes = false, fields = None, out = None, device = None,
    ))]
    fn get_sequences<'py>(
        &self,
        ids: &Object<'py>,
        length: &Object<'py>,
        across_episodes: bool,
        fields: Option<&Object<'py>>,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, ids, length) = (ids.py(), vectors::ids(ids, false)?, count("length", length)?);
        let options = self.sequence_options(fields, across_episodes, None)?;
        self.sequences(
            py,
            (Some(&ids.elements), &ids.shape),
            (length, &options),
            Destination::of(out, device)?,
        )
    }

    /// Returns the rows with these ids, in the ids' shape. An id that is not in the buffer raises
    /// IndexError.
    #[pyo3(signature = (ids, *, out = None, device = None, fields = None))]
    fn get<'py>(
        &self,
        ids: &Object<'py>,
        out: Option<&Object<'py>>,
        device: Option<&Object<'py>>,
        fields: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, ids, options) =
            (ids.py(), vectors::ids(ids, false)?, self.sample_options(fields, None)?);
        let filled = self.fill_shaped(
            py,
            (&ids.shape, |schema, inner| project_rows(schema, &options, inner)),
            Destination::of(out, device)?,
            |buffer, arrays| get_with(buffer, &ids.elements, &options, arrays),
        );
        Ok(filled?.0)
    }

    /// Changes some fields of the rows `ids`. Each array of `fields` starts with the ids' shape.
    ///
    /// Fields of 64 bytes or more are stored again, which may evict the oldest rows. Evicted rows
    /// are ignored, and so is the id -1 that pads a short sequence.
    fn update(&self, ids: &Object<'_>, fields: &Object<'_>) -> PyResult<()> {
        let (py, ids) = (ids.py(), vectors::ids(ids, true)?);
        let value = Value::of(fields, &batchwire::Limits::DEFAULT.with(Limit::Rank, usize::MAX))?;
        let views = value.views()?;
        // Any update may trigger a move of every row, so the GIL is always released.
        self.run(py, usize::MAX, |buffer| {
            update_shaped(buffer, (&ids.elements, &ids.shape), &views)
        })
    }

    /// Sets a priority for each id. Evicted rows are ignored, and so is the id -1 that pads a short
    /// sequence.
    ///
    /// A priority that is NaN, negative or infinite is a ValueError, and then none is changed.
    fn update_priorities(&self, ids: &Object<'_>, priorities: &Object<'_>) -> PyResult<()> {
        let (py, ids) = (ids.py(), vectors::ids(ids, true)?);
        let (priorities, ids) = (vectors::priorities_of(&ids, priorities)?, &ids.elements[..]);
        self.run(py, size_of_val(ids), |buffer| buffer.update_priorities(ids, &priorities))
    }

    /// Evicts every row and frees its memory. The schema stays, and ids continue from where they
    /// were.
    fn clear(&self, py: Python<'_>) -> PyResult<()> {
        self.run(py, usize::MAX, |buffer| {
            buffer.clear();
            Ok::<_, ReplayError>(())
        })
    }

    /// For each field, by the name that `fields` takes: its `bytes` and `raw_bytes` a row, the `planes` that
    /// a row of it is cut into, and how many of all its planes are `shared`, `patched`, `lz4`,
    /// `image` and `raw`.
    fn usage<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let fields = self.run(py, usize::MAX, replay::ReplayBuffer::usage)?;
        usage::by_name(py, self.buffer.schema(), &fields)
    }

    /// Reseeds the random generator from its current state and `number`.
    ///
    /// Processes that load the same file sample the same rows, until each branches with its own
    /// number.
    fn branch(&self, number: &Object<'_>) -> PyResult<()> {
        let (py, number) = (number.py(), count("number", number)?);
        self.ask(py, |buffer| buffer.branch(number as u64))
    }

    /// Saves the buffer as a `.bwire` file: to a path, atomically, or to a binary file object.
    ///
    /// A `compact` file is about the size of `nbytes`, and only `load` can read its frames.
    #[pyo3(signature = (path, *, compact = false))]
    fn save(&self, path: &Object<'_>, compact: bool) -> PyResult<()> {
        self.branch_if_forked();
        files::save(&self.buffer, path, SaveOptions::new().with_compact(compact))
    }

    /// Loads a saved buffer from a path or a binary file object, with the budget that it had or with
    /// `max_bytes`.
    ///
    /// If the rows do not all fit, it raises ValueError, unless `evict` allows it to evict the
    /// oldest.
    #[staticmethod]
    #[pyo3(signature = (path, *, max_bytes = None, evict = false))]
    fn load(path: &Object<'_>, max_bytes: Option<&Object<'_>>, evict: bool) -> PyResult<Self> {
        let mut options = LoadOptions::new().with_evict(evict);
        if let Some(max_bytes) = max_bytes {
            options = options.with_max_bytes(count("max_bytes", max_bytes)?);
        }
        files::load(path, options).map(Self::of)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, (Object<'py>,))> {
        shutdown::guard_thread();
        let file = py.import("io")?.call_method0("BytesIO")?;
        self.save(&file, true)?;
        Ok((samples::module(py)?.getattr("restore")?, (file.call_method0("getvalue")?,)))
    }

    /// The ids of the rows that it holds.
    #[getter]
    fn ids<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyRange>> {
        range(py, self.ask(py, replay::ReplayBuffer::ids)?)
    }

    /// The bytes of memory in use, for rows, index and scratch space.
    #[getter]
    fn nbytes(&self, py: Python<'_>) -> PyResult<usize> {
        self.ask(py, replay::ReplayBuffer::nbytes)
    }

    /// What each field's values stand for. It is empty until the schema is fixed.
    #[getter]
    fn meanings<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        shutdown::guard_thread();
        let schema = self.buffer.schema().unwrap_or(batchwire::schema::Schema::EMPTY);
        meaning::description(py, schema)?.getattr("meanings")
    }

    /// The budget.
    #[getter]
    fn max_bytes(&self) -> usize {
        self.buffer.max_bytes()
    }

    /// The bytes of GPU memory that its mirrors use.
    #[getter]
    fn mirror_nbytes(&self, py: Python<'_>) -> PyResult<usize> {
        self.ask(py, |_| locked(&self.mirrors).bytes())
    }

    /// The budget of its mirror on each GPU, or None for a quarter of that GPU's memory. Setting it
    /// frees the mirrors.
    #[getter]
    fn max_mirror_bytes(&self, py: Python<'_>) -> PyResult<Option<usize>> {
        self.ask(py, |_| locked(&self.mirrors).max_bytes)
    }

    #[setter]
    fn set_max_mirror_bytes(&self, py: Python<'_>, bytes: Option<&Object<'_>>) -> PyResult<()> {
        let bytes = bytes.map(|bytes| count("max_mirror_bytes", bytes)).transpose()?;
        self.ask(py, |_| *locked(&self.mirrors) = Mirrors::with_max_bytes(bytes))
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
        Self { buffer, lineage: AtomicU64::new(forks::lineage()), mirrors: Mutex::default() }
    }

    /// Does `work` on about `bytes` bytes. Whatever locks the buffer goes through `forks`.
    fn run<T: Send, E: Raise + Send>(
        &self,
        py: Python<'_>,
        bytes: usize,
        work: impl FnOnce(&replay::ReplayBuffer) -> Result<T, E> + Send,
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
        self.run(py, 0, |buffer| Ok::<_, ReplayError>(question(buffer)))
    }
}

fn range(py: Python<'_>, ids: Range<u64>) -> PyResult<Bound<'_, PyRange>> {
    shutdown::guard_thread();
    Ok(py.get_type::<PyRange>().call1((ids.start, ids.end))?.cast_into()?)
}
