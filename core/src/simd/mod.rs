//! The few primitives that differ by instruction set, and the choice among the sets.
//!
//! An algorithm is written once, as a [`Kernel`] generic over [`Isa`] and marked
//! `#[inline(always)]` throughout. [`Level::run`] then compiles it once per instruction set, so
//! its plain loops are vectorised for that set too.

#![allow(unsafe_code)]

#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
mod neon;
mod portable;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod x86;

/// An instruction set. Holding a value proves that the processor has it.
pub(crate) trait Isa: Copy {
    /// Bit `i` is set where `a[i] == b[i]`.
    fn equal_mask(self, a: &[u8; 64], b: &[u8; 64]) -> u64;
}

/// An algorithm, with its arguments, that can be compiled for each instruction set.
pub(crate) trait Kernel {
    type Output;

    /// Must be `#[inline(always)]`, as must all that it calls on the hot path.
    fn run<I: Isa>(self, isa: I) -> Self::Output;
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    #[cfg_attr(target_arch = "aarch64", allow(dead_code, reason = "tests compare NEON with it"))]
    Portable,
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx2(x86::Avx2),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx512(x86::Avx512),
    #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
    Neon,
}

impl Level {
    /// The sets that this processor has, the fastest first.
    #[inline]
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            x86::Avx512::detect().map(Self::Avx512),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            x86::Avx2::detect().map(Self::Avx2),
            #[cfg(all(
                target_arch = "aarch64",
                target_feature = "neon",
                target_endian = "little"
            ))]
            Some(Self::Neon),
            Some(Self::Portable),
        ]
        .into_iter()
        .flatten()
    }

    /// The fastest set that this processor has.
    #[inline]
    pub(crate) fn best() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }

    #[inline]
    pub(crate) fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self {
            Self::Portable => kernel.run(portable::Portable),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx2(isa) => isa.run(kernel),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx512(isa) => isa.run(kernel),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
            Self::Neon => kernel.run(neon::Neon),
        }
    }
}
