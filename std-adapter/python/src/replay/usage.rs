//! What each field costs, as dicts.

use batchwire::replay::FieldUsage;
use batchwire::schema::Schema;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::field_names;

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
        all.set_item(field_names::key(py, &field.path().into())?, own)?;
    }
    Ok(all)
}
