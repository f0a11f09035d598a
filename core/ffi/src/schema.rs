//! Declaring a schema.

use core::ffi::c_char;

use batchwire_core::adapter::crc32;
use batchwire_core::schema::{Schema, SchemaBuilder, Time, TimeUnit};
use batchwire_core::{DType, Limit, Limits};

use crate::raw::{self, Opaque};
use crate::status::*;

/// The type of a field's elements.
pub type bw_dtype = u8;
/// One byte, 0 or 1.
pub const BW_BOOL: bw_dtype = 1;
/// `uint8_t`.
pub const BW_U8: bw_dtype = 2;
/// `uint16_t`.
pub const BW_U16: bw_dtype = 3;
/// `uint32_t`.
pub const BW_U32: bw_dtype = 4;
/// `uint64_t`.
pub const BW_U64: bw_dtype = 5;
/// `int8_t`.
pub const BW_I8: bw_dtype = 6;
/// `int16_t`.
pub const BW_I16: bw_dtype = 7;
/// `int32_t`.
pub const BW_I32: bw_dtype = 8;
/// `int64_t`.
pub const BW_I64: bw_dtype = 9;
/// IEEE 754 half precision.
pub const BW_F16: bw_dtype = 10;
/// The upper 16 bits of a `float`.
pub const BW_BF16: bw_dtype = 11;
/// `float`.
pub const BW_F32: bw_dtype = 12;
/// `double`.
pub const BW_F64: bw_dtype = 13;

const DTYPES: [(bw_dtype, DType); DType::ALL.len()] = {
    use DType::*;
    [
        (BW_BOOL, Bool),
        (BW_U8, U8),
        (BW_U16, U16),
        (BW_U32, U32),
        (BW_U64, U64),
        (BW_I8, I8),
        (BW_I16, I16),
        (BW_I32, I32),
        (BW_I64, I64),
        (BW_F16, F16),
        (BW_BF16, BF16),
        (BW_F32, F32),
        (BW_F64, F64),
    ]
};

/// What a field's integers count, if they are times.
pub type bw_time_unit = u8;
/// They are not times.
pub const BW_NOT_TIME: bw_time_unit = 0;
/// Nanoseconds.
pub const BW_NANOSECONDS: bw_time_unit = 1;
/// Microseconds.
pub const BW_MICROSECONDS: bw_time_unit = 2;
/// Milliseconds.
pub const BW_MILLISECONDS: bw_time_unit = 3;
/// Seconds.
pub const BW_SECONDS: bw_time_unit = 4;
/// Minutes.
pub const BW_MINUTES: bw_time_unit = 5;
/// Hours.
pub const BW_HOURS: bw_time_unit = 6;
/// Days.
pub const BW_DAYS: bw_time_unit = 7;

const UNITS: [(bw_time_unit, TimeUnit); 7] = {
    use TimeUnit::*;
    [
        (BW_NANOSECONDS, Nanoseconds),
        (BW_MICROSECONDS, Microseconds),
        (BW_MILLISECONDS, Milliseconds),
        (BW_SECONDS, Seconds),
        (BW_MINUTES, Minutes),
        (BW_HOURS, Hours),
        (BW_DAYS, Days),
    ]
};

/// The most dimensions of a row.
pub const BW_MAX_ROW_RANK: usize = 7;

/// One field. For a row of one element, its name and dtype are enough.
#[repr(C)]
pub struct bw_field {
    /// UTF-8. When a packet's field is described, this is null: see `bw_packet_field_name`.
    pub name: *const c_char,
    /// The type of its elements.
    pub dtype: bw_dtype,
    /// The dimensions of one row.
    pub row_rank: u8,
    /// The first `row_rank` of these are the shape of one row.
    pub row_shape: [usize; BW_MAX_ROW_RANK],
    /// What its integers count since some moment, such as boot.
    pub time_unit: bw_time_unit,
    /// Room for later attributes. It must be zeros.
    pub reserved: [u32; 4],
}

