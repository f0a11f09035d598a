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
use crate::memory::{self, Contiguous};
use crate::value::{as_array, in_place};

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
        let fields = schema.fields().zip(rows);
        let Some(out) = out else {
            let arrays = fields.map(|(field, rows)| {
                let descr = Elements::of_field(&field).to_numpy(py);
                descr
                    .and_then(|it| Contiguous::empty(it, &field.shape(rows), Alignment::DEFAULT))
                    .map_err(|error| at(py, &field, error))
            });
            let leaves = schema.fields().map(|field| field.kind() == FieldKind::Number).enumerate();
            let whole = Whole::New(Nested::of_schema(schema, leaves));
            return Ok(Self { arrays: arrays.collect::<PyResult<_>>()?, whole });
        };
        let mut arrays = Vec::with_capacity(schema.field_count());
        gather(&Nested::of_schema(schema, fields), out, &[], &mut arrays)
            .and_then(|()| check_apart(py, schema, &mut arrays))
            .map_err(|error| with_place(py, "out", error))?;
        Ok(Self { arrays, whole: Whole::Given(out.clone()) })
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
            Whole::New(nested) => assemble(py, &nested, &self.arrays),
            Whole::Given(out) => Ok(out),
        }
    }
}

const SHARED: &str = "the array shares memory with another field's";

fn at(py: Python<'_>, field: &Field<'_>, error: PyErr) -> PyErr {
    in_field(py, &field.path().segments().collect::<Vec<_>>(), error)
}

fn assemble<'py>(
    py: Python<'py>,
    nested: &Nested<(usize, bool)>,
    arrays: &[Contiguous<'py>],
) -> PyResult<Bound<'py, PyAny>> {
    Ok(match nested {
        Nested::Leaf((position, false)) => arrays[*position].array().clone().into_any(),
        Nested::Leaf((position, true)) => arrays[*position].array().call_method0("item")?,
        Nested::Dict(items) => {
            let dict = PyDict::new(py);
            for (key, child) in items {
                dict.set_item(key, assemble(py, child, arrays)?)?;
            }
            dict.into_any()
        }
        Nested::Tuple(items) => {
            let items = items.iter().map(|child| assemble(py, child, arrays));
            PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any()
        }
        _ => py.None().into_bound(py),
    })
}

/// Goes through `out` beside what it should be, and gathers its arrays in the schema's order.
fn gather<'py>(
    expected: &Nested<(Field<'_>, usize)>,
    out: &Bound<'py, PyAny>,
    path: &[Segment<'_>],
    arrays: &mut Vec<Contiguous<'py>>,
) -> PyResult<()> {
    let py = out.py();
    let here = |error| in_field(py, path, error);
    match expected {
        Nested::Leaf((field, rows)) => arrays.push(array_for(field, *rows, out).map_err(here)?),
        Nested::Dict(items) => {
            let dict = out.cast::<PyDict>().map_err(|_| here(wrong_type("a dict", out)))?;
            for (key, child) in items {
                let path = [path, &[Segment::Key(key)]].concat();
                let missing = || in_field(py, &path, PyValueError::new_err("the key is missing"));
                gather(child, &dict.get_item(key)?.ok_or_else(missing)?, &path, arrays)?;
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
                gather(child, &out, &[path, &[Segment::Index(index)]].concat(), arrays)?;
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
    let (expected, shape) = (Elements::of_field(field), field.shape(rows));
    if found != expected {
        let (found, expected) = (found.name(), expected.name());
        return Err(PyTypeError::new_err(format!("the dtype is {found}, expected {expected}")));
    }
    if shape != array.shape() {
        let found = array.shape();
        return Err(PyValueError::new_err(format!("the shape is {found:?}, expected {shape:?}")));
    }
    match in_place(&array) {
        Some(memory) if memory.is_writable() => Ok(memory),
        Some(_) => Err(PyValueError::new_err("the array is read-only")),
        None => Err(PyValueError::new_err("the array must be C-contiguous, in native byte order")),
    }
}

fn check_apart(py: Python<'_>, schema: Schema<'_>, arrays: &mut [Contiguous<'_>]) -> PyResult<()> {
    let shared = memory::bytes_mut(arrays).err().and_then(|position| schema.fields().nth(position));
    shared.map_or(Ok(()), |field| Err(at(py, &field, PyValueError::new_err(SHARED))))
}
