//! The numeric filter's primitives, on groups of 32 numbers. Each has its portable twin as a default.

/// What the compiler does not vectorise well by itself.
pub(crate) trait Groups: Copy {
    /// The bits that each of `numbers` needs, where none needs more than `_widest`.
    #[inline(always)]
    fn widths(self, numbers: &[u64; 32], _widest: u32) -> [u8; 32] {
        let mut widths = [0; 32];
        for (width, number) in widths.iter_mut().zip(numbers) {
            *width = (u64::BITS - number.leading_zeros()) as u8;
        }
        widths
    }

    /// Bit `i` is set where `widths[i] > limit`. All are under 128.
    #[inline(always)]
    fn wider(self, widths: &[u8; 32], limit: u8) -> u32 {
        const ONES: u32 = u32::from_ne_bytes([1; 4]);
        // Moves the top bit of byte `i` to bit `28 + i`; no two partial products meet.
        const GATHER: u32 = 0x0020_4081;
        widths.as_chunks().0.iter().rev().fold(0, |set, four| {
            let carries = (u32::from_le_bytes(*four) + ONES * u32::from(127 - limit)) & (ONES << 7);
            set << 4 | carries.wrapping_mul(GATHER) >> 28
        })
    }

    /// The sum of `widths`.
    #[inline(always)]
    fn total(self, widths: &[u8; 32]) -> u32 {
        widths.iter().map(|&width| u32::from(width)).sum()
    }

    /// Bit-packs each eight `numbers` into a word, lowest first, taking `width` bits from bit
    /// `from` of each. `width` is under 8, and `from` under 64.
    #[inline(always)]
    fn squeeze(self, numbers: &[u64; 32], from: u32, width: u32) -> [u64; 4] {
        let mut words = [0; 4];
        for (word, eight) in words.iter_mut().zip(numbers.as_chunks::<8>().0) {
            let bits = |number: &u64| number >> from & ((1 << width) - 1);
            *word = eight.iter().rev().fold(0, |word, number| word << width | bits(number));
        }
        words
    }

    /// Undoes [`squeeze`](Self::squeeze), and keeps the bits of `numbers` under `from`.
    #[inline(always)]
    fn spread(self, words: [u64; 4], from: u32, width: u32, numbers: &mut [u64; 32]) {
        for (mut word, eight) in words.into_iter().zip(numbers.as_chunks_mut::<8>().0) {
            for number in eight {
                *number = *number & ((1 << from) - 1) | (word & ((1 << width) - 1)) << from;
                word >>= width;
            }
        }
    }

    /// Replaces each of `numbers` with the wrapping sum of `start` and all up to it.
    #[inline(always)]
    fn accumulate(self, numbers: &mut [u64; 32], mut start: u64) {
        for number in numbers {
            start = start.wrapping_add(*number);
            *number = start;
        }
    }
}

impl Groups for super::portable::Portable {}

