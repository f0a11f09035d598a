//! Stats under nested keys.

use std::path::PathBuf;
use std::sync::Arc;

use batchwire::stats::{self, StatsOptions, Value};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};

use super::value::{named, nested, scalar, to_python};
use super::{from_state, options, to_state};
use crate::errors::{OrRaise, with_place, wrong_type};
use crate::gil;
use crate::packets::{each_as_bytes, to_bytes};
use crate::value::text_key;

/// Stats under nested keys. A key is a string, or a tuple of strings that nest.
///
/// The `root` is the top of the tree, where lifetime sums outlive a compile. Any level below it
/// has `root=False`.
#[pyclass(frozen, module = "batchwire.stats")]
#[derive(Debug)]
pub struct Logger(Arc<stats::Logger>);

fn path(key: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    if key.is_instance_of::<PyString>() {
        return Ok(vec![text_key(key)?.into()]);
    }
    let parts = key.cast::<PyTuple>().map_err(|_| wrong_type("a str or a tuple as key", key))?;
    parts.iter().map(|part| text_key(&part).map(String::from)).collect()
}

impl Logger {
    fn look<'py>(
        py: Python<'py>,
        key: Option<&Bound<'py, PyAny>>,
        read: impl FnOnce(&[String]) -> Option<Value>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let path = key.map_or(Ok(Vec::new()), path)?;
        match (read(&path), key) {
            (Some(value), _) => to_python(py, &value),
            (None, Some(key)) if !path.is_empty() => {
                Err(PyKeyError::new_err((key.clone().unbind(),)))
            }
            (None, _) => Ok(PyDict::new(py).into_any()),
        }
    }
}

#[pymethods]
impl Logger {
    #[new]
    #[pyo3(signature = (*, root = true))]
    fn new(root: bool) -> Self {
        Self(Arc::new(if root { stats::Logger::root() } else { stats::Logger::worker() }))
    }

    /// Pushes one value. The first use of a key fixes its kind and options.
    #[pyo3(signature = (key, kind, value, **options))]
    fn log(
        &self,
        key: &Bound<'_, PyAny>,
        kind: &str,
        value: &Bound<'_, PyAny>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        let (path, options) = (path(key)?, self::options(kind, options)?);
        let place = |error| with_place(key.py(), format_args!("key {path:?}"), error);
        self.0.log(&path, options, scalar(value).map_err(place)?).or_raise()
    }

    /// Pushes each value under `prefix` and its name, all or none. Dicts among them nest further.
    #[pyo3(signature = (prefix, kind, values, **options))]
    fn log_map(
        &self,
        prefix: &Bound<'_, PyAny>,
        kind: &str,
        values: &Bound<'_, PyDict>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        self.0.log_map(path(prefix)?, self::options(kind, options)?, named(values, 0)?).or_raise()
    }

    /// A context manager that pushes the seconds spent inside it.
    #[pyo3(signature = (key, kind, **options))]
    fn time(
        &self,
        key: &Bound<'_, PyAny>,
        kind: &str,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Timer> {
        let (path, options) = (path(key)?, self::options(kind, options)?);
        Ok(Timer { logger: self.0.clone(), path, options, running: Vec::new() })
    }

    /// The value under a key, the nested values under the start of several, or all of them.
    #[pyo3(signature = (key = None))]
    fn peek<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Self::look(py, key, |path| self.0.peek(path))
    }

    /// As `peek`, for the latest aggregate that had each key.
    #[pyo3(signature = (key = None))]
    fn peek_latest<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Self::look(py, key, |path| self.0.peek_latest(path))
    }

    /// Reduces every key, and gives the bytes for a parent to aggregate.
    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        to_bytes(py, &self.0.report().or_raise()?)
    }

    /// Merges reports, all or none, and gives how many were new. One that comes twice counts once.
    fn aggregate(&self, reports: &Bound<'_, PyAny>) -> PyResult<usize> {
        self.0.aggregate(each_as_bytes(reports)?.iter().map(|report| report.as_bytes())).or_raise()
    }

    /// Reduces every key, and gives the nested values with their throughputs.
    fn compile<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.compile())
    }

    /// Writes the state as JSON. The file is replaced only once the new one is whole and on disk.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        // A copy is saved, so that this one's locks are not taken with the GIL released.
        let copy: stats::Logger = from_state(&to_state(&*self.0)?)?;
        gil::run(py, usize::MAX, || copy.save(path))
    }

    /// The logger that `save` wrote.
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Ok(Self(gil::run(py, usize::MAX, || stats::Logger::load(path))?.into()))
    }

    #[staticmethod]
    fn _restore(state: &str) -> PyResult<Self> {
        Ok(Self(Arc::new(from_state(state)?)))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        (this.getattr("_restore")?, (to_state(&*this.get().0)?,)).into_pyobject(this.py())
    }
}

#[pyclass(module = "batchwire._native")]
#[derive(Debug)]
pub struct Timer {
    logger: Arc<stats::Logger>,
    path: Vec<String>,
    options: StatsOptions,
    /// One for each `with` that it is inside.
    running: Vec<stats::Timer>,
}

#[pymethods]
impl Timer {
    fn __enter__(&mut self) -> PyResult<()> {
        self.running.push(self.logger.time(&self.path, self.options).or_raise()?);
        Ok(())
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&mut self, _exception: &Bound<'_, PyTuple>) {
        self.running.pop();
    }
}

/// Adds `results` to a file as one line of strict JSON, and creates the file if there is none.
#[pyfunction]
pub fn append_json_line(results: &Bound<'_, PyAny>, path: PathBuf) -> PyResult<()> {
    let value = nested(results, 0)?;
    gil::run(results.py(), usize::MAX, || value.append_json_line(path))
}
