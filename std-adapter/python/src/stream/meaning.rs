//! The library's `Meaning`, to and from the package's.

use std::collections::{BTreeMap, HashMap, HashSet};

use batchwire::schema::{Field, Schema};
use batchwire::stream::{Event, Incident, Mode, Notice, Reader, StreamError};
use batchwire::{Error, ErrorKind, FieldName, Meaning};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::input::Input;
use crate::errors::{with_place, wrong_type};
use crate::settings::{self, Limits};
use crate::value::items_of;
use crate::{field_names, gil, shutdown};

/// A field's name, and the keyword arguments of its `batchwire.Meaning`.
pub type Entry<'py> = (Bound<'py, PyAny>, Bound<'py, PyDict>);

/// Reads the argument `meanings`, a mapping of fields' names to `batchwire.Meaning`s.
pub fn by_field(given: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<(FieldName, Meaning)>> {
    let Some(given) = given else { return Ok(Vec::new()) };
    let (py, all) = (given.py(), PyDict::new(given.py()));
    let not_mapping = |_| with_place(py, "meanings", wrong_type("a mapping", given));
    all.update(given.cast().map_err(not_mapping)?)?;
    let class = py.import("batchwire._meaning")?.getattr("Meaning")?;
    let read = |(name, value): &(Bound<'_, PyAny>, Bound<'_, PyAny>)| {
        if !value.is_instance(&class)? {
            let place = format!("meanings[{}]", name.repr()?);
            return Err(with_place(py, &place, wrong_type("a Meaning", value)));
        }
        Ok((field_names::name("meanings", name)?, extract(value)?))
    };
    items_of(&all)?.iter().map(read).collect()
}

/// Reads a `batchwire.Meaning`.
fn extract(value: &Bound<'_, PyAny>) -> PyResult<Meaning> {
    let mut meaning = Meaning::default();
    meaning.unit = value.getattr("unit")?.extract()?;
    meaning.scale = value.getattr("scale")?.extract()?;
    meaning.offset = value.getattr("offset")?.extract()?;
    meaning.channel_names = value.getattr("channel_names")?.extract()?;
    meaning.rate_hz = value.getattr("rate_hz")?.extract()?;
    meaning.labels = value.getattr("labels")?.extract()?;
    Ok(meaning)
}

pub fn entry<'py>(py: Python<'py>, name: &FieldName, meaning: &Meaning) -> PyResult<Entry<'py>> {
    let parts = PyDict::new(py);
    parts.set_item("unit", &meaning.unit)?;
    parts.set_item("scale", meaning.scale)?;
    parts.set_item("offset", meaning.offset)?;
    parts.set_item("channel_names", &meaning.channel_names)?;
    parts.set_item("rate_hz", meaning.rate_hz)?;
    parts.set_item("labels", &meaning.labels)?;
    Ok((field_names::key(py, name)?, parts))
}

/// A `batchwire.Description` of `schema`.
pub fn description<'py>(py: Python<'py>, schema: Schema<'_>) -> PyResult<Bound<'py, PyAny>> {
    let field = |field: Field<'_>| entry(py, &field.path().into(), &Meaning::of(&field));
    let fields: PyResult<Vec<_>> = schema.fields().map(field).collect();
    py.import("batchwire._meaning")?.call_method1("description", (schema.source_name(), fields?))
}

#[derive(Default)]
struct Source {
    name: Option<String>,
    /// In order of first appearance.
    fields: Vec<(FieldName, Meaning)>,
    places: HashMap<FieldName, usize>,
    /// A field that has had two meanings.
    changed: Option<String>,
}

type Described<'py> = (u32, Option<String>, Vec<Entry<'py>>);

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
        let fields = source.fields.iter().map(|(name, meaning)| entry(py, name, meaning));
        Ok((id, source.name, fields.collect::<PyResult<_>>()?))
    };
    sources.into_iter().map(describe).collect()
}

/// The error for a packet that is intact, but over a limit or has an unknown feature. Skipping it like
/// damage could silently leave its source out.
fn refusal(notice: Notice) -> Option<Error> {
    use ErrorKind::{LimitExceeded, Unknown};
    let (Incident::Skipped { cause, .. }
    | Incident::Damaged { cause, .. }
    | Incident::Unreadable(cause)) = notice.incident
    else {
        return None;
    };
    matches!(cause, LimitExceeded { .. } | Unknown { .. })
        .then(|| Error::from(cause).at(notice.offset))
}

fn gather(reader: &mut Reader<Input>) -> Result<BTreeMap<u32, Source>, StreamError> {
    let (mut sources, mut seen) = (BTreeMap::<u32, Source>::new(), HashSet::new());
    while let Some(event) = reader.next_event()? {
        let packet = match event {
            Event::Packet { packet, .. } => packet,
            Event::Notice(notice) => {
                refusal(notice).map_or(Ok(()), Err)?;
                continue;
            }
            _ => continue,
        };
        let (id, schema) = (packet.stamp().source, packet.schema());
        if !seen.insert((id, schema.hash())) {
            continue;
        }
        let source = sources.entry(id).or_default();
        source.name = schema.source_name().map(Into::into).or(source.name.take());
        for field in schema.fields() {
            let (name, meaning) = (FieldName::from(field.path()), Meaning::of(&field));
            let next = source.fields.len();
            match source.fields.get(*source.places.entry(name.clone()).or_insert(next)) {
                None => source.fields.push((name, meaning)),
                Some((_, known)) if *known == meaning => {}
                Some(_) => source.changed = Some(field.path().to_string()),
            }
        }
    }
    Ok(sources)
}
