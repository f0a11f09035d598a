//! The primitives for AVX2 and AVX-512.

use core::arch::{asm, x86_64::*};

use bytemuck::cast;

use super::Isa;

/// Defines a token that can be had only where the processor has all of the features.
macro_rules! instruction_set {
    ($name:ident: $($feature:tt),*) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) struct $name(());

        impl $name {
            /// Asks the processor under `std`. Without it, goes by the compiler's target features.
            #[inline]
            pub(super) fn detect() -> Option<Self> {
                #[cfg(any(feature = "std", test))]
                let present = $(std::is_x86_feature_detected!($feature))&&*;
                #[cfg(not(any(feature = "std", test)))]
                let present = cfg!(all($(target_feature = $feature),*));
                present.then_some(Self(()))
            }

            #[inline(always)]
            fn with_features<T>(self, work: impl FnOnce() -> T) -> T {
                #[inline(never)]
                $(#[target_feature(enable = $feature)])*
                fn call<T>(work: impl FnOnce() -> T) -> T {
                    work()
                }
                // SAFETY: `self` comes from `detect`, which found these features.
                unsafe { call(work) }
            }
        }
    };
}

instruction_set!(Avx2: "avx2", "bmi1", "bmi2", "lzcnt", "popcnt");
// VBMI also keeps out the early processors that slow down when they run 512-bit code.
instruction_set!(
    Avx512: "avx2", "bmi1", "bmi2", "lzcnt", "popcnt",
    "avx512f", "avx512bw", "avx512cd", "avx512vl", "avx512vbmi"
);

impl Avx512 {
    /// This set has all of AVX2's features.
    #[inline(always)]
    pub(super) fn avx2(self) -> Avx2 {
        Avx2(())
    }
}

/// The methods that are the same for both sets.
macro_rules! shared {
    () => {
        #[inline(always)]
        fn call<T>(self, work: impl FnOnce() -> T) -> T {
            self.with_features(work)
        }

        #[inline(always)]
        fn keep_scalar(self, mut value: usize) -> usize {
            // SAFETY: there is no instruction.
            unsafe { asm!("/* {} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags)) };
            value
        }
    };
}

impl Isa for Avx2 {
    shared!();

    #[inline(always)]
    fn equal_mask(self, a: &[u8; 64], b: &[u8; 64]) -> u64 {
        let (a, b): ([__m256i; 2], [__m256i; 2]) = (cast(*a), cast(*b));
        // SAFETY: `self` proves AVX2.
        unsafe {
            let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(a[0], b[0])) as u32;
            let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(a[1], b[1])) as u32;
            u64::from(low) | u64::from(high) << 32
        }
    }

    #[inline(always)]
    fn equal_mask_32(self, a: &[u8; 32], b: &[u8; 32]) -> u32 {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(cast(*a), cast(*b))) as u32 }
    }

    #[inline(always)]
    fn all_equal(self, a: &[[u8; 64]; 2], b: &[[u8; 64]; 2]) -> bool {
        let (a, b): ([__m256i; 4], [__m256i; 4]) = (cast(*a), cast(*b));
        // SAFETY: `self` proves AVX2.
        unsafe {
            let low =
                _mm256_and_si256(_mm256_cmpeq_epi8(a[0], b[0]), _mm256_cmpeq_epi8(a[1], b[1]));
            let high =
                _mm256_and_si256(_mm256_cmpeq_epi8(a[2], b[2]), _mm256_cmpeq_epi8(a[3], b[3]));
            _mm256_movemask_epi8(_mm256_and_si256(low, high)) == -1
        }
    }

    #[inline(always)]
    fn running_sums(self, packed: &[u8; 32], width: u32) -> [i32; 8] {
        // A shuffle stays within its half, so the upper half is loaded from where number 4 starts.
        let half = |from: usize| bytemuck::pod_read_unaligned::<__m128i>(&packed[from..][..16]);
        let (low, high) = (half(0), half(width as usize / 2 % 16));
        // SAFETY: `self` proves AVX2.
        unsafe {
            let splat = |value: u32| _mm256_set1_epi32(value as i32);
            let odd =
                _mm256_and_si256(splat(width << 2), _mm256_setr_epi32(0, 0, 0, 0, 4, 4, 4, 4));
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3);
            let bits = _mm256_add_epi32(_mm256_mullo_epi16(lanes, splat(width)), odd);
            let first = _mm256_mullo_epi32(_mm256_srli_epi32::<3>(bits), splat(0x0101_0101));
            let bytes = _mm256_add_epi32(first, splat(0x0302_0100));
            let words = _mm256_shuffle_epi8(_mm256_set_m128i(high, low), bytes);
            let words = _mm256_srlv_epi32(words, _mm256_and_si256(bits, splat(7)));
            let codes = _mm256_and_si256(words, splat((1 << width) - 1));
            let signs = _mm256_srai_epi32::<31>(_mm256_slli_epi32::<31>(codes));
            let steps = _mm256_xor_si256(_mm256_srli_epi32::<1>(codes), signs);
            let pairs = _mm256_add_epi32(steps, _mm256_slli_si256::<4>(steps));
            let fours = _mm256_add_epi32(pairs, _mm256_slli_si256::<8>(pairs));
            let totals = _mm256_shuffle_epi32::<0xff>(fours);
            cast(_mm256_add_epi32(fours, _mm256_permute2x128_si256::<0x08>(totals, totals)))
        }
    }
}

impl Isa for Avx512 {
    shared!();

    #[inline(always)]
    fn equal_mask(self, a: &[u8; 64], b: &[u8; 64]) -> u64 {
        // SAFETY: `self` proves AVX-512BW.
        unsafe { _mm512_cmpeq_epi8_mask(cast(*a), cast(*b)) }
    }

    #[inline(always)]
    fn equal_mask_32(self, a: &[u8; 32], b: &[u8; 32]) -> u32 {
        self.avx2().equal_mask_32(a, b)
    }

    #[inline(always)]
    fn all_equal(self, a: &[[u8; 64]; 2], b: &[[u8; 64]; 2]) -> bool {
        self.equal_mask(&a[0], &b[0]) & self.equal_mask(&a[1], &b[1]) == u64::MAX
    }

    #[inline(always)]
    fn running_sums(self, packed: &[u8; 32], width: u32) -> [i32; 8] {
        self.avx2().running_sums(packed, width)
    }
}
