//! The schemas of a dataset's packets, and where the selected fields are in each schema.

use std::collections::HashMap;
use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use batchwire_core::adapter::Finder;

use super::error::{DatasetError, Result};
use crate::adapter::project_rows;
use crate::file::{Column as FileColumn, flattened};
use crate::owned_schema::{OwnedSchema, spec_of};
use crate::replay::{ReplayError, SampleOptions};
use crate::schema::{FieldKind, FieldSpec, Leaf, Schema, Segment};
use crate::{DType, FieldName, Limit, Limits, Meaning};

/// The limits for derived schemas, whose parts have already passed the user's limits.
pub(super) const LIFTED: Limits = Limits::DEFAULT
    .with(Limit::Rank, usize::MAX)
    .with(Limit::Depth, 64)
    .with(Limit::Fields, usize::MAX)
    .with(Limit::SchemaBytes, usize::MAX);

/// How a packet holds a field's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Rows,
    /// One 0-d value, which is broadcast to each of the packet's rows.
    Value,
    /// A flattened field. The previous field holds the row count, and the elements may continue in
    /// later packets.
    Flattened,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct StoredField {
    /// The position, among the packet's fields, of the field that holds the elements.
    pub(super) position: usize,
    pub(super) form: Form,
}

impl StoredField {
    /// The position of the field that counts its rows, unless it is a 0-d value.
    pub(super) fn counter(self) -> Option<usize> {
        match self.form {
            Form::Rows => Some(self.position),
            Form::Flattened => Some(self.position - 1),
            Form::Value => None,
        }
    }
}

/// One schema, both as stored and as the dataset presents it.
pub(super) struct Variant {
    pub(super) stored: OwnedSchema,
    /// Flattened fields have their shapes back, and 0-d values have rows.
    pub(super) shown: OwnedSchema,
    /// One for each field that is shown.
    pub(super) fields: Vec<StoredField>,
    meanings: Vec<Meaning>,
    /// The first file that has it.
    pub(super) path: Arc<Path>,
}

impl Variant {
    fn new(schema: Schema<'_>, path: &Arc<Path>) -> crate::Result<Self> {
        let restored: HashMap<usize, FileColumn> = flattened(schema).collect();
        let stored_field = |position: usize, kind| match kind {
            _ if restored.contains_key(&position) => None,
            _ if restored.contains_key(&position.wrapping_sub(1)) => Some(Form::Flattened),
            FieldKind::Rows => Some(Form::Rows),
            _ => Some(Form::Value),
        };
        let shown = OwnedSchema::build(&LIFTED, |builder| {
            let mut position = 0;
            for (path, leaf) in schema.leaves() {
                let steps: Vec<_> = path.segments().collect();
                let Leaf::Field(field) = leaf else {
                    builder.push(spec_of(&steps, leaf, None));
                    continue;
                };
                match stored_field(position, field.kind()) {
                    None => {}
                    Some(Form::Flattened) => {
                        let shape = &restored[&(position - 1)].row_shape[..];
                        let outer = &steps[..steps.len() - 1];
                        builder.push(spec_of(outer, leaf, Some((field.dtype(), shape))));
                    }
                    Some(_) => builder.push(reshaped(&steps, leaf, &field.row_shape())),
                }
                position += 1;
            }
            Ok(())
        })?;
        let fields = schema.fields().enumerate().filter_map(|(position, field)| {
            Some(StoredField { position, form: stored_field(position, field.kind())? })
        });
        let (stored, path) = (OwnedSchema::copy_of(schema)?, Arc::clone(path));
        let fields = Vec::from_iter(fields);
        let all = Vec::from_iter(schema.fields());
        let meaning = |field: &StoredField| match field.form {
            Form::Flattened => restored[&(field.position - 1)].meaning.clone(),
            _ => Meaning::of(&all[field.position]),
        };
        let meanings = fields.iter().map(meaning).collect();
        Ok(Self { stored, shown, fields, meanings, path })
    }

    pub(super) fn has_flattened(&self) -> bool {
        self.fields.iter().any(|field| field.form == Form::Flattened)
    }

    /// Projects `shown` onto the fields that `options` selects. Errors name `argument`.
    fn project(&self, options: &SampleOptions, argument: &'static str) -> Result<OwnedSchema> {
        match project_rows(self.shown.get(), options, &[]) {
            Ok(chosen) => Ok(OwnedSchema::copy_of(chosen.schema().unwrap_or(self.shown.get()))?),
            Err(ReplayError::NoSuchField { name, known, .. }) => {
                let path = self.path.to_path_buf();
                Err(DatasetError::NoSuchField { argument, path, name, known })
            }
            Err(other) => Err(other.into()),
        }
    }
}

/// Declares a leaf like `leaf` at `steps`. A field's rows have this `shape`.
pub(super) fn reshaped<'a>(
    steps: &'a [Segment<'a>],
    leaf: Leaf<'_>,
    shape: &'a [usize],
) -> FieldSpec<'a> {
    let rows = if let Leaf::Field(field) = leaf { Some((field.dtype(), shape)) } else { None };
    spec_of(steps, leaf, rows)
}

/// The distinct schemas seen so far.
#[derive(Default)]
pub(super) struct Variants {
    pub(super) all: Vec<Variant>,
    numbers: HashMap<Box<[u8]>, u32>,
}

