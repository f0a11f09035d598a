//! What a field's values stand for, owned, for writers that take their schema from arrays.

use std::collections::BTreeMap;

use batchwire_core::schema::{Attribute, describe};

use crate::owned_schema::OwnedSchema;
use crate::schema::{Field, Schema};
use crate::{BatchView, Error, ErrorKind, FieldName, Limit, Limits, Result, heap};

/// What a field's values stand for. Each part is optional, and is described at the [`Field`] method
/// of the same name.
///
/// ```
/// use batchwire::stream::{Reader, Writer};
/// use batchwire::{ArrayView, Meaning};
///
/// let mut meaning = Meaning::default();
/// (meaning.unit, meaning.scale) = (Some("g".into()), Some(0.001));
/// let mut writer = Writer::recording(Vec::new())?.with_meaning("accel", meaning.clone());
/// writer.write(&[("accel", ArrayView::vector(&[981i16]))])?;
///
/// let stream = writer.finish()?;
/// let mut reader = Reader::new(&stream[..]);
/// let (_, field) = reader.next_packet()?.unwrap().schema().find("accel")?;
/// assert_eq!(Meaning::of(&field), meaning);
/// assert_eq!(meaning.scaled(2000.0), 2.0);
/// # Ok::<(), batchwire::BoxError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Field` describes each")]
pub struct Meaning {
    pub unit: Option<String>,
    pub scale: Option<f64>,
    pub offset: Option<f64>,
    pub channel_names: Vec<String>,
    pub rate_hz: Option<f64>,
    pub labels: BTreeMap<i64, String>,
}

impl Meaning {
    /// A copy of what `field` says.
    pub fn of(field: &Field<'_>) -> Self {
        Self {
            unit: field.unit().map(Into::into),
            scale: field.scale(),
            offset: field.offset(),
            channel_names: field.channel_names().map(Into::into).collect(),
            rate_hz: field.rate_hz(),
            labels: field.labels().map(|(value, name)| (value, name.into())).collect(),
        }
    }

    /// For the CLI: whether it has a scale or an offset.
    #[doc(hidden)]
    pub fn has_scaling(&self) -> bool {
        self.scale.is_some() || self.offset.is_some()
    }

    /// `stored * scale + offset`.
    pub fn scaled(&self, stored: f64) -> f64 {
        let product = stored * self.scale.unwrap_or(1.0);
        self.offset.map_or(product, |offset| product + offset)
    }

    fn attributes(&self) -> impl Iterator<Item = Attribute<'_>> {
        (self.unit.as_deref().map(Attribute::Unit).into_iter())
            .chain(self.scale.map(Attribute::Scale))
            .chain(self.offset.map(Attribute::Offset))
            .chain(self.channel_names.iter().map(|name| Attribute::Channel(name)))
            .chain(self.rate_hz.map(Attribute::Rate))
            .chain(self.labels.iter().map(|(&value, name)| Attribute::Label(value, name)))
    }
}

/// What a writer adds to the schemas of its batches.
#[derive(Debug, Default)]
pub(crate) struct Description {
    /// Where two of them name one field, the later holds.
    fields: Vec<(FieldName, Meaning)>,
    source_name: Option<String>,
    /// The last schema as it was given, and then with the additions, and that one's hash.
    given: Vec<u8>,
    described: Vec<u8>,
    hash: u32,
}

impl Description {
    pub(crate) fn set_meaning(&mut self, field: FieldName, meaning: Meaning) {
        self.fields.retain(|(name, _)| *name != field);
        self.fields.push((field, meaning));
        self.given.clear();
    }

    pub(crate) fn set_source_name(&mut self, name: String) {
        self.source_name = Some(name);
        self.given.clear();
    }

    pub(crate) fn apply<'a>(
        &'a mut self,
        batch: BatchView<'a>,
        limits: &Limits,
    ) -> Result<BatchView<'a>> {
        let schema = batch.schema();
        if self.fields.is_empty() && self.source_name.is_none() || schema.field_count() == 0 {
            return Ok(batch);
        }
        if self.given != schema.bytes() {
            self.given.clear();
            self.describe(schema, limits)?;
            heap::reserve(&mut self.given, schema.bytes().len())?;
            self.given.extend_from_slice(schema.bytes());
        }
        Ok(batch.described_by(Schema::from_parts(&self.described, self.hash, schema.field_count())))
    }

    fn describe(&mut self, schema: Schema<'_>, limits: &Limits) -> Result<()> {
        let mut meanings = Vec::new();
        heap::reserve(&mut meanings, schema.field_count())?;
        meanings.resize(schema.field_count(), None);
        for (name, meaning) in &self.fields {
            let path = name.find(schema)?.and_then(|it| it.leaf());
            let Some(position) = schema.fields().position(|it| Some(it.path()) == path) else {
                let cause = "it was given a meaning, but the batch lacks it";
                return Err(Error::from(ErrorKind::SchemaMismatch(cause)).in_field(name));
            };
            meanings[position] = Some(meaning);
        }
        let attributes_of = |position: usize| {
            let source_name = self.source_name.as_deref().filter(|_| position == 0);
            let own = meanings[position].into_iter().flat_map(Meaning::attributes);
            own.chain(source_name.map(Attribute::SourceName))
        };
        if let Err(error) = describe(schema, attributes_of, &mut [])
            && let ErrorKind::OutputTooSmall { needed, .. } = error.kind()
        {
            limits.check(Limit::SchemaBytes, needed as u64)?;
            heap::resize(&mut self.described, needed)?;
        }
        self.hash = describe(schema, attributes_of, &mut self.described)?.hash();
        Ok(())
    }
}

/// A copy of `schema` in which the fields with these names have these `meanings`.
pub(crate) fn described(
    schema: Schema<'_>,
    meanings: &[(FieldName, Meaning)],
) -> Result<OwnedSchema> {
    let mut all = Description { fields: meanings.to_vec(), ..Description::default() };
    all.describe(schema, &Limits::DEFAULT)?;
    OwnedSchema::copy_of(Schema::from_parts(&all.described, all.hash, schema.field_count()))
}
