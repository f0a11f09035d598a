//! The summary statistics of one channel. They are exact for integers.

use batchwire::DType;
use batchwire_core::adapter::{Compensated, non_finite_name};
use batchwire_core::match_dtype;
use serde_json::{Value, json};

use crate::formats::{Column, Element};

#[derive(Clone, Copy)]
pub struct Summary {
    dtype: DType,
    /// Whether these are 64-bit times, of which `i64::MIN` stands for one that is missing.
    is_time: bool,
    /// The number of values, excluding NaNs.
    count: u64,
    nans: u64,
    /// The sum, the minimum and the maximum of the integers.
    whole: (i128, i128, i128),
    sum: Compensated,
    range: (f64, f64),
}

impl Summary {
    pub fn new(column: &Column) -> Self {
        Self {
            dtype: column.dtype,
            is_time: column.time.is_some() && column.dtype == DType::I64,
            count: 0,
            nans: 0,
            whole: (0, i128::MAX, i128::MIN),
            sum: Compensated::new(0.0),
            range: (f64::INFINITY, f64::NEG_INFINITY),
        }
    }

    /// Adds every `step`th element of `bytes`, which are few enough to be in the cache.
    pub fn add(&mut self, bytes: &[u8], step: usize) {
        if self.is_time {
            let (values, before) = (every(bytes, step).map(i64::from_le_bytes), self.count);
            let all = values.len() as u64;
            self.add_each(values.filter(|&value| value != i64::MIN));
            self.nans += all - (self.count - before);
            return;
        }
        match_dtype!(self.dtype, T, {
            bool => self.add_integers(bytes, step, |[byte]| byte.min(1)),
            integer => self.add_integers(bytes, step, T::from_le_bytes),
            float => self.add_floats(every(bytes, step).map(T::from_le_bytes)),
        })
    }

    fn add_each<T: Copy + Ord + Into<i128>>(&mut self, mut values: impl Iterator<Item = T>) {
        let Some(first) = values.next() else { return };
        let (mut count, mut sum, mut min, mut max) = (1, first.into(), first, first);
        for value in values {
            (count, sum) = (count + 1, sum + value.into());
            (min, max) = (min.min(value), max.max(value));
        }
        self.add_whole((sum, min.into(), max.into()));
        self.count += count;
    }

    fn add_floats<T: Into<f64>>(&mut self, values: impl ExactSizeIterator<Item = T>) {
        let (all, mut nans, (mut min, mut max)) = (values.len() as u64, 0, self.range);
        let (mut sum, mut plain_sum) = (self.sum, 0.0);
        for value in values.map(Into::into) {
            nans += u64::from(value.is_nan());
            // A NaN fails both tests. Unlike `f64::min` and `f64::max`, each is one instruction.
            min = if value < min { value } else { min };
            max = if value > max { value } else { max };
            let value = if value.is_nan() { 0.0 } else { value };
            // An `f64` has bits to spare for a short run of narrower floats.
            if size_of::<T>() < size_of::<f64>() {
                plain_sum += value;
            } else {
                sum.add(value);
            }
        }
        sum.add(plain_sum);
        (self.sum, self.range) = (sum, (min, max));
        (self.count, self.nans) = (self.count + all - nans, self.nans + nans);
    }

    /// Adjacent integers of up to 16 bits get loops that the compiler can vectorise.
    fn add_integers<T: Copy + Ord + Into<i128>, const N: usize>(
        &mut self,
        bytes: &[u8],
        step: usize,
        read: impl Fn([u8; N]) -> T,
    ) {
        if step > 1 || N > 2 {
            return self.add_each(every(bytes, step).map(read));
        }
        // Each run is short enough that its sum fits an `i32`.
        for run in bytes.as_chunks().0.chunks(1 << 14) {
            let (values, first) = (|| run.iter().map(|&bytes| read(bytes)), read(run[0]));
            let sum: i32 = values().map(|value| value.into() as i32).sum();
            let (min, max) = (values().fold(first, T::min), values().fold(first, T::max));
            self.add_whole((sum.into(), min.into(), max.into()));
            self.count += run.len() as u64;
        }
    }

    pub fn merged(mut self, other: &Self) -> Self {
        self.add_whole(other.whole);
        self.sum.absorb(other.sum);
        self.range = (self.range.0.min(other.range.0), self.range.1.max(other.range.1));
        Self { count: self.count + other.count, nans: self.nans + other.nans, ..self }
    }

    fn add_whole(&mut self, (sum, min, max): (i128, i128, i128)) {
        self.whole = (self.whole.0 + sum, self.whole.1.min(min), self.whole.2.max(max));
    }

    /// The sum, the mean, the minimum and the maximum.
    fn figures(&self) -> [Option<Element>; 4] {
        let own = |value| Element::float(self.dtype, value);
        let [sum, min, max] = match self.dtype.is_float() {
            true => [Element::F64(self.sum.get()), own(self.range.0), own(self.range.1)],
            false => <[i128; 3]>::from(self.whole).map(Element::Int),
        };
        let mean = Element::F64(sum.to_f64() / self.count as f64);
        let [mean, min, max] = [mean, min, max].map(|figure| (self.count > 0).then_some(figure));
        [Some(sum), mean, min, max]
    }

    pub fn to_cells(self) -> impl Iterator<Item = String> {
        let cell = |figure: Option<Element>| match figure {
            // Nine digits keep a table narrow. JSON has them all.
            Some(Element::F64(value)) => {
                format!("{:?}", format!("{value:.8e}").parse().unwrap_or(value))
            }
            Some(other) => other.to_string(),
            None => "-".into(),
        };
        [self.count.to_string(), self.nans.to_string()].into_iter().chain(self.figures().map(cell))
    }

    pub fn to_json(self, name: &str) -> Value {
        let [sum, mean, min, max] = self.figures().map(|figure| figure.map(number));
        json!({"name": name, "count": self.count, "nans": self.nans, "sum": sum, "mean": mean, "min": min, "max": max})
    }
}

fn every<const N: usize>(bytes: &[u8], step: usize) -> impl ExactSizeIterator<Item = [u8; N]> {
    bytes.as_chunks().0.iter().step_by(step).copied()
}

/// JSON cannot represent a float that is not finite, so that is a string.
fn number(element: Element) -> Value {
    let whole =
        if let Element::Int(value) = element { serde_json::Number::from_i128(value) } else { None };
    let float = element.to_f64();
    whole.map_or_else(|| non_finite_name(float).map_or(float.into(), Value::from), Value::from)
}
