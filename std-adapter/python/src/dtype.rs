//! NumPy's dtypes as ours, and back.

use batchwire::DType;
use batchwire::adapter::{match_dtype, numpy as type_codes};
use batchwire::schema::{Epoch, Field, Time};
use numpy::{PyArrayDescr, PyArrayDescrMethods, dtype};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

/// Where the numbers of dtypes from outside NumPy start. Their kinds mean nothing.
const FIRST_USER_DTYPE: i32 = 256;

/// What an array's elements are: a dtype, and what they count if they are times.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Elements {
    pub dtype: DType,
    pub time: Option<Time>,
}

impl Elements {
    pub const BF16: Self = Self { dtype: DType::BF16, time: None };

    /// Those of the array that stands for `field`. NumPy's times are all 64 bits wide and have no
    /// zone, so other times are plain integers.
    pub fn of_field(field: &Field<'_>) -> Self {
        let time = field.time().filter(|_| field.dtype() == DType::I64).map(|time| {
            let epoch = if time.epoch() == Epoch::Elapsed { Epoch::Elapsed } else { Epoch::Local };
            Time::new(time.unit(), epoch)
        });
        Self { dtype: field.dtype(), time }
    }

    /// Those of a NumPy dtype, in either byte order.
    pub fn of_numpy(descr: &Bound<'_, PyArrayDescr>) -> PyResult<Self> {
        let unsupported = || PyTypeError::new_err(format!("the dtype {descr} is not supported"));
        if descr.num() >= FIRST_USER_DTYPE {
            return match descr.typeobj().name()? == "bfloat16" && descr.itemsize() == 2 {
                true => Ok(Self::BF16),
                false => Err(unsupported()),
            };
        }
        let found = match descr.kind() {
            // Only the spelling has the unit, after the byte order.
            b'M' | b'm' => type_codes::parse(&descr.getattr("str")?.extract::<String>()?[1..]),
            kind => type_codes::dtype_with(kind.into(), descr.itemsize()).zip(Some(None)),
        };
        found.map(|(dtype, time)| Self { dtype, time }).ok_or_else(unsupported)
    }

    /// NumPy's dtype for them.
    pub fn to_numpy(self, py: Python<'_>) -> PyResult<Bound<'_, PyArrayDescr>> {
        if self.time.is_some() {
            return PyArrayDescr::new(py, self.name());
        }
        match_dtype!(self.dtype, T, {
            Bool | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 | F32 | F64 => Ok(dtype::<T>(py)),
            F16 => PyArrayDescr::new(py, "float16"),
            BF16 => {
                let advice = "NumPy has no bf16: install ml_dtypes, or give a tensor as out=";
                let package = py.import("ml_dtypes").map_err(|_| PyTypeError::new_err(advice))?;
                PyArrayDescr::new(py, package.getattr("bfloat16")?)
            },
        })
    }

    /// Our name for them, or NumPy's if they are times.
    pub fn name(self) -> String {
        match self.time.and_then(|_| type_codes::descr(DType::I64, self.time)) {
            Some(descr) => descr.replace("<M8", "datetime64").replace("<m8", "timedelta64"),
            None => self.dtype.to_string(),
        }
    }
}
