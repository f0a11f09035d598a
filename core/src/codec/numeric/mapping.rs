//! Turns a channel's integers into the bits of its values, and values into the nearest integers.
//!
//! [`Mapping::values`] is part of the format and returns the same bits on every machine: it rounds
//! after each IEEE 754 operation, and the range of its constants keeps out subnormals, infinities
//! and NaNs, which machines treat differently. [`Mapping::integers`] is only a guess.

use super::bytes::{Reader, Writer};
use super::column::{difference, sign_bit};
use super::predictor::{Order, Predictor};
use super::{low_bits, tag, unzigzag, zigzag};
use crate::ErrorKind;

#[derive(Clone, Copy, Debug)]
pub(super) enum Mapping {
    /// The bits are `origin + n * stride`.
    Linear {
        origin: u64,
        stride: u64,
    },
    /// The low bit of `n` is the sign, and the rest is the magnitude less its `shift` low bits. So
    /// floats that cross zero stay near each other.
    SignMagnitude {
        shift: u32,
    },
    Scaled(Scaled),
}

/// The float `n * scale + offset`, or `n / scale + offset`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scaled {
    pub(super) scale: f64,
    pub(super) offset: f64,
    pub(super) divides: bool,
    /// 0, or a number that is added and then subtracted to round off the result's low bits. It is
    /// 1.5 times a power of two.
    pub(super) rounder: f64,
    /// Whether the result is rounded to an `f32`, as it always is for elements of four bytes.
    pub(super) single: bool,
}

/// Adding this to a float under 2^51 leaves the nearest integer in the low bits of the sum.
pub(super) const ROUNDER: f64 = (3u64 << 51) as f64;

/// The nearest whole number to a float under 2^51.
#[inline(always)]
pub(super) fn round(float: f64) -> f64 {
    float + ROUNDER - ROUNDER
}

/// The low 52 bits of `integer`, as a signed number. Unlike a cast, AVX2 can do this in vectors.
#[inline(always)]
pub(super) fn integer_to_float(integer: u64) -> f64 {
    f64::from_bits(integer & low_bits(52) ^ ROUNDER.to_bits()) - ROUNDER
}

/// The float with these bits, of four bytes or eight.
#[inline(always)]
pub(super) fn to_float(value: u64, size: usize) -> f64 {
    if size == 4 { f32::from_bits(value as u32).into() } else { f64::from_bits(value) }
}

/// The exponent of 2^-64, as an `f64` stores it.
const MIN_EXPONENT: u64 = 1023 - 64;

/// Whether `float` can be a scale: it is from 2^-64 up to 2^64.
pub(super) fn is_scale(float: f64) -> bool {
    (MIN_EXPONENT..MIN_EXPONENT + 128).contains(&(float.to_bits() >> 52))
}

impl Scaled {
    pub(super) fn is_valid(&self) -> bool {
        let is_absent = |float: f64| float.to_bits() == 0;
        is_scale(self.scale)
            && (is_absent(self.offset) || is_scale(self.offset.abs()))
            && (is_absent(self.rounder) || is_scale(self.rounder))
    }
}

/// Sets each of `to` from the same place in `from`.
#[inline(always)]
fn each(from: &[u64], to: &mut [u64], change: impl Fn(u64) -> u64) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = change(from));
}

impl Mapping {
    /// A channel's mapping before its first model.
    pub(super) const INITIAL: Self = Self::Linear { origin: 0, stride: 1 };

    /// Whether every value has an integer.
    pub(super) fn is_total(&self) -> bool {
        matches!(self, Self::Linear { stride: 1, .. } | Self::SignMagnitude { shift: 0 })
    }

    /// The values of `size` bytes that `integers` stand for, with unspecified higher bytes. Without
    /// `SCALES` it links no floating point, and must not be `Scaled`.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn values<const SCALES: bool>(
        &self,
        size: usize,
        integers: &[u64],
        values: &mut [u64],
    ) {
        match *self {
            Self::Linear { origin, stride: 1 } => {
                each(integers, values, |n| origin.wrapping_add(n))
            }
            Self::Linear { origin, stride } => {
                each(integers, values, |n| origin.wrapping_add(n.wrapping_mul(stride)));
            }
            Self::SignMagnitude { shift } => {
                let sign = sign_bit(size);
                each(integers, values, |n| n >> 1 << shift ^ sign & (n & 1).wrapping_neg());
            }
            Self::Scaled(Scaled { scale, offset, divides, rounder, single }) if SCALES => {
                let product = |n| integer_to_float(n) * scale + offset;
                if cfg!(not(target_os = "none")) && size == 4 && !divides && rounder.to_bits() == 0
                {
                    // The commonest case takes one pass.
                    return each(integers, values, |n| (product(n) as f32).to_bits().into());
                } else if divides {
                    each(integers, values, |n| (integer_to_float(n) / scale + offset).to_bits());
                } else {
                    each(integers, values, |n| product(n).to_bits());
                }
                if rounder.to_bits() != 0 {
                    let round = |bits| (f64::from_bits(bits) + rounder - rounder).to_bits();
                    values.iter_mut().for_each(|bits| *bits = round(*bits));
                }
                let (values, narrow) = (values.iter_mut(), |bits| f64::from_bits(bits) as f32);
                if size == 4 {
                    values.for_each(|bits| *bits = narrow(*bits).to_bits().into());
                } else if single {
                    values.for_each(|bits| *bits = f64::from(narrow(*bits)).to_bits());
                }
            }
            Self::Scaled(_) => {}
        }
    }

    /// The integers whose values are nearest to `values`.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn integers<const SCALES: bool>(
        &self,
        size: usize,
        values: &[u64],
        integers: &mut [u64],
    ) {
        match *self {
            Self::Linear { origin, stride } => {
                let distance = |value| difference(value, origin, size) as i64;
                if stride.is_power_of_two() {
                    each(values, integers, |value| {
                        (distance(value) >> stride.trailing_zeros()) as u64
                    });
                } else {
                    each(values, integers, |value| {
                        distance(value).checked_div(stride as i64).unwrap_or(0) as u64
                    });
                }
            }
            Self::SignMagnitude { shift } => {
                let sign = sign_bit(size);
                each(values, integers, |bits| {
                    (bits & !sign) >> shift << 1 | bits >> sign.trailing_zeros()
                });
            }
            Self::Scaled(Scaled { scale, offset, divides, .. }) if SCALES => {
                let inverse = if divides { scale } else { 1.0 / scale };
                let nearest = |float: f64| {
                    ((float - offset) * inverse + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits())
                };
                if size == 4 {
                    each(values, integers, |value| nearest(to_float(value, 4)));
                } else {
                    each(values, integers, |value| nearest(to_float(value, 8)));
                }
            }
            Self::Scaled(_) => {}
        }
    }

    /// Sets `misses` to the differences between `values` and the values of `integers`, and returns
    /// their OR.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn misses<const SCALES: bool>(
        &self,
        size: usize,
        (values, integers): (&[u64], &[u64]),
        misses: &mut [u64],
    ) -> u64 {
        self.values::<SCALES>(size, integers, misses);
        misses.iter_mut().zip(values).fold(0, |any, (miss, &value)| {
            *miss = difference(value, *miss, size);
            any | *miss
        })
    }
}

