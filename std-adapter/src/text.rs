//! Packets as base64, for channels that carry only text.
//!
//! ```
//! use batchwire::{ArrayView, pack, text, unpack};
//!
//! let line: String = text::encode(&pack(&ArrayView::vector(&[1u8, 2, 3]))?)?;
//! assert!(text::is_packet(&line));
//! assert_eq!(unpack(&text::decode(&line)?)?.slice::<u8>(0)?, [1, 2, 3]);
//! # Ok::<(), batchwire::Error>(())
//! ```

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use batchwire_core::adapter::PACKET_MAGIC;

use crate::{Error, ErrorKind, Result, heap};

/// Encodes `packet` in the standard alphabet, padded, on one line.
pub fn encode(packet: &[u8]) -> Result<String> {
    let len = base64::encoded_len(packet.len(), true).ok_or(ErrorKind::Overflow)?;
    let mut text = String::new();
    text.try_reserve_exact(len).map_err(|_| ErrorKind::OutOfMemory(len))?;
    STANDARD.encode_string(packet, &mut text);
    Ok(text)
}

/// The bytes that `text` encodes. White space is ignored, and padding is optional.
pub fn decode(text: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    let text = text.as_ref();
    let mut bytes = heap::zeroed(base64::decoded_len_estimate(text.len()))?.into_vec();
    let mut decode = |text: &[u8]| STANDARD_PAD_INDIFFERENT.decode_slice(text, &mut bytes);
    let len = match decode(text.trim_ascii()) {
        Ok(len) => len,
        // Lines may have been wrapped on the way.
        Err(_) => {
            let mut joined = heap::zeroed(text.len())?;
            let len = joined.iter_mut().zip(symbols(text)).map(|(to, from)| *to = from).count();
            decode(&joined[..len]).map_err(|_| fault(text))?
        }
    };
    bytes.truncate(len);
    Ok(bytes)
}

/// Whether `text` starts as a packet does. The rest is not looked at.
pub fn is_packet(text: impl AsRef<[u8]>) -> bool {
    starts_with(text.as_ref(), PACKET_MAGIC)
}

/// Whether the bytes that `text` encodes start with `magic`.
pub(crate) fn starts_with(text: &[u8], magic: [u8; 4]) -> bool {
    let start: Vec<u8> = symbols(text).take(8).collect();
    STANDARD.decode(start).is_ok_and(|bytes| bytes.starts_with(&magic))
}

fn symbols(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().copied().filter(|byte| !byte.is_ascii_whitespace())
}

/// The decoding error for `text`, with its offset in the original text.
fn fault(text: &[u8]) -> Error {
    let is_symbol = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let Some(end) = text.iter().position(|byte| !is_symbol(byte) && !byte.is_ascii_whitespace())
    else {
        return ErrorKind::Truncated("base64 text").into();
    };
    let reason = match text[end] {
        b'=' if text[end..].iter().any(is_symbol) => "more text follows the end of the base64",
        b'=' => "the base64 ends wrongly",
        _ => "the text is not base64",
    };
    Error::from(ErrorKind::Corrupt(reason)).at(end as u64)
}
