//! The schema that the first rows fix, and the check of later rows against it.

use batchwire_core::adapter::{Finder, check_same_shape};

use super::cast;
use super::error::Result;
use super::pages::vec_for;
use crate::owned_schema::{OwnedSchema, spec_of};
use crate::schema::{FieldKind, FieldSpec, Leaf, Path, Schema, Segment};
use crate::{ArrayView, BatchView, Error, ErrorKind, Limit, Limits, Meaning, heap};

/// What the arrays of an input are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Given<'a> {
    /// Each is one row.
    Row,
    /// Each has rows along axis 0.
    Rows,
    /// They are some of the fields. Each is an array of rows, which has this shape.
    Changes(&'a [usize]),
}

impl Given<'_> {
    fn row_shape<'a>(self, array: &'a ArrayView<'_>) -> Result<&'a [usize], ErrorKind> {
        match (self, array.kind()) {
            (Self::Rows, FieldKind::Rows) => Ok(&array.shape()[1..]),
            (Self::Rows, _) => {
                Err(ErrorKind::InvalidArgument("a 0-d value has no rows: `add` takes one row"))
            }
            _ => Ok(array.shape()),
        }
    }
}

/// The schema of rows like those of `batch`, with their meaning.
pub(super) fn schema_of(batch: BatchView<'_>, given: Given<'_>) -> Result<OwnedSchema> {
    let schema = OwnedSchema::build(&Limits::DEFAULT, |builder| {
        let mut arrays = batch.arrays();
        for (path, leaf) in batch.schema().leaves() {
            let steps: Vec<Segment<'_>> = path.segments().collect();
            if let Leaf::Field(field) = leaf
                && let Some((_, array)) = arrays.next()
            {
                let shape = given.row_shape(&array).map_err(|kind| at(path, kind))?;
                let mut spec = FieldSpec::nested(&steps, array.dtype(), shape);
                // Channel names fit only the rows that they were given for.
                if *shape == field.row_shape()[..] || field.channel_names().next().is_none() {
                    spec = spec.with_attributes_of(&field);
                }
                builder.push(array.time().map_or(spec, |time| spec.with_time(time)));
            } else {
                builder.push(spec_of(&steps, leaf, None));
            }
        }
        Ok(())
    })?;
    // A row that no packet could hold could not be saved.
    match row_bytes(schema.get()) {
        0 => return Err(ErrorKind::InvalidSchema("a row must hold some data").into()),
        len => Limits::DEFAULT.check(Limit::DecodedBytes, len as u64)?,
    }
    Ok(schema)
}

pub(super) fn row_bytes(schema: Schema<'_>) -> usize {
    schema.fields().fold(0, |len, field| len.saturating_add(field.row_bytes()))
}

/// Rows that fit a buffer's schema.
pub(super) struct Columns<'a> {
    pub(super) rows: usize,
    /// The bytes of each field, in the order of the buffer's schema. One that is not given has none.
    fields: Vec<&'a [u8]>,
    /// A field that was cast also has none in `fields`. Its bytes are here, with its position, in
    /// order.
    cast: Vec<(usize, Vec<u8>)>,
}