impl Variants {
    /// Returns the index of the schema with these `bytes`, and adds it if it is new. `path` is the
    /// file in which it was seen.
    pub(super) fn meet(
        &mut self,
        bytes: &[u8],
        path: &Arc<Path>,
        limits: &Limits,
    ) -> crate::Result<u32> {
        if let Some(&number) = self.numbers.get(bytes) {
            return Ok(number);
        }
        let number = self.all.len() as u32;
        self.all.push(Variant::new(Schema::parse(bytes, limits)?, path)?);
        self.numbers.insert(bytes.into(), number);
        Ok(number)
    }
}

/// One field, across all of a dataset's packets.
pub(super) struct Column {
    pub(super) dtype: DType,
    pub(super) row_bytes: usize,
    pub(super) meaning: Meaning,
    /// Where it is in each variant that has rows in the dataset.
    pub(super) stored: Vec<Option<StoredField>>,
}

/// The selected fields. They have the same types in every packet that has rows.
pub(super) struct Columns {
    pub(super) schema: OwnedSchema,
    pub(super) all: Vec<Column>,
    /// Selects the same fields from a replay buffer.
    pub(super) options: SampleOptions,
}

impl Columns {
    /// Selects the fields `names`, or all fields, from the `used` variants, in the first variant's
    /// order.
    pub(super) fn choose(
        variants: &[Variant],
        used: &[u32],
        names: Option<&[FieldName]>,
        argument: &'static str,
    ) -> Result<Self> {
        let first = used.first().map(|&number| &variants[number as usize]);
        let with_names = |names: &[FieldName]| SampleOptions::new().with_fields(names.to_vec());
        let options = names.map(with_names).unwrap_or_default();
        let Some(first) = first else {
            let schema = OwnedSchema::copy_of(Schema::EMPTY)?;
            return Ok(Self { schema, all: Vec::new(), options });
        };
        let schema = first.project(&options, argument)?;
        let mut all = Vec::from_iter(schema.get().fields().map(|field| Column {
            dtype: field.dtype(),
            row_bytes: field.row_bytes(),
            meaning: Meaning::default(),
            stored: vec![None; variants.len()],
        }));
        for &number in used {
            let variant = &variants[number as usize];
            let own = variant.project(&options, argument)?;
            let mismatch = |(field, [expected, found]): (String, [String; 2])| {
                let [path, first] = [variant, first].map(|it| it.path.to_path_buf());
                Err(DatasetError::Mismatch { field, found, path, expected, first })
            };
            difference(schema.get(), own.get()).map_or(Ok(()), mismatch)?;
            let mut finder = Finder::new(variant.shown.get());
            for (column, field) in all.iter_mut().zip(schema.get().fields()) {
                let Some((at, _)) = finder.find(field.path()) else { continue };
                column.stored[number as usize] = Some(variant.fields[at]);
                if number == used[0] {
                    column.meaning = variant.meanings[at].clone();
                }
                let parts = differing_parts([&column.meaning, &variant.meanings[at]]);
                parts.map_or(Ok(()), |parts| mismatch((field.path().to_string(), parts)))?;
            }
        }
        Ok(Self { schema, all, options })
    }

    /// Fails unless each field has one number per row.
    pub(super) fn check_numbers(self, argument: &str) -> Result<Self> {
        let wide = self.schema.get().fields().find(|it| it.row_bytes() != it.dtype().size());
        match wide.map(|field| field.path().to_string()) {
            Some(name) => Err(DatasetError::Unsuitable(format!(
                "{argument}: the field {name:?} is not one number in each row"
            ))),
            None => Ok(self),
        }
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.all.iter().fold(0, |sum, column| sum.saturating_add(column.row_bytes))
    }
}

/// The first leaf that differs between two schemas, with its description in each. Order is ignored.
fn difference(first: Schema<'_>, other: Schema<'_>) -> Option<(String, [String; 2])> {
    if first == other {
        return None;
    }
    let mut finders = [first, other].map(Finder::new);
    first.leaves().chain(other.leaves()).find_map(|(path, _)| {
        let leaves = finders.each_mut().map(|finder| finder.find(path).map(|(_, leaf)| leaf));
        (leaves[0] != leaves[1]).then(|| (path.to_string(), leaves.map(in_words)))
    })
}

/// The first attribute that differs between two meanings, with its description in each.
fn differing_parts(meanings: [&Meaning; 2]) -> Option<[String; 2]> {
    fn part(name: &str, value: Option<impl Debug>) -> String {
        value.map_or(format!("given no {name}"), |value| format!("given the {name} {value:?}"))
    }
    let parts = |it: &Meaning| {
        let channels = Some(&it.channel_names).filter(|names| !names.is_empty());
        [
            part("unit", it.unit.as_ref()),
            part("scale", it.scale),
            part("offset", it.offset),
            part("rate", it.rate_hz),
            part("channel names", channels),
            part("labels", Some(&it.labels).filter(|labels| !labels.is_empty())),
        ]
    };
    let [first, other] = Some(meanings).filter(|[first, other]| first != other)?.map(parts);
    first.into_iter().zip(other).find(|(first, other)| first != other).map(Into::into)
}

fn in_words(leaf: Option<Leaf<'_>>) -> String {
    match leaf {
        Some(Leaf::Field(field)) => FileColumn::of(&field).type_in_words(),
        Some(Leaf::None) => "None".into(),
        Some(Leaf::EmptyDict) => "an empty dict".into(),
        Some(_) => "an empty tuple".into(),
        None => "missing".into(),
    }
}
