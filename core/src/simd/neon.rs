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
}
