//! Error codes, and their text.

use core::ffi::c_char;

use batchwire_core::{Error, ErrorKind};

/// The result of a call. Negative values are errors, and `bw_status_text` describes each.
pub type bw_status = i32;

/// Success.
pub const BW_OK: bw_status = 0;
/// The reader has taken all of the input, and has no packet yet.
pub const BW_NO_PACKET: bw_status = 1;
/// A pointer is null.
pub const BW_ERROR_NULL: bw_status = -1;
/// An object has not been set up, or has been moved since.
pub const BW_ERROR_NOT_SET_UP: bw_status = -2;
/// A size, an index, an alignment or an option is invalid.
pub const BW_ERROR_ARGUMENT: bw_status = -3;
/// A buffer is too small.
pub const BW_ERROR_TOO_SMALL: bw_status = -4;
/// The fields do not make a schema.
pub const BW_ERROR_SCHEMA: bw_status = -5;
/// The collector's queue is full. The row has been dropped, and counted.
pub const BW_ERROR_FULL: bw_status = -6;
/// No field has that name.
pub const BW_ERROR_NO_FIELD: bw_status = -7;
/// The input is cut short.
pub const BW_ERROR_TRUNCATED: bw_status = -8;
/// The input is not a packet, or is damaged.
pub const BW_ERROR_DAMAGED: bw_status = -9;
/// The input is from a later release.
pub const BW_ERROR_UNSUPPORTED: bw_status = -10;
/// The input is over a limit.
pub const BW_ERROR_LIMIT: bw_status = -11;
/// A packet's schema has not been seen.
pub const BW_ERROR_NO_SCHEMA: bw_status = -12;
/// A file that was written whole lacks a packet or its end.
pub const BW_ERROR_INCOMPLETE: bw_status = -13;

/// Describes a status. The string is static, and never null.
#[unsafe(no_mangle)]
pub extern "C" fn bw_status_text(status: bw_status) -> *const c_char {
    let text = match status {
        BW_OK => c"success",
        BW_NO_PACKET => c"no packet yet: the reader needs more input",
        BW_ERROR_NULL => c"a pointer is null",
        BW_ERROR_NOT_SET_UP => c"an object has not been set up, or has been moved since",
        BW_ERROR_ARGUMENT => c"a size, an index, an alignment or an option is invalid",
        BW_ERROR_TOO_SMALL => c"a buffer is too small",
        BW_ERROR_SCHEMA => c"invalid schema: a name is repeated or not UTF-8, or a dtype is wrong",
        BW_ERROR_FULL => c"the queue is full, so the row was dropped",
        BW_ERROR_NO_FIELD => c"no field has that name",
        BW_ERROR_TRUNCATED => c"the input is cut short",
        BW_ERROR_DAMAGED => c"the input is not a packet, or is damaged",
        BW_ERROR_UNSUPPORTED => {
            c"the input needs a later release, or has the level \"small\", which firmware lacks"
        }
        BW_ERROR_LIMIT => c"over a limit: of size, fields, rank, depth or sources",
        BW_ERROR_NO_SCHEMA => c"a packet's schema has not been seen",
        BW_ERROR_INCOMPLETE => c"a file that was written whole lacks a packet or its end",
        _ => c"unknown status",
    };
    text.as_ptr()
}

pub(crate) fn code(error: Error) -> bw_status {
    use ErrorKind::*;
    match error.kind() {
        OutputTooSmall { .. } => BW_ERROR_TOO_SMALL,
        InvalidSchema(_) => BW_ERROR_SCHEMA,
        NoSuchField => BW_ERROR_NO_FIELD,
        Truncated(_) => BW_ERROR_TRUNCATED,
        BadMagic(_) | Checksum(_) | Corrupt(_) => BW_ERROR_DAMAGED,
        UnknownVersion(_) | Unknown { .. } | NeedsStd(_) => BW_ERROR_UNSUPPORTED,
        LimitExceeded { .. } => BW_ERROR_LIMIT,
        MissingSchema(_) => BW_ERROR_NO_SCHEMA,
        MissingPacket { .. } | MissingEnd => BW_ERROR_INCOMPLETE,
        _ => BW_ERROR_ARGUMENT,
    }
}

/// Runs the body of a function, in which `?` returns a status.
#[inline(always)]
pub(crate) fn run(body: impl FnOnce() -> Result<(), bw_status>) -> bw_status {
    body().err().unwrap_or(BW_OK)
}
