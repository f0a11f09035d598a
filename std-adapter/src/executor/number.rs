//! Plain numbers, which take the dtype that is wanted of them. Arrays never do.

use bytemuck::pod_read_unaligned as read;
use half::{bf16, f16};

use crate::{Array, ArrayView, BoxError, DType};

/// `number` as a 0-d array of `dtype`. A float may be rounded to a narrower float, short of
/// overflow. An integer must keep its value. Nothing else is converted.
pub(super) fn cast(number: ArrayView<'_>, dtype: DType) -> Result<Array, BoxError> {
    let (found, mut array) = (number.dtype(), Array::zeros(dtype, &[])?);
    let out = array.bytes_mut();
    let misfit = |value: String| format!("the number {value} does not fit {dtype}").into();
    if found.is_float() && dtype.is_float() {
        let value = read_float(found, number.bytes());
        write_float(value, dtype, out);
        if value.is_finite() && !read_float(dtype, out).is_finite() {
            return Err(misfit(format!("{value:?}")));
        }
    } else if found.is_integer() && dtype != DType::Bool {
        let value = read_integer(found, number.bytes());
        let kept = if dtype.is_float() {
            write_float(value as f64, dtype, out);
            read_float(dtype, out) as i128
        } else {
            out.copy_from_slice(&value.to_le_bytes()[..dtype.size()]);
            swap_unless_little_endian(out, dtype);
            read_integer(dtype, out)
        };
        if kept != value {
            return Err(misfit(value.to_string()));
        }
    } else {
        super::space::check_dtype(dtype, found)?;
        out.copy_from_slice(number.bytes());
    }
    Ok(array)
}

/// Rounds `value` to `dtype`, which is a float type.
pub(super) fn write_float(value: f64, dtype: DType, out: &mut [u8]) {
    match dtype {
        DType::F16 => out.copy_from_slice(&f16::from_f64(value).to_ne_bytes()),
        DType::BF16 => out.copy_from_slice(&bf16::from_f64(value).to_ne_bytes()),
        DType::F32 => out.copy_from_slice(&(value as f32).to_ne_bytes()),
        _ => out.copy_from_slice(&value.to_ne_bytes()),
    }
}

fn read_float(dtype: DType, bytes: &[u8]) -> f64 {
    match dtype {
        DType::F16 => read::<f16>(bytes).into(),
        DType::BF16 => read::<bf16>(bytes).into(),
        DType::F32 => read::<f32>(bytes).into(),
        _ => read(bytes),
    }
}

fn read_integer(dtype: DType, bytes: &[u8]) -> i128 {
    match dtype {
        DType::U8 => read::<u8>(bytes).into(),
        DType::U16 => read::<u16>(bytes).into(),
        DType::U32 => read::<u32>(bytes).into(),
        DType::U64 => read::<u64>(bytes).into(),
        DType::I8 => read::<i8>(bytes).into(),
        DType::I16 => read::<i16>(bytes).into(),
        DType::I32 => read::<i32>(bytes).into(),
        _ => read::<i64>(bytes).into(),
    }
}

/// Turns little-endian elements into this machine's, or back.
pub(super) fn swap_unless_little_endian(bytes: &mut [u8], dtype: DType) {
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
}
