//! The library's `Meaning`, to and from the package's.

use std::collections::{BTreeMap, HashSet};

use batchwire::Meaning;
use batchwire::adapter::Column;
use batchwire::schema::Schema;
use batchwire::stream::{Mode, Reader, StreamError};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::input::Input;
use crate::settings::{self, Limits};
use crate::{gil, shutdown};

/// Reads a `batchwire.Meaning`.
pub fn extract(value: &Bound<'_, PyAny>) -> PyResult<Meaning> {
    let mut meaning = Meaning::default();
    meaning.unit = value.getattr("unit")?.extract()?;
    meaning.scale = value.getattr("scale")?.extract()?;
    meaning.offset = value.getattr("offset")?.extract()?;
    meaning.channel_names = value.getattr("channel_names")?.extract()?;
    meaning.rate_hz = value.getattr("rate_hz")?.extract()?;
    meaning.labels = value.getattr("labels")?.extract()?;
    Ok(meaning)
}

/// The keyword arguments of a `batchwire.Meaning`.
pub fn arguments<'py>(py: Python<'py>, meaning: &Meaning) -> PyResult<Bound<'py, PyDict>> {
    let parts = PyDict::new(py);
    parts.set_item("unit", &meaning.unit)?;
    parts.set_item("scale", meaning.scale)?;
    parts.set_item("offset", meaning.offset)?;
    parts.set_item("channel_names", &meaning.channel_names)?;
    parts.set_item("rate_hz", meaning.rate_hz)?;
    parts.set_item("labels", &meaning.labels)?;
    Ok(parts)
}

/// A `batchwire.Description` of `schema`.
pub fn description<'py>(py: Python<'py>, schema: Schema<'_>) -> PyResult<Bound<'py, PyAny>> {
    let field = |column: Column| Ok((column.name(), arguments(py, &column.meaning)?));
    let fields: PyResult<Vec<_>> = schema.fields().map(|it| field(Column::of(&it))).collect();
    py.import("batchwire._meaning")?.call_method1("description", (schema.source_name(), fields?))
}

#[derive(Default)]
struct Source {
    name: Option<String>,
    /// In order of first appearance.
    fields: Vec<(String, Meaning)>,
    places: BTreeMap<String, usize>,
    /// A field that has had two meanings.
    changed: Option<String>,
}

type Described<'py> = (u32, Option<String>, Vec<(String, Bound<'py, PyDict>)>);

/// Each source's id, name and fields.
#[pyfunction]
pub fn describe_stream<'py>(
    py: Python<'py>,
    read: Py<PyAny>,
    limits: Option<&Limits>,
) -> PyResult<Vec<Described<'py>>> {
    shutdown::guard_thread();
    let limits = settings::limits(limits);
    let input = Input::new(read, None, &limits)?;
    let mut reader = Reader::new(input).with_mode(Mode::Salvage).with_limits(limits);
    let sources = gil::run(py, usize::MAX, || gather(&mut reader))?;
    let describe = |(id, source): (u32, Source)| {
        if let Some(name) = source.changed {
            let message = format!("source {id} changes the meaning of field {name:?}");
            return Err(PyValueError::new_err(message));
        }
        let fields = source.fields.into_iter().map(|(name, it)| Ok((name, arguments(py, &it)?)));
        Ok((id, source.name, fields.collect::<PyResult<_>>()?))
    };
    sources.into_iter().map(describe).collect()
}

fn gather(reader: &mut Reader<Input>) -> Result<BTreeMap<u32, Source>, StreamError> {
    let (mut sources, mut seen) = (BTreeMap::<u32, Source>::new(), HashSet::new());
    while let Some(packet) = reader.next_packet()? {
        let (id, schema) = (packet.stamp().source, packet.schema());
        if !seen.insert((id, schema.hash())) {
            continue;
        }
        let source = sources.entry(id).or_default();
        source.name = schema.source_name().map(Into::into).or(source.name.take());
        for column in schema.fields().map(|field| Column::of(&field)) {
            let (name, next) = (column.name(), source.fields.len());
            match source.fields.get(*source.places.entry(name.clone()).or_insert(next)) {
                None => source.fields.push((name, column.meaning)),
                Some((_, known)) if *known == column.meaning => {}
                Some(_) => source.changed = Some(name),
            }
        }
    }
    Ok(sources)
}
