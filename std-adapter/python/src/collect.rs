//! Lists whose length the caller decides, for which running out of memory must not abort.

use batchwire::adapter::reserve;
use pyo3::prelude::*;

use crate::errors::OrRaise;

/// As `Iterator::collect`, but it raises `MemoryError` if it must.
pub fn collect<T>(items: impl Iterator<Item = PyResult<T>>) -> PyResult<Vec<T>> {
    let mut all = Vec::new();
    for item in items {
        reserve(&mut all, 1).or_raise()?;
        all.push(item?);
    }
    Ok(all)
}