impl<'a> Columns<'a> {
    /// Refuses `batch` unless it has the leaves of `schema`, in any order, and its rows fit them.
    /// Plain numbers are cast, and arrays too if it `casts`.
    pub(super) fn check(
        schema: Schema<'_>,
        batch: BatchView<'a>,
        given: Given<'_>,
        casts: bool,
    ) -> Result<Self> {
        if let Given::Changes(_) = given {
            check_left_out(schema, batch.schema())?;
        } else if batch.schema() != schema {
            check_leaves(schema, batch.schema(), "the buffer has no such field")?;
            check_leaves(batch.schema(), schema, "the rows lack this field")?;
        }
        let outer = match given {
            Given::Row => &[][..],
            Given::Rows => &[batch.rows()],
            Given::Changes(shape) => shape,
        };
        let (mut fields, mut finder) = (vec_for(schema.field_count())?, Finder::new(schema));
        fields.resize(schema.field_count(), &[][..]);
        let mut cast = Vec::new();
        for (own, array) in batch.arrays() {
            let fault = |kind| at(own.path(), kind);
            let Some((position, Leaf::Field(field))) = finder.find(own.path()) else {
                return Err(fault(ErrorKind::SchemaMismatch("the buffer has no such field")).into());
            };
            let (expected, found) = (field.dtype(), array.dtype());
            if found != expected && !cast::is_allowed(&array, expected, casts) {
                return Err(fault(ErrorKind::DTypeMismatch { expected, found }).into());
            }
            if array.time() != field.time() {
                return Err(
                    fault(ErrorKind::SchemaMismatch("the time unit or epoch differs")).into()
                );
            }
            given.row_shape(&array).map_err(fault)?;
            check_shape(outer, &field.row_shape(), array.shape()).map_err(fault)?;
            if found == expected {
                fields[position] = array.bytes();
            } else {
                heap::reserve(&mut cast, 1)?;
                cast.push((position, cast::cast(&array, &field)?));
            }
        }
        cast.sort_unstable_by_key(|&(position, _)| position);
        Ok(Self { rows: outer.iter().product(), fields, cast })
    }

    /// The `len` bytes of the `field` at that position in one `row`, if it was given.
    #[inline]
    pub(super) fn get(&self, field: usize, row: usize, len: usize) -> Option<&[u8]> {
        let cast = self.cast.binary_search_by_key(&field, |&(position, _)| position);
        cast.map_or(self.fields[field], |at| &self.cast[at].1).get(row * len..(row + 1) * len)
    }
}

/// Rejects rows whose meaning for a field differs from that in `schema`. Rows with no meaning are
/// accepted.
pub(super) fn check_meanings(schema: Schema<'_>, rows: Schema<'_>) -> Result<()> {
    if rows == schema {
        return Ok(());
    }
    let mut finder = Finder::new(schema);
    for own in rows.fields() {
        let Some((_, Leaf::Field(field))) = finder.find(own.path()) else { continue };
        let meanings = [&own, &field].map(Meaning::of);
        if meanings[0] != meanings[1] && !meanings.contains(&Meaning::default()) {
            let how = "its unit, scale, channel names, rate or labels differ from the buffer's";
            return Err(at(own.path(), ErrorKind::SchemaMismatch(how)).into());
        }
    }
    Ok(())
}

fn check_shape(outer: &[usize], row: &[usize], found: &[usize]) -> Result<(), ErrorKind> {
    match found.split_at_checked(outer.len()) {
        Some(parts) if parts == (outer, row) => Ok(()),
        _ => check_same_shape(&[outer, row].concat(), found, None),
    }
}

/// Refuses a leaf of `other` that `schema` lacks, or has as another kind of leaf.
fn check_leaves(schema: Schema<'_>, other: Schema<'_>, lacking: &'static str) -> Result<()> {
    let mut finder = Finder::new(schema);
    for (path, leaf) in other.leaves() {
        let how = match finder.find(path) {
            None => lacking,
            Some((_, own)) if std::mem::discriminant(&own) == std::mem::discriminant(&leaf) => {
                continue;
            }
            Some(_) => "it is None or empty in the buffer or in the rows, and not in both",
        };
        return Err(at(path, ErrorKind::SchemaMismatch(how)).into());
    }
    Ok(())
}

/// Refuses a `None` or an empty value among `changes`, unless it stands for a part of `schema`.
fn check_left_out(schema: Schema<'_>, changes: Schema<'_>) -> Result<()> {
    for (path, _) in changes.leaves().filter(|(_, leaf)| !matches!(leaf, Leaf::Field(_))) {
        let depth = path.segments().count();
        if !schema.leaves().any(|(own, _)| own.segments().take(depth).eq(path.segments())) {
            return Err(at(path, ErrorKind::SchemaMismatch("the buffer has no such field")).into());
        }
    }
    Ok(())
}

fn at(path: Path<'_>, kind: ErrorKind) -> Error {
    Error::from(kind).in_field(path)
}
