//! A compensated sum, which tracks its own rounding error.

/// A sum, and the total of the rounding errors made in it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Compensated {
    #[cfg_attr(feature = "serde", serde(with = "super::float"))]
    rounded: f64,
    #[cfg_attr(feature = "serde", serde(with = "super::float"))]
    error: f64,
}

impl Compensated {
    /// A sum of one value.
    pub const fn new(value: f64) -> Self {
        Self { rounded: value, error: 0.0 }
    }

    /// Holds any two floats, for a tally that is not a sum.
    pub(super) const fn of_parts([rounded, error]: [f64; 2]) -> Self {
        Self { rounded, error }
    }

    pub(super) const fn parts(self) -> [f64; 2] {
        [self.rounded, self.error]
    }

    /// Adds a value.
    #[inline(always)]
    pub fn add(&mut self, value: f64) {
        let sum = self.rounded + value;
        // With an infinity the error would come out as NaN, and spoil the total.
        if sum.is_finite() {
            let ordered = self.rounded.abs() >= value.abs();
            let (large, small) =
                if ordered { (self.rounded, value) } else { (value, self.rounded) };
            self.error += (large - sum) + small;
        }
        self.rounded = sum;
    }

    /// Adds another sum.
    #[inline]
    pub fn absorb(&mut self, other: Self) {
        self.add(other.rounded);
        self.error += other.error;
    }

    /// The sum, with its errors put back.
    #[inline(always)]
    pub fn get(self) -> f64 {
        self.rounded + self.error
    }
}
