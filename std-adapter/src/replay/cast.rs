//! Casts numbers from one dtype to another.

use batchwire_core::match_dtype;

use super::error::{ReplayError, Result};
use crate::number::{reader, writer};
use crate::schema::{Field, FieldKind};
use crate::{ArrayView, DType, heap};

/// Whether `array` may be cast to `dtype`. A plain number has no dtype of its own to keep. An array
/// is cast only if `arrays` is set, and then only as NumPy's `same_kind` allows.
pub(super) fn is_allowed(array: &ArrayView<'_>, dtype: DType, arrays: bool) -> bool {
    let kind = |dtype| {
        match_dtype!(dtype, {
            Bool => 0,
            U8 | U16 | U32 | U64 => 1,
            I8 | I16 | I32 | I64 => 2,
            F16 | BF16 | F32 | F64 => 3,
        })
    };
    // NumPy's `float64` is a Python `float`, and is what many environments return as a reward.
    let is_float = array.shape().is_empty() && array.dtype() == DType::F64;
    let (from, is_number) = (array.dtype(), is_float || array.kind() == FieldKind::Number);
    is_number && from.is_integer() && dtype.is_integer()
        || (arrays || is_number && from != DType::Bool) && kind(from) <= kind(dtype)
}

/// The elements of `array` with the dtype of `field`.
pub(super) fn cast(array: &ArrayView<'_>, field: &Field<'_>) -> Result<Vec<u8>> {
    let (from, dtype) = (array.dtype(), field.dtype());
    let (read, write, elements) = (reader(from), writer(dtype), array.bytes().chunks(from.size()));
    let mut cast = heap::zeroed(elements.len().saturating_mul(dtype.size()))?;
    for (number, out) in elements.map(read).zip(cast.chunks_mut(dtype.size())) {
        if !write(number, out) {
            let value = number.to_string();
            return Err(ReplayError::OutOfRange { field: field.path().to_string(), value, dtype });
        }
    }
    Ok(cast.into())
}
