//! The sensor filter's encoder. It also runs on microcontrollers, so it uses no table and little
//! stack.

use super::channel::{Batch, Channel, Rows};
use super::{CONSTANT, GROUP, NIBBLE_SIZE, RAMP, nibble_width};

/// Encodes the elements of `size` bytes that lie at `columns` of each row. Returns the length, or
/// `None` if `output` is too small.
pub(crate) fn encode(
    rows: Rows<'_>,
    columns: core::ops::Range<usize>,
    size: usize,
    output: &mut [u8],
) -> Option<usize> {
    let room = output.len();
    let mut output = Output(output);
    let mut column = columns.start;
    while column < columns.end {
        // A microcontroller has one routine for all sizes. Elsewhere, each size gets a specialised
        // copy.
        match size {
            _ if cfg!(target_os = "none") => encode_channel(&rows, column, size, &mut output),
            1 => encode_channel(&rows, column, 1, &mut output),
            2 => encode_channel(&rows, column, 2, &mut output),
            4 => encode_channel(&rows, column, 4, &mut output),
            8 => encode_channel(&rows, column, 8, &mut output),
            _ => None,
        }?;
        column += size;
    }
    Some(room - output.0.len())
}

/// The encoded and the plain length of a sample from the middle of `bytes`, which are two rows or
/// more.
pub(super) fn estimate(bytes: &[u8], size: usize, row_bytes: usize) -> (usize, usize) {
    const CHANNELS: usize = 12;
    const VALUES: usize = 384;
    let (all_rows, all_channels) = (bytes.len() / row_bytes, row_bytes / size);
    let channels = all_channels.min(CHANNELS);
    let count = all_rows.min((VALUES / channels).min(128) + 1);
    let sample = &bytes[(all_rows - count) / 2 * row_bytes..][..count * row_bytes];
    let mut scratch = [0; 1152];
    let encoded = (0..channels).map(|channel| {
        let column = channel * all_channels / channels * size;
        let rows = Rows::contiguous(sample, row_bytes);
        encode(rows, column..column + size, size, &mut scratch).unwrap_or(scratch.len())
    });
    (encoded.sum(), channels * count * size)
}

#[inline(always)]
fn encode_channel(
    rows: &Rows<'_>,
    column: usize,
    size: usize,
    output: &mut Output<'_>,
) -> Option<()> {
    let (mut batch, mut channel) = (Batch::new(), Channel::new(size)?);
    channel.rewind(rows, column)?;
    let (any_bits, uneven) = survey(&mut channel, &mut batch);
    channel.rewind(rows, column)?;
    let (first, words) = (channel.last(), channel.words());
    let shift = any_bits.trailing_zeros();
    let mode = match (uneven, any_bits == 0) {
        (true, _) => shift as u8,
        (false, true) => CONSTANT,
        (false, false) => RAMP,
    };
    output.number(mode.into(), 1)?;
    output.number(first, size)?;
    if !uneven {
        return output.number(any_bits, if mode == RAMP { size } else { 0 });
    }
    loop {
        let codes = channel.read(&mut batch, usize::MAX, true);
        if shift > 0 {
            shift_down(codes, words, shift);
        }
        match size <= NIBBLE_SIZE {
            true => output.narrow_groups(codes.as_chunks().0),
            false => output.wide_groups(codes, words),
        }?;
        if channel.is_empty() {
            return Some(());
        }
    }
}

/// Decodes a zigzag code of one or two words to its sign-extended step.
#[inline(always)]
fn step(code: &[u32]) -> u64 {
    let code = match *code {
        [low] => low.into(),
        [low, high] => u64::from(high) << 32 | u64::from(low),
        _ => 0,
    };
    code >> 1 ^ (code & 1).wrapping_neg()
}

/// The OR of the steps, and whether they differ. It stops once they do and one is odd, since the
/// rest can change neither the mode nor the shift. Noisy data is settled within a few rows.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline(always))]
fn survey(channel: &mut Channel<'_>, batch: &mut Batch) -> (u64, bool) {
    let (mut any_bits, mut all_bits, mut count) = (0, u64::MAX, GROUP / 2);
    let words = channel.words();
    while let mut codes @ [_, ..] = &*channel.read(batch, count, false) {
        while let Some(code) = codes.split_off(..words) {
            let step = step(code);
            (any_bits, all_bits) = (any_bits | step, all_bits & step);
        }
        if any_bits & 1 == 1 && any_bits != all_bits {
            break;
        }
        count = Batch::WORDS.min(2 * count);
    }
    (any_bits, any_bits & !all_bits != 0)
}

