//! `aligned_array` and `concat_aligned`.

use batchwire::align::Alignment;
use batchwire::{ArrayView, DType, concat};
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyRange, PyTuple};

use crate::collect::collect;
use crate::dtype::Elements;
use crate::errors::{OrRaise, with_place, wrong_type};
use crate::memory::{self, Contiguous};
use crate::value::Leaf;
use crate::{gil, settings};

/// A new array that starts on a multiple of `align` bytes. Its elements are not set.
///
/// `size` is a count of elements, or a shape.
#[pyfunction]
#[pyo3(signature = (size, dtype, align = 64))]
pub fn aligned_array<'py>(
    size: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    align: isize,
) -> PyResult<Bound<'py, PyAny>> {
    /// NumPy refuses a shape that is this long.
    const TOO_MANY: usize = 65;
    let is_shape = size.is_instance_of::<PyTuple>()
        || size.is_instance_of::<PyList>()
        || size.is_instance_of::<PyRange>()
        || size.is_instance_of::<PyUntypedArray>();
    let shape = match size.try_iter() {
        Ok(dims) if is_shape => {
            collect(dims.take(TOO_MANY).map(|dim| settings::count("size", &dim?)))?
        }
        _ => vec![settings::count("size", size)?],
    };
    let align = usize::try_from(align).map_err(|_| PyValueError::new_err("align is negative"))?;
    // NumPy's converter gives neither a dtype nor an exception for None.
    let descr = match dtype.is_none() {
        true => numpy::dtype::<f64>(size.py()),
        false => PyArrayDescr::new(size.py(), dtype)?,
    };
    let memory = Contiguous::empty(descr, &shape, Alignment::new(align).or_raise()?)?;
    Ok(memory.array().clone().into_any())
}

/// Joins arrays of one dtype into an aligned one, on axis 0, or on axis 1 if `time_major`.
///
/// 0-d arrays are stacked. A single array that is aligned and writable is not copied.
#[pyfunction]
#[pyo3(signature = (items, time_major = false))]
pub fn concat_aligned<'py>(
    items: &Bound<'py, PyAny>,
    time_major: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = items.py();
    let leaves = items.try_iter()?.enumerate().map(|(number, item)| {
        array_of(&item?).map_err(|error| with_place(py, format_args!("input {number}"), error))
    });
    let leaves = collect(leaves)?;
    let views = collect(leaves.iter().map(|leaf| leaf.view().or_raise()))?;
    let (dtype, time) = views.first().map_or((DType::U8, None), |it| (it.dtype(), it.time()));
    let bytes = views.iter().fold(0, |sum: usize, view| sum.saturating_add(view.bytes().len()));

    let descr = Elements { dtype, time }.to_numpy(py)?;
    let mut flat = Contiguous::empty(descr.clone(), &[bytes / dtype.size()], Alignment::DEFAULT)?;
    let storage = memory::new_bytes_mut(&mut flat)?;
    let (axis, lent) = (settings::axis(time_major), storage.as_ptr_range());
    let joined = gil::run(py, bytes, || concat::arrays(&views, axis, Alignment::DEFAULT, storage))?;
    let is_written = joined.bytes().is_empty() || joined.bytes().as_ptr_range() == lent;
    let shape = joined.shape().to_vec();
    let whole = match &leaves[..] {
        _ if is_written => flat.array().clone().into_any(),
        [Leaf::Array(only, _)] if only.is_writable() => {
            only.array().call_method1("view", (descr,))?
        }
        _ => copy_of(py, views[0])?,
    };
    whole.call_method1("reshape", (shape,))
}

/// Refuses what only `pack` takes, which `Leaf::of` would list among the things expected.
fn array_of<'py>(item: &Bound<'py, PyAny>) -> PyResult<Leaf<'py>> {
    let is_nested = item.is_instance_of::<PyDict>()
        || item.is_instance_of::<PyTuple>()
        || item.is_instance_of::<PyList>();
    if is_nested || item.is_none() { Err(wrong_type("an array", item)) } else { Leaf::of(item) }
}

/// A new aligned array with the elements of `view`.
pub fn copy_of<'py>(py: Python<'py>, view: ArrayView<'_>) -> PyResult<Bound<'py, PyAny>> {
    let descr = Elements { dtype: view.dtype(), time: view.time() }.to_numpy(py)?;
    let mut copy = Contiguous::empty(descr, view.shape(), Alignment::DEFAULT)?;
    let place = memory::new_bytes_mut(&mut copy)?;
    gil::run(py, place.len(), || {
        place.copy_from_slice(view.bytes());
        batchwire::Result::<()>::Ok(())
    })?;
    Ok(copy.array().clone().into_any())
}
