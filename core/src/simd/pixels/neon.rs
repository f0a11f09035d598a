//! The primitives for NEON. A unit is two registers, one for each group.

use core::arch::aarch64::*;

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::{FLAG, Flags, GROUP, Pixels, UNIT, code_for, lanes_of, width};
use crate::simd::neon::Neon;

type Unit = [uint8x16_t; 2];

static UNPACK: [([u8; UNIT], [u16; GROUP]); 16] = {
    let (mut table, mut code) = ([lanes_of(0); 16], 0);
    while code < 16 {
        table[code] = lanes_of(code as u8);
        code += 1;
    }
    table
};

#[inline(always)]
fn add<const S: usize>(a: uint8x16_t, b: uint8x16_t) -> uint8x16_t {
    // SAFETY: the target has NEON.
    unsafe { if S == 1 { vaddq_u8(a, b) } else { cast(vaddq_u16(cast(a), cast(b))) } }
}

#[inline(always)]
fn each<T>(of: impl Fn(usize) -> T) -> [T; 2] {
    [of(0), of(1)]
}

/// All ones if `byte` has `bit` set.
#[inline(always)]
fn ones_if(byte: u8, bit: u8) -> uint8x16_t {
    // SAFETY: the target has NEON.
    unsafe { vtstq_u8(vdupq_n_u8(byte), vdupq_n_u8(bit)) }
}

impl Pixels for Neon {
    type Unit = Unit;

    #[inline(always)]
    fn add<const S: usize>(self, a: Unit, b: Unit) -> Unit {
        each(|g| add::<S>(a[g], b[g]))
    }

    #[inline(always)]
    fn sub<const S: usize>(self, a: Unit, b: Unit) -> Unit {
        // SAFETY: the target has NEON.
        each(|g| unsafe {
            if S == 1 { vsubq_u8(a[g], b[g]) } else { cast(vsubq_u16(cast(a[g]), cast(b[g]))) }
        })
    }

    #[inline(always)]
    fn and(self, a: Unit, b: Unit) -> Unit {
        // SAFETY: the target has NEON.
        each(|g| unsafe { vandq_u8(a[g], b[g]) })
    }

    #[inline(always)]
    fn is_zero(self, unit: Unit) -> bool {
        // SAFETY: the target has NEON.
        unsafe { vmaxvq_u32(cast(vorrq_u8(unit[0], unit[1]))) == 0 }
    }

    #[inline(always)]
    fn deinterleave<const S: usize, const C: usize>(self, units: [Unit; C]) -> [Unit; C] {
        let mut channels = units;
        for (g, pixels) in units.as_flattened().chunks_exact(C).enumerate() {
            let (bytes, words) = (cast_slice(pixels).as_ptr(), cast_slice(pixels).as_ptr());
            let mut put = |groups: &[uint8x16_t]| (0..C).for_each(|k| channels[k][g] = groups[k]);
            // SAFETY: the target has NEON, and each reads the `C` registers of `pixels`.
            unsafe {
                match (S, C) {
                    (1, 3) => put(&cast::<_, [_; 3]>(vld3q_u8(bytes))),
                    (1, 4) => put(&cast::<_, [_; 4]>(vld4q_u8(bytes))),
                    (2, 3) => put(&cast::<_, [_; 3]>(vld3q_u16(words))),
                    (2, 4) => put(&cast::<_, [_; 4]>(vld4q_u16(words))),
                    _ => unreachable!(),
                }
            }
        }
        channels
    }

    #[inline(always)]
    fn interleave<const S: usize, const C: usize>(self, channels: [Unit; C]) -> [Unit; C] {
        let mut units = channels;
        for (g, pixels) in units.as_flattened_mut().chunks_exact_mut(C).enumerate() {
            let four = [channels[0][g], channels[1][g], channels[2][g], channels[C - 1][g]];
            let three = [four[0], four[1], four[2]];
            // SAFETY: the target has NEON, and each writes the `C` registers of `pixels`.
            unsafe {
                match (S, C) {
                    (1, 3) => vst3q_u8(cast_slice_mut(pixels).as_mut_ptr(), cast(three)),
                    (1, 4) => vst4q_u8(cast_slice_mut(pixels).as_mut_ptr(), cast(four)),
                    (2, 3) => vst3q_u16(cast_slice_mut(pixels).as_mut_ptr(), cast(three)),
                    (2, 4) => vst4q_u16(cast_slice_mut(pixels).as_mut_ptr(), cast(four)),
                    _ => unreachable!(),
                }
            }
        }
        units
    }

    #[inline(always)]
    fn steps<const S: usize>(self, unit: Unit, before: Unit) -> Unit {
        // SAFETY: the target has NEON.
        let earlier =
            |a, b| unsafe { if S == 1 { vextq_u8::<15>(a, b) } else { vextq_u8::<14>(a, b) } };
        self.sub::<S>(unit, [earlier(before[1], unit[0]), earlier(unit[0], unit[1])])
    }

