//! Bytes to and from Python, in forms that cannot change while the GIL is released.

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView, PyString};

use crate::collect::collect;
use crate::errors::{with_place, wrong_type};
use crate::memory::Contiguous;

/// An array with a packet's bytes, which nothing will change, such as one in Ray's object store.
/// `unpack` and `unpack_concat` read it in place.
#[pyclass(frozen, module = "batchwire._native")]
#[derive(Debug)]
pub struct Sealed(Py<PyUntypedArray>);

#[pymethods]
impl Sealed {
    #[new]
    fn new(array: Py<PyUntypedArray>) -> Self {
        Self(array)
    }
}

/// The bytes of a packet.
pub enum Packet<'py> {
    Bytes(Bound<'py, PyBytes>),
    Sealed(Contiguous<'py>),
}

impl<'py> Packet<'py> {
    pub fn of(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        let Ok(sealed) = object.cast_exact::<Sealed>() else {
            return as_bytes(object).map(Self::Bytes);
        };
        let array = sealed.get().0.bind(object.py());
        // A writable array could be the call's `out` too.
        match Contiguous::of(array).filter(|array| !array.is_writable()) {
            Some(array) => Ok(Self::Sealed(array)),
            None => as_bytes(array).map(Self::Bytes),
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes.as_bytes(),
            Self::Sealed(array) => array.bytes(),
        }
    }
}

/// Unlike `PyBytes::new`, this raises `MemoryError` if it must.
pub fn to_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, bytes.len(), |place| {
        place.copy_from_slice(bytes);
        Ok(())
    })
}

/// `object` as `bytes`. Any other buffer is copied, since it could change while it is read.
pub fn as_bytes<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    if let Ok(bytes) = object.cast::<PyBytes>() {
        return Ok(bytes.clone());
    }
    let buffer = PyMemoryView::from(object).map_err(|_| wrong_type("bytes", object))?;
    Ok(buffer.call_method0("tobytes")?.cast_into()?)
}

/// Applies `read` to each of several buffers.
pub fn each<'py, T>(
    objects: &Bound<'py, PyAny>,
    read: impl Fn(&Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    if objects.is_instance_of::<PyBytes>()
        || objects.is_instance_of::<PyByteArray>()
        || objects.is_instance_of::<PyString>()
    {
        return Err(wrong_type("several bytes objects, such as a list", objects));
    }
    collect(objects.try_iter()?.enumerate().map(|(number, object)| {
        read(&object?)
            .map_err(|error| with_place(objects.py(), format_args!("input {number}"), error))
    }))
}
