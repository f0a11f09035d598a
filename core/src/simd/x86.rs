//! The primitives for AVX2 and AVX-512.

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{Isa, Kernel};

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

            #[inline]
            pub(super) fn run<K: Kernel>(self, kernel: K) -> K::Output {
                $(#[target_feature(enable = $feature)])*
                fn with_features<K: Kernel>(isa: $name, kernel: K) -> K::Output {
                    kernel.run(isa)
                }
                // SAFETY: `self` comes from `detect`, which found these features.
                unsafe { with_features(self, kernel) }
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

impl Isa for Avx2 {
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
}

impl Isa for Avx512 {
    #[inline(always)]
    fn equal_mask(self, a: &[u8; 64], b: &[u8; 64]) -> u64 {
        // SAFETY: `self` proves AVX-512BW.
        unsafe { _mm512_cmpeq_epi8_mask(cast(*a), cast(*b)) }
    }
}
