//! The sensor filter's encoder. It runs on small chips too: one pass, no table, no panic.

use core::ops::{BitOr, BitXor, Shl, Shr};

use super::{CONSTANT, GROUP, NIBBLE_SIZE, RAMP, nibble_width};

/// Rows in this machine's byte order, in up to two runs as a ring holds them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows<'a> {
    /// Each run is whole rows.
    pub(crate) runs: [&'a [u8]; 2],
    /// The bytes of one row. Not 0.
    pub(crate) stride: usize,
}

impl<'a> Rows<'a> {
    pub(crate) fn contiguous(bytes: &'a [u8], stride: usize) -> Self {
        Self { runs: [bytes, &[]], stride }
    }
}

/// Encodes the elements of `size` bytes that lie at `columns` of each row. Gives the length, or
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
            1 => encode_channel(Channel::<1>::new(rows, column), &mut output),
            2 => encode_channel(Channel::<2>::new(rows, column), &mut output),
            4 => encode_channel(Channel::<4>::new(rows, column), &mut output),
            _ => encode_channel(Channel::<8>::new(rows, column), &mut output),
        }?;
        column += size;
    }
    Some(room - output.0.len())
}

/// The encoded and the plain length of a sample from the middle of `bytes`, which are two rows or
/// more.
pub(crate) fn estimate(bytes: &[u8], size: usize, row_bytes: usize) -> (usize, usize) {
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

/// An unsigned integer that elements are worked on in: `u32` up to four bytes, to suit small chips.
trait Word:
    Copy
    + PartialEq
    + From<u8>
    + Into<u64>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    const BITS: u32;
    fn minus(self, other: Self) -> Self;
    fn shift_signed(self, bits: u32) -> Self;
    fn leading_zeros(self) -> u32;
    fn trailing_zeros(self) -> u32;
}

macro_rules! words {
    ($($word:ty, $signed:ty;)*) => {$(
        impl Word for $word {
            const BITS: u32 = <$word>::BITS;
            fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
            fn shift_signed(self, bits: u32) -> Self { (self as $signed).wrapping_shr(bits) as Self }
            fn leading_zeros(self) -> u32 { self.leading_zeros() }
            fn trailing_zeros(self) -> u32 { self.trailing_zeros() }
        }
    )*};
}
words!(u32, i32; u64, i64;);

/// The values of one channel, of `SIZE` bytes each.
#[derive(Clone)]
struct Channel<'a, const SIZE: usize> {
    run: &'a [u8],
    next_run: &'a [u8],
    /// Where the next value is in `run`.
    at: usize,
    stride: usize,
}

impl<'a, const SIZE: usize> Channel<'a, SIZE> {
    fn new(Rows { runs: [run, next_run], stride }: Rows<'a>, column: usize) -> Self {
        Self { run, next_run, at: column, stride }
    }

    #[inline(always)]
    fn next_bytes(&mut self) -> Option<[u8; SIZE]> {
        loop {
            if let Some(&bytes) = self.run.get(self.at..).and_then(<[u8]>::first_chunk) {
                self.at += self.stride;
                return Some(bytes);
            }
            if self.next_run.is_empty() {
                return None;
            }
            self.at = self.at.wrapping_sub(self.run.len());
            self.run = core::mem::take(&mut self.next_run);
        }
    }
}

macro_rules! channels {
    ($($size:literal, $element:ty, $word:ty;)*) => {$(
        impl Iterator for Channel<'_, $size> {
            type Item = $word;

            #[inline(always)]
            fn next(&mut self) -> Option<$word> {
                self.next_bytes().map(|bytes| <$element>::from_ne_bytes(bytes).into())
            }
        }
    )*};
}
channels!(1, u8, u32; 2, u16, u32; 4, u32, u32; 8, u64, u64;);

#[inline(never)]
fn encode_channel<'a, W: Word, const SIZE: usize>(
    mut values: Channel<'a, SIZE>,
    output: &mut Output<'_>,
) -> Option<()>
where
    Channel<'a, SIZE>: Iterator<Item = W>,
{
    // Steps are kept in the top of the word, where they wrap as the element does.
    let spare = W::BITS - 8 * SIZE as u32;
    let zero = W::from(0);
    let first = values.next()?;

    // Noisy data settles both questions within a few rows.
    let (mut last, mut ramp, mut any_bits, mut uneven) = (first, None, zero, false);
    for value in values.clone() {
        let step = value.minus(last) << spare;
        (last, any_bits) = (value, any_bits | step);
        uneven |= *ramp.get_or_insert(step) != step;
        if uneven && any_bits.trailing_zeros() == spare {
            break;
        }
    }
    if !uneven {
        output.start(if any_bits == zero { CONSTANT } else { RAMP }, first.into(), SIZE)?;
        return output.number((any_bits >> spare).into(), if any_bits == zero { 0 } else { SIZE });
    }
    let shift = any_bits.trailing_zeros();
    output.start((shift - spare) as u8, first.into(), SIZE)?;

    let mut unpaired: Option<&mut u8> = None;
    last = first;
    loop {
        let (mut codes, mut all_codes, mut count) = ([zero; GROUP], zero, 0);
        for code in &mut codes {
            let Some(value) = values.next() else { break };
            let step = (value.minus(last) << spare).shift_signed(shift);
            *code = step << 1 ^ step.shift_signed(W::BITS - 1);
            (last, all_codes, count) = (value, all_codes | *code, count + 1);
        }
        if count == 0 {
            return Some(());
        }
        let mut width = W::BITS - all_codes.leading_zeros();
        if SIZE > NIBBLE_SIZE {
            output.take(1)?[0] = width as u8;
        } else {
            let nibble = width.min(15) as u8;
            width = nibble_width(nibble);
            match unpaired.take() {
                Some(byte) => *byte |= nibble << 4,
                None => **unpaired.insert(output.take(1)?.first_mut()?) = nibble,
            }
        }
        output.group(&codes.map(|code| code.into() as u32), width.min(32))?;
        if SIZE > 4 && width > 32 {
            output.group(&codes.map(|code| (code.into() >> 32) as u32), width - 32)?;
        }
    }
}

/// What is left of the output.
struct Output<'a>(&'a mut [u8]);

impl<'a> Output<'a> {
    #[inline(always)]
    fn take(&mut self, len: usize) -> Option<&'a mut [u8]> {
        self.0.split_off_mut(..len)
    }

    fn start(&mut self, mode: u8, first: u64, size: usize) -> Option<()> {
        self.number(mode.into(), 1)?;
        self.number(first, size)
    }

    #[inline(never)]
    fn number(&mut self, mut value: u64, size: usize) -> Option<()> {
        for byte in self.take(size)? {
            *byte = value as u8;
            value >>= 8;
        }
        Some(())
    }

    /// Packs eight codes of `width` bits, at most 32, into `width` bytes.
    #[inline(never)]
    fn group(&mut self, codes: &[u32; GROUP], width: u32) -> Option<()> {
        let mut bytes = self.take(width as usize)?;
        let (mut word, mut bits) = (0, 0);
        for &code in codes {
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
