//! Packets as text, and RLlib's own payloads. The package's `rllib` module has the public names.

use batchwire::Limit;
use batchwire::adapter::Tree;
use batchwire::rllib::{self, PayloadError};
use batchwire::{adapter, text};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};

use crate::aligned::copy_of;
use crate::buffers::as_bytes;
use crate::destination::Destination;
use crate::errors::{DamageError, OrRaise, Raise, wrong_type};
use crate::packets::{unpack_input, with_packet};
use crate::settings::{self, Limits};
use crate::{gil, shutdown, spare, value::Leaf};

/// Roughly the highest compression ratio, used to estimate the work of reading a payload.
const EXPANSION: usize = 200;

impl Raise for PayloadError {
    fn raise(self) -> PyErr {
        match self {
            Self::Data(error) => error.raise(),
            Self::Unsupported(what) => PyTypeError::new_err(format!(
                "a payload must hold numeric arrays and numbers, in dicts, tuples and lists, but this has {what}"
            )),
            other => PyTypeError::new_err(other.to_string()),
        }
    }
}

/// Our packet, in base64.
#[pyfunction]
pub fn pack_text<'py>(
    value: &Bound<'py, PyAny>,
    limits: Option<&Limits>,
) -> PyResult<Bound<'py, PyString>> {
    let py = value.py();
    with_packet(value, settings::Packing::default(), settings::limits(limits), |packet| {
        PyString::from_bytes(py, gil::run(py, packet.len(), || text::encode(packet))?.as_bytes())
    })
}

/// RLlib's own form of one array.
#[pyfunction]
pub fn pack_payload<'py>(
    array: &Bound<'py, PyAny>,
    limits: Option<&Limits>,
) -> PyResult<Bound<'py, PyString>> {
    shutdown::guard_thread();
    if !array.hasattr("shape")? && !array.hasattr("__dlpack__")? {
        return Err(wrong_type("one array for RLlib's form", array));
    }
    let (py, leaf) = (array.py(), Leaf::of(array)?);
    let view = leaf.view().or_raise()?;
    let limits = settings::limits(limits);
    limits.check(Limit::Rank, view.shape().len() as u64).or_raise()?;
    limits.check(Limit::DecodedBytes, view.bytes().len() as u64).or_raise()?;
    if view.time().is_some() {
        return Err(PyTypeError::new_err("times cannot be packed in RLlib's form"));
    }
    PyString::from_bytes(py, gil::run(py, view.bytes().len(), || rllib::pack(view))?.as_bytes())
}

/// The value in a packet, a packet in base64, or a payload of RLlib's.
#[pyfunction]
pub fn unpack_any<'py>(
    data: &Bound<'py, PyAny>,
    limits: Option<&Limits>,
) -> PyResult<Bound<'py, PyAny>> {
    shutdown::guard_thread();
    let (py, limits) = (data.py(), settings::limits(limits));
    let held;
    let bytes = match data.cast::<PyString>() {
        Ok(text) => {
            text.to_str().map_err(|_| DamageError::new_err("the text is not base64"))?.as_bytes()
        }
        Err(_) => {
            held = as_bytes(data).map_err(|_| wrong_type("str or bytes", data))?;
            held.as_bytes()
        }
    };
    if adapter::is_packet(bytes) {
        unpack_input(py, bytes.into(), limits, Destination::default())
    } else if text::is_packet(bytes) {
        let packet = gil::run(py, bytes.len(), || text::decode(bytes))?;
        unpack_input(py, (&packet).into(), limits, Destination::default())
    } else {
        let work = bytes.len().saturating_mul(EXPANSION);
        to_python(py, &gil::run(py, work, || adapter::unpack_tree(bytes, &limits))?, true)
    }
}

/// The arrays and numbers that a plain pickle describes. Nothing in it is imported or called.
#[pyfunction]
pub fn unpack_pickle<'py>(
    data: &Bound<'py, PyAny>,
    limits: Option<&Limits>,
) -> PyResult<Bound<'py, PyAny>> {
    shutdown::guard_thread();
    let (py, held, limits) = (data.py(), as_bytes(data)?, settings::limits(limits));
    let pickle = held.as_bytes();
    to_python(py, &gil::run(py, pickle.len(), || adapter::unpack_pickle(pickle, &limits))?, true)
}

/// A lone NumPy scalar is a 0-d array, as it is in a packet.
fn to_python<'py>(py: Python<'py>, tree: &Tree, is_root: bool) -> PyResult<Bound<'py, PyAny>> {
    let list_of = |items: &[Tree]| {
        let list = py.get_type::<PyList>().call0()?.cast_into::<PyList>()?;
        items.iter().try_for_each(|item| list.append(to_python(py, item, false)?)).map(|()| list)
    };
    match tree {
        Tree::None => Ok(py.None().into_bound(py)),
        Tree::Bool(flag) => flag.into_bound_py_any(py),
        Tree::Int(number) => spare::int(py, *number),
        Tree::Float(number) => spare::float(py, *number),
        Tree::Scalar(array) if !is_root => copy_of(py, array.view())?.get_item(()),
        Tree::Array(array) | Tree::Scalar(array) => copy_of(py, array.view()),
        Tree::Tuple(items) => py.get_type::<PyTuple>().call1((list_of(items)?,)),
        Tree::List(items) => list_of(items).map(Bound::into_any),
        Tree::Dict(items) => {
            let dict = py.get_type::<PyDict>().call0()?;
            for (key, item) in items {
                dict.set_item(
                    PyString::from_bytes(py, key.as_bytes())?,
                    to_python(py, item, false)?,
                )?;
            }
            Ok(dict)
        }
    }
}

/// Whether `data` is str or bytes, and starts as something that `unpack_any` reads.
#[pyfunction]
pub fn is_compressed(data: &Bound<'_, PyAny>) -> bool {
    match (data.cast::<PyString>(), data.cast::<PyBytes>()) {
        (Ok(text), _) => text.to_str().is_ok_and(rllib::is_compressed),
        (_, Ok(bytes)) => is_packet(bytes) || rllib::is_compressed(bytes.as_bytes()),
        _ => false,
    }
}

/// Whether `data` is bytes that start as a packet does.
#[pyfunction]
pub fn is_packet(data: &Bound<'_, PyAny>) -> bool {
    data.cast::<PyBytes>().is_ok_and(|bytes| adapter::is_packet(bytes.as_bytes()))
}
