//! Elements of a dtype that is known only at run time.

use std::fmt;

use batchwire_core::match_dtype;
use bytemuck::{bytes_of, pod_read_unaligned};

use crate::DType;

/// Any element, exactly.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// A float always has a point or an exponent, so that it is not mistaken for an integer.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// The function that reads one element of `dtype`.
pub(crate) fn reader(dtype: DType) -> fn(&[u8]) -> Number {
    match_dtype!(dtype, T, {
        bool => |bytes| Number::Integer((bytes[0] != 0).into()),
        integer => |bytes| Number::Integer(pod_read_unaligned::<T>(bytes).into()),
        float => |bytes| Number::Float(pod_read_unaligned::<T>(bytes).into()),
    })
}

/// The function that writes one element of `dtype`, and returns whether it fits. A float is rounded,
/// and fits short of overflow.
pub(crate) fn writer(dtype: DType) -> fn(Number, &mut [u8]) -> bool {
    match_dtype!(dtype, T, {
        Bool => |_, _| false,
        U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => |number, out| {
            let Number::Integer(value) = number else { return false };
            T::try_from(value).map(|value| out.copy_from_slice(bytes_of(&value))).is_ok()
        },
        F16 | BF16 => |number, out| {
            let value = T::from_f64(number.to_f64());
            out.copy_from_slice(bytes_of(&value));
            value.is_finite() || !number.to_f64().is_finite()
        },
        F32 | F64 => |number, out| {
            let value = match number {
                Number::Integer(value) => value as T,
                Number::Float(value) => value as T,
            };
            out.copy_from_slice(bytes_of(&value));
            value.is_finite() || !number.to_f64().is_finite()
        },
    })
}
