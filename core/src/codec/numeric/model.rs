//! A decoder that follows the words of `docs/format.md`, a value and a bit at a time. The tests and
//! the fuzz target compare the real one with it, so it uses nothing else of this crate.

use std::{vec, vec::Vec};

/// The bits of the values of `channels` channels of `rows` rows, row by row. `None` if `block` is
/// not valid.
pub fn decode(block: &[u8], size: usize, channels: usize, rows: usize) -> Option<Vec<u64>> {
    let (mut input, mut values) = (Input(block), vec![0; channels * rows]);
    for channel in 0..channels {
        for (row, value) in input.channel(size, rows)?.into_iter().enumerate() {
            values[row * channels + channel] = value & u64::MAX >> (64 - 8 * size);
        }
    }
    input.0.is_empty().then_some(values)
}

#[derive(Default)]
struct Model {
    first: u8,
    origin: u64,
    stride: u64,
    shift: u64,
    scale: f64,
    offset: f64,
    rounder: f64,
    /// The last integer, first difference and second difference.
    state: [u64; 3],
}

impl Model {
    fn mapping(&self) -> u8 {
        self.first >> 2 & 3
    }

    fn value(&mut self, code: u64, size: usize) -> u64 {
        let ([last, step, bend], r) = (&mut self.state, unzigzag(code));
        let add = |to: &mut u64, more: u64| {
            *to = to.wrapping_add(more);
            *to
        };
        let n = match self.first & 3 {
            0 => last.wrapping_add(r),
            1 => add(last, step.wrapping_add(r)),
            2 => add(last, add(step, r)),
            _ => add(last, add(step, add(bend, r))),
        };
        let float = ((n << 12) as i64 >> 12) as f64;
        let float = match self.mapping() {
            0 => return self.origin.wrapping_add(n.wrapping_mul(self.stride)),
            1 => return (n / 2) << self.shift ^ (n % 2) << (8 * size - 1),
            2 => float * self.scale,
            _ => float / self.scale,
        };
        let float = float + self.offset + self.rounder - self.rounder;
        // The format limits its constants to guarantee this.
        assert!(float.to_bits() == 0 || (float as f32).is_normal(), "{float}");
        match (size, self.first & 0x10) {
            (4, _) => (float as f32).to_bits().into(),
            (_, 0) => float.to_bits(),
            _ => f64::from(float as f32).to_bits(),
        }
    }
}

fn unzigzag(code: u64) -> u64 {
    if code.is_multiple_of(2) { code / 2 } else { !(code / 2) }
}

