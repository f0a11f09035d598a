//! Finds the device memory that a batch goes to, and the stream that fills it.

#![allow(unsafe_code, reason = "other libraries' addresses and streams are raw")]

use std::sync::atomic::Ordering::Relaxed;

use batchwire::adapter::{Join, match_dtype};
use batchwire::replay::ReplayError;
use batchwire::schema::{Field, Schema};
use batchwire::{ErrorKind, Nested};
use batchwire_cuda::adapter::{self, Decoded, Decoder, Given};
use batchwire_cuda::{DeviceBatch, DeviceOutput, Error, Stream};
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::dlpack::Tensor;
use super::{Device, DeviceArray, helpers};
use crate::dtype::Elements;
use crate::errors::{Raise, with_place};
use crate::outputs::{assemble, check_layout, leaves_of, refuse_shared};

type Object<'py> = Bound<'py, PyAny>;

/// The arrays of a batch on a device, to be filled through [`queue`](Self::queue).
pub struct DeviceOutputs<'py> {
    queue: Queue,
    /// `out`, or new tensors in their dicts and tuples. With none, the decoder finds the memory.
    whole: Option<Object<'py>>,
    /// They keep other libraries' memory.
    _capsules: Vec<Object<'py>>,
}

/// What filling them needs, with the GIL released.
pub struct Queue {
    pub device: &'static Device,
    stream: Stream,
    given: Option<Given>,
    /// Whether a library's stream is unknown, so that only a wait on the host can order its work.
    must_wait: bool,
}

