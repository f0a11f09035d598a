//! The strings that RLlib packs arrays into: a pickle, in an LZ4 frame, in base64.
//!
//! Reading executes nothing. It recognises how NumPy 1 and 2 pickle a numeric array at protocols 2
//! to 5, and refuses anything else with an error that names it.
//!
//! ```
//! use batchwire::{ArrayView, rllib};
//!
//! let array = ArrayView::new(&[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let payload: String = rllib::pack(array)?;
//! assert!(rllib::is_compressed(&payload) && !rllib::is_compressed("left"));
//! assert_eq!(rllib::unpack(&payload)?.view(), array);
//! # Ok::<(), rllib::PayloadError>(())
//! ```
//!
//! [`Reader`] and [`Writer`] do the same for an array that is too large to hold.

mod content;
mod error;
mod object;
mod opcode;
mod reader;
pub(crate) mod tree;
mod unpickle;
mod writer;

use std::io::Write;

use batchwire_core::adapter::{FRAME_MAGIC, byte_len};
pub use error::PayloadError;
pub use reader::Reader;
pub use writer::Writer;

use crate::heap::Held;
use crate::{Array, ArrayView, Batch, ErrorKind, Limits, Nested, text};

/// What a column of samples holds: an array, or text that may be a packed one.
#[derive(Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "most values are arrays")]
pub enum Value {
    /// An array.
    Array(Array),
    /// A payload, or any other text.
    Text(String),
}

/// Packs `array` so that RLlib's `unpack` loads it, under NumPy 1 or 2.
///
/// Unlike RLlib's own, the frame has a content checksum. NumPy has no `bf16`, so that is refused.
/// No limit applies: an array that is over the default ones needs [`unpack_with_limits`].
pub fn pack(array: ArrayView<'_>) -> Result<String, PayloadError> {
    let mut writer = Writer::new(Held(Vec::new()), array.dtype(), array.shape())?;
    writer.write_all(array.bytes())?;
    let Held(mut text) = writer.finish()?;
    text.shrink_to_fit();
    Ok(String::from_utf8(text).expect("base64 is ASCII"))
}

/// Reads a payload of RLlib's, or the [`text`] form of a packet that holds a lone array.
///
/// The result is in row-major order and this machine's byte order. A NumPy scalar is 0-d.
pub fn unpack(payload: impl AsRef<[u8]>) -> Result<Array, PayloadError> {
    unpack_with_limits(payload, &Limits::DEFAULT)
}

/// The same, with limits of your choosing on the decoded bytes and the rank.
pub fn unpack_with_limits(
    payload: impl AsRef<[u8]>,
    limits: &Limits,
) -> Result<Array, PayloadError> {
    let payload = payload.as_ref();
    if text::is_packet(payload) {
        let mut batch = Batch::new().with_limits(*limits);
        batch.unpack(&text::decode(payload)?)?;
        let Nested::Leaf(array) = batch.nested() else {
            return Err(PayloadError::Unsupported("a packet of dicts or tuples".into()));
        };
        return Ok(Array::copy_of(array)?);
    }
    if !is_compressed(payload) {
        return Err(ErrorKind::BadMagic("an RLlib payload").into());
    }
    // This grows with the content that really comes, whatever size the pickle states.
    let mut aside = Held(Vec::new());
    let stored = unpickle::array(payload, limits, &mut |bytes| Ok(aside.write_all(bytes)?))?;
    Ok(stored.to_array(&aside.0)?)
}

/// Whether `text` starts as something that [`unpack`] reads. Other text, such as `left`, does not.
pub fn is_compressed(text: impl AsRef<[u8]>) -> bool {
    text::starts_with(text.as_ref(), FRAME_MAGIC) || text::is_packet(text)
}

/// Packs an array, and passes text through.
pub fn pack_if_needed(value: Value) -> Result<Value, PayloadError> {
    match value {
        Value::Array(array) => pack(array.view()).map(Value::Text),
        other => Ok(other),
    }
}

/// Unpacks text that [is packed](is_compressed), and passes all else through.
pub fn unpack_if_needed(value: Value) -> Result<Value, PayloadError> {
    match value {
        Value::Text(text) if is_compressed(&text) => unpack(text).map(Value::Array),
        other => Ok(other),
    }
}
