//! The sensor filter's decoder.

use super::{CONSTANT, GROUP, NIBBLE_SIZE, RAMP, nibble_width};
use crate::ErrorKind;
use crate::codec::WRONG_LENGTH;
use crate::simd::{Isa, Kernel, Level, MAX_WIDTH};
use crate::wire::Cursor;
use crate::write_only::{Unset, WriteOnly};

const BAD_WIDTH: ErrorKind = ErrorKind::Corrupt("a sensor block has a width that its dtype cannot");
const SPARE_WIDTH: ErrorKind = ErrorKind::Corrupt("a sensor block has a width for no group");

/// Decodes to `output`, which is one row or more, each of `row_bytes` in elements of `size`.
pub(crate) fn decode(
    level: Level,
    input: &[u8],
    size: usize,
    row_bytes: usize,
    output: &mut WriteOnly,
) -> Result<(), ErrorKind> {
    fn run<const SIZE: usize>(
        level: Level,
        input: &[u8],
        row_bytes: usize,
        output: &mut WriteOnly,
    ) -> Result<(), ErrorKind> {
        let (elements, channels) = (output.elements::<SIZE>(), row_bytes / SIZE);
        level.run(Decode { input: Cursor(input), channels, elements })
    }
    match size {
        1 => run::<1>(level, input, row_bytes, output),
        2 => run::<2>(level, input, row_bytes, output),
        4 => run::<4>(level, input, row_bytes, output),
        8 => run::<8>(level, input, row_bytes, output),
        _ => Err(BAD_WIDTH),
    }
}

struct Decode<'a, const SIZE: usize> {
    input: Cursor<'a>,
    channels: usize,
    elements: &'a mut [Unset<SIZE>],
}

impl<const SIZE: usize> Kernel for Decode<'_, SIZE> {
    type Output = Result<(), ErrorKind>;

    #[inline(always)]
    fn run<I: Isa>(self, isa: I) -> Self::Output {
        let Self { mut input, channels, elements } = self;
        for channel in 0..channels {
            decode_channel(isa, &mut input, &mut elements[channel..], channels)?;
        }
        if input.is_empty() { Ok(()) } else { Err(WRONG_LENGTH) }
    }
}

/// Fills every `stride`th of `elements`, from the first.
#[inline(always)]
fn decode_channel<const SIZE: usize>(
    isa: impl Isa,
    input: &mut Cursor<'_>,
    elements: &mut [Unset<SIZE>],
    stride: usize,
) -> Result<(), ErrorKind> {
    let mode = input.byte()?;
    let mut last = widen::<SIZE>(input.array()?);
    if let CONSTANT | RAMP = mode {
        let step = if mode == RAMP { widen::<SIZE>(input.array()?) } else { 0 };
        for element in elements.iter_mut().step_by(stride) {
            element.set(narrow(last));
            last = last.wrapping_add(step);
        }
        return Ok(());
    }
    if usize::from(mode) >= 8 * SIZE {
        return Err(BAD_WIDTH);
    }
    elements[0].set(narrow(last));
    let mut unpaired = None;
    for group in elements.get_mut(stride..).unwrap_or_default().chunks_mut(GROUP * stride) {
        let width = match unpaired.take() {
            Some(width) => width,
            None if SIZE > NIBBLE_SIZE => input.byte()?.into(),
            None => {
                let pair = input.byte()?;
                unpaired = Some(nibble_width(pair >> 4));
                nibble_width(pair & 15)
            }
        };
        if width as usize > 8 * SIZE {
            return Err(BAD_WIDTH);
        }
        let mut values = running_sums(isa, input, width)?;
        for value in &mut values {
            *value = last.wrapping_add(*value << mode);
        }
        last = values[GROUP - 1];
        if stride == 1
            && let Some(group) = group.first_chunk_mut::<GROUP>()
        {
            group.iter_mut().zip(values).for_each(|(element, value)| element.set(narrow(value)));
        } else if group.len() > (GROUP - 1) * stride {
            for (row, value) in values.into_iter().enumerate() {
                group[row * stride].set(narrow(value));
            }
        } else {
            for (element, value) in group.iter_mut().step_by(stride).zip(values) {
                element.set(narrow(value));
            }
        }
    }
    // The second width of a pair is 0 if the channel has no group for it.
    if unpaired.is_none_or(|width| width == 0) { Ok(()) } else { Err(SPARE_WIDTH) }
}

/// Reads one group from the input, and returns the prefix sums of its steps.
#[inline(always)]
fn running_sums(
    isa: impl Isa,
    input: &mut Cursor<'_>,
    width: u32,
) -> Result<[u64; GROUP], ErrorKind> {
    let whole = input.0.first_chunk();
    let packed = input.take(width as usize)?;
    if width > MAX_WIDTH {
        return Ok(wide_running_sums(packed));
    }
    let mut padded = [0; 32];
    let packed = match whole {
        Some(whole) => whole,
        None => {
            padded[..packed.len()].copy_from_slice(packed);
            &padded
        }
    };
    Ok(isa.running_sums(packed, width).map(|sum| i64::from(sum) as u64))
}

/// The same for a group whose width, the length of `packed`, is too great for a vector's lanes.
fn wide_running_sums(packed: &[u8]) -> [u64; GROUP] {
    let mut padded = [0; 64 + 8];
    padded[..packed.len()].copy_from_slice(packed);
    let bits = |from: usize, width: usize, index: usize| {
        let bit = 8 * from + index * width;
        let word = u64::from_le_bytes(core::array::from_fn(|byte| padded[bit / 8 + byte]));
        word >> (bit % 8) & ((1 << width) - 1)
    };
    let (low, high) = (packed.len().min(32), packed.len().saturating_sub(32));
    let mut sum = 0u64;
    core::array::from_fn(|index| {
        let code = bits(0, low, index) | bits(32, high, index) << 32;
        sum = sum.wrapping_add(code >> 1 ^ (code & 1).wrapping_neg());
        sum
    })
}

/// A little-endian number.
#[inline(always)]
fn widen<const SIZE: usize>(bytes: [u8; SIZE]) -> u64 {
    let mut wide = [0; 8];
    wide[..SIZE].copy_from_slice(&bytes);
    u64::from_le_bytes(wide)
}

/// The low bytes of `value`, in this machine's order.
#[inline(always)]
fn narrow<const SIZE: usize>(value: u64) -> [u8; SIZE] {
    let mut bytes = [0; SIZE];
    let from = if cfg!(target_endian = "big") { 8 - SIZE } else { 0 };
    bytes.copy_from_slice(&value.to_ne_bytes()[from..][..SIZE]);
    bytes
}