impl bw_field {
    fn push_to(&self, builder: &mut SchemaBuilder<'_>, name: &str) -> Result<(), bw_status> {
        fn lookup<T: Copy>(table: &[(u8, T)], code: u8) -> Result<T, bw_status> {
            table.iter().find(|entry| entry.0 == code).map(|entry| entry.1).ok_or(BW_ERROR_SCHEMA)
        }
        raw::check_reserved(&self.reserved)?;
        let row_shape = self.row_shape.get(..self.row_rank.into()).ok_or(BW_ERROR_LIMIT)?;
        let dtype = lookup(&DTYPES, self.dtype)?;
        // Saturating, because a later dimension of 0 makes any product fit.
        if row_shape.iter().fold(dtype.size(), |bytes, &dim| bytes.saturating_mul(dim))
            > isize::MAX as usize
        {
            return Err(BW_ERROR_ARGUMENT);
        }
        let time = match self.time_unit {
            BW_NOT_TIME => None,
            _ if !dtype.is_integer() => return Err(BW_ERROR_SCHEMA),
            unit => Some(Time::elapsed(lookup(&UNITS, unit)?)),
        };
        builder.push_plain(name, dtype, row_shape, time);
        Ok(())
    }

    pub(crate) fn describing(field: &batchwire_core::schema::Field<'_>) -> Self {
        fn code_of<T: PartialEq>(table: &[(u8, T)], value: Option<T>) -> u8 {
            table
                .iter()
                .find(|(_, entry)| Some(entry) == value.as_ref())
                .map_or(0, |(code, _)| *code)
        }
        // The default limits, which are all that C has, hold the rank to what fits.
        let shape = field.row_shape();
        Self {
            name: core::ptr::null(),
            dtype: code_of(&DTYPES, Some(field.dtype())),
            row_rank: shape.len() as u8,
            row_shape: core::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0)),
            time_unit: code_of(&UNITS, field.time().map(Time::unit)),
            reserved: [0; _],
        }
    }
}

/// The fields of a batch. It may be copied.
#[repr(C)]
pub struct bw_schema {
    opaque: [u64; 6],
}

impl Opaque for bw_schema {
    type Value = Schema<'static>;
    const WORDS: usize = 6;
    const PINNED: bool = false;
}

/// Builds a schema of `count` fields in `buffer`, for which `BW_SCHEMA_BYTES` is enough.
/// `fields` and their names are not needed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_schema_init(
    schema: *mut bw_schema,
    fields: *const bw_field,
    count: usize,
    buffer: *mut u8,
    buffer_size: usize,
) -> bw_status {
    // SAFETY: by the header's rule for pointers.
    run(|| unsafe {
        raw::set_up(schema, || {
            build(raw::slice(fields, count)?, raw::slice_mut(buffer, buffer_size)?)
        })
    })
}

/// C's fields are the keys of one dict, so few of a schema's rules can be broken. Checking those here
/// spares firmware `Schema::parse`, which takes 8 KB of flash with its error messages.
///
/// # Safety
///
/// The header's rule holds for the names.
unsafe fn build(
    fields: &[bw_field],
    buffer: &'static mut [u8],
) -> Result<Schema<'static>, bw_status> {
    if fields.is_empty() {
        return Err(BW_ERROR_SCHEMA);
    } else if fields.len() > const { Limits::DEFAULT.get(Limit::Fields) } {
        return Err(BW_ERROR_LIMIT);
    }
    let mut builder = SchemaBuilder::new(buffer);
    for (position, field) in fields.iter().enumerate() {
        // SAFETY: as promised.
        let name_of = |field: &bw_field| unsafe { raw::text(field.name) }?.ok_or(BW_ERROR_SCHEMA);
        let name = name_of(field)?;
        if fields[..position]
            .iter()
            .any(|earlier| name_of(earlier).is_ok_and(|earlier| earlier.bytes().eq(name.bytes())))
        {
            return Err(BW_ERROR_SCHEMA);
        }
        field.push_to(&mut builder, name)?;
    }
    let len = builder.size();
    let bytes = buffer.get(..len).ok_or(BW_ERROR_TOO_SMALL)?;
    if len > const { Limits::DEFAULT.get(Limit::SchemaBytes) } {
        return Err(BW_ERROR_LIMIT);
    }
    Ok(Schema::from_parts(bytes, crc32(0, bytes), fields.len()))
}
