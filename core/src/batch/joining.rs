//! The rules of concatenation: which inputs fit together, and what schema they produce.

use crate::schema::finder::Finder;
use crate::schema::{Field, FieldKind, FieldSpec, Leaf, Schema, SchemaBuilder};
use crate::{ArrayView, Error, ErrorKind, Result, Shape, shape};

/// The axis that arrays are joined along.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Axis {
    /// Axis 0: the rows of one input follow those of the last.
    #[default]
    Rows,
    /// Axis 1, for arrays of shape `[time, batch, ...]`. Every input has the same length in time.
    TimeMajor,
}

impl Axis {
    /// Refuses `found` unless its dtype, shape and time mark let it be joined to `first`.
    pub(crate) fn check(
        self,
        first: &ArrayView<'_>,
        found: &ArrayView<'_>,
    ) -> Result<(), ErrorKind> {
        first.dtype().check_same(found.dtype())?;
        if self == Self::TimeMajor && found.shape().len() == 1 {
            let reason = "a time-major array needs two dimensions or more, and this has one";
            return Err(ErrorKind::InvalidArgument(reason));
        }
        shape::check_same(first.shape(), found.shape(), Some(self as usize))?;
        match first.time() == found.time() {
            true => Ok(()),
            false => Err(ErrorKind::SchemaMismatch("the time unit or epoch differs")),
        }
    }

    /// Whether the rows of `field`'s inputs are interleaved, and not laid end to end.
    pub(super) fn interleaves(self, field: &Field<'_>) -> bool {
        self == Self::TimeMajor && field.kind() == FieldKind::Rows
    }
}

/// Refuses `other` unless it has the leaves of `first`, in any order, and they can be joined.
pub(super) fn check_schemas(first: Schema<'_>, other: Schema<'_>, axis: Axis) -> Result<()> {
    if axis == Axis::Rows && first == other {
        return Ok(());
    }
    let mismatch = |how, path| Error::from(ErrorKind::SchemaMismatch(how)).in_field(path);
    let (mut finder, mut count) = (Finder::new(first), 0);
    for (path, leaf) in other.leaves() {
        count += 1;
        match (
            finder.find(path).ok_or_else(|| mismatch("the first input lacks this field", path))?.1,
            leaf,
        ) {
            (Leaf::Field(expected), Leaf::Field(field)) => {
                axis.check(&expected.view(0, &[]), &field.view(0, &[]))
                    .map_err(|kind| field.error(kind))?;
                if !expected.means_the_same_as(&field) {
                    let how = "the unit, scale, offset, rate, channel names or labels differ";
                    return Err(mismatch(how, path));
                }
            }
            (expected, leaf) if expected == leaf => {}
            _ => return Err(mismatch("it is None or empty in one input and not in another", path)),
        }
    }
    // Paths are unique, so only a longer first schema can have one that the other lacks.
    let mut finder = Finder::new(other);
    let lacking = |&(path, _): &(_, _)| finder.find(path).is_none();
    match first.leaves().nth(count).and_then(|_| first.leaves().find(lacking)) {
        Some((path, _)) => Err(mismatch("this input lacks the field", path)),
        None => Ok(()),
    }
}

/// Writes the schema of inputs like `first`, joined: 0-d values gain rows. `axis_1` gives the
/// joined length of that axis for the field at a position, if it is time-major.
pub(super) fn write_schema(
    first: Schema<'_>,
    mut axis_1: impl FnMut(usize, &Field<'_>) -> Option<usize>,
    builder: &mut SchemaBuilder<'_>,
) {
    let mut position = 0;
    for (path, leaf) in first.leaves() {
        let mut row_shape: Shape;
        let spec = match leaf {
            Leaf::Field(field) => {
                row_shape = field.row_shape();
                if let Some(len) = axis_1(position, &field) {
                    row_shape.set(0, len);
                }
                position += 1;
                FieldSpec::nested(&[], field.dtype(), &row_shape).with_attributes_of(&field)
            }
            Leaf::None => FieldSpec::none(&[]),
            Leaf::EmptyDict => FieldSpec::empty_dict(&[]),
            Leaf::EmptyTuple => FieldSpec::empty_tuple(&[]),
        };
        builder.push(spec.at(path));
    }
}
