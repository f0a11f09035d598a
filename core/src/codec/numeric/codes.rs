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
    fn run<I: Isa>(self, _: I) {
        let Self { codes, count, writer } = self;
        let widest = width(codes.iter().fold(0, |all, code| all | code));
        let mut widths = [0; GROUP];
        widths.iter_mut().zip(&*codes).for_each(|(place, &code)| *place = width(code) as u8);
        let low = best_width(&widths, count as u32, widest);
        writer.byte(if low == widest { low as u8 } else { PATCHED + low as u8 });
        pack(codes, count, low, writer);
        if low == widest {
            return;
        }
        let patched = wider(&widths, low);
        writer.byte((widest - low) as u8 | if is_mask(patched) { MASK } else { 0 });
        writer.set(patched);
        for (to, from) in positions(patched).enumerate() {
            codes[to % GROUP] = codes[from] >> low;
        }
        pack(codes, patched.count_ones() as usize, widest - low, writer);
    }
}

/// The set of the codes that need more than `low` bits.
#[inline(always)]
fn wider(widths: &[u8; GROUP], low: u32) -> u32 {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    // Moves the top bit of byte `i` to bit `56 + i`; no two partial products meet.
    const GATHER: u64 = 0x0002_0408_1020_4081;
    widths.as_chunks().0.iter().rev().fold(0, |set, eight| {
        let carries = (u64::from_le_bytes(*eight) + ONES * u64::from(127 - low)) & (ONES << 7);
        set << 8 | (carries.wrapping_mul(GATHER) >> 56) as u32
    })
}

/// The width that makes the list shortest. It is `widest` if patches do not pay.
#[inline(always)]
fn best_width(widths: &[u8; GROUP], count: u32, widest: u32) -> u32 {
    // Outliers hardly move the mean of the widths, and most codes are within three bits of it.
    let mean = widths.iter().map(|&width| u32::from(width)).sum::<u32>() / count.max(1);
    // A length and a width in one number. Patches are slower to read, so a tie goes against them.
    let mut best = (count * widest).div_ceil(8) << 8 | widest;
    for low in [0, mean.saturating_sub(1), mean, mean + 1, mean + 2, mean + 3] {
        let low = low.min(widest).min((tag::CORRECTIONS - 1 - PATCHED).into());
        let patches =
            u32::from(widths.iter().map(|&width| u8::from(width > low as u8)).sum::<u8>());
        let len =
            (count * low).div_ceil(8) + patches.min(4) + (patches * (widest - low)).div_ceil(8);
        best = best.min((len + 2) << 8 | low);
    }
    best & 0xff
}

/// Writes the low `width` bits of `count` codes: each one's whole bytes, and then their odd bits.
#[inline(always)]
fn pack(codes: &Group, count: usize, width: u32, writer: &mut Writer<'_>) {
    let (whole, odd, count) = (width / 8, width % 8, count.min(GROUP));
    if whole > 0 {
        writer.words(&codes[..count], whole as usize);
    }
    let mut tops = [0; GROUP];
    for (top, code) in tops.iter_mut().zip(codes) {
        *top = (code >> (8 * whole % 64) & low_bits(odd)) as u8;
    }
    let mut bits = count as u32 * odd;
    for eight in tops.as_chunks().0 {
        let taken = bits.min(8 * odd);
        let word = squeeze(u64::from_le_bytes(*eight), odd) & low_bits(taken);
        writer.word(word, taken.div_ceil(8) as usize);
        bits -= taken;
    }
}

// The lower of each pair of lanes of 8, 16 and 32 bits.
const BYTES: u64 = 0x00ff_00ff_00ff_00ff;
const PAIRS: u64 = 0x0000_ffff_0000_ffff;
const FOURS: u64 = 0x0000_0000_ffff_ffff;

/// Closes up eight bytes that have `width` bits each.
#[inline(always)]
fn squeeze(word: u64, width: u32) -> u64 {
    let word = word & BYTES | (word & !BYTES) >> (8 - width);
    let word = word & PAIRS | (word & !PAIRS) >> (16 - 2 * width);
    word & FOURS | (word & !FOURS) >> (32 - 4 * width)
}

/// Undoes [`squeeze`].
#[inline(always)]
fn spread(word: u64, width: u32) -> u64 {
    let split = |word: u64, lanes: u64, lane: u32, bits: u32| {
        let low = (lanes << bits) - lanes;
        word & low | (word >> bits & low) << lane
    };
    let word = split(word, 1, 32, 4 * width);
    let word = split(word, 0x0000_0001_0000_0001, 16, 2 * width);
    split(word, 0x0001_0001_0001_0001, 8, width)
}

/// Reads a list of `count` codes whose first byte was `first`. The rest of `codes` is anything.
#[inline(always)]
pub(super) fn read(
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
    unpack(count, low.into(), reader, codes);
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
    let mut patches = [0; GROUP];
    unpack(patched.count_ones() as usize, high.into(), reader, &mut patches);
    positions(patched).zip(&patches).for_each(|(at, patch)| codes[at] |= patch << low);
    Ok(())
}

/// Undoes [`pack`].
#[inline(always)]
fn unpack(count: usize, width: u32, reader: &mut Reader<'_>, codes: &mut Group) {
    let (whole, odd) = (width / 8, width % 8);
    if whole > 0 {
        reader.words(&mut codes[..count.min(GROUP)], whole as usize);
    }
    let mut words = [0; GROUP / 8];
    let mut len = (count * odd as usize).div_ceil(8);
    for word in &mut words {
        let taken = len.min(odd as usize);
        *word = reader.word(taken);
        len -= taken;
    }
    let kept = low_bits(8 * whole);
    for (eight, word) in codes.as_chunks_mut::<8>().0.iter_mut().zip(words) {
        let tops = spread(word, odd);
        for (index, code) in eight.iter_mut().enumerate() {
            *code = *code & kept | (tops >> (8 * index) & 0xff) << (8 * whole % 64);
        }
    }
}
