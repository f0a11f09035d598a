//! The schema that the first rows fix, and the check of later rows against it.

use batchwire_core::adapter::{Finder, check_same_shape};

use super::pages::vec_for;
use crate::schema::{FieldKind, FieldSpec, Leaf, Path, Schema, SchemaBuilder, Segment};
use crate::{ArrayView, BatchView, Error, ErrorKind, Limit, Limits, Result, heap};

/// What the arrays of an input are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Given {
    /// Each is one row.
    Row,
    /// Each has rows along axis 0.
    Rows,
}

impl Given {
    fn row_shape<'a>(self, array: &'a ArrayView<'_>) -> Result<&'a [usize], ErrorKind> {
        match (self, array.kind()) {
            (Self::Row, _) => Ok(array.shape()),
            (Self::Rows, FieldKind::Rows) => Ok(&array.shape()[1..]),
            _ => Err(ErrorKind::InvalidArgument("a 0-d value has no rows: `add` takes one row")),
        }
    }
}

/// A schema that owns its bytes, and is lent without being checked again.
pub(super) struct OwnedSchema {
    bytes: Box<[u8]>,
    hash: u32,
    fields: usize,
}

impl OwnedSchema {
    pub(super) fn get(&self) -> Schema<'_> {
        Schema::from_parts(&self.bytes, self.hash, self.fields)
    }
}

/// The schema of rows like those of `batch`.
pub(super) fn schema_of(batch: BatchView<'_>, given: Given) -> Result<OwnedSchema> {
    let declare = |builder: &mut SchemaBuilder<'_>| -> Result<()> {
        let mut arrays = batch.arrays();
        for (path, leaf) in batch.schema().leaves() {
            let steps: Vec<Segment<'_>> = path.segments().collect();
            if let Leaf::Field(_) = leaf
                && let Some((_, array)) = arrays.next()
            {
                let shape = given.row_shape(&array).map_err(|kind| at(path, kind))?;
                let spec = FieldSpec::nested(&steps, array.dtype(), shape);
                builder.push(array.time().map_or(spec, |time| spec.with_time(time)));
                continue;
            }
            builder.push(match leaf {
                Leaf::EmptyDict => FieldSpec::empty_dict(&steps),
                Leaf::EmptyTuple => FieldSpec::empty_tuple(&steps),
                _ => FieldSpec::none(&steps),
            });
        }
        Ok(())
    };
    let mut dry = SchemaBuilder::new(&mut []);
    declare(&mut dry)?;
    let mut bytes = heap::zeroed(dry.size())?;
    let mut builder = SchemaBuilder::new(&mut bytes);
    declare(&mut builder)?;
    let schema = builder.finish(&Limits::DEFAULT)?;
    // A row that no packet could hold could not be saved.
    match row_bytes(schema) {
        0 => return Err(ErrorKind::InvalidSchema("a row must hold some data").into()),
        len => Limits::DEFAULT.check(Limit::DecodedBytes, len as u64)?,
    }
    let (hash, fields) = (schema.hash(), schema.field_count());
    Ok(OwnedSchema { bytes, hash, fields })
}

pub(super) fn row_bytes(schema: Schema<'_>) -> usize {
    schema.fields().fold(0, |len, field| len.saturating_add(field.row_bytes()))
}

/// Rows that fit a buffer's schema.
pub(super) struct Columns<'a> {
    pub(super) rows: usize,
    /// The bytes of each field, in the order of the buffer's schema.
    pub(super) fields: Vec<&'a [u8]>,
}

impl<'a> Columns<'a> {
    /// Refuses `batch` unless it has the leaves of `schema`, in any order, and its rows fit them.
    pub(super) fn check(schema: Schema<'_>, batch: BatchView<'a>, given: Given) -> Result<Self> {
        if batch.schema() != schema {
            check_leaves(schema, batch.schema(), "the buffer has no such field")?;
            check_leaves(batch.schema(), schema, "the rows lack this field")?;
        }
        let rows = if given == Given::Row { 1 } else { batch.rows() };
        let (mut fields, mut finder) = (vec_for(schema.field_count())?, Finder::new(schema));
        fields.resize(schema.field_count(), &[][..]);
        for (own, array) in batch.arrays() {
            let Some((position, Leaf::Field(field))) = finder.find(own.path()) else {
                return Err(at(own.path(), ErrorKind::NoSuchField));
            };
            let fault = |kind| Err(at(field.path(), kind));
            if array.dtype() != field.dtype() {
                let (expected, found) = (field.dtype(), array.dtype());
                return fault(ErrorKind::DTypeMismatch { expected, found });
            }
            if array.time() != field.time() {
                return fault(ErrorKind::SchemaMismatch("the time unit or epoch differs"));
            }
            given.row_shape(&array).map_err(|kind| at(field.path(), kind))?;
            let shape = if given == Given::Row { field.row_shape() } else { field.shape(rows) };
            check_same_shape(&shape, array.shape(), None).map_err(|kind| at(field.path(), kind))?;
            fields[position] = array.bytes();
        }
        Ok(Self { rows, fields })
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
        return Err(at(path, ErrorKind::SchemaMismatch(how)));
    }
    Ok(())
}

fn at(path: Path<'_>, kind: ErrorKind) -> Error {
    Error::from(kind).in_field(path)
}
