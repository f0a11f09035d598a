//! Lends Python's nested arrays and numbers to Rust.

use batchwire::schema::Segment;
use batchwire::{ArrayView, Limit, Limits, Nested};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyMapping, PyString, PyTuple};

use crate::collect::collect;
use crate::dtype::Elements;
use crate::errors::{OrRaise, in_field, wrong_type};
use crate::memory::Contiguous;
use crate::shutdown;

/// A value of Python's, held so that its [`views`](Self::views) stay good with the GIL released.
pub struct Value<'py> {
    nested: Nested<Leaf<'py>>,
    byte_len: usize,
}

impl<'py> Value<'py> {
    /// Takes `value` apart. Only arrays that are not contiguous, or are byte-swapped, are copied.
    pub fn of(value: &Bound<'py, PyAny>, limits: &Limits) -> PyResult<Self> {
        shutdown::guard_thread();
        let mut walk = Walk { limits, leaves: 0, byte_len: 0 };
        Ok(Self { nested: walk.visit(value, &[])?, byte_len: walk.byte_len })
    }

    /// The bytes of its arrays.
    pub fn byte_len(&self) -> usize {
        self.byte_len
    }

    /// The same dicts and tuples, for the library.
    pub fn views(&self) -> PyResult<Nested<ArrayView<'_>>> {
        views(&self.nested).or_raise()
    }
}

fn views<'a>(nested: &'a Nested<Leaf<'_>>) -> batchwire::Result<Nested<ArrayView<'a>>> {
    Ok(match nested {
        Nested::Leaf(leaf) => Nested::Leaf(leaf.view()?),
        Nested::Dict(items) => {
            let named = |(key, child): &'a (String, _)| views(child).map(|it| (key.clone(), it));
            Nested::Dict(items.iter().map(named).collect::<Result<_, _>>()?)
        }
        Nested::Tuple(items) => Nested::Tuple(items.iter().map(views).collect::<Result<_, _>>()?),
        _ => Nested::None,
    })
}

struct Walk<'l> {
    limits: &'l Limits,
    leaves: u64,
    byte_len: usize,
}

type Items<'py> = Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)>;

impl Walk<'_> {
    /// The items of `value`, if it is a dict or any other `Mapping`.
    fn items<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Option<Items<'py>>> {
        let check =
            |len: usize| self.limits.check(Limit::Fields, self.leaves + len as u64).or_raise();
        if let Ok(dict) = value.cast::<PyDict>() {
            return check(dict.len()).and_then(|()| items_of(dict)).map(Some);
        }
        // Asking the abstract class is slow.
        let is_leaf = value.is_exact_instance_of::<PyUntypedArray>()
            || value.is_instance_of::<PyFloat>()
            || value.is_instance_of::<PyInt>();
        if is_leaf || !value.is_instance(mapping(value.py())?)? {
            return Ok(None);
        }
        // Its `len` is of no use: a `TensorDict`'s counts rows.
        let items = value.call_method0("items")?.try_iter()?.enumerate();
        collect(items.map(|(before, item)| check(before + 1).and(item)?.extract())).map(Some)
    }

    fn visit<'py>(
        &mut self,
        value: &Bound<'py, PyAny>,
        path: &[Segment<'_>],
    ) -> PyResult<Nested<Leaf<'py>>> {
        let here = |error| in_field(value.py(), path, error);
        // Both limits are checked on the way, since a value can hold itself, and more than once.
        self.limits.check(Limit::Depth, path.len() as u64).or_raise().map_err(here)?;
        let before = self.leaves;
        let nested = if let Some(found) = self.items(value).map_err(here)? {
            let mut items = Vec::with_capacity(found.len());
            for (key, child) in found {
                let key = text_key(&key).map_err(here)?;
                self.limits.check(Limit::SchemaBytes, key.len() as u64).or_raise().map_err(here)?;
                let child = self.visit(&child, &[path, &[Segment::Key(key)]].concat())?;
                items.push((key.to_owned(), child));
            }
            Nested::Dict(items)
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            let visit =
                |(index, child)| self.visit(&child, &[path, &[Segment::Index(index)]].concat());
            Nested::Tuple(tuple.iter().enumerate().map(visit).collect::<PyResult<_>>()?)
        } else if value.is_none() {
            Nested::None
        } else {
            let leaf = Leaf::of(value).map_err(here)?;
            if let Leaf::Array(memory, _) = &leaf {
                self.limits
                    .check(Limit::Rank, memory.array().ndim() as u64)
                    .or_raise()
                    .map_err(here)?;
                self.byte_len = self.byte_len.saturating_add(memory.bytes().len());
            }
            Nested::Leaf(leaf)
        };
        self.leaves = self.leaves.max(before + 1);
        self.limits.check(Limit::Fields, self.leaves).or_raise().map_err(here)?;
        Ok(nested)
    }
}

