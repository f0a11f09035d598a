//! Casts plain numbers to the dtype that their space needs. Arrays are never cast.

use crate::number::{Number, reader, writer};
use crate::{Array, ArrayView, BoxError, DType};

/// `number` as a 0-d array of `dtype`. A float may be rounded to a narrower float, short of
/// overflow. An integer must keep its value. Nothing else is converted.
pub(super) fn cast(number: ArrayView<'_>, dtype: DType) -> Result<Array, BoxError> {
    let found = number.dtype();
    let converts =
        found.is_integer() && dtype != DType::Bool || found.is_float() && dtype.is_float();
    let mut array = Array::zeros(dtype, &[])?;
    let out = array.bytes_mut();
    if !converts {
        super::space::check_dtype(dtype, found)?;
        out.copy_from_slice(number.bytes());
        return Ok(array);
    }
    let value = reader(found)(number.bytes());
    let fits = writer(dtype)(value, out)
        && match (value, reader(dtype)(out)) {
            (Number::Integer(given), Number::Float(kept)) => kept as i128 == given,
            _ => true,
        };
    if fits { Ok(array) } else { Err(format!("the number {value} does not fit {dtype}").into()) }
}
