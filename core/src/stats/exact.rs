//! A sum with no rounding, from which a value can be taken out again without a trace.
//!
//! Every finite `f64` is a whole multiple of 2^-1074, so the sum is kept as one long integer in
//! that unit. It takes integer instructions only, which suits microcontrollers with no
//! floating-point unit.

/// 2,098 bits span the finite values; the rest hold the sign and the carries of 2^64 additions.
const WORDS: usize = 34;
const UNIT_EXPONENT: i32 = -1074;
const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;

/// The sum and the count of a multiset of values. NaN is left out of both.
#[derive(Clone, Debug)]
pub(super) struct ExactSum {
    /// Two's complement, least significant word first.
    words: [u64; WORDS],
    /// How many infinities there are: positive, then negative.
    infinities: [usize; 2],
    count: usize,
}

impl ExactSum {
    pub(super) const fn new() -> Self {
        Self { words: [0; WORDS], infinities: [0; 2], count: 0 }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// Adds `entering` and subtracts `leaving`, which must have been added before.
    #[inline]
    pub(super) fn exchange(&mut self, entering: f64, leaving: Option<f64>) {
        self.apply(entering, false);
        if let Some(leaving) = leaving {
            self.apply(leaving, true);
        }
    }

    #[inline]
    fn apply(&mut self, value: f64, remove: bool) {
        if value.is_nan() {
            return;
        }
        let step = |count: &mut usize| *count = if remove { *count - 1 } else { *count + 1 };
        step(&mut self.count);
        if value.is_infinite() {
            return step(&mut self.infinities[usize::from(value.is_sign_negative())]);
        }
        let bits = value.abs().to_bits();
        let exponent = (bits >> FRACTION_BITS) as usize;
        // Subnormals have no leading one, and share the scale of exponent 1.
        let shift = exponent.saturating_sub(1);
        let mantissa = (bits - ((shift as u64) << FRACTION_BITS)) as i64;
        let signed = if value.is_sign_negative() == remove { mantissa } else { -mantissa };

        let mut carry = i128::from(signed) << (shift % 64);
        for word in &mut self.words[shift / 64..] {
            carry += i128::from(*word);
            *word = carry as u64;
            carry >>= 64;
            if carry == 0 {
                break;
            }
        }
    }

    /// The sum, rounded once to the nearest `f64`.
    pub(super) fn get(&self) -> f64 {
        match self.infinities {
            [0, 0] if (self.words[WORDS - 1] as i64) < 0 => -round(&negated(&self.words)),
            [0, 0] => round(&self.words),
            [_, 0] => f64::INFINITY,
            [0, _] => f64::NEG_INFINITY,
            _ => f64::NAN,
        }
    }
}

fn negated(words: &[u64; WORDS]) -> [u64; WORDS] {
    let mut negated = words.map(|word| !word);
    for word in &mut negated {
        *word = word.wrapping_add(1);
        if *word != 0 {
            break;
        }
    }
    negated
}

fn round(magnitude: &[u64; WORDS]) -> f64 {
    let Some(top) = magnitude.iter().rposition(|&word| word != 0) else { return 0.0 };
    let (second, rest) = magnitude[..top].split_last().unwrap_or((&0, &[]));
    let spare = magnitude[top].leading_zeros();
    let leading = (u128::from(magnitude[top]) << 64 | u128::from(*second)) << spare;
    // The conversion drops 11 bits. Setting the last of them for anything further down is enough
    // to break a tie the right way.
    let inexact = leading as u64 != 0 || rest.iter().any(|&word| word != 0);
    let mantissa = (leading >> 64) as u64 | u64::from(inexact);
    libm::scalbn(mantissa as f64, 64 * top as i32 - spare as i32 + UNIT_EXPONENT)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    fn sum(values: &[f64]) -> f64 {
        let mut sum = ExactSum::new();
        values.iter().for_each(|&value| sum.exchange(value, None));
        sum.get()
    }

    #[test]
    fn two_values_round_as_the_processor_rounds_them() {
        let mut rng = SmallRng::seed_from_u64(1);
        for _ in 0..50_000 {
            let a = f64::from_bits(rng.random());
            // Flipping low bits and the sign keeps the exponents close, so that the two interact.
            let flips = rng.random::<u64>() >> rng.random_range(0..20) | rng.random::<u64>() << 63;
            let b = f64::from_bits(a.to_bits() ^ flips);
            if a.is_finite() && b.is_finite() {
                assert_eq!(sum(&[a, b]), a + b, "{a:e} + {b:e}");
            }
        }
    }

    #[test]
    fn the_ends_of_the_range_are_exact() {
        let tiny = f64::from_bits(1);
        assert_eq!(sum(&[f64::MAX, tiny, -f64::MAX]), tiny);
        assert_eq!(sum(&[f64::MIN_POSITIVE, -tiny]), f64::MIN_POSITIVE - tiny);
        assert_eq!(sum(&[f64::MAX, f64::MAX, -f64::MAX]), f64::MAX);
        assert_eq!(sum(&[f64::MIN, f64::MIN]), f64::NEG_INFINITY);
    }

    #[test]
    fn a_distant_bit_breaks_a_tie() {
        let half_step = f64::EPSILON / 2.0;
        assert_eq!(sum(&[1.0, half_step]), 1.0);
        assert_eq!(sum(&[1.0, half_step, 1e-300]), 1.0 + f64::EPSILON);
        assert_eq!(sum(&[-1.0, -half_step, -1e-300]), -1.0 - f64::EPSILON);
    }
}
