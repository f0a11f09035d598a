//! The sensor filter's encoder. It runs on small chips too: no table, and little stack.

use super::channel::{Channel, Rows, Word};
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
        match size {
            8 => encode_channel::<_, { 4 * GROUP }>(
                Channel::<i64>::new(rows, column, size)?,
                size,
                &mut output,
            ),
            _ => encode_channel::<_, { 8 * GROUP }>(
                Channel::<i32>::new(rows, column, size)?,
                size,
                &mut output,
            ),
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

/// Reads `BATCH` steps in one go.
#[inline(never)]
fn encode_channel<W: Word, const BATCH: usize>(
    mut channel: Channel<'_, W>,
    size: usize,
    output: &mut Output<'_>,
) -> Option<()> {
    let zero = W::from(0);
    let mut steps = [zero; BATCH];
    channel.read(&mut steps[..1]);
    let first = steps[0];

    // Noisy data settles both questions within a few rows.
    let (mut ahead, mut ramp, mut any_bits, mut uneven) = (channel, None, zero, false);
    while !(uneven && any_bits.trailing_zeros() == 0)
        && let Some(steps @ [_, ..]) = {
            let count = ahead.read(&mut steps[..GROUP]);
            steps.get(..count)
        }
    {
        let ramp = *ramp.get_or_insert(steps[0]);
        for &step in steps {
            (any_bits, uneven) = (any_bits | step, uneven | (step != ramp));
        }
    }
    let shift = any_bits.trailing_zeros();
    let mode = match (uneven, any_bits == zero) {
        (true, _) => shift as u8,
        (false, true) => CONSTANT,
        (false, false) => RAMP,
    };
    output.number(mode.into(), 1)?;
    output.number(first.into(), size)?;
    if !uneven {
        return output.number(any_bits.into(), if mode == RAMP { size } else { 0 });
    }

    let mut unpaired: Option<&mut u8> = None;
    loop {
        let count = channel.read(&mut steps);
        let steps = steps.get_mut(..count.next_multiple_of(GROUP))?;
        if count < BATCH {
            steps.get_mut(count..)?.fill(zero);
        }
        for group in steps.as_chunks_mut::<GROUP>().0 {
            let mut width = zigzag(group, shift);
            if size > NIBBLE_SIZE {
                *output.0.split_off_first_mut()? = width as u8;
            } else {
                let nibble = width.min(15) as u8;
                width = nibble_width(nibble);
                match unpaired.take() {
                    Some(byte) => *byte |= nibble << 4,
                    None => **unpaired.insert(output.0.split_off_first_mut()?) = nibble,
                }
            }
            if W::BITS == 32 && output.narrow_group(group, width) {
                continue;
            }
            output.group(group, 0, width.min(32))?;
            if W::BITS > 32 && width > 32 {
                output.group(group, 32, width - 32)?;
            }
        }
        if count < BATCH {
            return Some(());
        }
    }
}

/// Turns steps into their codes, and returns the width of the widest.
#[inline(always)]
fn zigzag<W: Word>(group: &mut [W; GROUP], shift: u32) -> u32 {
    let mut all = W::from(0);
    let mut code = |step: &mut W| {
        *step = step.shift_down(shift) << 1 ^ step.shift_down(W::BITS - 1);
        all = all | *step;
    };
    if W::BITS == 32 {
        // Written out, since a build for size would leave a loop that costs as much as its body.
        let [a, b, c, d, e, f, g, h] = group;
        let _ = (code(a), code(b), code(c), code(d), code(e), code(f), code(g), code(h));
    } else {
        group.iter_mut().for_each(code);
    }
    W::BITS - all.leading_zeros()
}

/// What is left of the output.
struct Output<'a>(&'a mut [u8]);

impl Output<'_> {
    #[inline(never)]
    fn number(&mut self, mut value: i64, size: usize) -> Option<()> {
        for byte in self.0.split_off_mut(..size)? {
            *byte = value as u8;
            value >>= 8;
        }
        Some(())
    }

    /// Packs a group in two words, if it fits them and they fit the output. Says whether it did.
    #[inline(always)]
    fn narrow_group(&mut self, codes: &[impl Word; GROUP], width: u32) -> bool {
        let (Some(room), ..=8) = (self.0.first_chunk_mut::<8>(), width) else { return false };
        let code = |at: usize| codes[at].into() as u32;
        let four = |at: usize| {
            ((code(at + 3) << width | code(at + 2)) << width | code(at + 1)) << width | code(at)
        };
        *room = (u64::from(four(4)) << (4 * width) | u64::from(four(0))).to_le_bytes();
        self.0.split_off_mut(..width as usize).is_some()
    }

    /// Packs `width` bits, at most 32, from bit `from` of each code, into `width` bytes.
    #[inline(never)]
    fn group(&mut self, codes: &[impl Word; GROUP], from: u32, width: u32) -> Option<()> {
        let mut bytes = self.0.split_off_mut(..width as usize)?;
        let (mut word, mut bits) = (0, 0);
        for code in codes {
            let code = code.shift_down(from).into() as u32;
            word |= code << bits;
            bits += width;
            if bits >= 32 {
                let (full, rest) = bytes.split_first_chunk_mut()?;
                (*full, bytes) = (word.to_le_bytes(), rest);
                bits -= 32;
                word = code.unbounded_shr(width - bits);
            }
        }
        for byte in bytes {
            *byte = word as u8;
            word >>= 8;
        }
        Some(())
    }
}
