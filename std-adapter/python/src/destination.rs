//! Where a batch goes, by `out=` and `device=`.

use std::sync::Mutex;

use batchwire::schema::Schema;
use batchwire::{Batch, Limit, Limits};
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::device::{self, DeviceOutputs, locked};
use crate::errors::OrRaise;
use crate::memory::Recycled;
use crate::outputs::Outputs;
use crate::value::Value;
use crate::{packets, shutdown};

type Object<'py> = Bound<'py, PyAny>;

/// The arrays of `out`, or new ones: NumPy's by default.
#[derive(Clone, Copy, Default)]
pub struct Destination<'a, 'py> {
    out: Option<&'a Object<'py>>,
    /// A CUDA device.
    ordinal: Option<u32>,
    /// Whether new arrays are torch's.
    is_torch: bool,
    /// For each field, memory that new NumPy arrays may have.
    recycled: Option<&'a Mutex<Vec<Recycled>>>,
}

/// The arrays of one batch.
pub enum Arrays<'py> {
    Host(Outputs<'py>),
    Device(DeviceOutputs<'py>),
}

impl<'a, 'py> Destination<'a, 'py> {
    pub fn of(out: Option<&'a Object<'py>>, device: Option<&Object<'py>>) -> PyResult<Self> {
        let Some(any) = device.or(out.filter(|out| !starts_with_numpy(out))) else {
            return Ok(Self { out, ..Self::default() });
        };
        shutdown::guard_thread();
        let found = device::helpers(any.py())?.call_method1("destination", (out, device))?;
        found.extract().map(|(ordinal, is_torch)| Self { out, ordinal, is_torch, recycled: None })
    }

    /// For one of a series of batches, which are made one at a time.
    pub fn recycling(self, recycled: &'a Mutex<Vec<Recycled>>) -> Self {
        Self { recycled: Some(recycled), ..self }
    }

    /// Arrays for the fields of `schema`, with these `rows` each.
    pub fn arrays(
        self,
        py: Python<'py>,
        schema: Schema<'_>,
        rows: impl IntoIterator<Item = usize>,
    ) -> PyResult<Arrays<'py>> {
        match self {
            Self { out, ordinal: Some(ordinal), is_torch, .. } => {
                DeviceOutputs::new(py, (schema, rows), out, (ordinal, is_torch)).map(Arrays::Device)
            }
            Self { out: None, is_torch: true, .. } => {
                let (tensors, whole) = device::torch_empty(py, schema, rows, None)?;
                Outputs::of_new_tensors(&tensors, whole).map(Arrays::Host)
            }
            Self { out: None, recycled: Some(recycled), .. } => {
                let mut recycled = locked(recycled);
                recycled.resize_with(schema.field_count(), Recycled::default);
                Outputs::recycling(py, schema, rows, &mut recycled).map(Arrays::Host)
            }
            Self { out, .. } => Outputs::new(py, schema, rows, out).map(Arrays::Host),
        }
    }

    /// NumPy arrays that go with a batch, such as its weights, as new arrays of the batch's kind.
    pub fn beside<const N: usize>(
        self,
        arrays: [Bound<'py, PyUntypedArray>; N],
    ) -> PyResult<[Object<'py>; N]> {
        let (Some(first), true) = (arrays.first(), self.ordinal.is_some() || self.is_torch) else {
            return Ok(arrays.map(Bound::into_any));
        };
        let (py, limits) = (first.py(), Limits::DEFAULT.with(Limit::Rank, usize::MAX));
        let value = Value::of(PyTuple::new(py, &arrays)?.as_any(), &limits)?;
        let mut batch = Batch::new();
        batch.copy_from(&value.views()?).or_raise()?;
        packets::unpack_input(py, (&batch).into(), limits, Self { out: None, ..self })?.extract()
    }

    pub fn has_out(self) -> bool {
        self.out.is_some()
    }
}

/// Spares the usual `out` a call into Python.
fn starts_with_numpy(out: &Object<'_>) -> bool {
    let first = out.cast_exact::<PyDict>().ok().and_then(|dict| dict.iter().next());
    first.as_ref().map_or(out, |(_, value)| value).is_exact_instance_of::<PyUntypedArray>()
}