/// The items as they are now, since converting one may run code that changes the dict.
pub fn items_of<'py>(dict: &Bound<'py, PyDict>) -> PyResult<Items<'py>> {
    shutdown::guard_thread();
    match dict.is_exact_instance_of::<PyDict>() {
        true => {
            let mut items = Vec::new();
            let refused = |_| PyMemoryError::new_err(());
            items.try_reserve_exact(dict.len()).map_err(refused)?;
            items.extend(dict);
            Ok(items)
        }
        // An `OrderedDict` keeps an order of its own.
        false => collect(dict.cast::<PyMapping>()?.items()?.iter().map(|item| item.extract())),
    }
}

pub fn text_key<'a>(key: &'a Bound<'_, PyAny>) -> PyResult<&'a str> {
    let text = key.cast::<PyString>().map_err(|_| wrong_type("str keys", key))?;
    text.to_str().map_err(|_| PyValueError::new_err(format!("the key {key:?} is not Unicode")))
}

/// An array, or a plain number.
pub enum Leaf<'py> {
    Array(Contiguous<'py>, Elements),
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl<'py> Leaf<'py> {
    pub fn of(value: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(flag) = value.cast::<PyBool>() {
            return Ok(Self::Bool(flag.is_true()));
        }
        if value.is_instance_of::<PyInt>() {
            let integer = value.extract().map(Self::Signed);
            return (integer.or_else(|_| value.extract().map(Self::Unsigned)))
                .map_err(|_| PyValueError::new_err("the int does not fit in 64 bits"));
        }
        // Not its subclasses, since `numpy.float64` is one.
        if let Ok(float) = value.cast_exact::<PyFloat>() {
            return Ok(Self::Float(float.value()));
        }
        let (array, elements) = as_array(value, false)?;
        let memory = match in_place(&array) {
            Some(memory) => memory,
            None => {
                let copy = helpers(value.py())?.call_method1("contiguous", (array,))?;
                in_place(copy.cast()?).ok_or_else(|| wrong_type("a plain array", &copy))?
            }
        };
        Ok(Self::Array(memory, elements))
    }

    /// `array`, if the library can use it as it is.
    pub fn in_place(array: &Bound<'py, PyUntypedArray>) -> Option<Self> {
        Some(Self::Array(in_place(array)?, Elements::of_numpy(&array.dtype()).ok()?))
    }

    pub fn view(&self) -> batchwire::Result<ArrayView<'_>> {
        Ok(match self {
            Self::Array(memory, Elements { dtype, time }) => {
                let view = ArrayView::from_bytes(*dtype, memory.array().shape(), memory.bytes())?;
                time.map_or(Ok(view), |time| view.with_time(time))?
            }
            Self::Bool(flag) => ArrayView::number(flag),
            Self::Signed(integer) => ArrayView::number(integer),
            Self::Unsigned(integer) => ArrayView::number(integer),
            Self::Float(float) => ArrayView::number(float),
        })
    }
}

/// The memory of `array`, if the library can use it as it is.
pub fn in_place<'py>(array: &Bound<'py, PyUntypedArray>) -> Option<Contiguous<'py>> {
    Contiguous::of(array).filter(|_| array.dtype().is_native_byteorder() != Some(false))
}

/// An array that shares the memory of `value`, which may be a tensor.
pub fn as_array<'py>(
    value: &Bound<'py, PyAny>,
    to_write: bool,
) -> PyResult<(Bound<'py, PyUntypedArray>, Elements)> {
    let (array, is_bf16): (Bound<'py, PyUntypedArray>, bool) = match value.cast_exact() {
        Ok(array) => (array.clone(), false),
        Err(_) => helpers(value.py())?.call_method1("as_array", (value, to_write))?.extract()?,
    };
    let elements = if is_bf16 { Elements::BF16 } else { Elements::of_numpy(&array.dtype())? };
    Ok((array, elements))
}

fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("batchwire._arrays").map(Bound::unbind))?.bind(py))
}

pub fn mapping(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    CLASS.import(py, "collections.abc", "Mapping")
}

/// Loads NumPy's API, and the package's own module for what is not a plain array.
pub fn prepare(py: Python<'_>) -> PyResult<()> {
    helpers(py)?;
    mapping(py)?;
    numpy::npyffi::is_numpy_2(py);
    Ok(())
}

/// An array, a tensor, or whatever else NumPy takes for an array.
pub fn to_numpy<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = value.py();
    if let Ok(array) = value.cast_exact::<PyUntypedArray>() {
        return Ok(array.clone());
    } else if !value.hasattr("__dlpack__")? {
        return Ok(py.import("numpy")?.call_method1("asarray", (value,))?.cast_into()?);
    }
    match as_array(value, false)? {
        // These are the upper bits of an `f32`.
        (bits, Elements::BF16) => {
            let wide = bits.call_method1("view", ("u2",))?.call_method1("astype", ("u4",))?;
            wide.call_method1("__ilshift__", (16,))?;
            Ok(wide.call_method1("view", ("f4",))?.cast_into()?)
        }
        (array, _) => Ok(array),
    }
}
