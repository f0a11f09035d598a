//! What is pushed into stats, and what they give, as Python's objects.

use batchwire::stats::Value;
use numpy::PyUntypedArray;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::errors::{with_place, wrong_type};
use crate::value::{items_of, text_key};

/// More than a logger's keys and the results under them can have.
const MOST_DEPTH: usize = 40;

/// A number, a bool or text. It may be a NumPy scalar, or a 0-d array or tensor on any device.
pub fn scalar(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    if let Some(value) = builtin(object)? {
        return Ok(value);
    }
    let rank = object.getattr_opt("ndim")?;
    if rank.is_some_and(|rank| rank.eq(0).unwrap_or(false)) {
        // `item` gives whatever lies under a mask, and 0 for the mean of an array that is all masked.
        if object.is_instance_of::<PyUntypedArray>() && object.call_method0("tolist")?.is_none() {
            return Err(PyTypeError::new_err("a value that is masked or NaT is not a number"));
        }
        let item = object.call_method0("item")?;
        return builtin(&item)?.ok_or_else(|| wrong_type("a real number", &item));
    }
    Err(wrong_type("a number, a bool, text or a 0-d array", object))
}

fn builtin(object: &Bound<'_, PyAny>) -> PyResult<Option<Value>> {
    Ok(Some(if let Ok(float) = object.cast::<PyFloat>() {
        Value::Number(float.value())
    } else if let Ok(flag) = object.cast::<PyBool>() {
        Value::Bool(flag.is_true())
    } else if object.is_instance_of::<PyInt>() {
        object.extract().map(Value::Integer).or_else(|_| object.extract().map(Value::Number))?
    } else if let Ok(text) = object.cast::<PyString>() {
        Value::Text(text.to_str()?.into())
    } else {
        return Ok(None);
    }))
}

/// Each of `objects` as a scalar.
pub fn scalars(objects: &Bound<'_, PyAny>) -> PyResult<Vec<Value>> {
    if objects.is_instance_of::<PyString>() || objects.is_instance_of::<PyBytes>() {
        return Err(wrong_type("several values, such as a list", objects));
    }
    // An array or a tensor gives Python's numbers much faster this way than one by one.
    let listed = objects.getattr_opt("tolist")?.map(|tolist| tolist.call0()).transpose()?;
    listed.as_ref().unwrap_or(objects).try_iter()?.map(|object| scalar(&object?)).collect()
}

/// Scalars and None, in dicts and lists that are `depth` levels down.
pub fn nested(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    if depth > MOST_DEPTH {
        return Err(PyValueError::new_err(format!("over {MOST_DEPTH} levels of nesting")));
    }
    if let Ok(dict) = object.cast::<PyDict>() {
        named(dict, depth).map(Value::Map)
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        let items = object.try_iter()?.map(|item| nested(&item?, depth + 1));
        items.collect::<PyResult<_>>().map(Value::List)
    } else if object.is_none() {
        Ok(Value::None)
    } else {
        scalar(object)
    }
}

/// The items of a dict that is `depth` levels down.
pub fn named(dict: &Bound<'_, PyDict>, depth: usize) -> PyResult<Vec<(String, Value)>> {
    let convert = |(key, child): (Bound<'_, PyAny>, _)| {
        let key = text_key(&key)?;
        let place = |error| with_place(dict.py(), format_args!("key {key:?}"), error);
        Ok((key.to_owned(), nested(&child, depth + 1).map_err(place)?))
    };
    items_of(dict)?.into_iter().map(convert).collect()
}

pub fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Number(number) => number.into_bound_py_any(py),
        Value::Integer(integer) => integer.into_bound_py_any(py),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::List(values) => {
            let list = PyList::empty(py);
            values.iter().try_for_each(|value| list.append(to_python(py, value)?))?;
            Ok(list.into_any())
        }
        Value::Map(map) => {
            let dict = PyDict::new(py);
            map.iter().try_for_each(|(name, value)| dict.set_item(name, to_python(py, value)?))?;
            Ok(dict.into_any())
        }
        _ => Ok(py.None().into_bound(py)),
    }
}
