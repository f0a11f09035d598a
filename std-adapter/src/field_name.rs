//! How a setting names a field.

use std::fmt;

use crate::schema::{Path, Schema, Segment};
use crate::{Error, ErrorKind, Result};

/// Names a field, or a dict or tuple with all the fields in it.
///
/// - Text is a key of the outermost dict. If there is no such key, it is a path with `/` between
///   the steps, such as `obs/0`. A lone array is called `array`.
/// - [`Segment`]s or a [`Path`] are the exact steps. They tell a nested `a`, `b` from a key `a/b`.
///
/// ```
/// use batchwire::replay::SampleOptions;
/// use batchwire::schema::Segment::{Index, Key};
///
/// let by_text = SampleOptions::new().with_fields(["reward", "obs/0"]);
/// let by_steps = SampleOptions::new().with_fields([[Key("obs"), Index(0)]]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldName(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step {
    Key(String),
    Index(usize),
}

/// The part of a schema that a name stands for: the first `depth` steps of `leaf`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Subtree<'a> {
    leaf: Path<'a>,
    depth: usize,
}

impl FieldName {
    /// The steps as they were given.
    #[doc(hidden)]
    pub fn segments(&self) -> impl Iterator<Item = Segment<'_>> {
        self.0.iter().map(|step| match step {
            Step::Key(key) => Segment::Key(key),
            Step::Index(index) => Segment::Index(*index),
        })
    }

    /// What it names in `schema`, if anything. Text that spells several nested paths is refused.
    pub(crate) fn find<'a>(&self, schema: Schema<'a>) -> Result<Option<Subtree<'a>>> {
        let (leaves, depth) = (|| schema.leaves().map(|(path, _)| path), self.0.len());
        if let Some(leaf) = leaves().find(|leaf| leaf.segments().take(depth).eq(self.segments())) {
            return Ok(Some(Subtree { leaf, depth }));
        }
        let [Step::Key(text)] = &self.0[..] else { return Ok(None) };
        let mut spelled = leaves().filter_map(|leaf| Subtree::spelled(text, leaf));
        let first = spelled.next();
        if spelled.any(|other| Some(other) != first) {
            let cause = ErrorKind::InvalidArgument("it spells several paths, so give the steps");
            return Err(Error::from(cause).in_field(text));
        }
        Ok(first)
    }
}

impl<'a> Subtree<'a> {
    /// The start of `leaf` that is written as `text`.
    fn spelled(text: &str, leaf: Path<'a>) -> Option<Self> {
        let mut rest = text;
        for (segment, depth) in leaf.segments().zip(1..) {
            rest = match segment {
                Segment::Key(key) => rest.strip_prefix(key)?,
                index => rest.strip_prefix(&index.to_string())?,
            };
            if rest.is_empty() {
                return Some(Self { leaf, depth });
            }
            rest = rest.strip_prefix('/')?;
        }
        (leaf.segments().next().is_none() && text == "array").then_some(Self { leaf, depth: 0 })
    }

    /// How many of its steps `path` starts with.
    pub(crate) fn shared(&self, path: Path<'_>) -> usize {
        let pairs = self.leaf.segments().take(self.depth).zip(path.segments());
        pairs.take_while(|(own, other)| own == other).count()
    }

    pub(crate) fn covers(&self, path: Path<'_>) -> bool {
        self.shared(path) == self.depth
    }

    /// Its path, unless it is a dict or tuple with something in it.
    pub(crate) fn leaf(&self) -> Option<Path<'a>> {
        Some(self.leaf).filter(|leaf| leaf.segments().count() == self.depth)
    }
}

impl PartialEq for Subtree<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.depth == other.depth && self.covers(other.leaf)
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

impl From<String> for FieldName {
    fn from(text: String) -> Self {
        Self(vec![Step::Key(text)])
    }
}

impl From<&str> for FieldName {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl<const N: usize> From<[Segment<'_>; N]> for FieldName {
    fn from(segments: [Segment<'_>; N]) -> Self {
        segments.into_iter().collect()
    }
}

impl From<Path<'_>> for FieldName {
    fn from(path: Path<'_>) -> Self {
        path.segments().collect()
    }
}

/// With `/` between the steps.
impl fmt::Display for FieldName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.segments().map(|step| step.to_string()).collect::<Vec<_>>().join("/"))
    }
}
