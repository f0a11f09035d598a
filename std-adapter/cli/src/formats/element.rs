//! One element of any dtype, with nothing lost.

use std::fmt;

use batchwire::DType;
use half::{bf16, f16};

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
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match dtype {
            DType::Bool => Self::Int((bits != 0).into()),
            DType::I8 => Self::Int((bits as i8).into()),
            DType::I16 => Self::Int((bits as i16).into()),
            DType::I32 => Self::Int((bits as i32).into()),
            DType::I64 => Self::Int((bits as i64).into()),
            DType::F16 => Self::F32(f16::from_bits(bits as u16).into()),
            DType::BF16 => Self::F32(bf16::from_bits(bits as u16).into()),
            DType::F32 => Self::F32(f32::from_bits(bits as u32)),
            DType::F64 => Self::F64(f64::from_bits(bits)),
            _ => Self::Int(bits.into()),
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::F32(value) => value.into(),
            Self::F64(value) => value,
        }
    }
}

/// The fewest digits that give the same bits. A float always looks like one.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::F32(value) => write!(f, "{value:?}"),
            Self::F64(value) => write!(f, "{value:?}"),
        }
    }
}
