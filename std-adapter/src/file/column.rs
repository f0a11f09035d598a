//! A field's description in a file: its name, dtype and row shape.

use crate::schema::{Epoch, Field, Time};
use crate::{ArrayView, DType, Meaning, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// Empty for a lone array.
    pub path: Vec<String>,
    pub dtype: DType,
    pub time: Option<Time>,
    pub row_shape: Vec<usize>,
    pub meaning: Meaning,
}

impl Column {
    pub fn new(path: Vec<String>, dtype: DType, row_shape: Vec<usize>) -> Self {
        Self { path, dtype, time: None, row_shape, meaning: Meaning::default() }
    }

    pub fn of(field: &Field<'_>) -> Self {
        let path = field.path().segments().map(|segment| segment.to_string());
        let column = Self::new(path.collect(), field.dtype(), field.row_shape().to_vec());
        Self { time: field.time(), meaning: Meaning::of(field), ..column }
    }

    pub fn name(&self) -> String {
        if self.path.is_empty() { "array".into() } else { self.path.join("/") }
    }

    /// The elements of one row.
    pub fn channels(&self) -> usize {
        self.row_shape.iter().fold(1, |count, &dim| count.saturating_mul(dim))
    }

    pub fn row_bytes(&self) -> usize {
        self.channels().saturating_mul(self.dtype.size())
    }

    /// `bytes` as an array of this column's elements.
    pub(super) fn view<'a>(&self, shape: &[usize], bytes: &'a [u8]) -> Result<ArrayView<'a>> {
        let array = ArrayView::from_bytes(self.dtype, shape, bytes)?;
        self.time.map_or(Ok(array), |time| array.with_time(time))
    }

    /// Such as `accel[2]`, or `accel.z` if the channels have names.
    pub fn channel_name(&self, mut channel: usize) -> String {
        if let Some(name) = self.meaning.channel_names.get(channel) {
            return format!("{}.{name}", self.name());
        }
        let mut indices = String::new();
        for &dim in self.row_shape.iter().rev() {
            indices.insert_str(0, &format!("[{}]", channel % dim));
            channel /= dim;
        }
        self.name() + &indices
    }

    /// What the integers count, in words.
    pub fn time_in_words(&self) -> Option<String> {
        let since = match self.time?.epoch() {
            Epoch::Utc => "since 1970, UTC",
            Epoch::Local => "since 1970, local",
            _ => "elapsed",
        };
        Some(format!("{} {since}", format!("{:?}", self.time?.unit()).to_lowercase()))
    }

    /// The physical value of a stored 1, such as `g`, `0.001 g` or `0.5 °C from 25`.
    pub fn unit_in_words(&self) -> Option<String> {
        let Meaning { scale, unit, offset, .. } = &self.meaning;
        let number = |value: f64| format!("{value:?}").trim_end_matches(".0").to_owned();
        let from = offset.map(|offset| format!("from {}", number(offset)));
        let words = Vec::from_iter([scale.map(number), unit.clone(), from].into_iter().flatten());
        (!words.is_empty()).then(|| words.join(" "))
    }

    /// Such as `i16[3]`.
    pub fn type_in_words(&self) -> String {
        let shape =
            if self.row_shape.is_empty() { "".into() } else { format!("{:?}", self.row_shape) };
        let time = self.time_in_words().map_or(String::new(), |time| format!(" ({time})"));
        format!("{}{shape}{time}", self.dtype)
    }
}
