//! Names of fields, from arguments and as the keys of results.

use batchwire::FieldName;
use batchwire::schema::{Schema, Segment};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString, PyTuple};

use crate::collect::collect;
use crate::errors::{with_place, wrong_type};
use crate::settings::count;
use crate::shutdown;
use crate::value::text_key;

type Object<'py> = Bound<'py, PyAny>;

fn segment<'a>(step: &'a Object<'_>) -> PyResult<Segment<'a>> {
    match step.is_instance_of::<PyInt>() {
        true => count("a position", step).map(Segment::Index),
        false => text_key(step).map(Segment::Key),
    }
}

/// A key, or a tuple of the keys and positions that lead into nested values.
pub fn name(argument: &str, value: &Object<'_>) -> PyResult<FieldName> {
    let name = match value.cast::<PyTuple>() {
        Ok(steps) => Vec::from_iter(steps).iter().map(segment).collect(),
        Err(_) => segment(value).map(|step| [step].into()),
    };
    name.map_err(|error| with_place(value.py(), argument, error))
}

/// Several of those, or one key. A tuple that is also a path of the `schema` is refused.
pub fn names(
    argument: &str,
    value: Option<&Object<'_>>,
    schema: Option<Schema<'_>>,
) -> PyResult<Option<Vec<FieldName>>> {
    shutdown::guard_thread();
    let Some(value) = value else { return Ok(None) };
    if value.is_instance_of::<PyString>() {
        return Ok(Some(vec![name(argument, value)?]));
    }
    if let Ok(steps) = value.cast::<PyTuple>().map(Vec::from_iter)
        && let Ok(path @ [_, _, ..]) =
            steps.iter().map(segment).collect::<PyResult<Vec<_>>>().as_deref()
        && schema
            .iter()
            .flat_map(Schema::fields)
            .any(|field| field.path().segments().take(path.len()).eq(path.iter().copied()))
    {
        let advice = format!("write [{value}] for one, or a list of keys for several");
        return Err(PyValueError::new_err(format!(
            "{argument}: {value} may be one nested name; {advice}"
        )));
    }
    let refused = |_| with_place(value.py(), argument, wrong_type("a list of names", value));
    collect(value.try_iter().map_err(refused)?.map(|each| name(argument, &each?))).map(Some)
}

/// One key or position, or else a tuple of them. Joined with `/`, two paths could be the same.
pub fn key<'py>(py: Python<'py>, name: &FieldName) -> PyResult<Object<'py>> {
    let step = |segment| match segment {
        Segment::Index(index) => index.into_bound_py_any(py),
        key => key.to_string().into_bound_py_any(py),
    };
    let steps = name.segments().map(step).collect::<PyResult<Vec<_>>>()?;
    match &steps[..] {
        [] => "array".into_bound_py_any(py),
        [only] => Ok(only.clone()),
        _ => PyTuple::new(py, steps).map(Bound::into_any),
    }
}
