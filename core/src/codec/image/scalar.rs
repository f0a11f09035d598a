//! The image filter's encoder for microcontrollers: little code, little stack, and no panics.
//!
//! It writes the same format as the vector encoder, with fewer choices. A line is predicted from
//! the one above or from the row before, never from both, and no plane is left out as empty.

use core::ops::Range;

use super::layout::{ImageLayout, Mode};
use crate::codec::sensor::Rows;
use crate::simd::pixels::{FLAG, GROUP, UNIT, code_for, needed_bits, width};
use crate::wire::Sink;

/// Encodes the images that lie at `columns` of each row as one block. Returns its length, or `None`
/// if `output` is too small.
pub(crate) fn encode(
    rows: Rows<'_>,
    columns: Range<usize>,
    layout: &ImageLayout,
    output: &mut [u8],
) -> Option<usize> {
    let (size, stride) = (layout.element_size, layout.stride());
    let mut header = Sink::new(output);
    ImageLayout { distances: [columns.len() >> (size / 2), 0], ..*layout }.write(&mut header);
    let header = header.len();
    let count = (rows.runs[0].len() + rows.runs[1].len()).checked_div(rows.stride)?;
    let lines = count * columns.len().checked_div(layout.line_bytes())?;
    let codes_len = lines * layout.units() * layout.planes();

    let (modes, rest) = output.get_mut(header..)?.split_at_mut_checked(lines)?;
    let waiting = rest.len().checked_sub(codes_len)?;
    let (groups, codes) = rest.split_at_mut_checked(waiting)?;
    let (mut modes, mut sections) = (modes.iter_mut(), Sections { groups, codes });
    let mut earlier: Option<&[u8]> = None;
    for mut run in rows.runs {
        while let Some(row) = run.split_off(..rows.stride) {
            let row = row.get(columns.clone())?;
            let (mut start, mut y) = (0, 0);
            while start < row.len() {
                let line = row.get(start..)?;
                let above = if y > 0 { row.get(start - stride..) } else { None };
                let (predictor, from) = match (above, earlier.and_then(|row| row.get(start..))) {
                    (Some(above), Some(earlier))
                        if distance(line, above, stride) <= distance(line, earlier, stride) =>
                    {
                        (Mode::UP, above)
                    }
                    (_, Some(earlier)) => (Mode::NEAR, earlier),
                    (Some(above), None) => (Mode::UP, above),
                    (None, None) => (0, &[][..]),
                };
                let paired = predictor != 0 && size == 1 && layout.planes() > 1;
                let mode = Mode(predictor | (u8::from(paired) * Mode::PAIRED));
                *modes.next()? = mode.0;
                sections.line(line, from, layout, mode)?;
                (start, y) = (start + stride, y + 1);
                if layout.is_planar() && y == layout.height {
                    (start, y) = (start + 2 * y * stride, 0);
                }
            }
            earlier = Some(row);
        }
    }
    // The codes move down to follow the groups. A plain loop keeps `memmove` out of firmware.
    let gap = sections.groups.len();
    for at in waiting..rest.len() {
        *rest.get_mut(at - gap)? = core::hint::black_box(*rest.get(at)?);
    }
    Some(output.len() - gap)
}

/// A sampled sum of absolute differences between the first `len` bytes of two lines.
#[inline(never)]
fn distance(a: &[u8], b: &[u8], len: usize) -> u32 {
    let (mut sum, mut at) = (0, 0);
    while let (true, Some(a), Some(b)) = (at < len, a.get(at), b.get(at)) {
        (sum, at) = (sum + u32::from(a.wrapping_sub(*b).cast_signed().unsigned_abs()), at + 7);
    }
    sum
}

/// The remaining output space for each section.
struct Sections<'a> {
    groups: &'a mut [u8],
    codes: &'a mut [u8],
}

