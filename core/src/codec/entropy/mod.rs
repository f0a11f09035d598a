//! The entropy stage of [`Level::Small`](crate::Level). It compresses a filter's output further, or
//! replaces LZ4 for a block that has no filter.
//!
//! Bytes are parsed into literals and matches, as in LZ4, but a match can reach across the whole
//! block, and a recent offset is coded by its move-to-front rank. The literals, literal counts,
//! match lengths and offsets go into four arrays, each with its own Huffman code. Together they are
//! a **coded form**. `docs/format.md` has the layout.

mod bits;
mod code;
mod decode;
mod encode;
mod estimate;
mod huffman;
mod parser;
mod scratch;
mod symbols;
#[cfg(test)]
mod tests;

use self::encode::Encoder;
pub(crate) use self::estimate::share_of_lz4;
use self::parser::Hints;
use self::scratch::Scratch;
use super::image::Sections;
use super::{Block, Choice, Filtered, WRONG_LENGTH, swap_if_big_endian};
use crate::wire::{Cursor, Sink};
use crate::write_only::{Byte, WriteOnly};
use crate::{ErrorKind, Filter};

// A block's first byte says what follows it.
/// The coded form of the plain bytes.
const PLAIN: u8 = 0;
/// The filter's block as it is, where the stage gains too little to be worth its time.
const FILTERED: u8 = 1;
/// The filter's block in parts, each in the coded form.
const PARTS: u8 = 2;

/// The stage is used on a filter's block only if it saves at least one byte in this many.
const MIN_GAIN: usize = 64;
/// The offsets to try in a filter's block, which has no shape but may have runs.
const RUNS: Hints = [1, 2, 4, 8];

/// Encodes `block` with the filter of `choice` and then the stage, to an `output` with the room that
/// LZ4 would need. `None` if that is no shorter than the block, or if memory is short.
pub(crate) fn encode(choice: Choice, block: &Block<'_>, output: &mut [u8]) -> Option<usize> {
    let shorter = block.bytes.len() - 1;
    scratch::with(|Scratch { encoder, filtered, .. }| {
        let Some(len) = choice.encode(block, output) else {
            let (bytes, output) = block.little_endian(output)?;
            let mut sink = Sink::new(&mut output[..shorter]);
            sink.byte(PLAIN);
            encoder.encode(bytes, hints(block), &mut sink).ok()?;
            return sink.finish().ok().map(<[u8]>::len);
        };
        let mut sink = Sink::new(scratch::bytes(filtered, len - len / MIN_GAIN).ok()?);
        encode_parts(encoder, parts(choice.filter, block, &output[..len]), &mut sink).ok()?;
        if let Ok(coded) = sink.finish() {
            output[..coded.len()].copy_from_slice(coded);
            return Some(coded.len());
        }
        (len < shorter).then(|| {
            output.copy_within(..len, 1);
            output[0] = FILTERED;
            len + 1
        })
    })
}

/// The likeliest offsets, of which the first may be out of LZ4's reach.
fn hints(block: &Block<'_>) -> Hints {
    let far = block.geometry.far.into_iter().rev().filter(|&distance| distance > 0);
    let mut likeliest = far.chain(block.geometry.offsets.map(usize::from));
    core::array::from_fn(|_| likeliest.next().unwrap_or(1))
}

/// Splits the output of `filter` into its sections, so that each gets its own Huffman code.
fn parts<'a>(filter: Filter, block: &Block<'_>, coded: &'a [u8]) -> [&'a [u8]; 3] {
    if filter == Filter::Image
        && let Ok(sections) = Sections::of(coded, block.element_size, block.bytes.len())
    {
        let (groups, codes) = sections.rest.split_at(sections.groups);
        return [&coded[..coded.len() - sections.rest.len()], groups, codes];
    }
    [coded, &[], &[]]
}

fn encode_parts(
    encoder: &mut Encoder,
    parts: [&[u8]; 3],
    output: &mut Sink<'_>,
) -> Result<(), ErrorKind> {
    output.byte(PARTS);
    output.varint(parts.iter().map(|part| part.len()).sum());
    parts.into_iter().filter(|part| !part.is_empty()).try_for_each(|part| {
        output.varint(part.len());
        encoder.encode(part, RUNS, output)
    })
}

/// Writes every byte of `output`, in this machine's byte order, or rejects `input` as corrupt.
pub(crate) fn decode(input: &[u8], how: Filtered, output: &mut WriteOnly) -> Result<(), ErrorKind> {
    const MORE: ErrorKind = ErrorKind::Corrupt("bytes follow the end of a small block");
    let mut input = Cursor(input);
    match input.byte()? {
        PLAIN => scratch::with(|Scratch { arrays, .. }| {
            let bytes = decode::decode(&mut input, arrays, output)?;
            swap_if_big_endian(bytes, how.element_size.into());
            input.is_empty().then_some(()).ok_or(MORE)
        }),
        FILTERED => how.decode(input.0, output),
        PARTS => scratch::with(|Scratch { arrays, filtered, .. }| {
            // A filter's block is shorter than its plain bytes, which bounds the memory.
            let len = Some(input.varint()?).filter(|&len| len < output.len());
            let filtered = scratch::bytes(filtered, len.ok_or(WRONG_LENGTH)?)?;
            let mut rest = &mut *filtered;
            while !rest.is_empty() {
                let part = rest.split_off_mut(..input.varint()?).filter(|part| !part.is_empty());
                decode::decode(&mut input, arrays, u8::write_only(part.ok_or(WRONG_LENGTH)?))?;
            }
            input.is_empty().then_some(()).ok_or(MORE)?;
            how.decode(filtered, output)
        }),
        form => Err(ErrorKind::Unknown { what: "form of small block", code: form.into() }),
    }
}
