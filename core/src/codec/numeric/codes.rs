//! Lists of up to 32 codes, bit-packed at one width. The few codes that need more are patched, as
//! in PFOR, so that a gap in a clock or a spike in a signal does not widen its neighbours.

use super::bytes::{Reader, Writer, is_mask};
use super::{GROUP, Group, low_bits, positions, tag, width};
use crate::ErrorKind;
use crate::simd::{Isa, Kernel, Level};

/// A list's first byte is its width, or this plus its width if it has patches.
const PATCHED: u8 = 65;
/// Added to the patches' width if their positions are a mask.
const MASK: u8 = 0x80;

/// Writes the first `count` of `codes`, which it changes. The others must be 0.
#[inline(never)]
pub(super) fn write(level: Level, codes: &mut Group, count: usize, writer: &mut Writer<'_>) {
    level.run(Write { codes, count: count.min(GROUP), writer });
}

struct Write<'a, 'w> {
    codes: &'a mut Group,
    count: usize,
    writer: &'a mut Writer<'w>,
}

impl Kernel for Write<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) {
        let Self { codes, count, writer } = self;
        let widest = width(codes.iter().fold(0, |all, code| all | code));
        let widths = isa.widths(codes, widest);
        let low = best_width(isa, &widths, count as u32, widest);
        writer.byte(if low == widest { low as u8 } else { PATCHED + low as u8 });
        pack(isa, codes, count, low, writer);
        if low == widest {
            return;
        }
        let patched = isa.wider(&widths, low as u8);
        writer.byte((widest - low) as u8 | if is_mask(patched) { MASK } else { 0 });
        writer.set(patched);
        for (to, from) in positions(patched).enumerate() {
            codes[to % GROUP] = codes[from] >> low;
        }
        pack_few(&codes[..patched.count_ones() as usize], widest - low, writer);
    }
}

/// The width that makes the list shortest. It is `widest` if patches do not pay.
#[inline(always)]
fn best_width(isa: impl Isa, widths: &[u8; GROUP], count: u32, widest: u32) -> u32 {
    // Outliers hardly move the mean of the widths, and most codes are within three bits of it.
    let sum = isa.total(widths);
    let mean = if count == GROUP as u32 { sum / GROUP as u32 } else { sum / count.max(1) };
    // Packs the length above the width. Patches are slower to read, so they lose a tie.
    let mut best = (count * widest).div_ceil(8) << 8 | widest;
    for low in [0, mean.saturating_sub(1), mean, mean + 1, mean + 2, mean + 3] {
        let low = low.min(widest).min((tag::CORRECTIONS - 1 - PATCHED).into());
        let patches = isa.wider(widths, low as u8).count_ones();
        let len =
            (count * low).div_ceil(8) + patches.min(4) + (patches * (widest - low)).div_ceil(8);
        best = best.min((len + 2) << 8 | low);
    }
    best & 0xff
}

/// Writes the low `width` bits of `count` codes: each one's whole bytes, and then the remaining
/// bits of each.
#[inline(always)]
fn pack(isa: impl Isa, codes: &Group, count: usize, width: u32, writer: &mut Writer<'_>) {
    let (whole, odd, count) = (width / 8, width % 8, count.min(GROUP));
    if whole > 0 {
        writer.words(&codes[..count], whole as usize);
    }
    let words = isa.squeeze(codes, 8 * whole % 64, odd);
    let end = writer.len() + (count * odd as usize).div_ceil(8);
    // The words of a short list end in zeros, which are trimmed off.
    writer.words(&words, odd as usize);
    writer.truncate(end);
}

/// Like [`pack`], for a few codes that each fit in `width` bits.
#[inline(always)]
fn pack_few(codes: &[u64], width: u32, writer: &mut Writer<'_>) {
    let (whole, odd) = (width / 8, width % 8);
    if whole > 0 {
        writer.words(codes, whole as usize);
    }
    for eight in codes.chunks(8) {
        let word =
            eight.iter().rev().fold(0, |word, code| word << odd | code.unbounded_shr(8 * whole));
        writer.word(word, (eight.len() * odd as usize).div_ceil(8));
    }
}

/// Reads a list of `count` codes whose first byte was `first`. The rest of `codes` is left
/// unspecified.
#[inline(always)]
pub(super) fn read(
    isa: impl Isa,
    first: u8,
    count: usize,
    reader: &mut Reader<'_>,
    codes: &mut Group,
) -> Result<(), ErrorKind> {
    if first >= tag::CORRECTIONS {
        return Err(ErrorKind::Corrupt(
            "a numeric block has a tag that is unknown or out of place",
        ));
    }
    let low = if first < PATCHED { first } else { first - PATCHED };
    unpack(isa, count, low.into(), reader, codes);
    if first < PATCHED {
        return Ok(());
    }
    let byte = reader.byte();
    let high = byte & !MASK;
    if high == 0 || low + high > 64 {
        reader.left()?;
        return Err(ErrorKind::Corrupt("a numeric block has patches of no bits or of too many"));
    }
    let patched = reader.set(byte >= MASK, count)?;
    let (count, whole, odd) =
        (patched.count_ones() as usize, usize::from(high / 8), usize::from(high % 8));
    let (lows, tops) = (reader.skip(count * whole), reader.skip((count * odd).div_ceil(8)));
    for (index, at) in positions(patched).enumerate() {
        let top = tops.peek(index * odd / 8) >> (index * odd % 8) & low_bits(odd as u32);
        let patch = lows.peek(index * whole) & low_bits(8 * whole as u32) | top << (8 * whole % 64);
        codes[at] |= patch << low;
    }
    Ok(())
}

/// Undoes [`pack`].
#[inline(always)]
fn unpack(isa: impl Isa, count: usize, width: u32, reader: &mut Reader<'_>, codes: &mut Group) {
    let (whole, odd) = (width / 8, width % 8);
    if whole > 0 {
        reader.words(&mut codes[..count.min(GROUP)], whole as usize);
    }
    let tops = reader.skip((count * odd as usize).div_ceil(8));
    if whole < 8 {
        let word = |index: usize| tops.peek(index * odd as usize);
        isa.spread([word(0), word(1), word(2), word(3)], 8 * whole, odd, codes);
    }
}
