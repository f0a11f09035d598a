//! `aligned_array` and `concat_aligned`.

use batchwire::ArrayView;
use batchwire::adapter::Concatenation;
use batchwire::align::Alignment;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyRange, PyTuple};

use crate::collect::collect;
use crate::dtype::Elements;
use crate::errors::{OrRaise, with_place, wrong_type};
use crate::memory::{self, Contiguous};
use crate::value::Leaf;
use crate::{gil, settings, shutdown};

/// Returns a new array that is aligned to `align` bytes. Its elements are not initialised.
///
/// `size` is a count of elements, or a shape.
#[pyfunction]
#[pyo3(signature = (size, dtype, align = 64))]
pub fn aligned_array<'py>(
    size: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    #[pyo3(from_py_with = shutdown::extract)] align: isize,
) -> PyResult<Bound<'py, PyAny>> {
    /// NumPy refuses a shape that is this long.
    const TOO_MANY: usize = 65;
    shutdown::guard_thread();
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
    // NumPy's converter returns neither a dtype nor an exception for None.
    let descr = match dtype.is_none() {
        true => numpy::dtype::<f64>(size.py()),
        false => PyArrayDescr::new(size.py(), dtype)?,
    };
    let memory = Contiguous::empty(descr, &shape, Alignment::new(align).or_raise()?)?;
    Ok(memory.array().clone().into_any())
}

/// Concatenates arrays of one dtype into an aligned array, on axis 0, or on axis 1 if `time_major`.
///
/// 0-d arrays are stacked. A single array that is aligned and writable is not copied.
#[pyfunction]
#[pyo3(signature = (items, time_major = false))]
pub fn concat_aligned<'py>(
    items: &Bound<'py, PyAny>,
    time_major: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    shutdown::guard_thread();
    let py = items.py();
    let leaves = items.try_iter()?.enumerate().map(|(number, item)| {
        array_of(&item?).map_err(|error| with_place(py, format_args!("input {number}"), error))
    });
    let leaves = collect(leaves)?;
    let views = collect(leaves.iter().map(|leaf| leaf.view().or_raise()))?;
    let joined = Concatenation::new(&views, settings::axis(time_major)).or_raise()?;
    let (outline, align) = (joined.outline, Alignment::DEFAULT);
    let descr = Elements { dtype: outline.dtype(), time: outline.time() }.to_numpy(py)?;
    if let [Leaf::Array(only, _)] = &leaves[..]
        && only.is_writable()
        && only.byte_len() > 0
        && align.is_aligned(only.bytes())
    {
        return only
            .array()
            .call_method1("view", (descr,))?
            .call_method1("reshape", (outline.shape(),));
    }
    let mut whole = Contiguous::empty(descr, outline.shape(), align)?;
    let output = memory::new_bytes_mut(&mut whole)?;
    gil::run(py, output.len(), || {
        joined.write(output);
        batchwire::Result::<()>::Ok(())
    })?;
    Ok(whole.array().clone().into_any())
}

/// Refuses non-arrays first, since the error from `Leaf::of` would list types that only `pack`
/// accepts.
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
        place.copy_from(view.bytes());
        batchwire::Result::<()>::Ok(())
    })?;
    Ok(copy.array().clone().into_any())
}
