//! Element types, and the Rust types that stand for them.

use core::fmt;

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::ErrorKind;

/// The type of a field's elements.
// The discriminants are the codes that a schema stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[repr(u8)]
pub enum DType {
    /// One byte, 0 or 1.
    Bool = 1,
    /// `u8`.
    U8,
    /// `u16`.
    U16,
    /// `u32`.
    U32,
    /// `u64`.
    U64,
    /// `i8`.
    I8,
    /// `i16`.
    I16,
    /// `i32`.
    I32,
    /// `i64`.
    I64,
    /// IEEE 754 half precision.
    F16,
    /// The upper 16 bits of an `f32`.
    BF16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
}

impl DType {
    /// Every dtype.
    pub const ALL: &'static [Self] = {
        use DType::*;
        &[Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64]
    };

    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// The lower-case name, such as `"u8"` or `"bf16"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// Whether this is one of the eight integer types.
    pub const fn is_integer(self) -> bool {
        use DType::*;
        matches!(self, U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64)
    }

    /// Whether this is one of the four floating-point types.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Refuses `found` unless it is this dtype.
    pub(crate) fn check_same(self, found: Self) -> Result<(), ErrorKind> {
        if self == found { Ok(()) } else { Err(ErrorKind::DTypeMismatch { expected: self, found }) }
    }

    pub(crate) const fn from_code(code: u8) -> Option<Self> {
        let index = code.wrapping_sub(1) as usize;
        if index < Self::ALL.len() { Some(Self::ALL[index]) } else { None }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that stands for a [`DType`].
pub trait Element: NoUninit + CheckedBitPattern + Send + Sync + sealed::Sealed {
    /// The dtype that it stands for.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(bool => Bool, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, f32 => F32, f64 => F64);
#[cfg(feature = "half")]
elements!(half::f16 => F16, half::bf16 => BF16);
