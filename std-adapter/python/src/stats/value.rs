//! What is pushed into stats, and what they return, as Python's objects.

use batchwire::stats::Value;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::check_room;
use super::extend::for_each;
use crate::collect::collect;
use crate::errors::{with_place, wrong_type};
use crate::spare;
use crate::value::{items_of, text_key, to_numpy};

type Leaf = fn(&Bound<'_, PyAny>) -> PyResult<Value>;

/// More than a logger's keys and the results under them can have.
const MAX_DEPTH: usize = 40;

/// A number, a bool or text. It may be a NumPy scalar, or a 0-d array or tensor on any device.
pub fn scalar(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    if let Some(value) = builtin(object)? {
        return Ok(value);
    }
    let rank = object.getattr_opt("ndim")?;
    if rank.map_or(Ok(false), |rank| rank.eq(0))? {
        // `item` returns whatever lies under a mask, and 0 for the mean of an array that is all
        // masked.
        if object.is_instance_of::<PyUntypedArray>() && object.call_method0("tolist")?.is_none() {
            return Err(PyTypeError::new_err("a value that is masked or NaT is not a number"));
        }
        let item = object.call_method0("item")?;
        return builtin(&item)?.ok_or_else(|| wrong_type("a real number", &item));
    }
    Err(wrong_type("a number, a bool or text", object))
}

/// The elements of an array or a tensor, on any device, as a vector. `None` for anything else, and
/// for one that says it is 0-d.
pub fn elements<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    if object.is_instance_of::<PyFloat>()
        || object.is_instance_of::<PyInt>()
        || !(object.hasattr("__array__")? || object.hasattr("__dlpack__")?)
        || object.getattr_opt("ndim")?.map_or(Ok(false), |rank| rank.eq(0))?
    {
        return Ok(None);
    }
    let array = to_numpy(object)?;
    if b"mM".contains(&array.dtype().kind()) {
        return Err(PyTypeError::new_err(format!("the dtype cannot be {}", array.dtype())));
    }
    array.call_method0("ravel").map(Some)
}

/// A scalar, or the list of those in an array, a tensor, a list or a tuple.
pub fn pushed(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    let is_list = object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>();
    let Some(values) = (if is_list { Some(object.clone()) } else { elements(object)? }) else {
        return scalar(object);
    };
    // The logger copies the list once, to try it before it pushes any.
    check_room(values.len()?.saturating_mul(3 * size_of::<Value>()))?;
    let mut all = Vec::with_capacity(values.len()?);
    for_each(&values, |value| {
        all.push(value);
        Ok(())
    })?;
    Ok(Value::List(all))
}

fn builtin(object: &Bound<'_, PyAny>) -> PyResult<Option<Value>> {
    Ok(Some(if let Ok(float) = object.cast::<PyFloat>() {
        Value::Number(float.value())
    } else if let Ok(flag) = object.cast::<PyBool>() {
        Value::Bool(flag.is_true())
    } else if object.is_instance_of::<PyInt>() {
        object.extract().map(Value::Integer).or_else(|_| object.extract().map(Value::Number))?
    } else if let Ok(text) = object.cast::<PyString>() {
        Value::Text(copy_text(text.to_str()?)?)
    } else {
        return Ok(None);
    }))
}

/// A copy of a key or a text, of which the library may make a few more.
pub fn copy_text(text: &str) -> PyResult<String> {
    const MAX_COPIES: usize = 8;
    spare::check()?;
    check_room(text.len().saturating_mul(MAX_COPIES))?;
    Ok(text.into())
}

/// What `leaf` takes, and None, in dicts and lists that are `depth` levels down.
pub fn nested(object: &Bound<'_, PyAny>, depth: usize, leaf: Leaf) -> PyResult<Value> {
    spare::check()?;
    if depth > MAX_DEPTH {
        return Err(PyValueError::new_err(format!("over {MAX_DEPTH} levels of nesting")));
    }
    if let Ok(dict) = object.cast::<PyDict>() {
        named(dict, depth, leaf).map(Value::Map)
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        let items = object.try_iter()?.map(|item| nested(&item?, depth + 1, leaf));
        collect(items).map(Value::List)
    } else if object.is_none() {
        Ok(Value::None)
    } else {
        leaf(object)
    }
}

/// The items of a dict that is `depth` levels down.
pub fn named(dict: &Bound<'_, PyDict>, depth: usize, leaf: Leaf) -> PyResult<Vec<(String, Value)>> {
    let convert = |(key, child): (Bound<'_, PyAny>, _)| {
        let key = text_key(&key)?;
        let place = |error| with_place(dict.py(), format_args!("key {key:?}"), error);
        Ok((copy_text(key)?, nested(&child, depth + 1, leaf).map_err(place)?))
    };
    collect(items_of(dict)?.into_iter().map(convert))
}

/// Checks that there is memory for a result of `bytes`, and then for Python's objects of it. So a
/// reduce does not clear values that it cannot return.
pub fn check_room_for_result(bytes: usize) -> PyResult<()> {
    check_room(bytes.saturating_mul(3))
}

/// PyO3's own conversions and constructors would panic if Python had no memory.
pub fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Number(number) => spare::float(py, *number),
        Value::Integer(integer) => spare::int(py, *integer),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Text(text) => PyString::from_bytes(py, text.as_bytes()).map(Bound::into_any),
        Value::List(values) => {
            let list = py.get_type::<PyList>().call0()?.cast_into::<PyList>()?;
            values.iter().try_for_each(|value| list.append(to_python(py, value)?))?;
            Ok(list.into_any())
        }
        Value::Map(map) => {
            let dict = py.get_type::<PyDict>().call0()?;
            for (name, value) in map {
                dict.set_item(PyString::from_bytes(py, name.as_bytes())?, to_python(py, value)?)?;
            }
            Ok(dict)
        }
        _ => Ok(py.None().into_bound(py)),
    }
}
