//! Ids, priorities and weights, to and from NumPy's vectors.

use batchwire::align::Alignment;
use batchwire::{Element, ErrorKind};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::memory::{self, Contiguous};
use crate::shutdown;
use crate::value::Leaf;

/// A copy of the argument called `name`, as `T`s. Its dtype must be of one of NumPy's `kinds`.
fn read<T: Element + numpy::Element>(
    name: &str,
    value: &Bound<'_, PyAny>,
    kinds: &[u8],
) -> PyResult<Vec<T>> {
    shutdown::guard_thread();
    let py = value.py();
    let array = py.import("numpy")?.call_method1("asarray", (value,))?;
    let array = array.cast::<PyUntypedArray>()?;
    // An empty list becomes floats.
    if !array.is_empty() && !kinds.contains(&array.dtype().kind()) {
        return Err(PyTypeError::new_err(format!("{name}: the dtype cannot be {}", array.dtype())));
    }
    if array.ndim() != 1 {
        let shape = array.shape();
        return Err(PyValueError::new_err(format!("{name}: the shape is {shape:?}, not a vector")));
    }
    let leaf = Leaf::of(&array.call_method1("astype", (numpy::dtype::<T>(py),))?)?;
    let elements = leaf.view().and_then(|view| view.as_slice::<T>()).or_raise()?;
    let mut copy = Vec::new();
    let refused = |_| ErrorKind::OutOfMemory(size_of_val(elements));
    copy.try_reserve_exact(elements.len()).map_err(refused).or_raise()?;
    copy.extend_from_slice(elements);
    Ok(copy)
}

pub fn ids(value: &Bound<'_, PyAny>) -> PyResult<Vec<u64>> {
    let ids: Vec<u64> = read("ids", value, b"iu")?;
    match ids.iter().find(|id| id.cast_signed() < 0) {
        Some(id) => Err(PyIndexError::new_err(format!("no row has the id {}", id.cast_signed()))),
        None => Ok(ids),
    }
}

pub fn priorities(value: &Bound<'_, PyAny>) -> PyResult<Vec<f64>> {
    read("priorities", value, b"iuf")
}

/// A new aligned vector of `T`s with the bits of `elements`, which are of the same size.
pub fn write<'py, T: numpy::Element>(
    py: Python<'py>,
    elements: &[impl Element],
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let shape = [elements.len()];
    let mut array = Contiguous::empty(numpy::dtype::<T>(py), &shape, Alignment::DEFAULT)?;
    let bytes = batchwire::ArrayView::vector(elements).bytes();
    memory::new_bytes_mut(&mut array)?.copy_from(bytes);
    Ok(array.array().clone())
}
