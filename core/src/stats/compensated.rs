//! A running sum that keeps what rounding takes away.

/// A sum, and the total of the rounding errors made in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Compensated {
    pub(super) rounded: f64,
    pub(super) error: f64,
}

impl Compensated {
    pub(super) const fn new(value: f64) -> Self {
        Self { rounded: value, error: 0.0 }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, value: f64) {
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

    #[inline(always)]
    pub(super) fn get(self) -> f64 {
        self.rounded + self.error
    }
}
