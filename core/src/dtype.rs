//! Element types, and the Rust types that stand for them.

use core::fmt;

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::ErrorKind;

/// Defines [`DType`] and all that follows from its table. `$d` is a `$`, for the inner macro.
macro_rules! dtypes {
    ($d:tt $(
        $(#[$doc:meta])*
        $variant:ident $(= $code:literal)?, $name:literal, $size:literal, $kind:ident,
        $(#[$cfg:meta])? $rust:ty;
    )*) => {
        /// The type of a field's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum DType { $($(#[$doc])* $variant $(= $code)?),* }

        /// A `match` on a dtype that must be exhaustive, in other crates too. If a name such as `T`
        /// is given, it is the dtype's Rust type in each arm, and the caller must depend on `half`.
        ///
        /// Arms by kind, `match_dtype!(dtype, T, { bool => .., integer => .., float => .. })`,
        /// cover a new dtype automatically. Arms by name, `U8 | I8 => ..`, do not compile until
        /// they list it.
        #[doc(hidden)]
        #[macro_export]
        macro_rules! match_dtype {
            (@bool $d bool:expr, $d integer:expr, $d float:expr) => { $d bool };
            (@integer $d bool:expr, $d integer:expr, $d float:expr) => { $d integer };
            (@float $d bool:expr, $d integer:expr, $d float:expr) => { $d float };
            $((@$variant) => { $rust };)*
            ($d dtype:expr, $d T:ident, {
                bool => $d bool:expr, integer => $d integer:expr, float => $d float:expr,
            }) => {
                $crate::match_dtype!($d dtype, $d T, {
                    $($variant => $crate::match_dtype!(@$kind $d bool, $d integer, $d float),)*
                })
            };
            ($d dtype:expr, $d T:ident, { $d($d($d name:ident)|+ => $d arm:expr,)+ }) => {
                $crate::match_dtype!($d dtype, { $d($d($d name => {
                    #[allow(dead_code)]
                    type $d T = $crate::match_dtype!(@$d name);
                    $d arm
                },)+)+ })
            };
            ($d dtype:expr, { $d($d($d name:ident)|+ => $d arm:expr,)+ }) => {{
                // A twin that is not `non_exhaustive`, so that the compiler checks the arms.
                enum Known { $($variant),* }
                let known = match $d dtype {
                    $($crate::DType::$variant => Known::$variant,)*
                    _ => unreachable!("both enums come from one table"),
                };
                #[allow(clippy::useless_conversion, reason = "an arm serves several types")]
                match known { $d($d(Known::$d name)|+ => $d arm,)+ }
            }};
        }

        impl DType {
            /// Every dtype.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// Bytes per element.
            pub const fn size(self) -> usize { match self { $(Self::$variant => $size),* } }

            /// The lower-case name, such as `"u8"` or `"bf16"`.
            pub const fn name(self) -> &'static str { match self { $(Self::$variant => $name),* } }

            /// Whether this is one of the eight integer types.
            pub const fn is_integer(self) -> bool {
                match self { $(Self::$variant => match_dtype!(@$kind false, true, false)),* }
            }

            /// Whether this is one of the four floating-point types.
            pub const fn is_float(self) -> bool {
                match self { $(Self::$variant => match_dtype!(@$kind false, false, true)),* }
            }
        }

        $($(#[$cfg])? const _: () = {
            assert!(size_of::<$rust>() == $size);
            impl sealed::Sealed for $rust {}
            impl Element for $rust { const DTYPE: DType = DType::$variant; }
        };)*
    };
}

// Variant, name, bytes, kind and Rust type. The discriminants are the codes that a schema stores,
// so a new dtype goes last.
dtypes! { $
    /// One byte, 0 or 1.
    Bool = 1, "bool", 1, bool, bool;
    /// `u8`.
    U8, "u8", 1, integer, u8;
    /// `u16`.
    U16, "u16", 2, integer, u16;
    /// `u32`.
    U32, "u32", 4, integer, u32;
    /// `u64`.
    U64, "u64", 8, integer, u64;
    /// `i8`.
    I8, "i8", 1, integer, i8;
    /// `i16`.
    I16, "i16", 2, integer, i16;
    /// `i32`.
    I32, "i32", 4, integer, i32;
    /// `i64`.
    I64, "i64", 8, integer, i64;
    /// IEEE 754 half precision.
    F16, "f16", 2, float, #[cfg(feature = "half")] half::f16;
    /// The upper 16 bits of an `f32`.
    BF16, "bf16", 2, float, #[cfg(feature = "half")] half::bf16;
    /// `f32`.
    F32, "f32", 4, float, f32;
    /// `f64`.
    F64, "f64", 8, float, f64;
}

impl DType {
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
