//! The image filter's primitives, on units of 32 bytes.
//!
//! `S` is the size of an element, 1 or 2, and elements are in this machine's byte order. A unit of
//! bytes is two **groups** of 16.

#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
mod neon;
mod portable;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod x86;

use bytemuck::Pod;

use super::{Level, NEEDS_PORTABLE};

/// The size of a unit in bytes.
pub(crate) const UNIT: usize = 32;
/// The number of values in a group.
pub(crate) const GROUP: usize = 16;
/// The top bit of a group's code.
pub(crate) const FLAG: u8 = 8;

/// The bits of each value in a group that has this code.
#[inline(always)]
pub(crate) const fn width(code: u8) -> usize {
    (code % 8 + (code % 8 + 1) / 8) as usize
}

/// A mask whose highest set bit is the highest that `value` needs as a signed number.
#[inline(always)]
pub(crate) const fn needed_bits(value: u8) -> u8 {
    value ^ value << 1
}

/// The code of the narrowest width that holds `bits`.
#[inline(always)]
pub(crate) const fn code_for(bits: u8) -> u8 {
    let width = (u8::BITS - bits.leading_zeros()) as u8;
    width - width / 8
}

/// When [`Pixels::pack`] flags a group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flags {
    /// If the alternative coding is narrower.
    Narrower,
    /// If the alternatives of both groups together are narrower. Then both are flagged.
    BothNarrower,
    /// If the alternative is all zeros and the plain group is not. Then the plain group's even
    /// values are packed.
    Pairs,
}

impl Flags {
    /// The codes to store, from the narrowest for the plain groups and for the others.
    #[inline]
    fn choose(self, plain: [u8; 2], other: [u8; 2]) -> [u8; 2] {
        let choose = |g: usize| match self {
            Self::Narrower if other[g] < plain[g] => other[g] | FLAG,
            Self::BothNarrower if other[0] + other[1] < plain[0] + plain[1] => other[g] | FLAG,
            Self::Pairs if other[g] == 0 && plain[g] != 0 => plain[g] | FLAG,
            _ => plain[g],
        };
        [choose(0), choose(1)]
    }
}

/// An algorithm on pixels of `C` elements of `S` bytes, that can be compiled for each set.
pub(crate) trait PixelKernel {
    type Output;

    /// Must be `#[inline(always)]`, as must all that it calls on the hot path.
    fn run<P: Pixels, const S: usize, const C: usize>(self, isa: P) -> Self::Output;
}

impl Level {
    /// Runs `kernel` for elements of `size` bytes, 1 or 2, in `channels` channels, 1, 3 or 4.
    #[inline]
    pub(crate) fn run_pixels<K: PixelKernel>(
        self,
        size: usize,
        channels: usize,
        kernel: K,
    ) -> K::Output {
        match (size, channels) {
            (1, 1) => self.run_for::<K, 1, 1>(kernel),
            (1, 3) => self.run_for::<K, 1, 3>(kernel),
            (1, _) => self.run_for::<K, 1, 4>(kernel),
            (_, 1) => self.run_for::<K, 2, 1>(kernel),
            (_, 3) => self.run_for::<K, 2, 3>(kernel),
            (_, _) => self.run_for::<K, 2, 4>(kernel),
        }
    }

    #[inline]
    fn run_for<K: PixelKernel, const S: usize, const C: usize>(self, kernel: K) -> K::Output {
        match self {
            Self::Portable if !NEEDS_PORTABLE => unreachable!(),
            Self::Portable => portable::run::<K, S, C>(kernel),
            // SAFETY: every other level of x86 proves all of AVX2's features.
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            _ => unsafe { x86::run::<K, S, C>(kernel) },
            #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
            Self::Neon => kernel.run::<_, S, C>(super::neon::Neon),
        }
    }
}

/// What an instruction set supplies. All arithmetic wraps.
pub(crate) trait Pixels: Copy {
    type Unit: Pod;

    /// Whether it is worth more code to spare a loop its branches. Firmware would pay in flash.
    const IS_VECTOR: bool = true;

    fn add<const S: usize>(self, a: Self::Unit, b: Self::Unit) -> Self::Unit;
    fn sub<const S: usize>(self, a: Self::Unit, b: Self::Unit) -> Self::Unit;
    fn and(self, a: Self::Unit, b: Self::Unit) -> Self::Unit;
    fn is_zero(self, unit: Self::Unit) -> bool;

    /// Turns pixels of `C` channels, 3 or 4, into a unit for each channel.
    fn deinterleave<const S: usize, const C: usize>(
        self,
        units: [Self::Unit; C],
    ) -> [Self::Unit; C];

    /// Undoes [`deinterleave`](Self::deinterleave).
    fn interleave<const S: usize, const C: usize>(self, units: [Self::Unit; C]) -> [Self::Unit; C];

    /// Each element minus the previous one. The first subtracts the last of `before`.
    fn steps<const S: usize>(self, unit: Self::Unit, before: Self::Unit) -> Self::Unit;

    /// Undoes [`steps`](Self::steps) in each group `g` whose bit `g` of `flags` is set. For `S` = 2
    /// both bits are the same.
    fn sums<const S: usize>(self, unit: Self::Unit, before: Self::Unit, flags: u8) -> Self::Unit;

    /// Turns 16 elements of two bytes into two groups of signed bytes, `low + 256 * high`.
    fn digits(self, unit: Self::Unit) -> Self::Unit;

    /// Codes and packs each group of `plain`, or flags it and packs `other`, as `flags` says. Each
    /// is packed into the front of its own 16 bytes, and the rest of those may hold anything.
    fn pack(self, plain: Self::Unit, other: Self::Unit, flags: Flags) -> (Self::Unit, [u8; 2]);

    /// Reads a group from the front of each of `packed`. A flagged one has each value twice. For
    /// `S` = 2 they are [`digits`](Self::digits), and are put together.
    fn unpack<const S: usize>(self, packed: [&[u8; GROUP]; 2], codes: [u8; 2]) -> Self::Unit;
}

/// For each code, how to bring a group's values to the tops of 16-bit lanes: the two bytes to take
/// for each, and what to multiply them by.
#[cfg(any(
    all(target_arch = "x86_64", target_feature = "sse2"),
    all(target_arch = "aarch64", target_feature = "neon", target_endian = "little")
))]
const fn lanes_of(code: u8) -> ([u8; UNIT], [u16; GROUP]) {
    /// A shuffle makes a zero of this index.
    const ZERO: u8 = 0x80;
    let (width, mut bytes, mut factors) = (width(code), [ZERO; UNIT], [0; GROUP]);
    let mut lane = 0;
    while lane < GROUP && width > 0 {
        let bit = width * if code & FLAG == 0 { lane } else { lane / 2 };
        bytes[2 * lane] = (bit / 8) as u8;
        if bit % 8 + width > 8 {
            bytes[2 * lane + 1] = (bit / 8 + 1) as u8;
        }
        factors[lane] = 1 << (16 - width - bit % 8);
        lane += 1;
    }
    (bytes, factors)
}
