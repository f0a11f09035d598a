//! NumPy's type codes, such as `f4` and `M8[ns]`, for `.npy` files, pickles and live arrays.

use batchwire_core::match_dtype;

use crate::DType;
use crate::schema::{Epoch, Time, TimeUnit};

const TIME_UNITS: [(TimeUnit, &str); 7] = [
    (TimeUnit::Nanoseconds, "[ns]"),
    (TimeUnit::Microseconds, "[us]"),
    (TimeUnit::Milliseconds, "[ms]"),
    (TimeUnit::Seconds, "[s]"),
    (TimeUnit::Minutes, "[m]"),
    (TimeUnit::Hours, "[h]"),
    (TimeUnit::Days, "[D]"),
];

/// The letter by which NumPy distinguishes `dtype` from the others of its size.
fn letter(dtype: DType) -> Option<char> {
    match_dtype!(dtype, {
        Bool => Some('b'),
        U8 | U16 | U32 | U64 => Some('u'),
        I8 | I16 | I32 | I64 => Some('i'),
        F16 | F32 | F64 => Some('f'),
        BF16 => None,
    })
}

/// The little-endian type code, led by its byte order: `<f4`, `|u1`. An `i64` that is marked as
/// time is a `datetime64` or a `timedelta64`; NumPy has no other times.
pub fn descr(dtype: DType, time: Option<Time>) -> Option<String> {
    let as_time = time.filter(|_| dtype == DType::I64).and_then(|time| {
        let (_, unit) = TIME_UNITS.iter().find(|(unit, _)| *unit == time.unit())?;
        Some(format!("<{}8{unit}", if time.epoch() == Epoch::Elapsed { 'm' } else { 'M' }))
    });
    let order = if dtype.size() == 1 { '|' } else { '<' };
    as_time.or_else(|| Some(format!("{order}{}{}", letter(dtype)?, dtype.size())))
}

/// What a type code with no byte order stands for.
pub fn parse(code: &str) -> Option<(DType, Option<Time>)> {
    let &[kind, size @ b'1'..=b'9', ref unit @ ..] = code.as_bytes() else { return None };
    if unit.is_empty() {
        return Some((dtype_with(kind.into(), (size - b'0').into())?, None));
    }
    let &(unit, _) = TIME_UNITS.iter().find(|(_, name)| name.as_bytes() == unit)?;
    let epoch = if kind == b'm' { Epoch::Elapsed } else { Epoch::Local };
    matches!((kind, size), (b'm' | b'M', b'8')).then(|| (DType::I64, Some(Time::new(unit, epoch))))
}

/// The dtype whose type code has this letter and size.
pub fn dtype_with(kind: char, size: usize) -> Option<DType> {
    DType::ALL.iter().copied().find(|&dtype| dtype.size() == size && letter(dtype) == Some(kind))
}

/// Describes a type code that is not one of our dtypes.
pub fn kind_of(code: &str) -> Option<&'static str> {
    Some(match code.chars().next()? {
        'O' => "object",
        'U' | 'S' => "string",
        'c' => "complex",
        'V' => "structured",
        'M' => "datetime",
        'm' => "timedelta",
        _ => return None,
    })
}
