//! One element of any dtype, with nothing lost.

use std::fmt;

use batchwire::{DType, Meaning};
use batchwire_core::match_dtype;

#[derive(Clone, Copy)]
pub enum Element {
    /// A bool is 0 or 1.
    Int(i128),
    /// The narrower floats too.
    F32(f32),
    F64(f64),
}

impl Element {
    /// `bytes` are one element of `dtype`.
    #[inline]
    pub fn read(dtype: DType, bytes: &[u8]) -> Self {
        match_dtype!(dtype, T, {
            bool => Self::Int((bytes[0] != 0).into()),
            integer => Self::Int(T::from_le_bytes(bytes.as_chunks().0[0]).into()),
            float => Self::float(dtype, T::from_le_bytes(bytes.as_chunks().0[0]).into()),
        })
    }

    /// `value` is one that `dtype` can hold.
    pub fn float(dtype: DType, value: f64) -> Self {
        if dtype.size() > size_of::<f32>() { Self::F64(value) } else { Self::F32(value as f32) }
    }

    /// The name that `meaning` gives this value.
    pub fn label(self, meaning: &Meaning) -> Option<&str> {
        let Self::Int(value) = self else { return None };
        meaning.labels.get(&value.try_into().ok()?).map(String::as_str)
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::F32(value) => value.into(),
            Self::F64(value) => value,
        }
    }
}

/// The shortest digits that round-trip. A float is always written so that it looks like one.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::F32(value) => write!(f, "{value:?}"),
            Self::F64(value) => write!(f, "{value:?}"),
        }
    }
}
