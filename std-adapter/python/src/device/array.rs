//! `DeviceArray`, and bringing any library's device array to the host.

#![allow(unsafe_code, reason = "DLPack passes raw addresses and streams")]

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use batchwire::align::Alignment;
use batchwire::{DType, ErrorKind};
use batchwire_cuda::{DeviceTensor, adapter};
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};

use super::dlpack::{CUDA, Tensor};
use super::{Device, Unforked, helpers, refuse_after_fork};
use crate::dtype::Elements;
use crate::errors::{OrRaise, Raise};
use crate::memory::{self, Contiguous};
use crate::{gil, shutdown};

type Object<'py> = Bound<'py, PyAny>;

/// DLPack's device for the CPU's memory.
const CPU: (i32, u32) = (1, 0);

/// An array in a GPU's memory. Pass it to `from_dlpack` in JAX, CuPy or PyTorch to use it without a
/// copy.
///
/// `numpy.asarray` waits for it, and copies it to the host.
#[pyclass(frozen, module = "batchwire")]
pub struct DeviceArray {
    pub(super) tensor: Unforked<DeviceTensor>,
    pub(super) device: &'static Device,
    /// Whether JAX has taken it, after which it must not change.
    pub(super) is_immutable: AtomicBool,
}

#[pymethods]
impl DeviceArray {
    /// Its dimensions.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.tensor.shape())
    }

    /// NumPy's dtype for its elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        shutdown::guard_thread();
        Elements { dtype: self.tensor.dtype(), time: None }.to_numpy(py)
    }

    /// Its device, such as "cuda:0".
    #[getter(device)]
    fn device_name(&self) -> String {
        format!("cuda:{}", self.device.gpu.ordinal())
    }

    fn __dlpack_device__(&self) -> (i32, u32) {
        (CUDA, self.device.gpu.ordinal())
    }

    /// The consumer's `stream` waits for the array, and the memory is not reused until that stream
    /// has passed the point at which the consumer let go of it.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        this: &Bound<'py, Self>,
        #[pyo3(from_py_with = shutdown::extract)] stream: Option<isize>,
        max_version: Option<&Object<'py>>,
        #[pyo3(from_py_with = shutdown::extract)] dl_device: Option<(i32, u32)>,
        copy: Option<bool>,
    ) -> PyResult<Object<'py>> {
        let (py, Self { tensor, device, is_immutable }, _) = (this.py(), this.get(), max_version);
        let ordinal = device.gpu.ordinal();
        refuse_after_fork()?;
        if dl_device == Some(CPU) && copy != Some(false) {
            return Self::__array__(this, None, None)?.call_method0("__dlpack__");
        } else if dl_device.is_some_and(|asked| asked != (CUDA, ordinal)) {
            return Err(PyBufferError::new_err(format!("the array is on cuda:{ordinal}")));
        }
        let handle = stream.unwrap_or(1);
        let consumer = match handle {
            // The consumer asks for no ordering, and has no other way to know when a copy is done.
            -1 if copy != Some(true) => None,
            // SAFETY: by DLPack it is the consumer's stream. The manual asks that it outlive the
            // consumer's array, and `owner` sees to that for the library whose streams may not.
            0.. => Some(unsafe { device.stream_of(handle as usize) }?),
            other => return Err(PyValueError::new_err(format!("the stream cannot be {other}"))),
        };
        let tensor = match &consumer {
            Some(consumer) if copy == Some(true) => {
                gil::run(py, usize::MAX, || tensor.copy(consumer))?
            }
            Some(consumer) => adapter::wait_for(consumer, tensor)
                .map(|()| DeviceTensor::clone(tensor))
                .or_raise()?,
            None => DeviceTensor::clone(tensor),
        };
        let (mut owner, mut is_jax) = (None::<Py<PyAny>>, false);
        if handle > 2 {
            let arguments = (ordinal, handle, Self::new(tensor.clone(), device));
            (owner, is_jax) = helpers(py)?.call_method1("export_owner", arguments)?.extract()?;
        }
        is_immutable.fetch_or(is_jax && copy != Some(true), Relaxed);
        Tensor::row_major(
            tensor.array().address(),
            ordinal,
            tensor.dtype(),
            tensor.shape().to_vec(),
        )
        .into_capsule(py, Unforked::new((tensor, consumer, owner)))
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        dtype: Option<&Object<'py>>,
        copy: Option<bool>,
    ) -> PyResult<Object<'py>> {
        if copy == Some(false) {
            return Err(PyValueError::new_err("a device's array reaches the host only as a copy"));
        }
        let array = download(this)?.0.call_method1("view", (this.get().dtype(this.py())?,))?;
        dtype.map_or(Ok(array.clone()), |dtype| array.call_method1("astype", (dtype,)))
    }

    fn __len__(&self) -> PyResult<usize> {
        self.tensor
            .shape()
            .first()
            .copied()
            .ok_or_else(|| PyTypeError::new_err("len() of a 0-d array"))
    }

    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}

