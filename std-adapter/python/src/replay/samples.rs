//! Samples as Python's objects: a batch in the shape of its ids, and the arrays that go with it.

use batchwire::adapter::{
    Projection, Uninit, project_rows, project_sequences, project_transitions,
};
use batchwire::replay::{
    self, ReplayError, Sample, SampleOptions, SequenceOptions, TransitionOptions,
};
use batchwire::schema::Schema;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};

use super::output::Output;
use super::vectors::write;
use super::{Object, ReplayBuffer};
use crate::destination::Destination;
use crate::device::DeviceArray;
use crate::errors::OrRaise;
use crate::settings::count;

/// The first rows, unless they are to be drawn, and their shape.
type Firsts<'a> = (Option<&'a [u64]>, &'a [usize]);

/// The package's `_replay`.
pub fn module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("batchwire._replay").map(Bound::unbind))?.bind(py))
}

/// `batch`, or with `ids`, a pair.
pub fn with_ids<'py>(batch: Object<'py>, ids: Option<&Vec<u64>>) -> PyResult<Object<'py>> {
    let (py, Some(ids)) = (batch.py(), ids) else { return Ok(batch) };
    Ok((batch, write::<i64>(py, ids, &[ids.len()])?).into_pyobject(py)?.into_any())
}

impl ReplayBuffer {
    /// [`fill`](Self::fill), for rows in any `shape`. `project` is given all of that but its first axis.
    pub(super) fn fill_shaped<'py, T: Send>(
        &self,
        py: Python<'py>,
        (shape, project): (
            &[usize],
            impl Fn(Schema<'_>, &[usize]) -> Result<Projection, ReplayError>,
        ),
        destination: Destination<'_, 'py>,
        draw: impl Fn(&replay::ReplayBuffer, &mut Output<'_, '_, '_>) -> Result<T, ReplayError> + Sync,
    ) -> PyResult<(Object<'py>, T)> {
        let schema = loop {
            if let Some(schema) = self.buffer.schema() {
                break schema;
            }
            // For an empty buffer, let the library raise its own error. That fails to happen only
            // if rows have just been added.
            let refusal =
                self.run(py, 0, |buffer| draw(buffer, &mut Output::Host(Uninit(&mut []))));
            if self.buffer.schema().is_none() {
                refusal?;
            }
        };
        let (&rows, inner) = shape.split_first().unwrap_or((&1, &[]));
        if shape.is_empty() && destination.has_out() {
            return Err(PyValueError::new_err("out: it needs ids that have at least one axis"));
        }
        let projection = project(schema, inner).or_raise()?;
        let (batch, drawn) =
            self.fill(py, (projection.schema().unwrap_or(schema), rows), destination, draw)?;
        Ok((if shape.is_empty() { first_row(&batch)? } else { batch }, drawn))
    }

    pub(super) fn draw<'py>(
        &self,
        rows: &Object<'py>,
        options: &SampleOptions,
        destination: Destination<'_, 'py>,
    ) -> PyResult<(Object<'py>, Sample)> {
        let (py, rows) = (rows.py(), count("rows", rows)?);
        self.fill_shaped(
            py,
            (&[rows], |schema, inner| project_rows(schema, options, inner)),
            destination,
            |buffer, arrays| buffer.sample_with(rows, options, arrays),
        )
    }

    pub(super) fn transitions<'py>(
        &self,
        py: Python<'py>,
        (ids, shape): Firsts<'_>,
        options: &TransitionOptions,
        destination: Destination<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        let (batch, found) = self.fill_shaped(
            py,
            (shape, |schema, inner| project_transitions(schema, options, inner)),
            destination,
            |buffer, arrays| match ids {
                Some(ids) => buffer.get_transitions(ids, options, arrays),
                None => buffer.sample_transitions(shape[0], options, arrays),
            },
        )?;
        let [ids, last_ids, steps] =
            [&found.ids, &found.last_ids, &found.steps].map(|all| write::<i64>(py, all, shape));
        let [discount, weights] =
            [&found.discount, &found.weights].map(|all| write::<f32>(py, all, shape));
        let [steps, discount, weights] = destination.beside([steps?, discount?, weights?])?;
        let (ids, last_ids) = (ids?.into_any(), last_ids?.into_any());
        let fields = [("batch", batch), ("ids", ids), ("last_ids", last_ids), ("steps", steps)];
        let fields = fields.into_iter().chain([("discount", discount), ("weights", weights)]);
        module(py)?.call_method("Transitions", (), Some(&fields.into_py_dict(py)?))
    }

    pub(super) fn sequences<'py>(
        &self,
        py: Python<'py>,
        (ids, shape): Firsts<'_>,
        (length, options): (usize, &SequenceOptions),
        destination: Destination<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        let (batch, found) = self.fill_shaped(
            py,
            (shape, |schema, inner| {
                project_sequences(schema, options, &[inner, &[length]].concat())
            }),
            destination,
            |buffer, arrays| match ids {
                Some(ids) => buffer.get_sequences(ids, length, options, arrays),
                None => buffer.sample_sequences(shape[0], length, options, arrays),
            },
        )?;
        let steps = [shape, &[length]].concat();
        let (ids, weights) =
            (write::<i64>(py, &found.ids, &steps)?, write::<f32>(py, &found.weights, shape)?);
        let [mask, starts] = [&found.mask, &found.starts].map(|all| write::<bool>(py, all, &steps));
        let [mask, starts, weights] = destination.beside([mask?, starts?, weights])?;
        let fields =
            [("batch", batch), ("ids", ids.into_any()), ("mask", mask), ("starts", starts)];
        let fields = fields.into_iter().chain([("weights", weights)]);
        module(py)?.call_method("Sequences", (), Some(&fields.into_py_dict(py)?))
    }
}

/// Row 0 of each array of a new batch.
fn first_row<'py>(batch: &Object<'py>) -> PyResult<Object<'py>> {
    if let Ok(dict) = batch.cast::<PyDict>() {
        let first = PyDict::new(batch.py());
        dict.iter().try_for_each(|(key, child)| first.set_item(key, first_row(&child)?))?;
        Ok(first.into_any())
    } else if let Ok(tuple) = batch.cast::<PyTuple>() {
        let items = tuple.iter().map(|child| first_row(&child)).collect::<PyResult<Vec<_>>>()?;
        Ok(PyTuple::new(batch.py(), items)?.into_any())
    } else if batch.is_none() {
        Ok(batch.clone())
    } else if let Ok(array) = batch.cast::<DeviceArray>() {
        Ok(array.get().first_row().into_pyobject(batch.py())?)
    } else {
        batch.get_item(0)
    }
}
