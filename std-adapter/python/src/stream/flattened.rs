//! Gives a field that the program flattened its shape back.

use batchwire::adapter::flattened::{self, Pair};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// `value`, with one array in place of the dict that `path` leads to. Nothing is copied.
pub fn restore<'py>(
    value: Bound<'py, PyAny>,
    path: &[String],
    pair: &Pair,
) -> PyResult<Bound<'py, PyAny>> {
    let dict = value.cast::<PyDict>()?.as_any();
    if let Some((key, rest)) = path.split_first() {
        dict.set_item(key, restore(dict.get_item(key)?, rest, pair)?)?;
        return Ok(value);
    }
    let [count, elements] = flattened::keys(&pair.row_shape);
    if dict.len()? != 2 || !dict.contains(&count)? {
        return Ok(value);
    }
    let shape = [&[dict.get_item(count)?.len()?], &pair.row_shape[..]].concat();
    dict.get_item(elements)?.call_method1("reshape", (shape,))
}
