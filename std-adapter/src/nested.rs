//! Nested dicts and tuples, and their way to and from a schema's flat list of paths.

use crate::schema::{FieldSpec, Leaf, Schema, SchemaBuilder, Segment};
use crate::{ArrayView, BatchView, Error, ErrorKind, Limit, Limits, Result, heap};

/// Values in dicts and tuples, to any depth.
///
/// ```
/// use batchwire::{ArrayView, Nested, pack, unpack};
///
/// let value = Nested::dict([
///     ("obs", Nested::tuple([ArrayView::vector(&[1u8, 2]), ArrayView::vector(&[0.5f32, 1.5])])),
///     ("step", ArrayView::number(&7i64).into()),
///     ("info", Nested::None),
/// ]);
/// assert_eq!(unpack(&pack(&value)?)?.nested(), value);
/// # Ok::<(), batchwire::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Nested<T> {
    /// A value, such as an array.
    Leaf(T),
    /// No value.
    None,
    /// Keys and their values, in order. A key may be any text, and comes once.
    Dict(Vec<(String, Nested<T>)>),
    /// Values in order.
    Tuple(Vec<Nested<T>>),
}

impl<T> Nested<T> {
    /// A dict of these keys and values.
    pub fn dict(items: impl IntoIterator<Item = (impl Into<String>, impl Into<Self>)>) -> Self {
        Self::Dict(items.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    /// A tuple of these values.
    pub fn tuple(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::Tuple(items.into_iter().map(Into::into).collect())
    }

    /// The nesting of a schema around one value for each of its fields. Fields that are left
    /// without one are `None`. It is for the adapters alone.
    #[doc(hidden)]
    pub fn of_schema(schema: Schema<'_>, fields: impl IntoIterator<Item = T>) -> Self {
        let (mut root, mut fields) = (Self::None, fields.into_iter());
        for (path, leaf) in schema.leaves() {
            *path.segments().fold(&mut root, Self::child) = match leaf {
                Leaf::Field(_) => fields.next().map_or(Self::None, Self::Leaf),
                Leaf::EmptyDict => Self::Dict(Vec::new()),
                Leaf::EmptyTuple => Self::Tuple(Vec::new()),
                _ => Self::None,
            };
        }
        root
    }

    /// The value under a key, if this is a dict that has it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Dict(items) = self else { return None };
        items.iter().find(|(own, _)| own == key).map(|(_, value)| value)
    }

    /// The value, if this is a leaf.
    pub fn leaf(&self) -> Option<&T> {
        if let Self::Leaf(leaf) = self { Some(leaf) } else { None }
    }

    /// Maps each leaf with `change`, depth first, and keeps the nesting. It stops at the first
    /// error.
    pub fn try_map<U, E>(self, mut change: impl FnMut(T) -> Result<U, E>) -> Result<Nested<U>, E> {
        self.try_map_with(&mut change)
    }

    fn try_map_with<U, E>(
        self,
        change: &mut impl FnMut(T) -> Result<U, E>,
    ) -> Result<Nested<U>, E> {
        Ok(match self {
            Self::Leaf(leaf) => Nested::Leaf(change(leaf)?),
            Self::None => Nested::None,
            Self::Dict(items) => {
                let item = |(key, value): (_, Self)| Ok((key, value.try_map_with(change)?));
                Nested::Dict(items.into_iter().map(item).collect::<Result<_, E>>()?)
            }
            Self::Tuple(items) => {
                let item = |value: Self| value.try_map_with(change);
                Nested::Tuple(items.into_iter().map(item).collect::<Result<_, E>>()?)
            }
        })
    }

    /// Maps each leaf with `see`, depth first, and keeps the nesting. `map(Array::view)` converts
    /// owned arrays to a value that can be packed.
    pub fn map<'s, U>(&'s self, mut see: impl FnMut(&'s T) -> U) -> Nested<U> {
        self.map_with(&mut see)
    }

    fn map_with<'s, U>(&'s self, see: &mut impl FnMut(&'s T) -> U) -> Nested<U> {
        match self {
            Self::Leaf(leaf) => Nested::Leaf(see(leaf)),
            Self::None => Nested::None,
            Self::Dict(items) => Nested::Dict(
                items.iter().map(|(key, value)| (key.clone(), value.map_with(see))).collect(),
            ),
            Self::Tuple(items) => {
                Nested::Tuple(items.iter().map(|value| value.map_with(see)).collect())
            }
        }
    }

    /// The child that `segment` leads to, added if it is new. Leaves come depth first, so only
    /// the last child can be met again.
    fn child(&mut self, segment: Segment<'_>) -> &mut Self {
        match (&*self, segment) {
            (Self::None, Segment::Key(_)) => *self = Self::Dict(Vec::new()),
            (Self::None, _) => *self = Self::Tuple(Vec::new()),
            _ => {}
        }
        match (self, segment) {
            (Self::Dict(items), Segment::Key(key)) => {
                if items.last().is_none_or(|(last, _)| last != key) {
                    items.push((key.into(), Self::None));
                }
                let last = items.len() - 1;
                &mut items[last].1
            }
            (Self::Tuple(items), Segment::Index(index)) => {
                items.resize_with(index + 1, || Self::None);
                &mut items[index]
            }
            _ => unreachable!("a schema's paths spell one tree"),
        }
    }
}

impl<'a> Nested<ArrayView<'a>> {
    /// Declares each leaf below `path`, and gathers the arrays.
    pub(crate) fn flatten<'s>(
        &'s self,
        path: &mut Vec<Segment<'s>>,
        limits: &Limits,
        builder: &mut SchemaBuilder<'_>,
        arrays: &mut Vec<ArrayView<'s>>,
    ) -> Result<()> {
        // Checked on the way down, before the stack can run out.
        limits.check(Limit::Depth, path.len() as u64).map_err(|kind| error_at(path, kind))?;
        // A schema catches other repeated keys, but would read two adjacent ones as one key with
        // the leaves of both.
        if let Self::Dict(items) = self
            && let Some(pair) = items.windows(2).find(|pair| pair[0].0 == pair[1].0)
        {
            path.push(Segment::Key(&pair[0].0));
            return Err(error_at(path, ErrorKind::InvalidSchema("the name is used twice")));
        }
        let mut visit = |segment, child: &'s Self| {
            path.push(segment);
            child.flatten(path, limits, builder, arrays)?;
            path.pop();
            Ok(())
        };
        match self {
            Self::Dict(items) if !items.is_empty() => {
                return items.iter().try_for_each(|(key, child)| visit(Segment::Key(key), child));
            }
            Self::Tuple(items) if !items.is_empty() => {
                return (items.iter().enumerate())
                    .try_for_each(|(index, child)| visit(Segment::Index(index), child));
            }
            Self::Dict(_) => builder.push(FieldSpec::empty_dict(path)),
            Self::Tuple(_) => builder.push(FieldSpec::empty_tuple(path)),
            Self::None => builder.push(FieldSpec::none(path)),
            Self::Leaf(array) => {
                builder.push(FieldSpec::like(path, array));
                heap::reserve(arrays, 1)?;
                arrays.push(*array);
            }
        }
        Ok(())
    }
}

fn error_at(path: &[Segment<'_>], kind: ErrorKind) -> Error {
    let steps: Vec<_> = path.iter().map(Segment::to_string).collect();
    Error::from(kind).in_field(steps.join("/"))
}

impl<T> From<T> for Nested<T> {
    fn from(leaf: T) -> Self {
        Self::Leaf(leaf)
    }
}

impl<'a> From<BatchView<'a>> for Nested<ArrayView<'a>> {
    fn from(batch: BatchView<'a>) -> Self {
        Self::of_schema(batch.schema(), batch.arrays().map(|(_, array)| array))
    }
}