impl Sections<'_> {
    /// Codes the line at the start of `line`. It is predicted from the line at the start of `from`,
    /// unless that is empty.
    #[inline(never)]
    fn line(&mut self, line: &[u8], from: &[u8], layout: &ImageLayout, mode: Mode) -> Option<()> {
        let (size, planes) = (layout.element_size, layout.planes());
        let (apart, step) = match layout.is_planar() {
            true => (layout.channel_bytes(), size),
            false => (size, size * planes),
        };
        let (mut first, mut residuals, mut before) = ([0; UNIT], [0; UNIT], [0; 4]);
        let mut x = 0;
        while x < layout.width {
            let pixels = (layout.width - x).min(UNIT >> (size / 2));
            for (plane, before) in before.iter_mut().enumerate().take(planes) {
                let channel = if planes > 1 && plane < 2 { 1 - plane } else { plane };
                let residuals = residuals.get_mut(..pixels)?;
                let mut at = x * step + channel * apart;
                for (residual, first) in residuals.iter_mut().zip(&mut first) {
                    *residual = element(line, at, size).wrapping_sub(element(from, at, size));
                    match plane {
                        0 => *first = *residual,
                        1 | 2 => *residual = residual.wrapping_sub(*first),
                        _ => {}
                    }
                    at += step;
                }
                let mut codes = 0;
                for (g, group) in residuals.chunks(GROUP).enumerate() {
                    codes |= self.group(group, before, size, mode.pairs(plane))? << (4 * g);
                }
                *self.codes.split_off_first_mut()? = codes;
            }
            x += pixels;
        }
        Some(())
    }

    /// Writes up to 16 pixels' residuals, which follow `before`, and returns their code. For
    /// elements of two bytes that is two groups, and both codes.
    #[inline(never)]
    fn group(
        &mut self,
        residuals: &[u16],
        before: &mut u16,
        size: usize,
        pairs: bool,
    ) -> Option<u8> {
        let digits = |value: u16| [value as u8, (value.wrapping_add(0x80) >> 8) as u8];
        let (mut steps, mut bits, mut unequal) = ([0; GROUP], [[0; 2]; 2], 0);
        for (i, (&residual, step)) in residuals.iter().zip(&mut steps).enumerate() {
            (*step, *before) = (residual.wrapping_sub(*before), residual);
            unequal |= if i % 2 == 1 { *step as u8 } else { 0 };
            let ([low, high], [step_low, step_high]) = (digits(residual), digits(*step));
            bits[0][0] |= needed_bits(low);
            bits[1][0] |= needed_bits(step_low);
            if size > 1 {
                bits[0][1] |= needed_bits(high);
                bits[1][1] |= needed_bits(step_high);
            }
        }
        let [plain, stepped] = bits.map(|[low, high]| [code_for(low), code_for(high)]);
        let is_stepped = !pairs && stepped[0] + stepped[1] < plain[0] + plain[1];
        let is_paired = pairs && unequal == 0;
        let (values, codes) =
            if is_stepped { (steps.get(..residuals.len())?, stepped) } else { (residuals, plain) };
        for (digit, code) in codes.into_iter().enumerate().filter(|&(_, code)| code != 0) {
            let (width, mut word, mut filled, mut at) = (width(code), 0, 0, 0);
            while let Some(&value) = values.get(at) {
                word |= (u32::from(digits(value)[digit % 2]) & ((1 << width) - 1)) << filled;
                (filled, at) = (filled + width, at + 1 + usize::from(is_paired));
                if filled >= 8 {
                    *self.groups.split_off_first_mut()? = word as u8;
                    (word, filled) = (word >> 8, filled - 8);
                }
            }
            if filled > 0 {
                *self.groups.split_off_first_mut()? = word as u8;
            }
        }
        Some(codes[0] | (u8::from(is_stepped || is_paired) * FLAG) | codes[1] << 4)
    }
}

/// The element at `at`, or 0 if there is none.
#[inline(always)]
fn element(bytes: &[u8], at: usize, size: usize) -> u16 {
    match bytes.get(at..) {
        Some([byte, ..]) if size == 1 => u16::from(*byte),
        Some([first, second, ..]) => u16::from_ne_bytes([*first, *second]),
        _ => 0,
    }
}
