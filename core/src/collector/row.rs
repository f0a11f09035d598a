//! Declaring a row's struct and its schema together.

use bytemuck::NoUninit;

use crate::schema::Schema;
use crate::{DType, Element};

/// A struct that [`row!`](crate::row) has declared.
pub trait Row: NoUninit {
    /// A field for each of the struct's, with its name, dtype and shape.
    const SCHEMA: Schema<'static>;
}

pub(crate) mod sealed {
    /// Only types with no padding and no invalid bytes have this, which `row!` relies on.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a number, a bool or an array of them"
    )]
    pub trait Shaped: Copy + 'static {
        const DTYPE: crate::DType;
        /// The dimensions, innermost last, and how many places before them are unused.
        const DIMS: ([usize; 7], usize);
        const ROW_SHAPE: &'static [usize] = Self::DIMS.0.as_slice().split_at(Self::DIMS.1).1;
    }
}

impl<T: Element + 'static> sealed::Shaped for T {
    const DTYPE: DType = <T as Element>::DTYPE;
    const DIMS: ([usize; 7], usize) = ([0; 7], 7);
}

impl<T: sealed::Shaped, const N: usize> sealed::Shaped for [T; N] {
    const DTYPE: DType = T::DTYPE;
    const DIMS: ([usize; 7], usize) = {
        let (mut dims, unused) = T::DIMS;
        assert!(unused > 0, "a row has at most seven dimensions");
        dims[unused - 1] = N;
        (dims, unused - 1)
    };
}

/// For `row!`: the field that holds a `T`.
pub const fn column_spec<T: sealed::Shaped>(
    name: &'static str,
) -> crate::schema::FieldSpec<'static> {
    // `r#type` is the field `type`.
    let name = if let [b'r', b'#', ..] = name.as_bytes() { name.split_at(2).1 } else { name };
    crate::schema::FieldSpec::new(name, T::DTYPE, T::ROW_SHAPE)
}

/// Declares a row's struct and its schema, [`Row::SCHEMA`], so that they cannot disagree.
///
/// A field is an [`Element`], or arrays of one nested up to seven deep. After its type, `=>` and calls
/// of [`FieldSpec`](crate::schema::FieldSpec)'s `with_` methods give its attributes.
/// The struct is `repr(C)`, `Clone` and `Copy`.
///
/// ```
/// use batchwire_core::collector::Row;
/// use batchwire_core::schema::{Time, TimeUnit};
///
/// batchwire_core::row! {
///     #[derive(Debug, Default)]
///     pub struct Sample {
///         pub time: u32 => with_time(Time::elapsed(TimeUnit::Microseconds)),
///         pub temperature: f32,
///         pub motion: [[i16; 3]; 2],
///     }
/// }
/// assert_eq!(*Sample::SCHEMA.find("motion")?.1.row_shape(), [2, 3]);
/// # Ok::<(), batchwire_core::Error>(())
/// ```
///
/// A struct with padding does not compile. Reorder its fields, or give it `#[repr(packed)]`.
///
/// ```compile_fail,E0080
/// batchwire_core::row! {
///     struct Padded { flag: u8, time: u32 }
/// }
/// ```
#[macro_export]
macro_rules! row {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[$field_attribute:meta])*
            $field_visibility:vis $field:ident: $type:ty $(=> $($with:ident($($argument:expr),* $(,)?)).+)?
        ),+ $(,)?}
    ) => {
        #[derive(Clone, Copy)]
        #[repr(C)]
        $(#[$attribute])*
        $visibility struct $name {$($(#[$field_attribute])* $field_visibility $field: $type),+}

        const _: () = {
            let mut end = 0;
            let mut is_dense = true;
            $(
                is_dense &= ::core::mem::offset_of!($name, $field) == end;
                end += ::core::mem::size_of::<$type>();
            )+
            ::core::assert!(
                is_dense && ::core::mem::size_of::<$name>() == end,
                "a row must have no padding: reorder its fields, or give it #[repr(packed)]"
            );
        };

        // SAFETY: it has no padding, as checked above, and the schema below takes only `Shaped`
        // types, which have none either.
        unsafe impl $crate::adapter::NoUninit for $name {}

        impl $crate::collector::Row for $name {
            const SCHEMA: $crate::schema::Schema<'static> = $crate::schema![$(
                $crate::adapter::column_spec::<$type>(::core::stringify!($field))
                    $($(.$with($($argument),*))+)?
            ),+];
        }
    };
}