/// Shifts the steps right. Shifting a zigzag code has the same effect as shifting its step.
#[cfg_attr(target_os = "none", inline(never))]
fn shift_down(codes: &mut [u32], words: usize, shift: u32) {
    if words == 1 {
        return codes.iter_mut().for_each(|code| *code = code.wrapping_shr(shift));
    }
    for [low, high] in codes.as_chunks_mut().0 {
        let code = (u64::from(*high) << 32 | u64::from(*low)).wrapping_shr(shift);
        (*low, *high) = (code as u32, (code >> 32) as u32);
    }
}

/// What is left of the output.
struct Output<'a>(&'a mut [u8]);

impl Output<'_> {
    #[inline(never)]
    fn number(&mut self, mut value: u64, size: usize) -> Option<()> {
        for byte in self.0.split_off_mut(..size)? {
            *byte = value as u8;
            value >>= 8;
        }
        Some(())
    }

    /// Groups of up to 16 bits, with a byte of widths before each pair.
    #[inline(never)]
    fn narrow_groups(&mut self, groups: &[[u32; GROUP]]) -> Option<()> {
        let (mut rest, mut unpaired) = (core::mem::take(&mut self.0), None::<&mut u8>);
        // Unrolled by hand, because a size-optimised build would keep loops that cost as much as
        // their bodies.
        for &[a, b, c, d, e, f, g, h] in groups {
            // Two codes to a word, so that they all fit in a microcontroller's registers.
            let (ab, cd, ef, gh) = (a | b << 16, c | d << 16, e | f << 16, g | h << 16);
            let all = ab | cd | ef | gh;
            let mut width = u32::BITS - (all >> 16 | all & 0xffff).leading_zeros();
            let nibble = width - (width >> 4);
            match unpaired.take() {
                Some(byte) => *byte |= (nibble as u8) << 4,
                None => **unpaired.insert(rest.split_off_first_mut()?) = nibble as u8,
            }
            if let (Some(room), ..=8) = (rest.first_chunk_mut::<8>(), width) {
                let (gap, twice) = (0x1_0000 - (1 << width), 2 * width);
                let low = close_up(cd, gap) << twice | close_up(ab, gap);
                let high = close_up(gh, gap) << twice | close_up(ef, gap);
                // In two steps, since a shift may be of all 32 bits.
                let words = [low | high << twice << twice, high >> (16 - twice) >> (16 - twice)];
                *room = bytemuck::cast([words[0].to_le(), words[1].to_le()]);
                rest = rest.get_mut(width as usize..)?;
            } else {
                width = nibble_width(nibble as u8);
                let gap = 0x1_0000 - (1 << width);
                let pairs =
                    [close_up(ab, gap), close_up(cd, gap), close_up(ef, gap), close_up(gh, gap)];
                pack(&pairs, 1, 2 * width, rest.split_off_mut(..width as usize)?);
            }
        }
        self.0 = rest;
        Some(())
    }

    /// Groups of codes of `words` words each, with a byte of width before each.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn wide_groups(&mut self, mut codes: &[u32], words: usize) -> Option<()> {
        while let Some(group) = codes.split_off(..GROUP * words) {
            let or = |(even, odd), pair: &[u32; 2]| (even | pair[0], odd | pair[1]);
            let (even, odd) = group.as_chunks().0.iter().fold((0, 0), or);
            let width = match words == 2 && odd != 0 {
                true => 64 - odd.leading_zeros(),
                false => 32 - (even | odd).leading_zeros(),
            };
            *self.0.split_off_first_mut()? = width as u8;
            pack(group, words, width.min(32), self.0.split_off_mut(..width.min(32) as usize)?);
            if width > 32 {
                pack(group.get(1..)?, 2, width - 32, self.0.split_off_mut(..width as usize - 32)?);
            }
        }
        Some(())
    }
}

/// Moves the code in the high half of `pair` down to bit `width`, given `gap` = 2^16 - 2^`width`.
#[inline(always)]
fn close_up(pair: u32, gap: u32) -> u32 {
    pair - (pair >> 16) * gap
}

/// Fills `bytes` with `width` bits, at most 32, of every `step`th of `words`.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline(always))]
fn pack(words: &[u32], step: usize, width: u32, mut bytes: &mut [u8]) {
    let (mut word, mut bits, mut at) = (0, 0, 0);
    while let Some(&code) = words.get(at) {
        at += step;
        word |= code << bits;
        bits += width;
        if bits >= 32 {
            let Some((full, rest)) = bytes.split_first_chunk_mut() else { return };
            (*full, bytes) = (word.to_le_bytes(), rest);
            bits -= 32;
            word = code.unbounded_shr(width - bits);
        }
    }
    for byte in bytes {
        *byte = word as u8;
        word >>= 8;
    }
}
