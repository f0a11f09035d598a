//! The figures of one channel. Those of integers are exact.

use batchwire::DType;
use serde_json::{Value, json};

use crate::formats::{Column, Element};

#[derive(Clone, Copy)]
pub struct Summary {
    dtype: DType,
    /// The value that stands for a time that is missing, if these are times.
    no_time: Option<i128>,
    /// NaNs are not among them.
    count: u64,
    nans: u64,
    /// The sum, the least and the greatest of the integers.
    whole: (i128, i128, i128),
    /// The sum, and what rounding has left out of it.
    sum: (f64, f64),
    range: (f64, f64),
}

impl Summary {
    pub fn new(column: &Column) -> Self {
        Self {
            dtype: column.dtype,
            no_time: column.time.map(|_| i64::MIN.into()),
            count: 0,
            nans: 0,
            whole: (0, i128::MAX, i128::MIN),
            sum: (0.0, 0.0),
            range: (f64::INFINITY, f64::NEG_INFINITY),
        }
    }

    #[inline]
    pub fn add(&mut self, element: Element) {
        match element {
            Element::Int(value) if Some(value) == self.no_time => return self.nans += 1,
            Element::Int(value) => self.add_whole((value, value, value)),
            float => match float.to_f64() {
                value if value.is_nan() => return self.nans += 1,
                value => self.add_floats(value, (value, value)),
            },
        }
        self.count += 1;
    }

    /// Adds each element of `bytes`, with the dtype looked at only once.
    pub fn add_all(&mut self, bytes: &[u8]) {
        match self.dtype {
            DType::U8 => self.add_narrow(bytes, u8::from_le_bytes),
            DType::I8 => self.add_narrow(bytes, i8::from_le_bytes),
            DType::U16 => self.add_narrow(bytes, u16::from_le_bytes),
            DType::I16 => self.add_narrow(bytes, i16::from_le_bytes),
            DType::F32 => (bytes.as_chunks().0.iter())
                .for_each(|&bytes| self.add(Element::F32(f32::from_le_bytes(bytes)))),
            dtype => (bytes.chunks_exact(dtype.size()))
                .for_each(|bytes| self.add(Element::read(dtype, bytes))),
        }
    }

    /// Integers of up to 16 bits, in loops that the compiler can vectorise.
    fn add_narrow<T, const N: usize>(&mut self, bytes: &[u8], read: impl Fn([u8; N]) -> T)
    where
        T: Copy + Ord + Into<i32> + Into<i128>,
    {
        // So few that their sum fits an `i32`.
        for run in bytes.as_chunks().0.chunks(1 << 14) {
            let (values, first) = (|| run.iter().map(|&bytes| read(bytes)), read(run[0]));
            let sum: i32 = values().map(Into::<i32>::into).sum();
            let (min, max) = (values().fold(first, T::min), values().fold(first, T::max));
            self.add_whole((sum.into(), min.into(), max.into()));
            self.count += run.len() as u64;
        }
    }

    pub fn merged(mut self, other: &Self) -> Self {
        self.add_whole(other.whole);
        self.add_floats(other.sum.0, other.range);
        self.sum.1 += other.sum.1;
        Self { count: self.count + other.count, nans: self.nans + other.nans, ..self }
    }

    fn add_whole(&mut self, (sum, min, max): (i128, i128, i128)) {
        self.whole = (self.whole.0 + sum, self.whole.1.min(min), self.whole.2.max(max));
    }

    fn add_floats(&mut self, value: f64, (min, max): (f64, f64)) {
        let (old, new) = (self.sum.0, self.sum.0 + value);
        let lost = if old.abs() >= value.abs() { old - new + value } else { value - new + old };
        self.sum = (new, self.sum.1 + if new.is_finite() { lost } else { 0.0 });
        self.range = (self.range.0.min(min), self.range.1.max(max));
    }

    /// The sum, the mean, the least and the greatest.
    fn figures(&self) -> [Option<Element>; 4] {
        let own = |value| {
            if self.dtype == DType::F64 { Element::F64(value) } else { Element::F32(value as f32) }
        };
        let [sum, min, max] = match self.dtype.is_float() {
            true => [Element::F64(self.sum.0 + self.sum.1), own(self.range.0), own(self.range.1)],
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

/// JSON has no word for a float that is not finite, so that is a string.
fn number(element: Element) -> Value {
    let whole =
        if let Element::Int(value) = element { serde_json::Number::from_i128(value) } else { None };
    match (whole, element.to_f64()) {
        (Some(whole), _) => whole.into(),
        (_, f64::INFINITY) => "Infinity".into(),
        (_, f64::NEG_INFINITY) => "-Infinity".into(),
        (_, value) if value.is_nan() => "NaN".into(),
        (_, value) => value.into(),
    }
}
