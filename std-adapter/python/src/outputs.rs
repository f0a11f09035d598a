//! Lends Rust the memory of a batch's arrays: new ones, or those of `out=`.

use std::mem::MaybeUninit;

use batchwire::Nested;
use batchwire::align::Alignment;
use batchwire::schema::{Field, FieldKind, Schema, Segment};
use numpy::PyUntypedArrayMethods;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::dtype::Elements;
use crate::errors::{in_field, with_place, wrong_type};
use crate::memory::{self, Contiguous, Recycled};
use crate::value::{as_array, in_place, mapping};

/// An array for each field of a batch, to be filled through [`bytes_mut`](Self::bytes_mut).
pub struct Outputs<'py> {
    arrays: Vec<Contiguous<'py>>,
    whole: Whole<'py>,
}

enum Whole<'py> {
    /// Each leaf is a position among the arrays, and whether that stands for a plain number.
    New(Nested<(usize, bool)>),
    Given(Bound<'py, PyAny>),
}

impl<'py> Outputs<'py> {
    /// Arrays for the fields of `schema`, with these `rows` each. They are those of `out`, which
    /// must have exactly the schema's keys, dtypes and shapes; or else new and aligned.
    pub fn new(
        py: Python<'py>,
        schema: Schema<'_>,
        rows: impl IntoIterator<Item = usize>,
        out: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Self> {
        let Some(out) = out else { return Self::recycling(py, schema, rows, &mut []) };
        let apart = |mut arrays: Vec<_>| {
            refuse_shared(py, schema, memory::bytes_mut(&mut arrays).err()).map(|()| arrays)
        };
        let arrays = leaves_of(schema, rows, out, array_for).and_then(apart);
        let arrays = arrays.map_err(|error| with_place(py, "out", error))?;
        Ok(Self { arrays, whole: Whole::Given(out.clone()) })
    }

    /// New arrays, which may have the memory of earlier ones for each field that has a `recycled`.
    pub fn recycling(
        py: Python<'py>,
        schema: Schema<'_>,
        rows: impl IntoIterator<Item = usize>,
        recycled: &mut [Recycled],
    ) -> PyResult<Self> {
        let mut recycled = recycled.iter_mut();
        let arrays = schema.fields().zip(rows).map(|(field, rows)| {
            let (shape, align) = (field.shape(rows), Alignment::DEFAULT);
            let empty = |descr| match recycled.next() {
                Some(recycled) => Contiguous::empty_in(descr, &shape, align, recycled),
                None => Contiguous::empty(descr, &shape, align),
            };
            let descr = Elements::of_field(&field).to_numpy(py);
            descr.and_then(empty).map_err(|error| at(py, &field, error))
        });
        let leaves = schema.fields().map(|field| field.kind() == FieldKind::Number).enumerate();
        let whole = Whole::New(Nested::of_schema(schema, leaves));
        Ok(Self { arrays: arrays.collect::<PyResult<_>>()?, whole })
    }

    /// The memory of new tensors on the CPU, which `whole` holds.
    pub fn of_new_tensors(
        tensors: &[Bound<'py, PyAny>],
        whole: Bound<'py, PyAny>,
    ) -> PyResult<Self> {
        let memory = |tensor| {
            in_place(&as_array(tensor, true)?.0).ok_or_else(|| wrong_type("a plain tensor", tensor))
        };
        Ok(Self {
            arrays: tensors.iter().map(memory).collect::<PyResult<_>>()?,
            whole: Whole::Given(whole),
        })
    }

    /// The bytes of all the arrays.
    pub fn byte_len(&self) -> usize {
        self.arrays.iter().map(Contiguous::byte_len).sum()
    }

    /// The bytes of each field, in the schema's order. Every one must be written.
    pub fn bytes_mut(&mut self) -> PyResult<Vec<&mut [MaybeUninit<u8>]>> {
        memory::bytes_mut(&mut self.arrays).map_err(|_| PyValueError::new_err(SHARED))
    }

    /// `out`, or the new arrays in their dicts and tuples.
    pub fn finish(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self.whole {
            Whole::New(nested) => assemble(py, &nested, &|&(position, is_number)| {
                let array = self.arrays[position].array();
                if is_number { array.call_method0("item") } else { Ok(array.clone().into_any()) }
            }),
            Whole::Given(out) => Ok(out),
        }
    }
}

const SHARED: &str = "the array shares memory with another field's";

fn at(py: Python<'_>, field: &Field<'_>, error: PyErr) -> PyErr {
    in_field(py, &field.path().segments().collect::<Vec<_>>(), error)
}

/// Python's dicts and tuples for `nested`, with the objects that `leaf` makes.
pub fn assemble<'py, T>(
    py: Python<'py>,
    nested: &Nested<T>,
    leaf: &impl Fn(&T) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(match nested {
        Nested::Leaf(value) => leaf(value)?,
        Nested::Dict(items) => {
            let dict = PyDict::new(py);
            for (key, child) in items {
                dict.set_item(key, assemble(py, child, leaf)?)?;
            }
            dict.into_any()
        }
        Nested::Tuple(items) => {
            let items = items.iter().map(|child| assemble(py, child, leaf));
            PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any()
        }
        _ => py.None().into_bound(py),
    })
}

/// What `take` makes of each array of `out`, in the schema's order. `out` must have exactly its keys.
pub fn leaves_of<'py, T>(
    schema: Schema<'_>,
    rows: impl IntoIterator<Item = usize>,
    out: &Bound<'py, PyAny>,
    mut take: impl FnMut(&Field<'_>, usize, &Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    let mut leaves = Vec::with_capacity(schema.field_count());
    let mut push =
        |field: &Field<'_>, rows, array: &_| take(field, rows, array).map(|it| leaves.push(it));
    gather(&Nested::of_schema(schema, schema.fields().zip(rows)), out, &[], &mut push)?;
    Ok(leaves)
}

/// Goes through `out` beside what it should be.
fn gather<'py>(
    expected: &Nested<(Field<'_>, usize)>,
    out: &Bound<'py, PyAny>,
    path: &[Segment<'_>],
    take: &mut impl FnMut(&Field<'_>, usize, &Bound<'py, PyAny>) -> PyResult<()>,
) -> PyResult<()> {
    let py = out.py();
    let here = |error| in_field(py, path, error);
    match expected {
        Nested::Leaf((field, rows)) => take(field, *rows, out).map_err(here)?,
        Nested::Dict(items) => {
            let dict = as_dict(out).map_err(here)?;
            for (key, child) in items {
                let path = [path, &[Segment::Key(key)]].concat();
                let missing = || in_field(py, &path, PyValueError::new_err("the key is missing"));
                gather(child, &dict.get_item(key)?.ok_or_else(missing)?, &path, take)?;
            }
            if dict.len() != items.len() {
                let (found, expected) = (dict.keys(), items.iter().map(|(key, _)| key));
                let expected: Vec<_> = expected.collect();
                let message = format!("the keys are {found}, expected only {expected:?}");
                return Err(here(PyValueError::new_err(message)));
            }
        }
        Nested::Tuple(items) => {
            let tuple = out.cast::<PyTuple>().map_err(|_| here(wrong_type("a tuple", out)))?;
            if tuple.len() != items.len() {
                let (found, expected) = (tuple.len(), items.len());
                let message = format!("the tuple has {found} items, expected {expected}");
                return Err(here(PyValueError::new_err(message)));
            }
            for (index, (child, out)) in items.iter().zip(tuple).enumerate() {
                gather(child, &out, &[path, &[Segment::Index(index)]].concat(), take)?;
            }
        }
        _ if out.is_none() => {}
        _ => return Err(here(wrong_type("None", out))),
    }
    Ok(())
}

fn array_for<'py>(
    field: &Field<'_>,
    rows: usize,
    out: &Bound<'py, PyAny>,
) -> PyResult<Contiguous<'py>> {
    let (array, found) = as_array(out, true)?;
    check_layout((found, array.shape()), (Elements::of_field(field), &field.shape(rows)))?;
    match in_place(&array) {
        Some(memory) if memory.is_writable() => Ok(memory),
        Some(_) => Err(PyValueError::new_err("the array is read-only")),
        None => Err(PyValueError::new_err("the array must be C-contiguous, in native byte order")),
    }
}

