//! Turns one block of a field into LZ4, and back: the filters, and the choice of encoder.

mod choice;
mod delta;
mod geometry;
mod matcher;
pub mod plane;
mod probe;
pub(crate) mod sensor;
mod source;
#[cfg(test)]
mod tests;

pub use choice::Filter;
pub(crate) use choice::{Coding, choose};
pub(crate) use geometry::Geometry;

use self::probe::{Share, WHOLE};
use self::source::{Delta, Source, WINDOW};
use crate::ErrorKind;
use crate::lz4::block;
use crate::simd::Level;

/// Below this share, the shape-aware encoder is used without a look at the general one.
const WELL_SHAPED: Share = WHOLE / 4;

/// The bytes beyond a block's own length that [`compress`] needs in its output.
pub(crate) const fn slack(len: usize) -> usize {
    // What lz4_flex asks for, whatever it goes on to write.
    len / 10 + 20
}

/// Encodes `block` as LZ4 and gives the length, or `None` if it is better stored.
pub(crate) fn compress(block: &[u8], geometry: &Geometry, output: &mut [u8]) -> Option<usize> {
    let worth = geometry.worthwhile;
    let general = |output: &mut [u8]| {
        let len = lz4_flex::block::compress_into(block, output).ok();
        len.filter(|&len| len < block.len())
    };
    if block.len() <= WINDOW {
        return compress_shaped::<false>(block, geometry, output);
    }
    let shaped = shaped_share(block, geometry, block.len() / 4);
    if shaped < WELL_SHAPED {
        return compress_shaped::<false>(block, geometry, output);
    }
    let unshaped = probe::general(block, output);
    if shaped < unshaped.min(worth) {
        compress_shaped::<false>(block, geometry, output)
    } else if unshaped < worth || probe::has_distant_repeat(block) {
        general(output)
    } else {
        None
    }
}

/// Encodes `bytes` with the delta filter. `None` if that is no shorter.
///
/// Its result is mostly zeros, of which LZ4 would spend a byte on every 255. So its sequences have
/// varints for lengths.
pub(crate) fn compress_delta(
    bytes: &[u8],
    distance: usize,
    geometry: &Geometry,
    output: &mut [u8],
) -> Option<usize> {
    compress_shaped::<true>(Delta { bytes, distance }, geometry, output)
}

/// Runs the shape-aware encoder. `None` if the result is no shorter, or does not fit.
fn compress_shaped<const VARINTS: bool>(
    source: impl Source,
    geometry: &Geometry,
    output: &mut [u8],
) -> Option<usize> {
    let room = output.len().min(source.len().saturating_sub(1));
    let (offsets, output) = (geometry.offsets, &mut output[..room]);
    Level::best().run(matcher::Encode::<_, VARINTS> { source, offsets, output })
}

/// The share that the shape-aware encoder would leave of the bytes from about `from` on.
fn shaped_share(source: impl Source, geometry: &Geometry, from: usize) -> Share {
    if source.len() <= WINDOW {
        return WHOLE;
    }
    let from = from.clamp(1, source.len() - WINDOW);
    let windows = (source.len() >> 14).clamp(16, 256).min(source.len() / WINDOW);
    Level::best().run(probe::Shaped { source, offsets: geometry.offsets, from, windows })
}

/// Decodes a block that must fill `output` exactly: LZ4, or the delta filter's if there is a
/// `distance`.
pub(crate) fn decompress(
    input: &[u8],
    distance: Option<usize>,
    output: &mut [u8],
) -> Result<(), ErrorKind> {
    let level = Level::best();
    let decoded = match distance {
        Some(_) => block::decode_with_varints(level, input, output),
        None => block::decode(level, input, output, 0),
    };
    match decoded {
        Ok(len) if len == output.len() => {}
        Ok(_) | Err(ErrorKind::OutputTooSmall { .. }) => return Err(WRONG_LENGTH),
        Err(other) => return Err(other),
    }
    if let Some(distance) = distance {
        level.run(delta::Undo { bytes: output, distance });
    }
    Ok(())
}

pub(crate) const WRONG_LENGTH: ErrorKind =
    ErrorKind::Corrupt("a block does not hold the rows that its packet says");
