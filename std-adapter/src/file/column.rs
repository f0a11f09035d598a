//! A field as files know it: a name, a dtype and the shape of a row.

use crate::schema::{Epoch, Field, Time};
use crate::{ArrayView, DType, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// Empty for a lone array.
    pub path: Vec<String>,
    pub dtype: DType,
    pub time: Option<Time>,
    pub row_shape: Vec<usize>,
}

impl Column {
    pub fn new(path: Vec<String>, dtype: DType, row_shape: Vec<usize>) -> Self {
        Self { path, dtype, time: None, row_shape }
    }

    pub(crate) fn of(field: &Field<'_>) -> Self {
        let path = field.path().segments().map(|segment| segment.to_string());
        let column = Self::new(path.collect(), field.dtype(), field.row_shape().to_vec());
        Self { time: field.time(), ..column }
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

    /// Such as `accel[2]`.
    pub fn channel_name(&self, mut channel: usize) -> String {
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

    /// Such as `i16[3]`.
    pub fn type_in_words(&self) -> String {
        let shape =
            if self.row_shape.is_empty() { "".into() } else { format!("{:?}", self.row_shape) };
        let time = self.time_in_words().map_or(String::new(), |time| format!(" ({time})"));
        format!("{}{shape}{time}", self.dtype)
    }
}
