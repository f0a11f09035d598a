//! Pushes many values into one stat, all or none, with little more memory than the stat needs for
//! them.

use batchwire::adapter::match_dtype;
use batchwire::stats::{Kind, Value};
use batchwire::{ArrayView, Element};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PySlice, PyString};

use super::Stat;
use super::value::scalar;
use crate::errors::{OrRaise, wrong_type};
use crate::value::Leaf;

/// How many values are converted to Python objects at a time, between checks for a signal.
const CHUNK: usize = 4096;

pub fn extend(stat: &Bound<'_, Stat>, values: &Bound<'_, PyAny>) -> PyResult<()> {
    if values.is_instance_of::<PyString>() || values.is_instance_of::<PyBytes>() {
        return Err(wrong_type("several values, such as a list", values));
    }
    if let Some(pushed) = push_vector(stat, values) {
        return pushed;
    }
    let options = stat.try_borrow()?.0.options();
    let window = match options.kind() {
        Kind::Item => 1,
        Kind::ItemSeries => options.window().unwrap_or(usize::MAX),
        _ => return push_numbers(stat, values),
    };
    let mut items = Vec::new();
    for_each(values, |value| {
        if items.len() / 2 >= window {
            items.drain(..items.len() - window);
        }
        append(&mut items, Item::of(value))
    })?;
    push(stat, &items)
}

fn push<T: Clone + Into<Value>>(stat: &Bound<'_, Stat>, values: &[T]) -> PyResult<()> {
    stat.try_borrow_mut()?.0.push_slice(values).or_raise()
}

fn append<T>(values: &mut Vec<T>, value: T) -> PyResult<()> {
    if values.len() == values.capacity() {
        // Doubling would ask for up to twice the memory that is needed.
        let more = values.len() / 4 + 16;
        values.try_reserve_exact(more).map_err(|_| PyMemoryError::new_err(()))?;
    }
    values.push(value);
    Ok(())
}

/// Pushes a plain array straight from its memory, or returns `None` if it is not one of those.
fn push_vector(stat: &Bound<'_, Stat>, values: &Bound<'_, PyAny>) -> Option<PyResult<()>> {
    fn typed<T: Element + Into<Value>>(
        stat: &Bound<'_, Stat>,
        view: &ArrayView<'_>,
    ) -> Option<PyResult<()>> {
        Some(push(stat, view.as_slice::<T>().ok()?))
    }

    let array = values.cast_exact::<PyUntypedArray>().ok().filter(|array| array.ndim() == 1)?;
    let leaf = Leaf::in_place(array)?;
    let view = leaf.view().ok().filter(|view| view.time().is_none())?;
    match_dtype!(view.dtype(), T, {
        U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 | F32 | F64 => typed::<T>(stat, &view),
        Bool | F16 | BF16 => None,
    })
}

fn push_numbers(stat: &Bound<'_, Stat>, values: &Bound<'_, PyAny>) -> PyResult<()> {
    let mut numbers = Vec::new();
    for_each(values, |value| match value.as_f64() {
        Some(number) => append(&mut numbers, number),
        // The stat refuses it, and says why.
        None => push(stat, &[value]),
    })?;
    push(stat, &numbers)
}

/// A scalar in half the bytes of a `Value`.
#[derive(Clone)]
enum Item {
    Number(f64),
    Integer(i64),
    Bool(bool),
    Other(Box<Value>),
}

impl Item {
    fn of(value: Value) -> Self {
        match value {
            Value::Number(number) => Self::Number(number),
            Value::Integer(integer) => Self::Integer(integer),
            Value::Bool(flag) => Self::Bool(flag),
            other => Self::Other(Box::new(other)),
        }
    }
}

impl From<Item> for Value {
    fn from(item: Item) -> Self {
        match item {
            Item::Number(number) => Self::Number(number),
            Item::Integer(integer) => Self::Integer(integer),
            Item::Bool(flag) => Self::Bool(flag),
            Item::Other(other) => *other,
        }
    }
}

pub fn for_each(
    values: &Bound<'_, PyAny>,
    mut take: impl FnMut(Value) -> PyResult<()>,
) -> PyResult<()> {
    let py = values.py();
    let mut take_all = |objects: &Bound<'_, PyAny>| {
        objects.try_iter()?.enumerate().try_for_each(|(number, object)| {
            if number % CHUNK == 0 {
                py.check_signals()?;
            }
            take(scalar(&object?)?)
        })
    };
    if !values.hasattr("tolist")? {
        return take_all(values);
    }
    // An array or a tensor returns Python's numbers much faster by `tolist` than one by one.
    let is_vector = values.hasattr("__len__")?
        && values.hasattr("__getitem__")?
        && values.getattr_opt("ndim")?.map_or(Ok(true), |rank| rank.ne(0))?;
    if !is_vector {
        return take_all(&values.call_method0("tolist")?);
    }
    // pandas may interpret a plain slice as labels rather than positions.
    let by_position = values.getattr_opt("iloc")?.unwrap_or_else(|| values.clone());
    (0..values.len()?).step_by(CHUNK).try_for_each(|start| {
        let chunk = PySlice::new(py, start as isize, (start + CHUNK) as isize, 1);
        take_all(&by_position.get_item(chunk)?.call_method0("tolist")?)
    })
}
