//! The few primitives that differ by instruction set, and the choice among the sets.
//!
//! An algorithm is written once, as a [`Kernel`] generic over [`Isa`] and marked
//! `#[inline(always)]` throughout. [`Level::run`] then compiles it once per instruction set, so
//! its plain loops are vectorised for that set too.
//!
//! Those copies are most of the time that the core takes to compile. So a large body has few call
//! sites, and what is seldom run is a plain function that all the sets share.

#![allow(unsafe_code)]

mod groups;
#[cfg(all(test, unix))]
mod guard_pages;
#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
mod neon;
pub(crate) mod pixels;
mod portable;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod x86;

/// An instruction set. Holding a value proves that the processor has it.
pub(crate) trait Isa: groups::Groups {
    /// Runs `work` in a function of its own, which is compiled for this set once however often its
    /// caller is inlined. `work` must be marked `#[inline(always)]`.
    #[inline(never)]
    fn call<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    /// Bit `i` is set where `a[i] == b[i]`.
    fn equal_mask(self, a: &[u8; 64], b: &[u8; 64]) -> u64;

    /// The same for half as many bytes.
    fn equal_mask_32(self, a: &[u8; 32], b: &[u8; 32]) -> u32;

    /// Whether all bytes are the same.
    fn all_equal(self, a: &[[u8; 64]; 2], b: &[[u8; 64]; 2]) -> bool;

    /// Takes eight numbers of `width` bits, lowest bit first, from the front of `packed`, undoes
    /// their zigzag coding, and returns their running sums. `width` is at most [`MAX_WIDTH`].
    fn running_sums(self, packed: &[u8; 32], width: u32) -> [i32; 8];

    /// Returns `value`, and keeps the compiler from moving a short chain of work on it into
    /// vectors, where the moves between registers cost more than the work.
    #[inline(always)]
    fn keep_scalar(self, value: usize) -> usize {
        value
    }
}

/// Hints that the bytes at an address will soon be read. The address need not be valid.
#[inline(always)]
pub fn prefetch(_address: *const u8) {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    // SAFETY: the target has SSE, and a prefetch never faults.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// The maximum width in bits of a number that fits in four bytes at any bit offset.
pub(crate) const MAX_WIDTH: u32 = 25;

/// An algorithm, with its arguments, that can be compiled for each instruction set.
pub(crate) trait Kernel {
    type Output;

    /// Whether it benefits from AVX-512. If not, an AVX-512 processor runs the AVX2 copy.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    const USES_AVX512: bool = true;

    /// Must be `#[inline(always)]`, as must all that it calls on the hot path.
    fn run<I: Isa>(self, isa: I) -> Self::Output;
}

/// A target with NEON always has it, so only tests run the portable kernels there.
const NEEDS_PORTABLE: bool = cfg!(any(
    test,
    not(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))
));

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
        #[cfg(all(test, unix))]
        if let Some(level) = guard_pages::FORCED.get() {
            return level;
        }
        Self::available().next().unwrap_or(Self::Portable)
    }

    #[inline]
    pub(crate) fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self {
            // Firmware has few callers, and a call would cost flash.
            Self::Portable if cfg!(target_os = "none") => kernel.run(portable::Portable),
            _ => self.run_in_own_frame(kernel),
        }
    }

    /// The same for a kernel that keeps a table on the stack. If that were in its caller's frame, it
    /// would stay there under the tables of all the other kernels that the caller runs.
    #[inline]
    pub(crate) fn run_in_own_frame<K: Kernel>(self, kernel: K) -> K::Output {
        #[inline(always)]
        fn call<K: Kernel>(isa: impl Isa, kernel: K) -> K::Output {
            isa.call(
                #[inline(always)]
                move || kernel.run(isa),
            )
        }
        match self {
            Self::Portable if !NEEDS_PORTABLE => unreachable!(),
            Self::Portable => call(portable::Portable, kernel),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx2(isa) => call(isa, kernel),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx512(isa) if const { K::USES_AVX512 } => call(isa, kernel),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx512(isa) => call(isa.avx2(), kernel),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
            Self::Neon => call(neon::Neon, kernel),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    struct Primitives([u8; 64], [u8; 64], u32);

    impl Kernel for Primitives {
        type Output = (u64, [i32; 8]);

        fn run<I: Isa>(self, isa: I) -> Self::Output {
            let packed = self.0.first_chunk().unwrap();
            let mask = isa.equal_mask(&self.0, &self.1);
            assert_eq!(isa.equal_mask_32(packed, self.1.first_chunk().unwrap()), mask as u32);
            let mut other = [self.0, self.1];
            assert!(isa.all_equal(&[self.0, self.1], &other));
            other.as_flattened_mut()[usize::from(self.0[0] % 128)] ^= self.0[1].max(1);
            assert!(!isa.all_equal(&[self.0, self.1], &other));
            (mask, isa.running_sums(packed, self.2))
        }
    }

    #[test]
    fn every_instruction_set_agrees_with_a_model_that_goes_bit_by_bit() {
        let mut rng = SmallRng::seed_from_u64(1);
        for round in 0..2000 {
            let a: [u8; 64] = rng.random();
            let b = a.map(|byte| byte ^ u8::from(rng.random_bool(0.5)) << rng.random_range(0..8));
            let width = round % (MAX_WIDTH + 1);

            let mask = (0..64).map(|i| u64::from(a[i] == b[i]) << i).sum();
            let bit = |at: u32| i32::from(a[at as usize / 8] >> (at % 8) & 1);
            let mut sum = 0;
            let sums = core::array::from_fn(|i| {
                let code: i32 = (0..width).map(|b| bit(i as u32 * width + b) << b).sum();
                sum += if code % 2 == 0 { code / 2 } else { -(code + 1) / 2 };
                sum
            });
            for level in Level::available() {
                assert_eq!(level.run(Primitives(a, b, width)), (mask, sums), "{level:?}");
            }
        }
    }
}
