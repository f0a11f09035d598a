//! What the package's own modules need to build on a buffer. Priorities here are scaled, that is,
//! raised to the power alpha.

use batchwire::adapter;
use pyo3::prelude::*;

use super::vectors::{self, write};
use super::{Object, ReplayBuffer, Vector};
use crate::collect::collect;
use crate::settings::count;
use crate::shutdown;

/// The sum of the rows' priorities, the least that is not 0, and the one that a new row gets.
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

/// Evicts the rows before `id`.
#[pyfunction]
pub fn evict_before(buffer: &ReplayBuffer, id: &Object<'_>) -> PyResult<()> {
    let (py, id) = (id.py(), count("id", id)?);
    buffer.ask(py, |buffer| adapter::evict_before(buffer, id as u64))
}