    #[inline(always)]
    fn sums<const S: usize>(self, mut unit: Unit, before: Unit, flags: u8) -> Unit {
        let mut before = before[1];
        for (g, group) in unit.iter_mut().enumerate() {
            // SAFETY: the target has NEON.
            unsafe {
                let (zero, mut sums) = (vdupq_n_u8(0), *group);
                if S == 1 {
                    sums = add::<S>(sums, vextq_u8::<15>(zero, sums));
                }
                sums = add::<S>(sums, vextq_u8::<14>(zero, sums));
                sums = add::<S>(sums, vextq_u8::<12>(zero, sums));
                sums = add::<S>(sums, vextq_u8::<8>(zero, sums));
                let last = match S {
                    1 => vdupq_laneq_u8::<15>(before),
                    _ => cast(vdupq_laneq_u16::<7>(cast(before))),
                };
                *group = vbslq_u8(ones_if(flags, 1 << g), add::<S>(sums, last), *group);
            }
            before = *group;
        }
        unit
    }

    #[inline(always)]
    fn digits(self, unit: Unit) -> Unit {
        // SAFETY: the target has NEON.
        unsafe {
            let rounded = self.add::<2>(unit, cast([0x80u16; GROUP]));
            [vuzp1q_u8(unit[0], unit[1]), vuzp2q_u8(rounded[0], rounded[1])]
        }
    }

    #[inline(always)]
    fn pack(self, plain: Unit, other: Unit, flags: Flags) -> (Unit, [u8; 2]) {
        // SAFETY: the target has NEON.
        let widest = unsafe {
            let bits = |group| veorq_u8(group, vaddq_u8(group, group));
            let eights = |unit: Unit| vpmaxq_u8(bits(unit[0]), bits(unit[1]));
            let fours = vpmaxq_u8(eights(plain), eights(other));
            let twos = vpmaxq_u8(fours, fours);
            vgetq_lane_u32::<0>(cast(vpmaxq_u8(twos, twos))).to_le_bytes()
        };
        let codes = flags.choose(each(|g| code_for(widest[g])), each(|g| code_for(widest[2 + g])));
        // SAFETY: the target has NEON.
        let packed = each(|g| unsafe {
            let other =
                if flags == Flags::Pairs { vuzp1q_u8(plain[g], vdupq_n_u8(0)) } else { other[g] };
            let values = vbslq_u8(ones_if(codes[g], FLAG), other, plain[g]);
            let width = width(codes[g]) as i8;
            // Raising the first of each two to meet the second, and lowering both, closes the gap.
            // A shift reads only the low byte of each lane of its count.
            let values = vandq_u8(values, vdupq_n_u8(((1u16 << width) - 1) as u8));
            let met = vshlq_u8(values, cast(vdupq_n_u16((8 - width) as u16)));
            let pairs = vshlq_u16(cast(met), cast(vdupq_n_s8(width - 8)));
            let met = vshlq_u16(pairs, cast(vdupq_n_u32((16 - 2 * width) as u32)));
            let fours = vshlq_u32(cast(met), cast(vdupq_n_s8(2 * width - 16)));
            let met = vshlq_u32(fours, cast(vdupq_n_u64((32 - 4 * width) as u64)));
            let eights = vshlq_u64(cast(met), cast(vdupq_n_s8(4 * width - 32)));
            let places = cast(core::array::from_fn::<u8, GROUP, _>(|i| i as u8));
            let moved = vaddq_u8(places, vdupq_n_u8((8 - width) as u8));
            vqtbl1q_u8(cast(eights), vbslq_u8(vcgtq_u8(moved, vdupq_n_u8(7)), moved, places))
        });
        (packed, codes)
    }

    #[inline(always)]
    fn unpack<const S: usize>(self, packed: [&[u8; GROUP]; 2], codes: [u8; 2]) -> Unit {
        // SAFETY: the target has NEON.
        unsafe {
            let [first, second] = each(|g| {
                let (bytes, factors) = UNPACK[usize::from(codes[g] % 16)];
                let (bytes, factors): (Unit, [uint16x8_t; 2]) = (cast(bytes), cast(factors));
                let [low, high] = each(|half| {
                    cast(vmulq_u16(cast(vqtbl1q_u8(cast(*packed[g]), bytes[half])), factors[half]))
                });
                vshlq_s8(vuzp2q_s8(low, high), vdupq_n_s8(width(codes[g]) as i8 - 8))
            });
            if S == 1 {
                return cast([first, second]);
            }
            // A low byte that is negative borrows from the high one.
            let high = vsraq_n_s8::<7>(second, first);
            cast([vzip1q_s8(first, high), vzip2q_s8(first, high)])
        }
    }
}
