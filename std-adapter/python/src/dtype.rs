//! NumPy's dtypes as ours, and back.

use batchwire::DType;
use batchwire::rllib::adapter::{TIME_UNITS, dtype_with};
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
        let dtype = match (descr.kind(), descr.itemsize()) {
            (kind @ (b'M' | b'm'), 8) => {
                let spelling: String = descr.getattr("str")?.extract()?;
                let unit = TIME_UNITS.iter().find(|(_, name)| spelling.ends_with(name));
                let epoch = if kind == b'M' { Epoch::Local } else { Epoch::Elapsed };
                let time = Time::new(unit.ok_or_else(unsupported)?.0, epoch);
                return Ok(Self { dtype: DType::I64, time: Some(time) });
            }
            (kind, size) => dtype_with(kind, size).ok_or_else(unsupported)?,
        };
        Ok(Self { dtype, time: None })
    }

    /// NumPy's dtype for them.
    pub fn to_numpy(self, py: Python<'_>) -> PyResult<Bound<'_, PyArrayDescr>> {
        Ok(match self.dtype {
            _ if self.time.is_some() => PyArrayDescr::new(py, self.name())?,
            DType::Bool => dtype::<bool>(py),
            DType::U8 => dtype::<u8>(py),
            DType::U16 => dtype::<u16>(py),
            DType::U32 => dtype::<u32>(py),
            DType::U64 => dtype::<u64>(py),
            DType::I8 => dtype::<i8>(py),
            DType::I16 => dtype::<i16>(py),
            DType::I32 => dtype::<i32>(py),
            DType::I64 => dtype::<i64>(py),
            DType::F32 => dtype::<f32>(py),
            DType::F64 => dtype::<f64>(py),
            DType::BF16 => {
                let advice = "NumPy has no bf16: install ml_dtypes, or give a tensor as out=";
                let package = py.import("ml_dtypes").map_err(|_| PyTypeError::new_err(advice))?;
                PyArrayDescr::new(py, package.getattr("bfloat16")?)?
            }
            DType::F16 => PyArrayDescr::new(py, "float16")?,
            other => return Err(PyTypeError::new_err(format!("NumPy has no {other}"))),
        })
    }

    /// Our name for them, or NumPy's if they are times.
    pub fn name(self) -> String {
        let as_time = self.time.and_then(|time| {
            let (_, unit) = TIME_UNITS.iter().find(|(unit, _)| *unit == time.unit())?;
            let kind = if time.epoch() == Epoch::Elapsed { "timedelta64" } else { "datetime64" };
            Some(format!("{kind}{unit}"))
        });
        as_time.unwrap_or_else(|| self.dtype.to_string())
    }
}
