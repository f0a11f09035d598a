//! What each field costs, as dicts.

use batchwire::replay::FieldUsage;
use batchwire::schema::{Path, Schema, Segment};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::Object;

/// The `usage` of the fields of `schema`, in their order.
pub fn by_name<'py>(
    py: Python<'py>,
    schema: Option<Schema<'_>>,
    usage: &[FieldUsage],
) -> PyResult<Bound<'py, PyDict>> {
    let all = PyDict::new(py);
    for (field, usage) in schema.iter().flat_map(Schema::fields).zip(usage) {
        let own = PyDict::new(py);
        own.set_item("bytes", usage.bytes)?;
        own.set_item("raw_bytes", usage.raw_bytes)?;
        own.set_item("planes", usage.planes)?;
        own.set_item("shared", usage.shared)?;
        own.set_item("patched", usage.patched)?;
        own.set_item("lz4", usage.lz4)?;
        own.set_item("image", usage.image)?;
        own.set_item("raw", usage.raw)?;
        all.set_item(name(py, field.path())?, own)?;
    }
    Ok(all)
}

/// One key or position, or else a tuple of them. Joined with `/`, two paths could be the same.
fn name<'py>(py: Python<'py>, path: Path<'_>) -> PyResult<Object<'py>> {
    let step = |segment| match segment {
        Segment::Index(index) => index.into_bound_py_any(py),
        key => key.to_string().into_bound_py_any(py),
    };
    let steps = path.segments().map(step).collect::<PyResult<Vec<_>>>()?;
    match &steps[..] {
        [only] => Ok(only.clone()),
        _ => PyTuple::new(py, steps).map(Bound::into_any),
    }
}
