//! The primitives in plain Rust: the twin that every instruction set must agree with.

use core::array::from_fn;

use bytemuck::{Pod, cast};

use super::{FLAG, Flags, GROUP, PixelKernel, Pixels, UNIT, code_for, needed_bits, width};
use crate::simd::portable::Portable;

type Unit = [u8; UNIT];

#[inline(always)]
fn words(unit: Unit) -> [u16; GROUP] {
    cast(unit)
}

#[inline(always)]
fn groups(unit: Unit) -> [[u8; GROUP]; 2] {
    cast(unit)
}

#[inline(never)]
pub(super) fn run<K: PixelKernel, const S: usize, const C: usize>(kernel: K) -> K::Output {
    kernel.run::<_, S, C>(Portable)
}

/// Combines the elements of `a` and `b`, one by one.
#[inline(always)]
fn zip<T: Pod, const N: usize>(a: Unit, b: Unit, combine: impl Fn(T, T) -> T) -> Unit {
    let (mut a, b): ([T; N], [T; N]) = (cast(a), cast(b));
    for i in 0..N {
        a[i] = combine(a[i], b[i]);
    }
    cast(a)
}

// Few of these are inlined: they would make the kernels several times as large, for little gain.
impl Pixels for Portable {
    type Unit = Unit;

    const IS_VECTOR: bool = false;

    fn add<const S: usize>(self, a: Unit, b: Unit) -> Unit {
        if S == 1 {
            zip::<_, UNIT>(a, b, u8::wrapping_add)
        } else {
            zip::<_, GROUP>(a, b, u16::wrapping_add)
        }
    }

    fn sub<const S: usize>(self, a: Unit, b: Unit) -> Unit {
        if S == 1 {
            zip::<_, UNIT>(a, b, u8::wrapping_sub)
        } else {
            zip::<_, GROUP>(a, b, u16::wrapping_sub)
        }
    }

    fn and(self, a: Unit, b: Unit) -> Unit {
        zip::<u8, UNIT>(a, b, |a, b| a & b)
    }

    fn is_zero(self, unit: Unit) -> bool {
        unit == [0; UNIT]
    }

    #[inline(never)]
    fn deinterleave<const S: usize, const C: usize>(self, units: [Unit; C]) -> [Unit; C] {
        let mut channels = [[0; UNIT]; C];
        for (at, pixel) in units.as_flattened().chunks_exact(S * C).enumerate() {
            for (channel, element) in channels.iter_mut().zip(pixel.chunks_exact(S)) {
                channel[at * S..][..S].copy_from_slice(element);
            }
        }
        channels
    }

    #[inline(never)]
    fn interleave<const S: usize, const C: usize>(self, channels: [Unit; C]) -> [Unit; C] {
        let mut units = [[0; UNIT]; C];
        for (at, pixel) in units.as_flattened_mut().chunks_exact_mut(S * C).enumerate() {
            for (channel, element) in channels.iter().zip(pixel.chunks_exact_mut(S)) {
                element.copy_from_slice(&channel[at * S..][..S]);
            }
        }
        units
    }

    fn steps<const S: usize>(self, unit: Unit, before: Unit) -> Unit {
        let mut earlier = [0; UNIT];
        earlier[..S].copy_from_slice(&before[UNIT - S..]);
        earlier[S..].copy_from_slice(&unit[..UNIT - S]);
        self.sub::<S>(unit, earlier)
    }

    #[inline(never)]
    fn sums<const S: usize>(self, unit: Unit, before: Unit, flags: u8) -> Unit {
        fn sum<T: Copy>(group: &mut [T; GROUP], mut last: T, add: impl Fn(T, T) -> T) {
            for value in group {
                last = add(last, *value);
                *value = last;
            }
        }
        if S == 1 {
            let (mut groups, mut last) = (groups(unit), before[UNIT - 1]);
            for (g, group) in groups.iter_mut().enumerate() {
                if flags >> g & 1 != 0 {
                    sum(group, last, u8::wrapping_add);
                }
                last = group[GROUP - 1];
            }
            return cast(groups);
        }
        let mut group = words(unit);
        if flags != 0 {
            sum(&mut group, words(before)[GROUP - 1], u16::wrapping_add);
        }
        cast(group)
    }

    fn digits(self, unit: Unit) -> Unit {
        let high = |word: u16| (word.wrapping_add(0x80) >> 8) as u8;
        cast([words(unit).map(|word| word as u8), words(unit).map(high)])
    }

    #[inline(never)]
    fn pack(self, plain: Unit, other: Unit, flags: Flags) -> (Unit, [u8; 2]) {
        let code =
            |group: [u8; GROUP]| code_for(group.iter().fold(0, |all, &v| all | needed_bits(v)));
        let (plain, other) = (groups(plain), groups(other));
        let codes = flags.choose(plain.map(code), other.map(code));
        let packed = [0, 1].map(|g| {
            let values = match (codes[g] & FLAG, flags) {
                (0, _) => plain[g],
                (_, Flags::Pairs) => from_fn(|i| *plain[g].get(2 * i).unwrap_or(&0)),
                _ => other[g],
            };
            let width = width(codes[g]);
            let push =
                |bits: u64, &value: &u8| bits << width | u64::from(value) & ((1 << width) - 1);
            let [low, high] =
                cast::<_, [[u8; 8]; 2]>(values).map(|eight| eight.iter().rev().fold(0, push));
            (u128::from(high) << (8 * width) | u128::from(low)).to_le_bytes()
        });
        (cast(packed), codes)
    }

    #[inline(never)]
    fn unpack<const S: usize>(self, packed: [&[u8; GROUP]; 2], codes: [u8; 2]) -> Unit {
        let [low, high] = [0, 1].map(|g| {
            let width = width(codes[g]);
            let mut values = [0; GROUP];
            for (half, values) in values.as_chunks_mut::<8>().0.iter_mut().enumerate() {
                let mut bits = u64::from_le_bytes(from_fn(|i| packed[g][half * width + i]));
                for value in values {
                    *value = ((bits << (8 - width)) as i8 as i32 >> (8 - width)) as i8;
                    bits >>= width;
                }
            }
            if codes[g] & FLAG == 0 { values } else { from_fn(|i| values[i / 2]) }
        });
        let join = |i: usize| i16::from(low[i]).wrapping_add(i16::from(high[i]) << 8);
        if S == 1 { cast([low, high]) } else { cast::<[i16; GROUP], _>(from_fn(join)) }
    }
}
