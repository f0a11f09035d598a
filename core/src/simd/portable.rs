//! The primitives in plain Rust: the twin that every instruction set must agree with.

use super::Isa;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable;

#[inline(always)]
fn equal_mask<const N: usize>(a: &[u8; N], b: &[u8; N]) -> u64 {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    // Moves the top bit of byte `i` to bit `56 + i`; no two partial products meet.
    const GATHER: u64 = 0x0002_0408_1020_4081;
    let words = a.as_chunks().0.iter().zip(b.as_chunks().0);
    words.enumerate().fold(0, |mask, (i, (a, b))| {
        let difference = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        let zero_bytes = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
        mask | (zero_bytes.wrapping_mul(GATHER) >> 56) << (8 * i)
    })
}

impl Isa for Portable {
    #[inline(always)]
    fn equal_mask(self, a: &[u8; 64], b: &[u8; 64]) -> u64 {
        equal_mask(a, b)
    }

    #[inline(always)]
    fn equal_mask_32(self, a: &[u8; 32], b: &[u8; 32]) -> u32 {
        equal_mask(a, b) as u32
    }

    #[inline(always)]
    fn all_equal(self, a: &[[u8; 64]; 2], b: &[[u8; 64]; 2]) -> bool {
        a.as_flattened().iter().zip(b.as_flattened()).fold(0, |any, (a, b)| any | a ^ b) == 0
    }

    #[inline(always)]
    fn running_sums(self, packed: &[u8; 32], width: u32) -> [i32; 8] {
        let (mut sums, mut sum) = ([0; 8], 0);
        for (i, slot) in sums.iter_mut().enumerate() {
            let bit = i * width as usize;
            let word = u32::from_le_bytes(core::array::from_fn(|byte| packed[bit / 8 + byte]));
            let code = word >> (bit % 8) & ((1 << width) - 1);
            sum += (code >> 1 ^ (code & 1).wrapping_neg()) as i32;
            *slot = sum;
        }
        sums
    }
}
