//! Stats under nested keys.

use std::path::PathBuf;
use std::sync::Arc;

use batchwire::adapter::logger_result_bytes;
use batchwire::stats::{self, StatsOptions, Value};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};

use super::value::{check_room_for_result, copy_text, named, nested, pushed, scalar, to_python};
use super::{check_room, enter, from_state, options, to_state};
use crate::buffers::{self, as_bytes, to_bytes};
use crate::errors::{OrRaise, with_place, wrong_type};
use crate::value::text_key;
use crate::{gil, shutdown};

/// Stats under nested keys. A key is a string, or a tuple of strings that nest.
///
/// The `root` is the top of the tree, where lifetime sums outlive a compile. Any level below it
/// has `root=False`.
#[pyclass(frozen, module = "batchwire.stats")]
#[derive(Debug)]
pub struct Logger(Arc<stats::Logger>);

fn path(key: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    enter()?;
    if key.is_instance_of::<PyString>() {
        return Ok(vec![copy_text(text_key(key)?)?]);
    }
    let parts = key.cast::<PyTuple>().map_err(|_| wrong_type("a str or a tuple as key", key))?;
    // The library copies a key before it refuses one that has too many parts.
    check_room(parts.len().saturating_mul(4 * PART_BYTES))?;
    parts.iter().map(|part| copy_text(text_key(&part)?)).collect()
}

/// About what a part of a key takes besides its text.
const PART_BYTES: usize = 64;

/// About the memory that `log_map` takes for `values`: a few copies of each one's whole key, whose
/// start takes `key_bytes`.
fn flattened_bytes(values: &[(String, Value)], key_bytes: usize) -> usize {
    let each =
        values.iter().map(|(name, value)| match (key_bytes + name.len() + PART_BYTES, value) {
            (key_bytes, Value::Map(inner)) => flattened_bytes(inner, key_bytes),
            (key_bytes, Value::Text(text)) => 4 * (key_bytes + text.len() + PART_BYTES),
            (key_bytes, Value::List(all)) => {
                4 * (key_bytes + PART_BYTES) + 2 * size_of_val(&all[..])
            }
            (key_bytes, _) => 4 * (key_bytes + PART_BYTES),
        });
    each.fold(0, usize::saturating_add)
}

impl Logger {
    fn look<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Bound<'py, PyAny>>,
        read: impl FnOnce(&[String]) -> Option<Value>,
    ) -> PyResult<Bound<'py, PyAny>> {
        enter()?;
        let path = key.map_or(Ok(Vec::new()), path)?;
        check_room_for_result(logger_result_bytes(&self.0, &path))?;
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
    fn new(root: bool) -> PyResult<Self> {
        enter()?;
        Ok(Self(Arc::new(if root { stats::Logger::root() } else { stats::Logger::worker() })))
    }

    /// Pushes one value, or each element of an array or a tensor. The first use of a key fixes its
    /// kind and options.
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
        self.0.log(&path, options, pushed(value).map_err(place)?).or_raise()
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
        let (prefix, options) = (path(prefix)?, self::options(kind, options)?);
        let values = named(values, 0, pushed)?;
        let prefix_bytes = prefix.iter().map(|part| part.len() + PART_BYTES).sum();
        check_room(flattened_bytes(&values, prefix_bytes))?;
        self.0.log_map(prefix, options, values).or_raise()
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
        self.look(py, key, |path| self.0.peek(path))
    }

    /// As `peek`, for the latest aggregate that had each key.
    #[pyo3(signature = (key = None))]
    fn peek_latest<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.look(py, key, |path| self.0.peek_latest(path))
    }

    /// Reduces every key, and returns the bytes for a parent to aggregate.
    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        enter()?;
        to_bytes(py, &self.0.report().or_raise()?)
    }

    /// Merges reports, all or none, and returns how many were new. One that comes twice counts
    /// once.
    fn aggregate(&self, reports: &Bound<'_, PyAny>) -> PyResult<usize> {
        enter()?;
        let reports = buffers::each(reports, as_bytes)?;
        self.0.aggregate(reports.iter().map(|report| report.as_bytes())).or_raise()
    }

    /// Reduces every key, and returns the nested values with their throughputs.
    fn compile<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        enter()?;
        check_room_for_result(logger_result_bytes(&self.0, ()))?;
        to_python(py, &self.0.compile())
    }

    /// Writes the state as JSON. The file is replaced only once the new one is whole and on disk.
    fn save(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = shutdown::extract)] path: PathBuf,
    ) -> PyResult<()> {
        // A copy is saved, so that this one's locks are not taken with the GIL released.
        let copy: stats::Logger = from_state(to_state(py, &*self.0)?.to_str()?)?;
        gil::run(py, usize::MAX, || copy.save(path))
    }

    /// The logger that `save` wrote.
    #[staticmethod]
    fn load(
        py: Python<'_>,
        #[pyo3(from_py_with = shutdown::extract)] path: PathBuf,
    ) -> PyResult<Self> {
        enter()?;
        Ok(Self(gil::run(py, usize::MAX, || stats::Logger::load(path))?.into()))
    }

    #[staticmethod]
    fn _restore(state: &str) -> PyResult<Self> {
        Ok(Self(Arc::new(from_state(state)?)))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        (this.getattr("_restore")?, (to_state(this.py(), &*this.get().0)?,))
            .into_pyobject(this.py())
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
        enter()?;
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
pub fn append_json_line(
    results: &Bound<'_, PyAny>,
    #[pyo3(from_py_with = shutdown::extract)] path: PathBuf,
) -> PyResult<()> {
    enter()?;
    let value = nested(results, 0, scalar)?;
    gil::run(results.py(), usize::MAX, || value.append_json_line(path))
}
