//! The schema of a batch that has only some of the buffer's fields.

use batchwire_core::adapter::Take;

use super::error::{ReplayError, Result};
use super::pages::vec_for;
use crate::field_name::Subtree;
use crate::owned_schema::{OwnedSchema, spec_of};
use crate::schema::{FieldSpec, Leaf, Schema, Segment};
use crate::{DType, FieldName, Limit, Limits};

/// What `name` stands for in `schema`, which must have it. `argument` says where it was given.
pub(super) fn require<'a>(
    name: &FieldName,
    schema: Schema<'a>,
    argument: &'static str,
) -> Result<Subtree<'a>> {
    name.find(schema)?.ok_or_else(|| {
        let known = schema.fields().map(|field| field.path().to_string()).collect();
        ReplayError::NoSuchField { argument, name: name.to_string(), known }
    })
}

pub(super) fn names(fields: impl IntoIterator<Item: Into<FieldName>>) -> Option<Vec<FieldName>> {
    Some(fields.into_iter().map(Into::into).collect())
}

/// What a batch has of the buffer's fields.
#[derive(Debug)]
pub struct Projection {
    /// The batch's schema, or `None` if it is the same as the buffer's.
    schema: Option<OwnedSchema>,
    /// Where each of the buffer's fields comes from. If it is empty, all come from the first row.
    takes: Vec<Take>,
}

impl Projection {
    pub(super) const WHOLE: Self = Self { schema: None, takes: Vec::new() };

    /// For the fields `names` of `schema`, or all. Each row of the batch is an array of shape `inner`
    /// of the buffer's rows. The field at the position `retyped` has another dtype.
    pub(super) fn new(
        schema: Schema<'_>,
        names: Option<&[FieldName]>,
        inner: &[usize],
        retyped: Option<(usize, DType)>,
    ) -> Result<Self> {
        if names.is_none() && inner.is_empty() && retyped.is_none() {
            return Ok(Self::WHOLE);
        }
        let mut named = vec_for(names.map_or(0, <[_]>::len))?;
        for name in names.into_iter().flatten() {
            named.push(require(name, schema, "fields")?);
        }
        let is_chosen = |path| names.is_none() || named.iter().any(|it| it.covers(path));
        let limits =
            Limits::DEFAULT.with(Limit::Rank, usize::MAX).with(Limit::SchemaBytes, usize::MAX);
        let projected = OwnedSchema::build(&limits, |builder| {
            let (mut position, mut hole) = (0, Vec::new());
            for (path, leaf) in schema.leaves() {
                let steps: Vec<_> = path.segments().collect();
                if !is_chosen(path) {
                    // A tuple keeps its length, with `None` for each item that is left out.
                    let shared = named.iter().map(|it| it.shared(path)).max();
                    let item = shared.and_then(|shared| steps.get(..=shared)).unwrap_or_default();
                    if matches!(item, [.., Segment::Index(_)]) && hole != item {
                        builder.push(FieldSpec::none(item));
                        hole = item.to_vec();
                    }
                } else if let Leaf::Field(field) = leaf {
                    let retyped = retyped.filter(|&(at, _)| at == position);
                    let dtype = retyped.map_or(field.dtype(), |(_, dtype)| dtype);
                    let shape = [inner, &field.row_shape()].concat();
                    let spec = spec_of(&steps, leaf, Some((dtype, &shape)));
                    let is_same = inner.is_empty() && retyped.is_none();
                    builder.push(if is_same { spec.with_attributes_of(&field) } else { spec });
                } else {
                    builder.push(spec_of(&steps, leaf, None));
                }
                position += usize::from(matches!(leaf, Leaf::Field(_)));
            }
            if builder.size() == 0 {
                builder.push(FieldSpec::empty_dict(&[]));
            }
            Ok(())
        })?;
        let mut takes = vec_for(schema.field_count())?;
        let take = |path| if is_chosen(path) { Take::First } else { Take::Nothing };
        takes.extend(schema.fields().map(|field| take(field.path())));
        Ok(Self { schema: Some(projected), takes })
    }

    /// The batch's schema, unless it is the buffer's.
    pub fn schema(&self) -> Option<Schema<'_>> {
        self.schema.as_ref().map(OwnedSchema::get)
    }

    #[inline]
    pub(super) fn take(&self, field: usize) -> Take {
        self.takes.get(field).copied().unwrap_or(Take::First)
    }

    /// Sets where the `field` of the buffer's `schema` comes from, if the batch includes it.
    pub(super) fn set(&mut self, schema: Schema<'_>, field: usize, take: Take) -> Result<()> {
        if self.takes.is_empty() {
            self.takes = vec_for(schema.field_count())?;
            self.takes.resize(schema.field_count(), Take::First);
        }
        if self.takes[field] != Take::Nothing {
            self.takes[field] = take;
        }
        Ok(())
    }
}
