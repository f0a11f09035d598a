//! The primitives for NEON, which this module is only compiled with.

use core::arch::aarch64::*;

use bytemuck::cast;

use super::Isa;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon;

impl Isa for Neon {
    #[inline(always)]
    fn equal_mask(self, a: &[u8; 64], b: &[u8; 64]) -> u64 {
        let (a, b): ([uint8x16_t; 4], [uint8x16_t; 4]) = (cast(*a), cast(*b));
        let weights: uint8x16_t = cast([[1u8, 2, 4, 8, 16, 32, 64, 128]; 2]);
        // SAFETY: the target has NEON.
        unsafe {
            let bits = |i: usize| vandq_u8(vceqq_u8(a[i], b[i]), weights);
            let quads = vpaddq_u8(vpaddq_u8(bits(0), bits(1)), vpaddq_u8(bits(2), bits(3)));
            vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(quads, quads)))
        }
    }

    #[inline(always)]
    fn equal_mask_32(self, a: &[u8; 32], b: &[u8; 32]) -> u32 {
        let (a, b): ([uint8x16_t; 2], [uint8x16_t; 2]) = (cast(*a), cast(*b));
        let weights: uint8x16_t = cast([[1u8, 2, 4, 8, 16, 32, 64, 128]; 2]);
        // SAFETY: the target has NEON.
        unsafe {
            let bits = |i: usize| vandq_u8(vceqq_u8(a[i], b[i]), weights);
            let pairs = vpaddq_u8(bits(0), bits(1));
            let quads = vpaddq_u8(pairs, pairs);
            vgetq_lane_u32::<0>(vreinterpretq_u32_u8(vpaddq_u8(quads, quads)))
        }
    }

    #[inline(always)]
    fn all_equal(self, a: &[[u8; 64]; 2], b: &[[u8; 64]; 2]) -> bool {
        let (a, b): ([uint8x16_t; 8], [uint8x16_t; 8]) = (cast(*a), cast(*b));
        // SAFETY: the target has NEON.
        unsafe {
            let two = |i: usize| vorrq_u8(veorq_u8(a[i], b[i]), veorq_u8(a[i + 1], b[i + 1]));
            let any = vorrq_u8(vorrq_u8(two(0), two(2)), vorrq_u8(two(4), two(6)));
            vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpmaxq_u8(any, any))) == 0
        }
    }

    #[inline(always)]
    fn running_sums(self, packed: &[u8; 32], width: u32) -> [i32; 8] {
        let table: [uint8x16_t; 2] = cast(*packed);
        // SAFETY: the target has NEON.
        unsafe {
            let zero = vdupq_n_s32(0);
            let four = |lanes: [u32; 4]| {
                let bits = vmulq_n_u32(cast(lanes), width);
                let bytes =
                    vmlaq_n_u32(vdupq_n_u32(0x0302_0100), vshrq_n_u32::<3>(bits), 0x0101_0101);
                let words = vqtbl2q_u8(uint8x16x2_t(table[0], table[1]), cast(bytes));
                let down = vnegq_s32(cast(vandq_u32(bits, vdupq_n_u32(7))));
                let codes = vandq_u32(vshlq_u32(cast(words), down), vdupq_n_u32((1 << width) - 1));
                let signs = vtstq_u32(codes, vdupq_n_u32(1));
                let steps: int32x4_t = cast(veorq_u32(vshrq_n_u32::<1>(codes), signs));
                let pairs = vaddq_s32(steps, vextq_s32::<3>(zero, steps));
                vaddq_s32(pairs, vextq_s32::<2>(zero, pairs))
            };
            let low = four([0, 1, 2, 3]);
            cast([low, vaddq_s32(four([4, 5, 6, 7]), vdupq_laneq_s32::<3>(low))])
        }
    }
}