// A model's first byte has the order in its low two bits, then two for the mapping, then these.
const SINGLE: u8 = 0x10;
const HAS_OFFSET: u8 = 0x20;
const HAS_ROUNDER: u8 = 0x40;

/// Writes a model, with its tag.
pub(super) fn write_model(
    mapping: &Mapping,
    predictor: &Predictor,
    size: usize,
    to: &mut Writer<'_>,
) {
    to.byte(tag::MODEL);
    let order = predictor.order as u8;
    match *mapping {
        Mapping::Linear { origin, stride } => {
            to.byte(order);
            to.word(origin, size);
            to.varint(stride);
        }
        Mapping::SignMagnitude { shift } => {
            to.byte(order | 1 << 2);
            to.byte(shift as u8);
        }
        Mapping::Scaled(Scaled { scale, offset, divides, rounder, single }) => {
            let (has_offset, has_rounder) = (offset.to_bits() != 0, rounder.to_bits() != 0);
            let flags = SINGLE * u8::from(single)
                + HAS_OFFSET * u8::from(has_offset)
                + HAS_ROUNDER * u8::from(has_rounder);
            to.byte(order | (2 + u8::from(divides)) << 2 | flags);
            to.word(scale.to_bits(), 8);
            to.word(offset.to_bits(), if has_offset { 8 } else { 0 });
            to.word((rounder.to_bits() >> 52).wrapping_sub(MIN_EXPONENT), has_rounder.into());
        }
    }
    for &number in predictor.state.iter().take(predictor.order.state_len()) {
        to.varint(zigzag(number));
    }
}

/// Reads what follows a model's tag.
pub(super) fn read_model(
    size: usize,
    from: &mut Reader<'_>,
) -> Result<(Mapping, Predictor), ErrorKind> {
    const BAD: ErrorKind =
        ErrorKind::Corrupt("a numeric block has a model that is unknown or not for its dtype");
    let byte = from.byte();
    let single = byte & SINGLE != 0;
    let mapping = match byte >> 2 {
        0 => Mapping::Linear { origin: from.word(size), stride: from.varint()? },
        1 => match from.byte() {
            shift @ ..64 => Mapping::SignMagnitude { shift: shift.into() },
            _ => return Err(BAD),
        },
        kind @ ..32 if kind & 2 != 0 && (size == 8 || size == 4 && single) => {
            let scale = f64::from_bits(from.word(8));
            let offset = f64::from_bits(from.word(if byte & HAS_OFFSET != 0 { 8 } else { 0 }));
            let exponent = (byte & HAS_ROUNDER != 0).then(|| from.word(1) + MIN_EXPONENT);
            let rounder = f64::from_bits(exponent.map_or(0, |exponent| exponent << 52 | 1 << 51));
            checked(Scaled { scale, offset, divides: kind & 1 != 0, rounder, single })?
        }
        _ => return Err(BAD),
    };
    let (order, mut state) = (Order::ALL[usize::from(byte & 3)], [0; 3]);
    for number in &mut state[..order.state_len()] {
        *number = unzigzag(from.varint()?);
    }
    Ok((mapping, Predictor { order, state }))
}

/// Reads what follows the tag of a new scale for `mapping`.
pub(super) fn read_scale(mapping: &Mapping, from: &mut Reader<'_>) -> Result<Mapping, ErrorKind> {
    let Mapping::Scaled(scaled) = *mapping else {
        return Err(ErrorKind::Corrupt("a numeric block has a scale for a model that takes none"));
    };
    checked(Scaled { scale: f64::from_bits(from.word(8)), ..scaled })
}

fn checked(scaled: Scaled) -> Result<Mapping, ErrorKind> {
    const BAD: ErrorKind = ErrorKind::Corrupt("a numeric block has a constant out of range");
    if scaled.is_valid() { Ok(Mapping::Scaled(scaled)) } else { Err(BAD) }
}
