//! Lists whose length the caller decides, for which running out of memory must not abort.

use batchwire::ErrorKind;
use pyo3::prelude::*;

use crate::errors::Raise;

/// As `Iterator::collect`, but it raises `MemoryError` if it must.
pub fn collect<T>(items: impl Iterator<Item = PyResult<T>>) -> PyResult<Vec<T>> {
    let mut all = Vec::new();
    for item in items {
        let bytes = size_of_val(&all[..]).saturating_mul(2);
        all.try_reserve(1).map_err(|_| ErrorKind::OutOfMemory(bytes).raise())?;
        all.push(item?);
    }
    Ok(all)
}