impl<'py> DeviceOutputs<'py> {
    /// Those of `out`; or else new ones, which are torch's if `is_torch`.
    pub fn new(
        py: Python<'py>,
        (schema, rows): (Schema<'_>, impl IntoIterator<Item = usize>),
        out: Option<&Object<'py>>,
        (ordinal, is_torch): (u32, bool),
    ) -> PyResult<Self> {
        let device = Device::open(py, ordinal)?;
        let mut found = Found {
            device,
            fields: Vec::new(),
            ours: Vec::new(),
            capsules: Vec::new(),
            handle: None,
            is_foreign: false,
        };
        let whole = if let Some(out) = out {
            leaves_of(schema, rows, out, |field, rows, array| found.add(field, rows, array))
                .and_then(|_| found.check_apart(py, schema))
                .map_err(|error| with_place(py, "out", error))?;
            Some(out.clone())
        } else if is_torch {
            let rows = Vec::from_iter(rows.into_iter().take(schema.field_count()));
            let (tensors, whole) = torch_empty(py, schema, rows.iter().copied(), Some(ordinal))?;
            for ((field, rows), tensor) in schema.fields().zip(rows).zip(tensors) {
                found
                    .fields
                    .push((tensor.call_method0("data_ptr")?.extract()?, rows * field.row_bytes()));
            }
            found.handle = Some(helpers(py)?.call_method1("torch_stream", (ordinal,))?.extract()?);
            Some(whole)
        } else {
            None
        };
        // SAFETY: it is the current stream of the arrays' library, on this thread, during this call.
        let stream = found
            .handle
            .map_or(Ok(device.stream.clone()), |handle| unsafe { device.stream_of(handle) })?;
        if found.handle.is_some() && adapter::is_in_capture(&stream) {
            return Err(PyRuntimeError::new_err(
                "a batch cannot be made during a graph capture: fill the graph's inputs with out= before each replay",
            ));
        }
        // SAFETY: the fields are on this device and apart. The stream is their library's, or is waited for.
        let given = whole.is_some().then(|| unsafe { Given::new(found.fields, found.ours) });
        let queue =
            Queue { device, stream, given, must_wait: found.is_foreign && found.handle.is_none() };
        Ok(Self { queue, whole, _capsules: found.capsules })
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// `out`, the new tensors, or the arrays of the decoder's `batch`.
    pub fn finish(self, py: Python<'py>, batch: Option<DeviceBatch>) -> PyResult<Object<'py>> {
        let Some(batch) = batch else { return Ok(self.whole.expect("the memory was given")) };
        assemble(py, &batch.into_tensors(), &|tensor| {
            Ok(Bound::new(py, DeviceArray::new(tensor.clone(), self.queue.device))?.into_any())
        })
    }
}

impl Queue {
    pub fn join(&self, join: Join<'_>) -> Result<Option<DeviceBatch>, Error> {
        self.settle(self.device.join(&self.stream, join, self.given.as_ref()))
    }

    /// With `from_files`, it waits if only the device can tell whether their blocks are sound.
    pub fn sample<T>(
        &self,
        decoder: &mut Decoder,
        from_files: bool,
        draw: impl FnOnce(&mut DeviceOutput<'_>) -> Result<T, ReplayError>,
    ) -> Result<(Option<DeviceBatch>, T), Error> {
        match adapter::sample(decoder, &self.stream, self.given.as_ref(), draw) {
            Ok((decoded, drawn)) if from_files => Ok((self.settle(decoded.checked())?, drawn)),
            Ok((decoded, drawn)) => Ok((self.settle(Ok(decoded))?, drawn)),
            Err(error) => Err(self.settle(Err(error)).expect_err("it has failed")),
        }
    }

    /// Work may have been queued even if there is an error.
    fn settle(&self, decoded: Result<Decoded, Error>) -> Result<Option<DeviceBatch>, Error> {
        let waited = if self.must_wait { self.stream.synchronize() } else { Ok(()) };
        decoded.and_then(|decoded| waited.map(|()| decoded.batch))
    }
}

/// The arrays of `out`, as far as they have been gone through.
struct Found<'py> {
    device: &'static Device,
    fields: Vec<(u64, usize)>,
    ours: Vec<batchwire_cuda::DeviceTensor>,
    capsules: Vec<Object<'py>>,
    /// Whether any is another library's, and that library's stream if it names one.
    is_foreign: bool,
    handle: Option<usize>,
}

impl<'py> Found<'py> {
    fn add(&mut self, field: &Field<'_>, rows: usize, array: &Object<'py>) -> PyResult<()> {
        let ordinal = self.device.gpu.ordinal();
        let own = array.cast::<DeviceArray>().ok().map(Bound::get);
        let tensor = match own.filter(|own| own.device.gpu.ordinal() == ordinal) {
            Some(own) if own.is_immutable.load(Relaxed) => {
                return Err(PyTypeError::new_err(
                    "JAX has taken the array, and JAX's arrays are immutable: use device= instead",
                ));
            }
            Some(DeviceArray { tensor, .. }) => {
                self.ours.push((**tensor).clone());
                Tensor::row_major(
                    tensor.array().address(),
                    ordinal,
                    tensor.dtype(),
                    tensor.shape().to_vec(),
                )
            }
            None => self.export(array)?,
        };
        let plain = |dtype| Elements { dtype, time: None };
        check_layout(
            (plain(tensor.dtype), &tensor.shape),
            (plain(field.dtype()), &field.shape(rows)),
        )?;
        if !tensor.is_row_major() || tensor.ordinal != ordinal {
            return Err(PyValueError::new_err(
                "the array must be C-contiguous, on the device that it names",
            ));
        }
        let len = rows.checked_mul(field.row_bytes()).ok_or_else(|| ErrorKind::Overflow.raise())?;
        self.fields.push((tensor.address, len));
        Ok(())
    }

    fn export(&mut self, array: &Object<'py>) -> PyResult<Tensor> {
        let arguments = (array, self.device.gpu.ordinal(), self.device.stream.as_raw().addr());
        let exported = helpers(array.py())?.call_method1("export_to_write", arguments)?;
        let (capsule, handle): (Object<'py>, Option<usize>) = exported.extract()?;
        if self.is_foreign && handle != self.handle {
            return Err(PyValueError::new_err(
                "the array's library has another stream than an earlier array's",
            ));
        }
        (self.is_foreign, self.handle) = (true, handle);
        Tensor::of(&capsule).inspect(|_| self.capsules.push(capsule))
    }

    fn check_apart(&self, py: Python<'_>, schema: Schema<'_>) -> PyResult<()> {
        refuse_shared(py, schema, crate::memory::overlapping(&self.fields, |&span| span))
    }
}

/// A new torch tensor for each field, on a CUDA device or the CPU; and those in their dicts and tuples.
pub fn torch_empty<'py>(
    py: Python<'py>,
    schema: Schema<'_>,
    rows: impl IntoIterator<Item = usize>,
    ordinal: Option<u32>,
) -> PyResult<(Vec<Object<'py>>, Object<'py>)> {
    let describe = |(field, rows): (Field<'_>, usize)| {
        let name = match_dtype!(field.dtype(), {
            Bool => "bool",
            U8 => "uint8",
            U16 => "uint16",
            U32 => "uint32",
            U64 => "uint64",
            I8 => "int8",
            I16 => "int16",
            I32 => "int32",
            I64 => "int64",
            F16 => "float16",
            BF16 => "bfloat16",
            F32 => "float32",
            F64 => "float64",
        });
        Ok((name, PyTuple::new(py, &field.shape(rows)[..])?))
    };
    let fields = schema.fields().zip(rows).map(describe).collect::<PyResult<Vec<_>>>()?;
    let tensors: Vec<Object<'py>> =
        helpers(py)?.call_method1("torch_empty", (ordinal, fields))?.extract()?;
    let whole = assemble(py, &Nested::of_schema(schema, &tensors), &|&tensor| Ok(tensor.clone()))?;
    Ok((tensors, whole))
}
