//! A decoder that follows `docs/format.md` bit by bit, for tests and the fuzzer to compare with.

use std::{vec, vec::Vec};

fn varint(input: &mut &[u8]) -> Option<u128> {
    let len = input.iter().take(10).position(|&byte| byte < 0x80)? + 1;
    let bytes = input.split_off(..len)?;
    let value = bytes.iter().rev().fold(0, |value, byte| value << 7 | u128::from(byte & 0x7f));
    ((len == 1 || bytes[len - 1] != 0) && value <= usize::MAX as u128).then_some(value)
}

fn group(input: &mut &[u8], code: u8, count: usize) -> Option<Vec<i32>> {
    let width = if code % 8 == 7 { 8 } else { usize::from(code % 8) };
    let bytes = input.split_off(..(count * width).div_ceil(8))?;
    let bit = |at: usize| i32::from(bytes[at / 8] >> (at % 8) & 1);
    let weight = |b: usize| if b + 1 == width { -1 << b } else { 1 << b };
    Some((0..count).map(|i| (0..width).map(|b| bit(i * width + b) * weight(b)).sum()).collect())
}

/// The `len` bytes, in this machine's order, that `input` decodes to, or `None` if it is invalid.
pub(crate) fn decode(mut input: &[u8], size: usize, len: usize) -> Option<Vec<u8>> {
    let layout = *input.split_off_first()?;
    let channels: &[usize] =
        [&[0][..], &[1, 0, 2], &[1, 0, 2, 3], &[1, 0, 2]].get(usize::from(layout))?;
    let (planes, planar, count) = (channels.len(), layout == 3, len / size);
    let width = varint(&mut input)? as usize;
    let height = if planar { varint(&mut input)? as usize } else { 1 };
    let distances = [0, varint(&mut input)? as usize, varint(&mut input)? as usize];
    let frame = width.checked_mul(height)?.checked_mul(planes)?;
    if size > 2 || frame == 0 || len == 0 || count % frame != 0 {
        return None;
    }
    let modes = input.split_off(..count / (width * planes))?;
    let unit = 32 / size;
    let present = |mode: u8| (0..planes).filter(move |plane| mode >> (4 + plane) & 1 == 0);
    let codes: usize = modes.iter().map(|&mode| present(mode).count() * width.div_ceil(unit)).sum();
    let mut codes = input.split_off(input.len().checked_sub(codes)?..)?.iter();

    let mut x = vec![0u16; count];
    for (line, &mode) in modes.iter().enumerate() {
        let (up, earlier, paired) = (mode & 1 != 0, usize::from(mode >> 1 & 3), mode & 8 != 0);
        let back = *distances.get(earlier)?;
        if up && (line == 0 || planar && line % height == 0)
            || earlier != 0 && back < frame
            || paired && (size == 2 || planes == 1)
            || mode >> 4 >> planes != 0
        {
            return None;
        }
        let mut residuals = vec![vec![0u16; width]; planes];
        for start in (0..width).step_by(unit) {
            for plane in present(mode) {
                let (byte, end) = (*codes.next()?, width.min(start + unit));
                for (g, from) in (start..end).step_by(16).enumerate() {
                    let (code, pixels) = (byte >> (4 * g) & 15, (end - from).min(16));
                    let shared = code >= 8 && paired && plane > 0;
                    let values =
                        group(&mut input, code, if shared { pixels.div_ceil(2) } else { pixels })?;
                    let high = group(&mut input, if size == 2 { byte >> 4 } else { 0 }, pixels)?;
                    for i in 0..pixels {
                        let value = values[if shared { i / 2 } else { i }] + 256 * high[i];
                        let stepped = code >= 8 && !shared && from + i > 0;
                        let before = if stepped { residuals[plane][from + i - 1] } else { 0 };
                        residuals[plane][from + i] = before.wrapping_add(value as u16);
                    }
                }
            }
        }
        for (plane, channel) in channels.iter().enumerate() {
            for (pixel, &residual) in residuals[plane].iter().enumerate() {
                let (i, stride) = match planar {
                    true => (
                        line / height * frame + (channel * height + line % height) * width + pixel,
                        width,
                    ),
                    false => ((line * width + pixel) * planes + channel, frame),
                };
                let at = |back: usize| Some(i32::from(x[i.checked_sub(back)?]));
                let predicted = match (up, earlier != 0) {
                    (false, false) => 0,
                    (true, false) => at(stride)?,
                    (false, true) => at(back)?,
                    (true, true) => at(stride)? + at(back)? - at(back.checked_add(stride)?)?,
                };
                let first = if plane == 1 || plane == 2 { residuals[0][pixel] } else { 0 };
                x[i] = (predicted as u16).wrapping_add(residual).wrapping_add(first);
            }
        }
    }
    input.is_empty().then(|| match size {
        1 => x.iter().map(|&element| element as u8).collect(),
        _ => x.iter().flat_map(|element| element.to_ne_bytes()).collect(),
    })
}