#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
impl Groups for super::neon::Neon {}

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod x86 {
    use core::arch::x86_64::*;

    use bytemuck::cast;

    use super::Groups;
    use crate::simd::x86::{Avx2, Avx512};

    /// An instruction set that has all of AVX2.
    trait HasAvx2: Copy {}
    impl HasAvx2 for Avx2 {}
    impl HasAvx2 for Avx512 {}

    /// The bits of an integer that an `f32` holds exactly.
    const PIECE: u32 = f32::MANTISSA_DIGITS;

    /// The exponents of the `f32`s of a piece of each of eight numbers, from bit `from` up. They are
    /// in the order 0, 1, 4, 5, 2, 3, 6, 7.
    #[inline(always)]
    fn exponents(_: impl HasAvx2, [a, b]: [__m256i; 2], from: u32) -> __m256i {
        // SAFETY: the first argument proves AVX2.
        unsafe {
            let from = _mm256_set1_epi64x(from.into());
            let (a, b) = (_mm256_srlv_epi64(a, from), _mm256_srlv_epi64(b, from));
            let lows: __m256i = cast(_mm256_shuffle_ps::<0x88>(cast(a), cast(b)));
            let pieces = _mm256_and_si256(lows, _mm256_set1_epi32((1 << PIECE) - 1));
            _mm256_srli_epi32::<23>(cast(_mm256_cvtepi32_ps(pieces)))
        }
    }

    /// Where each of eight numbers of `width` bits starts, and the mask of one.
    #[inline(always)]
    fn places(_: impl HasAvx2, width: u32) -> ([__m256i; 2], __m256i) {
        // SAFETY: the first argument proves AVX2.
        unsafe {
            let widths = _mm256_set1_epi64x(width.into());
            let front = _mm256_mul_epu32(widths, _mm256_setr_epi64x(0, 1, 2, 3));
            let back = _mm256_add_epi64(front, _mm256_slli_epi64::<2>(widths));
            ([front, back], _mm256_set1_epi64x((1 << width) - 1))
        }
    }

    impl<I: HasAvx2> Groups for I {
        #[inline(always)]
        fn widths(self, numbers: &[u64; 32], widest: u32) -> [u8; 32] {
            let [a, b, c, d]: [[__m256i; 2]; 4] = cast(*numbers);
            // SAFETY: `self` proves AVX2.
            unsafe {
                let (mut widths, mut from) = (_mm256_setzero_si256(), 0);
                while from < widest {
                    let front =
                        _mm256_packus_epi32(exponents(self, a, from), exponents(self, b, from));
                    let back =
                        _mm256_packus_epi32(exponents(self, c, from), exponents(self, d, from));
                    // The exponent of 1 is 127, and that of 0 is 0.
                    let bias = _mm256_set1_epi8(126 - from as i8);
                    widths = _mm256_max_epu8(
                        widths,
                        _mm256_subs_epu8(_mm256_packus_epi16(front, back), bias),
                    );
                    from += PIECE;
                }
                // The halves have alternate pairs.
                let (even, odd) =
                    (_mm256_castsi256_si128(widths), _mm256_extracti128_si256::<1>(widths));
                cast(_mm256_set_m128i(_mm_unpackhi_epi16(even, odd), _mm_unpacklo_epi16(even, odd)))
            }
        }

        #[inline(always)]
        fn wider(self, widths: &[u8; 32], limit: u8) -> u32 {
            // SAFETY: `self` proves AVX2.
            unsafe {
                _mm256_movemask_epi8(_mm256_cmpgt_epi8(
                    cast(*widths),
                    _mm256_set1_epi8(limit as i8),
                )) as u32
            }
        }

        #[inline(always)]
        fn total(self, widths: &[u8; 32]) -> u32 {
            // SAFETY: `self` proves AVX2.
            let sums: [u64; 4] =
                cast(unsafe { _mm256_sad_epu8(cast(*widths), _mm256_setzero_si256()) });
            sums.iter().sum::<u64>() as u32
        }

        #[inline(always)]
        fn squeeze(self, numbers: &[u64; 32], from: u32, width: u32) -> [u64; 4] {
            let mut eights: [[__m256i; 2]; 4] = cast(*numbers);
            let ([front, back], mask) = places(self, width);
            // SAFETY: `self` proves AVX2.
            unsafe {
                let from = _mm256_set1_epi64x(from.into());
                for [a, b] in &mut eights {
                    *a = _mm256_sllv_epi64(
                        _mm256_and_si256(_mm256_srlv_epi64(*a, from), mask),
                        front,
                    );
                    *b = _mm256_sllv_epi64(
                        _mm256_and_si256(_mm256_srlv_epi64(*b, from), mask),
                        back,
                    );
                    *a = _mm256_or_si256(*a, *b);
                }
                // Each word is the OR of a vector's four lanes.
                let [[a, _], [b, _], [c, _], [d, _]] = eights;
                let ab = _mm256_or_si256(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
                let cd = _mm256_or_si256(_mm256_unpacklo_epi64(c, d), _mm256_unpackhi_epi64(c, d));
                cast(_mm256_or_si256(
                    _mm256_permute2x128_si256::<0x21>(ab, cd),
                    _mm256_blend_epi32::<0xf0>(ab, cd),
                ))
            }
        }

        #[inline(always)]
        fn spread(self, words: [u64; 4], from: u32, width: u32, numbers: &mut [u64; 32]) {
            let (places, mask) = places(self, width);
            // SAFETY: `self` proves AVX2.
            unsafe {
                let (kept, from) =
                    (_mm256_set1_epi64x(!(-1 << from)), _mm256_set1_epi64x(from.into()));
                for (index, four) in numbers.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                    let word = _mm256_set1_epi64x(words[index / 2] as i64);
                    let bits = _mm256_and_si256(_mm256_srlv_epi64(word, places[index % 2]), mask);
                    *four = cast(_mm256_or_si256(
                        _mm256_and_si256(cast(*four), kept),
                        _mm256_sllv_epi64(bits, from),
                    ));
                }
            }
        }

        #[inline(always)]
        fn accumulate(self, numbers: &mut [u64; 32], start: u64) {
            // SAFETY: `self` proves AVX2.
            unsafe {
                let mut before = _mm256_set1_epi64x(start as i64);
                for four in numbers.as_chunks_mut::<4>().0 {
                    let pairs = _mm256_add_epi64(cast(*four), _mm256_slli_si256::<8>(cast(*four)));
                    let totals = _mm256_shuffle_epi32::<0xee>(pairs);
                    let swapped = _mm256_permute2x128_si256::<0x01>(totals, totals);
                    let carried = _mm256_blend_epi32::<0x0f>(swapped, _mm256_setzero_si256());
                    *four = cast(_mm256_add_epi64(before, _mm256_add_epi64(pairs, carried)));
                    before = _mm256_add_epi64(before, _mm256_add_epi64(totals, swapped));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use crate::simd::{Isa, Kernel, Level};

    /// Compares each primitive with a model that goes bit by bit.
    struct Check {
        numbers: [u64; 32],
        widest: u32,
        /// Any limit for a width, and any place for a field of `width` bits.
        from: u32,
        width: u32,
    }

    impl Kernel for Check {
        type Output = ();

        fn run<I: Isa>(self, isa: I) {
            let Self { numbers, widest, from, width } = self;
            let widths = numbers.map(|n| (0..64).filter(|bit| n >> bit != 0).count() as u8);
            assert_eq!(isa.widths(&numbers, widest), widths);
            assert_eq!(isa.total(&widths), widths.map(u32::from).iter().sum::<u32>());
            let wider = (0..32).map(|at| u32::from(u32::from(widths[at]) > from) << at).sum();
            assert_eq!(isa.wider(&widths, from as u8), wider);

            let bit = |at: u32| numbers[(at / width) as usize].unbounded_shr(from + at % width) & 1;
            let words = [0, 1, 2, 3]
                .map(|word| (0..8 * width).map(|at| bit(word * 8 * width + at) << at).sum());
            assert_eq!(isa.squeeze(&numbers, from, width), words);
            let mut spread = numbers.map(|number| number | u64::MAX << from);
            isa.spread(words.map(|word| word | u64::MAX << (8 * width)), from, width, &mut spread);
            assert_eq!(
                spread,
                numbers.map(|number| number & !u64::MAX.unbounded_shl(from + width))
            );

            let mut sums = numbers;
            isa.accumulate(&mut sums, u64::MAX - 7);
            for (at, sum) in sums.into_iter().enumerate() {
                assert_eq!(
                    sum,
                    numbers[..=at].iter().fold(u64::MAX - 7, |sum, &n| sum.wrapping_add(n))
                );
            }
        }
    }

    #[test]
    fn every_instruction_set_agrees_with_a_model_on_groups() {
        let mut rng = SmallRng::seed_from_u64(2);
        for round in 0..650 {
            let (widest, from, width) =
                (round % 65, rng.random_range(0..64), rng.random_range(0..8));
            // All ones would round up in a float that is too short for them.
            let numbers = [(); 32].map(|()| {
                let bits = if rng.random() { u64::MAX } else { rng.random() };
                bits.unbounded_shr(64 - rng.random_range(0..=widest))
            });
            Level::available().for_each(|level| level.run(Check { numbers, widest, from, width }));
        }
    }
}
