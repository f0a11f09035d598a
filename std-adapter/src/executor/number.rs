//! Casts plain numbers to the dtype that their space needs. Arrays are never cast.

use batchwire_core::match_dtype;
use bytemuck::{Pod, bytes_of, pod_read_unaligned as read};

use crate::{Array, ArrayView, BoxError, DType};

/// `number` as a 0-d array of `dtype`. A float may be rounded to a narrower float, short of
/// overflow. An integer must keep its value. Nothing else is converted.
pub(super) fn cast(number: ArrayView<'_>, dtype: DType) -> Result<Array, BoxError> {
    let (found, bytes, mut array) = (number.dtype(), number.bytes(), Array::zeros(dtype, &[])?);
    let out = array.bytes_mut();
    let (integer, float): (Option<i128>, Option<f64>) = match_dtype!(found, T, {
        bool => (None, None),
        integer => (Some(read::<T>(bytes).into()), None),
        float => (None, Some(read::<T>(bytes).into())),
    });
    let misfit = if let Some(value) = float.filter(|_| dtype.is_float()) {
        (!write_float(value, dtype, out).is_finite() && value.is_finite())
            .then(|| format!("{value:?}"))
    } else if let Some(value) = integer.filter(|_| dtype != DType::Bool) {
        let kept: i128 = match_dtype!(dtype, T, {
            bool => unreachable!("an integer does not become a bool"),
            integer => write(value as T, out).into(),
            float => write_float(value as f64, dtype, out) as i128,
        });
        (value != kept).then(|| value.to_string())
    } else {
        super::space::check_dtype(dtype, found)?;
        out.copy_from_slice(bytes);
        None
    };
    misfit.map_or(Ok(array), |value| Err(format!("the number {value} does not fit {dtype}").into()))
}

/// Rounds `value` to `dtype`, which is a float type, and returns what it wrote.
pub(super) fn write_float(value: f64, dtype: DType, out: &mut [u8]) -> f64 {
    match_dtype!(dtype, T, {
        F16 | BF16 => write(T::from_f64(value), out).into(),
        F32 | F64 => write(value as T, out).into(),
        Bool | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => unreachable!("{dtype} is no float"),
    })
}

fn write<T: Pod>(value: T, out: &mut [u8]) -> T {
    out.copy_from_slice(bytes_of(&value));
    value
}

/// Converts elements between little-endian and this machine's byte order.
pub(super) fn swap_unless_little_endian(bytes: &mut [u8], dtype: DType) {
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
}
