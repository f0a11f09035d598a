//! The values of a field as times in nanoseconds, for the dataset and for ranges of a file.

use std::ops::Range;

use crate::DType;
use crate::number::{self, Number};
use crate::schema::{Epoch, Time, TimeUnit};

/// The time scale of a field that has one number per row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticks {
    dtype: DType,
    pub(crate) time: Time,
}

/// The unwrapping state in this boot: the offset added for wraparounds so far, and the previous
/// stored value.
pub(crate) type Wraps = (i128, Option<i128>);

impl Ticks {
    /// If the field is not marked as time, a float is in seconds and an integer in nanoseconds.
    pub(crate) fn new(dtype: DType, mark: Option<Time>) -> Self {
        let unit = if dtype.is_float() { TimeUnit::Seconds } else { TimeUnit::Nanoseconds };
        Self { dtype, time: mark.unwrap_or(Time::elapsed(unit)) }
    }

    /// The value at which it wraps to 0, if it wraps.
    fn modulus(self) -> Option<i128> {
        let wraps =
            matches!(self.dtype, DType::U16 | DType::U32) && self.time.epoch() == Epoch::Elapsed;
        wraps.then(|| 1 << (8 * self.dtype.size()))
    }

    /// The nanoseconds from one wrap to the next, if it wraps.
    pub(crate) fn period(self) -> Option<i64> {
        (self.modulus()? * i128::from(self.time.unit().nanos())).try_into().ok()
    }

    /// The times of the values in `bytes`. A NaN is `i64::MIN`, as NumPy's NaT is. A time whose
    /// nanoseconds overflow is `None`.
    pub(crate) fn read(
        self,
        bytes: &[u8],
        (added, last): &mut Wraps,
    ) -> impl Iterator<Item = Option<i64>> {
        let (size, unit) = (self.dtype.size(), self.time.unit().nanos());
        let modulus = self.modulus();
        bytes.chunks(size).map(number::reader(self.dtype)).map(move |number| match number {
            Number::Float(seconds) if seconds.is_nan() => Some(i64::MIN),
            Number::Float(seconds) => i64::try_from((seconds * 1e9).round() as i128).ok(),
            Number::Integer(value) if value == i128::from(i64::MIN) => Some(i64::MIN),
            Number::Integer(value) => {
                if let Some((modulus, last)) = modulus.zip(last.replace(value)) {
                    *added += modulus * i128::from(last - value > modulus / 2);
                }
                i64::try_from((value + *added).saturating_mul(unit.into())).ok()
            }
        })
    }

    /// `nanos` at the field's precision. The `f32` that prints as 0.7 is a little less than 0.7,
    /// but belongs to a range that starts there, as it does in NumPy.
    pub(crate) fn rounded(self, nanos: Range<i64>) -> Range<i64> {
        let round = |nanos: i64| (f64::from((nanos as f64 / 1e9) as f32) * 1e9).round() as i64;
        if self.dtype == DType::F32 { round(nanos.start)..round(nanos.end) } else { nanos }
    }
}

pub(crate) fn saturated(nanos: i128) -> i64 {
    nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
