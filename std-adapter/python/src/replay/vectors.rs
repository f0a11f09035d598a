//! Ids, streams, priorities and the like, to and from NumPy's arrays.

use batchwire::align::Alignment;
use batchwire::replay::NO_ROW;
use batchwire::{Element, ErrorKind};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::errors::{OrRaise, with_place};
use crate::memory::{self, Contiguous};
use crate::shutdown;
use crate::value::{Leaf, to_numpy};

/// A copy of an array.
pub struct Shaped<T> {
    pub elements: Vec<T>,
    pub shape: Vec<usize>,
}

impl<T> Shaped<T> {
    /// The shape with no axes of length 1, so that a column is a vector.
    fn squeezed(&self) -> impl Iterator<Item = usize> {
        self.shape.iter().copied().filter(|&len| len != 1)
    }

    /// Refuses an array that is more than a vector. It is the argument called `name`.
    fn into_vector(self, name: &str) -> PyResult<Self> {
        if self.squeezed().count() <= 1 {
            return Ok(self);
        }
        Err(PyValueError::new_err(format!("{name}: the shape is {:?}, not a vector", self.shape)))
    }
}

/// The argument called `name`, as `T`s. Its dtype must be of one of NumPy's `kinds`.
fn read<T: Element + numpy::Element>(
    name: &str,
    value: &Bound<'_, PyAny>,
    kinds: &[u8],
) -> PyResult<Shaped<T>> {
    shutdown::guard_thread();
    let py = value.py();
    let array = to_numpy(value).map_err(|error| with_place(py, name, error))?;
    // An empty list becomes floats.
    if !array.is_empty() && !kinds.contains(&array.dtype().kind()) {
        return Err(PyTypeError::new_err(format!("{name}: the dtype cannot be {}", array.dtype())));
    }
    let leaf = Leaf::of(&array.call_method1("astype", (numpy::dtype::<T>(py),))?)?;
    let found = leaf.view().and_then(|view| view.as_slice::<T>()).or_raise()?;
    let mut elements = Vec::new();
    let refused = |_| ErrorKind::OutOfMemory(size_of_val(found));
    elements.try_reserve_exact(found.len()).map_err(refused).or_raise()?;
    elements.extend_from_slice(found);
    Ok(Shaped { elements, shape: array.shape().to_vec() })
}

/// Ids in any shape. If it `pads`, the id that pads a short sequence is accepted.
pub fn ids(value: &Bound<'_, PyAny>, pads: bool) -> PyResult<Shaped<u64>> {
    let ids: Shaped<u64> = read("ids", value, b"iu")?;
    match ids.elements.iter().find(|&&id| id.cast_signed() < 0 && !(pads && id == NO_ROW)) {
        Some(id) => Err(PyIndexError::new_err(format!("no row has the id {}", id.cast_signed()))),
        None => Ok(ids),
    }
}

/// A priority for each of `ids`.
pub fn priorities_of(ids: &Shaped<u64>, value: &Bound<'_, PyAny>) -> PyResult<Vec<f64>> {
    let priorities = read("priorities", value, b"iuf")?;
    if ids.squeezed().eq(priorities.squeezed()) {
        return Ok(priorities.elements);
    }
    Err(PyValueError::new_err(format!(
        "priorities: the shape is {:?}, and each id needs one priority: theirs is {:?}",
        priorities.shape, ids.shape
    )))
}

pub fn priorities(value: &Bound<'_, PyAny>) -> PyResult<Shaped<f64>> {
    read("priorities", value, b"iuf")?.into_vector("priorities")
}

/// A vector, or one stream for every row. A negative number stands for its 64 bits.
pub fn streams(value: &Bound<'_, PyAny>) -> PyResult<Shaped<u64>> {
    read("streams", value, b"iu")?.into_vector("streams")
}

pub fn ends(value: &Bound<'_, PyAny>) -> PyResult<Shaped<bool>> {
    read("ends", value, b"biuf")?.into_vector("ends")
}

/// A new aligned array of `T`s with the bits of `elements`, which are of the same size.
pub fn write<'py, T: numpy::Element>(
    py: Python<'py>,
    elements: &[impl Element],
    shape: &[usize],
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let mut array = Contiguous::empty(numpy::dtype::<T>(py), shape, Alignment::DEFAULT)?;
    let bytes = batchwire::ArrayView::vector(elements).bytes();
    memory::new_bytes_mut(&mut array)?.copy_from(bytes);
    Ok(array.array().clone())
}
