//! The primitives for AVX2. A unit is one register, and a group one of its halves.

use core::arch::x86_64::*;

use bytemuck::{Pod, cast};

use super::{FLAG, Flags, GROUP, PixelKernel, Pixels, UNIT, lanes_of, width};

/// Makes an array from an expression in its index, at compile time.
macro_rules! table {
    ($len:expr, |$index:ident| $value:expr) => {{
        let mut $index = 0;
        let mut table = [$value; $len];
        while $index + 1 < $len {
            $index += 1;
            table[$index] = $value;
        }
        table
    }};
}

/// [`cast`], at compile time.
const fn vector<A: Pod, V: Pod>(lanes: A) -> V {
    assert!(size_of::<A>() == size_of::<V>());
    // SAFETY: they are as long, and any bytes are a `V`.
    unsafe { core::mem::transmute_copy(&lanes) }
}

/// For each code: a shuffle, the factors that raise each value to the top of its lane, and the
/// factor whose product's high half brings it down again with its sign.
static UNPACK: [[__m256i; 4]; 16] = table!(16, |code| {
    let (bytes, factors) = lanes_of(code as u8);
    let down = vector([1u16 << width(code as u8); GROUP]);
    // The fourth vector is padding, so that indexing is a shift.
    [vector(bytes), vector(factors), down, down]
});

struct Sums<const S: usize>;

impl<const S: usize> Sums<S> {
    /// For each pair of flags: ones in the flagged groups, ones in the second if it is flagged, and
    /// a shuffle that brings the last element to the groups whose sums go on from the unit before.
    const BY_FLAGS: &[[__m256i; 4]; 4] = &table!(4, |flags| {
        let (first, second) = (-(flags as i8 & 1), -(flags as i8 >> 1));
        let (last, none) = (table!(GROUP, |i| (GROUP - S + i % S) as u8), [0x80; GROUP]);
        let from_before = vector([
            if flags & 1 == 1 { last } else { none },
            if flags == 3 { last } else { none },
        ]);
        [
            vector([[first; GROUP], [second; GROUP]]),
            vector([[0; GROUP], [second; GROUP]]),
            from_before,
            from_before,
        ]
    });
}

/// In 48 bytes of three channels, the same place in each third holds a different channel. So a
/// channel is two blends of the thirds, and then a shuffle.
struct Thirds<const S: usize>;

impl<const S: usize> Thirds<S> {
    const LANES: usize = GROUP / S;
    /// Ones in the lanes whose place is `k` modulo 3.
    const EVERY_THIRD: [__m256i; 3] =
        table!(3, |k| vector(table!(UNIT, |i| -((i % GROUP / S % 3 == k) as i8))));
    /// Puts a blended channel in order.
    const SORT: [[u8; UNIT]; 3] =
        table!(3, |channel| table!(UNIT, |i| ((3 * (i / S) + channel) % Self::LANES * S + i % S)
            as u8));
    const UNSORT: [[u8; UNIT]; 3] = table!(3, |channel| {
        let (mut inverse, mut i) = ([0; UNIT], 0);
        while i < UNIT {
            inverse[i / GROUP * GROUP + Self::SORT[channel][i] as usize] = (i % GROUP) as u8;
            i += 1;
        }
        inverse
    });

    /// Ones where `third` holds `channel`.
    #[inline(always)]
    fn holds(third: usize, channel: usize) -> __m256i {
        Self::EVERY_THIRD[(channel + 2 * third * Self::LANES) % 3]
    }
}

/// Shuffles for pixels of four channels: channel by channel within 16 bytes, and back.
struct Quarters<const S: usize>;

impl<const S: usize> Quarters<S> {
    const SORT: [u8; UNIT] =
        table!(UNIT, |i| (i % 4 / S * 4 * S + i % GROUP / 4 * S + i % S) as u8);
    const UNSORT: [u8; UNIT] =
        table!(UNIT, |i| (i / S % 4 * 4 + i % GROUP / (4 * S) * S + i % S) as u8);
}

