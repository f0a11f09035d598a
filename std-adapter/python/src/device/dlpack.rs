//! DLPack's capsules, in and out. They are the unversioned kind, which every library accepts and
//! produces.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::slice;

use batchwire::adapter::match_dtype;
use batchwire::{DType, ErrorKind};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::errors::Raise;

/// A consumer renames the capsule when it takes the tensor over.
const NAME: &CStr = c"dltensor";
/// `kDLCUDA` and `kDLCUDAManaged`.
pub const CUDA: i32 = 2;
const CUDA_MANAGED: i32 = 13;

/// `DLManagedTensor`, with its `DLTensor` written out.
#[repr(C)]
struct Managed {
    data: *mut c_void,
    device: [i32; 2],
    rank: i32,
    dtype: DataType,
    shape: *const i64,
    /// In elements. Null means row-major.
    strides: *const i64,
    byte_offset: u64,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl DataType {
    fn of(dtype: DType) -> Self {
        let code = match_dtype!(dtype, {
            I8 | I16 | I32 | I64 => 0,
            U8 | U16 | U32 | U64 => 1,
            F16 | F32 | F64 => 2,
            BF16 => 4,
            Bool => 6,
        });
        Self { code, bits: 8 * dtype.size() as u8, lanes: 1 }
    }
}

/// An array on a CUDA device.
pub struct Tensor {
    pub address: u64,
    pub ordinal: u32,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<i64>,
}

impl Tensor {
    pub fn row_major(address: u64, ordinal: u32, dtype: DType, shape: Vec<usize>) -> Self {
        let stride = |axis: usize| {
            shape[axis + 1..].iter().fold(1i64, |all, &dim| all.saturating_mul(dim.max(1) as i64))
        };
        Self { address, ordinal, dtype, strides: (0..shape.len()).map(stride).collect(), shape }
    }

    pub fn is_row_major(&self) -> bool {
        let usual = Self::row_major(0, 0, self.dtype, self.shape.clone()).strides;
        let agrees = |axis: usize| self.shape[axis] == 1 || self.strides[axis] == usual[axis];
        self.shape.contains(&0) || (0..self.shape.len()).all(agrees)
    }

    /// What `capsule` describes. Its memory lasts as long as the capsule, which is not taken over.
    pub fn of(capsule: &Bound<'_, PyAny>) -> PyResult<Self> {
        // SAFETY: the call checks the object's type and name, and that name promises this struct.
        let managed = unsafe {
            ffi::PyCapsule_GetPointer(capsule.as_ptr(), NAME.as_ptr()).cast::<Managed>().as_ref()
        };
        let managed = managed.ok_or_else(|| PyErr::fetch(capsule.py()))?;
        let ([CUDA | CUDA_MANAGED, ordinal @ 0..=i32::MAX], Ok(rank)) =
            (managed.device, usize::try_from(managed.rank))
        else {
            return Err(PyBufferError::new_err("its capsule is not of a CUDA device"));
        };
        let dtype = DType::ALL.iter().find(|&&dtype| DataType::of(dtype) == managed.dtype);
        let dtype = *dtype.ok_or_else(|| PyTypeError::new_err("its dtype is not supported"))?;
        let numbers = |start: *const i64| match rank {
            0 => &[],
            // SAFETY: the shape, and the strides if there are any, have a number for each axis.
            _ => unsafe { slice::from_raw_parts(start, rank) },
        };
        let shape = numbers(managed.shape).iter().map(|&dim| usize::try_from(dim));
        let shape = shape.collect::<Result<_, _>>().map_err(|_| ErrorKind::Overflow.raise())?;
        let address = (managed.data as u64).wrapping_add(managed.byte_offset);
        let mut tensor = Self::row_major(address, ordinal as u32, dtype, shape);
        if !managed.strides.is_null() {
            tensor.strides = numbers(managed.strides).to_vec();
        }
        Ok(tensor)
    }

    /// A capsule of it. `owner` is dropped, on any thread, when the consumer is done with the memory.
    pub fn into_capsule<O: Send>(self, py: Python<'_>, owner: O) -> PyResult<Bound<'_, PyAny>> {
        #[repr(C)]
        struct Export<O> {
            managed: Managed,
            held: (Vec<i64>, Vec<i64>, O),
        }

        unsafe extern "C" fn delete<O>(managed: *mut Managed) {
            // SAFETY: it is the start of the box below, and DLPack calls this once.
            drop(unsafe { Box::from_raw(managed.cast::<Export<O>>()) });
        }

        unsafe extern "C" fn delete_if_unused<O>(capsule: *mut ffi::PyObject) {
            // SAFETY: under its first name, the capsule still owns its pointer. Neither call raises.
            unsafe {
                if ffi::PyCapsule_IsValid(capsule, NAME.as_ptr()) != 0 {
                    delete::<O>(ffi::PyCapsule_GetPointer(capsule, NAME.as_ptr()).cast());
                }
            }
        }

        let shape: Vec<i64> = self.shape.iter().map(|&dim| dim as i64).collect();
        let managed = Managed {
            data: self.address as *mut c_void,
            device: [CUDA, self.ordinal as i32],
            rank: shape.len() as i32,
            dtype: DataType::of(self.dtype),
            shape: shape.as_ptr(),
            strides: self.strides.as_ptr(),
            byte_offset: 0,
            context: std::ptr::null_mut(),
            deleter: Some(delete::<O>),
        };
        let export =
            Box::into_raw(Box::new(Export { managed, held: (shape, self.strides, owner) }));
        // SAFETY: the name is static. The capsule owns the box, or else there is none and it is freed.
        unsafe {
            let capsule =
                ffi::PyCapsule_New(export.cast(), NAME.as_ptr(), Some(delete_if_unused::<O>));
            Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete::<O>(export.cast()))
        }
    }
}
