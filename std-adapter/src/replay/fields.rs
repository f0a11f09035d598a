//! Fields by name, and the schema of a batch that has only some of them.

use std::fmt;

use batchwire_core::adapter::Take;

use super::error::{ReplayError, Result};
use super::pages::vec_for;
use crate::owned_schema::{OwnedSchema, spec_of};
use crate::schema::{FieldSpec, Leaf, Path, Schema, Segment};
use crate::{DType, Limit, Limits};

/// A field, or a dict or tuple with all the fields in it.
///
/// A `&str` is a key of the outermost dict, in which `/` is an ordinary character. [`Segment`]s
/// reach into nested values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldName(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Step {
    Key(String),
    Index(usize),
}

impl FieldName {
    fn segments(&self) -> impl Iterator<Item = Segment<'_>> {
        self.0.iter().map(|step| match step {
            Step::Key(key) => Segment::Key(key),
            Step::Index(index) => Segment::Index(*index),
        })
    }

    /// The steps that it and `path` start with.
    fn shared(&self, path: Path<'_>) -> usize {
        self.segments().zip(path.segments()).take_while(|(own, other)| own == other).count()
    }

    pub(super) fn covers(&self, path: Path<'_>) -> bool {
        self.shared(path) == self.0.len()
    }

    /// Refuses it unless `schema` has it. `argument` says where it was given.
    pub(super) fn check(&self, schema: Schema<'_>, argument: &'static str) -> Result<()> {
        if schema.leaves().any(|(path, _)| self.covers(path)) {
            return Ok(());
        }
        let known = schema.fields().map(|field| field.path().to_string()).collect();
        Err(ReplayError::NoSuchField { argument, name: self.to_string(), known })
    }
}

impl<'a> FromIterator<Segment<'a>> for FieldName {
    fn from_iter<I: IntoIterator<Item = Segment<'a>>>(segments: I) -> Self {
        let step = |segment| match segment {
            Segment::Index(index) => Step::Index(index),
            key => Step::Key(key.to_string()),
        };
        Self(segments.into_iter().map(step).collect())
    }
}

impl From<&str> for FieldName {
    fn from(key: &str) -> Self {
        Self(vec![Step::Key(key.into())])
    }
}

impl<const N: usize> From<[Segment<'_>; N]> for FieldName {
    fn from(segments: [Segment<'_>; N]) -> Self {
        segments.into_iter().collect()
    }
}

/// With `/` between the steps.
impl fmt::Display for FieldName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.segments().map(|step| step.to_string()).collect::<Vec<_>>().join("/"))
    }
}

pub(super) fn names(fields: impl IntoIterator<Item: Into<FieldName>>) -> Option<Vec<FieldName>> {
    Some(fields.into_iter().map(Into::into).collect())
}

/// What a batch has of the buffer's fields.
#[derive(Debug)]
pub struct Projection {
    /// The batch's, unless it is the buffer's.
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
        names.into_iter().flatten().try_for_each(|name| name.check(schema, "fields"))?;
        let is_chosen = |path| names.is_none_or(|names| names.iter().any(|name| name.covers(path)));
        let limits =
            Limits::DEFAULT.with(Limit::Rank, usize::MAX).with(Limit::SchemaBytes, usize::MAX);
        let projected = OwnedSchema::build(&limits, |builder| {
            let (mut position, mut hole) = (0, Vec::new());
            for (path, leaf) in schema.leaves() {
                let steps: Vec<_> = path.segments().collect();
                if !is_chosen(path) {
                    // A tuple keeps its length, with `None` for each item that is left out.
                    let shared = names.into_iter().flatten().map(|name| name.shared(path)).max();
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

    /// Has the `field` of the buffer's `schema` come from `take`, if the batch has it.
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
