//! A borrowed batch.

use core::fmt;

use super::contents::Slot;
use crate::schema::{Field, FieldKey, FieldKind, Fields, Schema};
use crate::{ArrayView, Element, ErrorKind, Result, shape};

/// A schema, and an array for each of its fields.
///
/// Two batches are equal when their schemas, shapes and bits are.
#[derive(Clone, Copy)]
pub struct BatchView<'a> {
    pub(super) schema: Schema<'a>,
    pub(super) data: Data<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Data<'a> {
    Arrays(&'a [ArrayView<'a>]),
    Block(&'a [Slot], &'a [u8]),
}

impl<'a> BatchView<'a> {
    /// A batch with no fields.
    pub const EMPTY: BatchView<'static> =
        BatchView { schema: Schema::EMPTY, data: Data::Arrays(&[]) };

    /// Checks that `arrays` fit the fields of `schema`, one for one. Their row counts may differ.
    pub fn new(schema: Schema<'a>, arrays: &'a [ArrayView<'a>]) -> Result<Self> {
        if arrays.len() != schema.field_count() {
            return Err(ErrorKind::InvalidArgument("a batch needs one array for each field").into());
        }
        for (field, array) in schema.fields().zip(arrays) {
            (field.dtype().check_same(array.dtype()))
                .and_then(|()| shape::check_same(&field.shape(array.rows()), array.shape(), None))
                .map_err(|kind| field.error(kind))?;
        }
        Ok(Self { schema, data: Data::Arrays(arrays) })
    }

    /// The same arrays under `schema`, which differs from their own only in its attributes.
    #[doc(hidden)]
    #[must_use]
    pub fn described_by(self, schema: Schema<'a>) -> Self {
        Self { schema, ..self }
    }

    /// Its fields.
    pub fn schema(&self) -> Schema<'a> {
        self.schema
    }

    /// The rows of its first field that has rows. With none: 1 if it has 0-d values, or else 0.
    pub fn rows(&self) -> usize {
        let first = self.columns().find(|(field, ..)| field.kind() == FieldKind::Rows);
        first.map_or(self.schema.field_count().min(1), |(_, rows, _)| rows)
    }

    /// The bytes of all its fields.
    pub fn byte_len(&self) -> usize {
        self.columns().fold(0, |len, (.., bytes)| len.saturating_add(bytes.len()))
    }

    /// One field. A lone array is field `0`.
    pub fn array(&self, key: impl FieldKey) -> Result<ArrayView<'a>> {
        let (position, field) = self.schema.find(key)?;
        let (rows, bytes) = self.data.get(position);
        Ok(field.view(rows, bytes))
    }

    /// The elements of one field. `T` must match its dtype.
    pub fn slice<T: Element>(&self, key: impl FieldKey) -> Result<&'a [T]> {
        let (position, field) = self.schema.find(key)?;
        let (rows, bytes) = self.data.get(position);
        field.view(rows, bytes).as_slice().map_err(|error| field.error(error))
    }

    /// Every field and its array, in the schema's order.
    pub fn arrays(&self) -> impl Iterator<Item = (Field<'a>, ArrayView<'a>)> + Clone + use<'a> {
        self.columns().map(|(field, rows, bytes)| (field, field.view(rows, bytes)))
    }

    pub(crate) fn columns(&self) -> Columns<'a> {
        Columns { fields: Fields::of(&self.schema), data: self.data, position: 0 }
    }
}

impl<'a> Data<'a> {
    fn get(&self, position: usize) -> (usize, &'a [u8]) {
        match *self {
            Self::Arrays(arrays) => (arrays[position].rows(), arrays[position].bytes()),
            Self::Block(slots, bytes) => (slots[position].rows, &bytes[slots[position].range()]),
        }
    }
}

/// Each field of a batch, with its rows and its bytes.
#[derive(Clone)]
pub(crate) struct Columns<'a> {
    fields: Fields<'a>,
    data: Data<'a>,
    position: usize,
}

impl<'a> Iterator for Columns<'a> {
    type Item = (Field<'a>, usize, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let field = self.fields.next()?;
        let (rows, bytes) = self.data.get(self.position);
        self.position += 1;
        Some((field, rows, bytes))
    }
}

impl PartialEq for BatchView<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.schema == other.schema && self.columns().eq(other.columns())
    }
}

impl Eq for BatchView<'_> {}

impl fmt::Debug for BatchView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.arrays().map(|(field, array)| (field.path(), array))).finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for BatchView<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        self.arrays().for_each(|(field, array)| defmt::write!(f, "{}: {} ", field.path(), array));
    }
}