impl DeviceArray {
    pub(super) fn new(tensor: DeviceTensor, device: &'static Device) -> Self {
        Self { tensor: Unforked::new(tensor), device, is_immutable: AtomicBool::new(false) }
    }

    pub fn first_row(&self) -> Option<Self> {
        adapter::first_row(&self.tensor).map(|row| Self::new(row, self.device))
    }
}

impl fmt::Debug for DeviceArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dtype, shape) = (self.tensor.dtype(), self.tensor.shape());
        write!(f, "<DeviceArray of {dtype}{shape:?} on {}>", self.device_name())
    }
}

/// A copy on the host of an array that offers DLPack from a CUDA device, once its library's work so
/// far is done, and whether its int16s are really bfloat16s.
#[pyfunction]
pub fn download<'py>(array: &Object<'py>) -> PyResult<(Object<'py>, bool)> {
    shutdown::guard_thread();
    let (py, (_, ordinal)) =
        (array.py(), array.call_method0("__dlpack_device__")?.extract::<(i32, u32)>()?);
    let stream = &Device::open(py, ordinal)?.stream;
    let options = [("stream", stream.as_raw().addr())].into_py_dict(py)?;
    let capsule = array.call_method("__dlpack__", (), Some(&options))?;
    let Tensor { address, dtype, shape, strides, .. } = Tensor::of(&capsule)?;

    // From its lowest byte to its highest, since a view may skip elements or run backwards.
    let size = dtype.size() as i128;
    // CuPy divides a negative stride by the size as an unsigned number. Wrapping undoes that.
    let in_bytes = |&stride: &i64| i128::from(stride.wrapping_mul(size as i64));
    let strides: Vec<i128> = strides.iter().map(in_bytes).collect();
    let reaches =
        shape.iter().zip(&strides).map(|(&dim, stride)| stride.saturating_mul(dim as i128 - 1));
    let (before, len) = match shape.contains(&0) {
        true => (0, 0),
        false => reaches.fold((0, size), |(before, len), reach| {
            (
                reach.min(0).saturating_abs().saturating_add(before),
                len.saturating_add(reach.saturating_abs()),
            )
        }),
    };
    let len = usize::try_from(len).map_err(|_| ErrorKind::Overflow.raise())?;
    let mut block = Contiguous::empty(numpy::dtype::<u8>(py), &[len], Alignment::DEFAULT)?;
    let (bytes, start) = (memory::new_bytes_mut(&mut block)?, address.wrapping_sub(before as u64));
    if len > 0 {
        // SAFETY: the capsule keeps these bytes, and their library has ordered the stream after its writes.
        let copy = || unsafe {
            adapter::download(stream, (start, len), |arrived| _ = bytes.copy_from(arrived))
        };
        gil::run(py, usize::MAX, copy)?;
    }
    let is_bf16 = dtype == DType::BF16;
    let descr =
        Elements { dtype: if is_bf16 { DType::I16 } else { dtype }, time: None }.to_numpy(py)?;
    let strides = (len > 0).then_some(strides);
    let view = py
        .import("numpy")?
        .call_method1("ndarray", (shape, descr, block.array(), before, strides))?;
    Ok((view, is_bf16))
}
