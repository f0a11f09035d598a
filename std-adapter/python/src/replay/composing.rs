//! What the package's own modules need to build on a buffer. Priorities here are scaled, that is,
//! raised to the power alpha.

use batchwire::adapter::{self, Tag};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyRange;

use super::vectors::{self, write};
use super::{Object, ReplayBuffer, Vector, range};
use crate::collect::collect;
use crate::settings::count;
use crate::shutdown;
use crate::value::Value;

/// The sum of the rows' priorities, the smallest that is not 0, and the one that a new row gets.
#[pyfunction]
pub fn priority_totals(py: Python<'_>, buffer: &ReplayBuffer) -> PyResult<(f64, f64, f32)> {
    buffer.ask(py, adapter::priority_totals)
}

/// Gives new rows at least this priority, as if a row had had it.
#[pyfunction]
pub fn raise_top_priority(
    py: Python<'_>,
    buffer: &ReplayBuffer,
    #[pyo3(from_py_with = shutdown::extract)] scaled: f64,
) -> PyResult<()> {
    buffer.run(py, 0, |buffer| adapter::raise_top_priority(buffer, scaled as f32))
}

/// Each row's stream, whether it ends an episode, whether it starts one, and its priority.
#[pyfunction]
pub fn tags_of<'py>(
    buffer: &ReplayBuffer,
    ids: &Object<'py>,
) -> PyResult<(Vector<'py>, Vector<'py>, Vector<'py>, Vector<'py>)> {
    let (py, ids) = (ids.py(), vectors::ids(ids, false)?);
    let (shape, ids) = (&ids.shape, &ids.elements[..]);
    let tags = buffer.run(py, size_of_val(ids), |buffer| adapter::tags_of(buffer, ids))?;
    Ok((
        write::<u64>(py, &collect(tags.iter().map(|tag| Ok(tag.stream)))?, shape)?,
        write::<bool>(py, &collect(tags.iter().map(|tag| Ok(tag.ends)))?, shape)?,
        write::<bool>(py, &collect(tags.iter().map(|tag| Ok(tag.starts == Some(true))))?, shape)?,
        write::<f32>(py, &collect(tags.iter().map(|tag| Ok(tag.scaled)))?, shape)?,
    ))
}

/// Adds rows with what `tags_of` returned for them in another buffer.
#[pyfunction]
pub fn extend_tagged<'py>(
    buffer: &ReplayBuffer,
    rows: &Object<'py>,
    streams: &Object<'py>,
    ends: &Object<'py>,
    starts: &Object<'py>,
    scaled: &Object<'py>,
) -> PyResult<Bound<'py, PyRange>> {
    let (streams, scaled) =
        (vectors::streams(streams)?.elements, vectors::priorities(scaled)?.elements);
    let (ends, starts) = (vectors::ends(ends)?.elements, vectors::ends(starts)?.elements);
    if [ends.len(), starts.len(), scaled.len()] != [streams.len(); 3] {
        return Err(PyValueError::new_err("the tags differ in length"));
    }
    let tags = collect(streams.iter().enumerate().map(|(row, &stream)| {
        Ok(Tag { stream, ends: ends[row], starts: Some(starts[row]), scaled: scaled[row] as f32 })
    }))?;
    let (py, value) = (rows.py(), Value::of(rows, &batchwire::Limits::DEFAULT)?);
    let views = value.views()?;
    range(
        py,
        buffer.run(py, value.byte_len(), |buffer| adapter::extend_tagged(buffer, &views, &tags))?,
    )
}

/// The sum of the priorities of the rows that start a whole sequence, or else their number.
#[pyfunction]
pub fn whole_priority_total(
    buffer: &ReplayBuffer,
    length: &Object<'_>,
    across_episodes: bool,
    prioritized: bool,
) -> PyResult<f64> {
    let (py, sequence) = (length.py(), (count("length", length)?, across_episodes));
    buffer
        .run(py, usize::MAX, |buffer| adapter::whole_priority_total(buffer, sequence, prioritized))
}

/// Evicts the rows before `id`.
#[pyfunction]
pub fn evict_before(buffer: &ReplayBuffer, id: &Object<'_>) -> PyResult<()> {
    let (py, id) = (id.py(), count("id", id)?);
    buffer.ask(py, |buffer| adapter::evict_before(buffer, id as u64))
}
