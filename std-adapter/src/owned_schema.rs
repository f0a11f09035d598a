//! Schemas on the heap.

use crate::schema::{FieldSpec, Leaf, Schema, SchemaBuilder, Segment};
use crate::{DType, Limits, Result, heap};

/// A schema that owns its bytes, and is lent without being checked again.
#[derive(Debug)]
pub(crate) struct OwnedSchema {
    bytes: Box<[u8]>,
    hash: u32,
    fields: usize,
}

impl OwnedSchema {
    /// The schema of the leaves that `declare` pushes, which it is asked to do twice.
    pub(crate) fn build(
        limits: &Limits,
        declare: impl Fn(&mut SchemaBuilder<'_>) -> Result<()>,
    ) -> Result<Self> {
        let mut dry = SchemaBuilder::new(&mut []);
        declare(&mut dry)?;
        let mut bytes = heap::zeroed(dry.size())?;
        let mut builder = SchemaBuilder::new(&mut bytes);
        declare(&mut builder)?;
        let schema = builder.finish(limits)?;
        let (hash, fields) = (schema.hash(), schema.field_count());
        Ok(Self { bytes, hash, fields })
    }

    pub(crate) fn copy_of(schema: Schema<'_>) -> Result<Self> {
        let mut bytes = heap::zeroed(schema.bytes().len())?;
        bytes.copy_from_slice(schema.bytes());
        Ok(Self { bytes, hash: schema.hash(), fields: schema.field_count() })
    }

    pub(crate) fn get(&self) -> Schema<'_> {
        Schema::from_parts(&self.bytes, self.hash, self.fields)
    }
}

/// Declares a leaf like `leaf` at `steps`. A field is given its dtype and the shape of its rows.
pub(crate) fn spec_of<'a>(
    steps: &'a [Segment<'a>],
    leaf: Leaf<'_>,
    rows: Option<(DType, &'a [usize])>,
) -> FieldSpec<'a> {
    match (leaf, rows) {
        (Leaf::Field(field), Some((dtype, shape))) => {
            let spec = FieldSpec::nested(steps, dtype, shape);
            field.time().map_or(spec, |time| spec.with_time(time))
        }
        (Leaf::EmptyDict, _) => FieldSpec::empty_dict(steps),
        (Leaf::EmptyTuple, _) => FieldSpec::empty_tuple(steps),
        _ => FieldSpec::none(steps),
    }
}
