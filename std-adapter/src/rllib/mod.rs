//! The strings that RLlib packs arrays into: a pickle, in an LZ4 frame, in base64.
//!
//! Reading runs nothing. It knows the forms in which NumPy 1 and 2 pickle a numeric array, at
//! protocols 2 to 5, and refuses all else by name.
//!
//! ```
//! use batchwire::{ArrayView, rllib};
//!
//! let array = ArrayView::new(&[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let payload: String = rllib::pack(array)?;
//! assert!(rllib::is_packed(&payload) && !rllib::is_packed("left"));
//! assert_eq!(rllib::unpack(&payload)?.view(), array);
//! # Ok::<(), rllib::PayloadError>(())
//! ```

mod error;
mod layout;
mod numpy;
mod opcode;
mod read;
mod write;

pub use error::PayloadError;

use crate::lz4::{self, FrameOptions, FrameReader};
use crate::{Array, ArrayView, Batch, ErrorKind, HeapBlock, Limit, Limits, Nested, heap, text};

const FRAME_MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
/// More than any array's pickle has besides its data.
const PICKLE_OVERHEAD: usize = 4096;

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
pub fn pack(array: ArrayView<'_>) -> Result<String, PayloadError> {
    let (before, after) = write::around(array)?;
    let parts = [&before[..], array.bytes(), &after[..]];
    let size = parts.iter().map(|part| part.len() as u64).sum();
    let options = FrameOptions::new().with_content_checksum(true).with_content_size(size);
    let bound = parts.iter().map(|part| lz4::frame_bound(part.len(), &options)).sum();
    let (mut frame, mut len) = (heap::zeroed(bound)?, 0);
    let mut writer = lz4::FrameWriter::new(options);
    for part in parts {
        len += writer.write(part, &mut frame[len..])?;
    }
    len += writer.finish(&mut frame[len..])?;
    Ok(text::encode(&frame[..len])?)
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
    if !is_packed(payload) {
        return Err(ErrorKind::BadMagic("an RLlib payload").into());
    }
    let pickle = decompress(&text::decode(payload)?, limits)?;
    read::array(&pickle)?.to_array(limits)
}

/// Whether `text` starts as something that [`unpack`] reads. Other text, such as `left`, does not.
pub fn is_packed(text: impl AsRef<[u8]>) -> bool {
    text::starts_with(text.as_ref(), FRAME_MAGIC) || text::is_packet(text)
}

/// Packs an array, and passes text through.
pub fn pack_if_needed(value: Value) -> Result<Value, PayloadError> {
    match value {
        Value::Array(array) => pack(array.view()).map(Value::Text),
        other => Ok(other),
    }
}

/// Unpacks text that [is packed](is_packed), and passes all else through.
pub fn unpack_if_needed(value: Value) -> Result<Value, PayloadError> {
    match value {
        Value::Text(text) if is_packed(&text) => unpack(text).map(Value::Array),
        other => Ok(other),
    }
}

/// Grows with the content that really comes, whatever size the frame states.
fn decompress(mut frame: &[u8], limits: &Limits) -> crate::Result<Vec<u8>> {
    let mut reader = FrameReader::new(HeapBlock::default(), HeapBlock::default());
    let mut pickle = Vec::new();
    while let Some(block) = reader.read(&mut frame)? {
        let len = pickle.len() + block.len();
        limits.check(Limit::DecodedBytes, len.saturating_sub(PICKLE_OVERHEAD) as u64)?;
        pickle.try_reserve(block.len()).map_err(|_| ErrorKind::OutOfMemory(len))?;
        pickle.extend_from_slice(block);
    }
    reader.finish().map(|()| pickle)
}