/// Transposes four by four 32-bit lanes, in each half.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
    let (ab, cd) = (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
    let (ab_high, cd_high) = (_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
    [
        _mm256_unpacklo_epi64(ab, cd),
        _mm256_unpackhi_epi64(ab, cd),
        _mm256_unpacklo_epi64(ab_high, cd_high),
        _mm256_unpackhi_epi64(ab_high, cd_high),
    ]
}

/// Casts `N` units to `M`. The caller has checked that the two are equal.
#[inline(always)]
fn same<const N: usize, const M: usize>(units: [__m256i; N]) -> [__m256i; M] {
    *units.first_chunk().unwrap()
}

/// Holding a value proves that the processor has AVX2.
#[derive(Clone, Copy)]
struct Avx2(());

/// Processors with AVX-512 run this too: a line seldom has enough pixels for wider units.
#[inline(never)]
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn run<K: PixelKernel, const S: usize, const C: usize>(kernel: K) -> K::Output {
    kernel.run::<_, S, C>(Avx2(()))
}

impl Pixels for Avx2 {
    type Unit = __m256i;

    #[inline(always)]
    fn add<const S: usize>(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { if S == 1 { _mm256_add_epi8(a, b) } else { _mm256_add_epi16(a, b) } }
    }

    #[inline(always)]
    fn sub<const S: usize>(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { if S == 1 { _mm256_sub_epi8(a, b) } else { _mm256_sub_epi16(a, b) } }
    }

    #[inline(always)]
    fn and(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_and_si256(a, b) }
    }

    #[inline(always)]
    fn is_zero(self, unit: __m256i) -> bool {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_testz_si256(unit, unit) != 0 }
    }

    #[inline(always)]
    fn deinterleave<const S: usize, const C: usize>(self, units: [__m256i; C]) -> [__m256i; C] {
        // SAFETY: `self` proves AVX2.
        unsafe {
            if C == 4 {
                let [a, b, c, d] = same(units);
                let sort = cast(Quarters::<S>::SORT);
                return same(transpose([
                    _mm256_shuffle_epi8(_mm256_permute2x128_si256::<0x20>(a, c), sort),
                    _mm256_shuffle_epi8(_mm256_permute2x128_si256::<0x31>(a, c), sort),
                    _mm256_shuffle_epi8(_mm256_permute2x128_si256::<0x20>(b, d), sort),
                    _mm256_shuffle_epi8(_mm256_permute2x128_si256::<0x31>(b, d), sort),
                ]));
            }
            let [a, b, c] = same(units);
            let first = _mm256_blend_epi32::<0xf0>(a, b);
            let second = _mm256_permute2x128_si256::<0x21>(a, c);
            let third = _mm256_blend_epi32::<0xf0>(b, c);
            let mut channels = units;
            for (k, channel) in channels.iter_mut().enumerate() {
                let two = _mm256_blendv_epi8(first, second, Thirds::<S>::holds(1, k));
                let all = _mm256_blendv_epi8(two, third, Thirds::<S>::holds(2, k));
                *channel = _mm256_shuffle_epi8(all, cast(Thirds::<S>::SORT[k]));
            }
            channels
        }
    }

    #[inline(always)]
    fn interleave<const S: usize, const C: usize>(self, units: [__m256i; C]) -> [__m256i; C] {
        // SAFETY: `self` proves AVX2.
        unsafe {
            if C == 4 {
                let mut quarters = transpose(same(units));
                for quarter in &mut quarters {
                    *quarter = _mm256_shuffle_epi8(*quarter, cast(Quarters::<S>::UNSORT));
                }
                let [a, b, c, d] = quarters;
                return same([
                    _mm256_permute2x128_si256::<0x20>(a, b),
                    _mm256_permute2x128_si256::<0x20>(c, d),
                    _mm256_permute2x128_si256::<0x31>(a, b),
                    _mm256_permute2x128_si256::<0x31>(c, d),
                ]);
            }
            let mut channels: [__m256i; 3] = same(units);
            for (channel, unsort) in channels.iter_mut().zip(Thirds::<S>::UNSORT) {
                *channel = _mm256_shuffle_epi8(*channel, cast(unsort));
            }
            let mut thirds = channels;
            for (k, third) in thirds.iter_mut().enumerate() {
                let two = _mm256_blendv_epi8(channels[0], channels[1], Thirds::<S>::holds(k, 1));
                *third = _mm256_blendv_epi8(two, channels[2], Thirds::<S>::holds(k, 2));
            }
            let [first, second, third] = thirds;
            same([
                _mm256_permute2x128_si256::<0x20>(first, second),
                _mm256_blend_epi32::<0xf0>(third, first),
                _mm256_permute2x128_si256::<0x31>(second, third),
            ])
        }
    }

    #[inline(always)]
    fn steps<const S: usize>(self, unit: __m256i, before: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let halves = _mm256_permute2x128_si256::<0x21>(before, unit);
            let earlier = match S {
                1 => _mm256_alignr_epi8::<15>(unit, halves),
                _ => _mm256_alignr_epi8::<14>(unit, halves),
            };
            self.sub::<S>(unit, earlier)
        }
    }

    #[inline(always)]
    fn sums<const S: usize>(self, unit: __m256i, before: __m256i, flags: u8) -> __m256i {
        let [flagged, after_first, from_before, _] = Sums::<S>::BY_FLAGS[usize::from(flags % 4)];
        // SAFETY: `self` proves AVX2.
        unsafe {
            let last = _mm256_set1_epi16(if S == 1 { 0x0f0f } else { 0x0f0e });
            let mut sums = unit;
            if S == 1 {
                sums = self.add::<S>(sums, _mm256_slli_epi64::<8>(sums));
            }
            sums = self.add::<S>(sums, _mm256_slli_epi64::<16>(sums));
            sums = self.add::<S>(sums, _mm256_slli_epi64::<32>(sums));
            let middle =
                cast([[u64::MAX, if S == 1 { !0 / 255 * 7 } else { !0 / 65_535 * 0x0706 }]; 2]);
            sums = self.add::<S>(sums, _mm256_shuffle_epi8(sums, middle));
            sums = _mm256_blendv_epi8(unit, sums, flagged);

            // The second group's sums go on from the first's last element.
            let first = _mm256_castsi256_si128(_mm256_shuffle_epi8(sums, last));
            sums = self.add::<S>(sums, self.and(_mm256_set_m128i(first, first), after_first));
            // Only these few steps wait for the unit before.
            let before = _mm256_permute2x128_si256::<0x11>(before, before);
            self.add::<S>(sums, _mm256_shuffle_epi8(before, from_before))
        }
    }

    #[inline(always)]
    fn digits(self, unit: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let low = _mm256_and_si256(unit, _mm256_set1_epi16(0xff));
            let high = _mm256_srli_epi16::<8>(_mm256_add_epi16(unit, _mm256_set1_epi16(0x80)));
            _mm256_permute4x64_epi64::<0xd8>(_mm256_packus_epi16(low, high))
        }
    }

    #[inline(always)]
    fn pack(self, plain: __m256i, other: __m256i, flags: Flags) -> (__m256i, [u8; 2]) {
        const GAPS: [u8; UNIT] = table!(UNIT, |code| 8 - width(code as u8) as u8);
        const PLACES: [u8; UNIT] = table!(UNIT, |i| (i % GROUP) as u8);
        const MASKS: [u8; UNIT] = table!(UNIT, |code| ((1u16 << width(code as u8)) - 1) as u8);
        // SAFETY: `self` proves AVX2.
        unsafe {
            let zero = _mm256_setzero_si256();
            let a = _mm256_xor_si256(plain, _mm256_add_epi8(plain, plain));
            let b = _mm256_xor_si256(other, _mm256_add_epi8(other, other));
            // Eight bytes for each of the four groups, and then the bits of all eight in each.
            let mut bits =
                _mm256_or_si256(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
            bits = _mm256_or_si256(bits, _mm256_srli_epi64::<32>(bits));
            bits = _mm256_or_si256(bits, _mm256_srli_epi64::<16>(bits));
            bits = _mm256_or_si256(bits, _mm256_srli_epi64::<8>(bits));
            bits = _mm256_shuffle_epi8(bits, cast([[0u64, !0 / 255 * 8]; 2]));
            // A code is how many of 1, 2, 4 ... 64 they reach.
            let over = _mm256_subs_epu8(bits, cast([[0u8, 1, 3, 7, 15, 31, 63, 255]; 4]));
            let both = _mm256_sad_epu8(_mm256_min_epu8(over, _mm256_set1_epi8(1)), zero);
            let (a, b) = (_mm256_shuffle_epi32::<0x44>(both), _mm256_shuffle_epi32::<0xee>(both));

            // From here on, each 64-bit lane holds its group's number.
            let (flagged, codes, other) = match flags {
                Flags::Narrower => (_mm256_cmpgt_epi64(a, b), _mm256_min_epu8(a, b), other),
                Flags::BothNarrower => {
                    let gain = _mm256_sub_epi64(a, b);
                    let gain = _mm256_add_epi64(gain, _mm256_permute2x128_si256::<1>(gain, gain));
                    let flagged = _mm256_cmpgt_epi64(gain, zero);
                    (flagged, _mm256_blendv_epi8(a, b, flagged), other)
                }
                Flags::Pairs => {
                    let flagged = _mm256_andnot_si256(
                        _mm256_cmpeq_epi64(a, zero),
                        _mm256_cmpeq_epi64(b, zero),
                    );
                    (
                        flagged,
                        a,
                        _mm256_shuffle_epi8(plain, cast([[0x0e0c_0a08_0604_0200, u64::MAX]; 2])),
                    )
                }
            };
            let in_each_byte = _mm256_shuffle_epi8(codes, zero);
            let mask = _mm256_shuffle_epi8(cast(MASKS), in_each_byte);
            let mut values = _mm256_and_si256(_mm256_blendv_epi8(plain, other, flagged), mask);
            // Closes the gaps between values, pairs and fours with shifts, and the last with a shuffle.
            let gaps = _mm256_shuffle_epi8(cast(GAPS), in_each_byte);
            let mut gap = _mm256_srli_epi64::<56>(gaps);
            for second in [0xff00_ff00_ff00_ff00, 0xffff_0000_ffff_0000, u64::MAX << 32] {
                let seconds = _mm256_and_si256(values, cast([second; 4]));
                values = _mm256_or_si256(
                    _mm256_xor_si256(values, seconds),
                    _mm256_srlv_epi64(seconds, gap),
                );
                gap = _mm256_add_epi64(gap, gap);
            }
            let moved = _mm256_add_epi8(cast(PLACES), gaps);
            let is_second = _mm256_cmpgt_epi8(moved, _mm256_set1_epi8(7));
            values =
                _mm256_shuffle_epi8(values, _mm256_blendv_epi8(cast(PLACES), moved, is_second));
            let codes: [u32; 8] =
                cast(_mm256_or_si256(codes, _mm256_and_si256(flagged, cast([u64::from(FLAG); 4]))));
            (values, [codes[0] as u8, codes[4] as u8])
        }
    }

    #[inline(always)]
    fn unpack<const S: usize>(self, packed: [&[u8; GROUP]; 2], codes: [u8; 2]) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let mut groups = [_mm256_setzero_si256(); 2];
            for g in 0..2 {
                let [shuffle, up, down, _] = UNPACK[usize::from(codes[g] % 16)];
                let lanes =
                    _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(cast(*packed[g])), shuffle);
                groups[g] = _mm256_mulhi_epi16(_mm256_mullo_epi16(lanes, up), down);
            }
            match S {
                1 => _mm256_permute4x64_epi64::<0xd8>(_mm256_packs_epi16(groups[0], groups[1])),
                _ => _mm256_add_epi16(groups[0], _mm256_slli_epi16::<8>(groups[1])),
            }
        }
    }
}