/// Refuses an array of `out` unless it has the expected elements and shape.
pub fn check_layout(found: (Elements, &[usize]), expected: (Elements, &[usize])) -> PyResult<()> {
    if found.0 != expected.0 {
        let (found, expected) = (found.0.name(), expected.0.name());
        return Err(PyTypeError::new_err(format!("the dtype is {found}, expected {expected}")));
    }
    let (found, expected) = (found.1, expected.1);
    if found != expected {
        return Err(PyValueError::new_err(format!(
            "the shape is {found:?}, expected {expected:?}"
        )));
    }
    Ok(())
}

/// Refuses the field at `position`, if there is one, for sharing memory.
pub fn refuse_shared(py: Python<'_>, schema: Schema<'_>, position: Option<usize>) -> PyResult<()> {
    let shared = position.and_then(|position| schema.fields().nth(position));
    shared.map_or(Ok(()), |field| Err(at(py, &field, PyValueError::new_err(SHARED))))
}

/// `out`, or a dict of its items if it is any other `Mapping`.
fn as_dict<'py>(out: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    match out.cast::<PyDict>() {
        Ok(dict) => Ok(dict.clone()),
        Err(_) if out.is_instance(mapping(out.py())?)? => {
            PyDict::from_sequence(&out.call_method0("items")?)
        }
        Err(_) => Err(wrong_type("a dict", out)),
    }
}