fn is_in_range(float: f64) -> bool {
    let limit = (1u128 << 64) as f64;
    (1.0 / limit..limit).contains(&float)
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn number(&mut self, len: usize) -> Option<u64> {
        Some(
            self.0
                .split_off(..len)?
                .iter()
                .rev()
                .fold(0, |number, &byte| number << 8 | u64::from(byte)),
        )
    }

    fn varint(&mut self) -> Option<u64> {
        let bytes = self.0.split_off(..=self.0.iter().take(10).position(|&byte| byte < 0x80)?)?;
        let value = bytes.iter().rev().fold(0, |value, &byte| value << 7 | u128::from(byte & 0x7f));
        u64::try_from(value).ok().filter(|_| !matches!(bytes, [_, .., 0]))
    }

    fn scale(&mut self) -> Option<f64> {
        self.number(8).map(f64::from_bits).filter(|&scale| is_in_range(scale))
    }

    fn set(&mut self, is_mask: bool, count: usize) -> Option<Vec<usize>> {
        let set: Vec<usize> = if is_mask {
            let mask = self.number(4)?;
            (0..32).filter(|at| mask >> at & 1 == 1).collect()
        } else {
            let list = self.0.split_off(..=self.0.iter().position(|&byte| byte < 0x80)?)?;
            list.iter().map(|byte| usize::from(byte & 0x7f)).collect()
        };
        (set.is_sorted_by(|a, b| a < b) && set.iter().all(|&at| at < count)).then_some(set)
    }

    fn packed(&mut self, count: usize, width: usize) -> Option<Vec<u64>> {
        let mut numbers: Vec<u64> =
            (0..count).map(|_| self.number(width / 8)).collect::<Option<_>>()?;
        let odd = width % 8;
        let bytes = self.0.split_off(..(count * odd).div_ceil(8))?;
        for bit in 0..count * odd {
            numbers[bit / odd] |=
                u64::from(bytes[bit / 8] >> (bit % 8) & 1) << (width - odd + bit % odd);
        }
        Some(numbers)
    }

    fn codes(&mut self, first: u64, count: usize) -> Option<Vec<u64>> {
        let width = match first as usize {
            width @ ..=64 => return self.packed(count, width),
            first @ ..0x80 => first - 65,
            _ => return None,
        };
        let mut codes = self.packed(count, width)?;
        let byte = self.number(1)? as usize;
        let more = Some(byte % 0x80).filter(|more| (1..=64 - width).contains(more))?;
        let set = self.set(byte >= 0x80, count)?;
        for (&at, patch) in set.iter().zip(self.packed(set.len(), more)?) {
            codes[at] |= patch << width;
        }
        Some(codes)
    }

    fn model(&mut self, size: usize) -> Option<Model> {
        let mut model = Model { first: self.number(1)? as u8, ..Model::default() };
        let has = |bit: u8| model.first >> bit & 1 == 1;
        match (model.mapping(), model.first) {
            (0, ..0x10) => (model.origin, model.stride) = (self.number(size)?, self.varint()?),
            (1, ..0x10) => model.shift = self.number(1).filter(|&shift| shift < 64)?,
            (2 | 3, ..0x80) if size == 8 || size == 4 && has(4) => {
                model.scale = self.scale()?;
                if has(5) {
                    let is_valid =
                        |&bits: &u64| bits == 0 || is_in_range(f64::from_bits(bits).abs());
                    model.offset = f64::from_bits(self.number(8).filter(is_valid)?);
                }
                if has(6) {
                    let exponent = self.number(1).filter(|&exponent| exponent < 128)?;
                    model.rounder = 1.5 * (1u128 << exponent) as f64 / (1u128 << 64) as f64;
                }
            }
            _ => return None,
        }
        for at in 0..[1, 2, 2, 3][usize::from(model.first & 3)] {
            model.state[at] = unzigzag(self.varint()?);
        }
        Some(model)
    }

    fn channel(&mut self, size: usize, rows: usize) -> Option<Vec<u64>> {
        let (mut model, mut fill) = (Model { first: 1, stride: 1, ..Model::default() }, 0);
        let mut values = Vec::new();
        while let left @ 1.. = rows - values.len() {
            match self.number(1)? {
                0xc0 => model = self.model(size)?,
                0xc1 if model.mapping() >= 2 => model.scale = self.scale()?,
                0xc2 => fill = self.number(size)?,
                tag @ (0xc5 | 0xc6) => {
                    let groups =
                        self.varint().filter(|run| (1..=left.div_ceil(32) as u64).contains(run))?;
                    let value = |_| if tag == 0xc5 { model.value(0, size) } else { fill };
                    values.extend((0..left.min(32 * groups as usize)).map(value));
                }
                mut first => {
                    let (rows, mut holes) = (left.min(32), Vec::new());
                    if let 0xc3 | 0xc4 = first {
                        (holes, first) = (self.set(first == 0xc4, rows)?, self.number(1)?);
                    }
                    let count = rows - holes.len();
                    let (mut corrections, mut shift) = (vec![0; count], 0);
                    if let 0x80..0xc0 = first {
                        (shift, first) = (first - 0x80, self.number(1)?);
                        (corrections, first) = (self.codes(first, count)?, self.number(1)?);
                    }
                    let pairs = self.codes(first, count)?.into_iter().zip(corrections);
                    let mut dense = pairs.map(|(code, more)| {
                        model.value(code, size).wrapping_add(unzigzag(more) << shift)
                    });
                    for row in 0..rows {
                        values.push(if holes.contains(&row) { fill } else { dense.next()? });
                    }
                }
            }
        }
        Some(values)
    }
}
