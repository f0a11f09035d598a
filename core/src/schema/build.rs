//! Declaring fields, and writing them as a schema.

use super::field::{EMPTY_DICT, EMPTY_TUPLE, NONE, TIME};
use super::{FieldKind, Path, Schema, Segment, Time};
use crate::wire::Sink;
use crate::{ArrayView, DType, ErrorKind, Limits, Result};

/// The declaration of one leaf of a schema.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct FieldSpec<'a> {
    place: Place<'a>,
    code: u8,
    dtype: Option<DType>,
    row_shape: &'a [usize],
    time: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Place<'a> {
    Key(&'a str),
    Nested(&'a [Segment<'a>]),
    Encoded(Path<'a>),
}

impl<'a> FieldSpec<'a> {
    /// A field of the outermost dict. `row_shape` is `&[]` for one element in each row.
    pub const fn new(name: &'a str, dtype: DType, row_shape: &'a [usize]) -> Self {
        Self { place: Place::Key(name), ..Self::nested(&[], dtype, row_shape) }
    }

    /// A field inside nested dicts and tuples. An empty path declares a lone array.
    pub const fn nested(path: &'a [Segment<'a>], dtype: DType, row_shape: &'a [usize]) -> Self {
        Self { dtype: Some(dtype), row_shape, ..Self::leaf(path, FieldKind::Rows as u8) }
    }

    /// A field that `array` fits, 0-d or not.
    pub fn like(path: &'a [Segment<'a>], array: &'a ArrayView<'_>) -> Self {
        let row_shape = array.shape().get(1..).unwrap_or_default();
        let spec = Self::nested(path, array.dtype(), row_shape);
        Self { code: array.kind() as u8, time: array.time(), ..spec }
    }

    /// A `None`.
    pub const fn none(path: &'a [Segment<'a>]) -> Self {
        Self::leaf(path, NONE)
    }

    /// A dict with no keys.
    pub const fn empty_dict(path: &'a [Segment<'a>]) -> Self {
        Self::leaf(path, EMPTY_DICT)
    }

    /// A tuple with no items.
    pub const fn empty_tuple(path: &'a [Segment<'a>]) -> Self {
        Self::leaf(path, EMPTY_TUPLE)
    }

    const fn leaf(path: &'a [Segment<'a>], code: u8) -> Self {
        Self { place: Place::Nested(path), code, dtype: None, row_shape: &[], time: None }
    }

    /// Marks the field's integers as times.
    #[must_use]
    pub const fn with_time(self, time: Time) -> Self {
        Self { time: Some(time), ..self }
    }

    /// The same leaf at a path from another schema.
    pub(crate) const fn at(self, path: Path<'a>) -> Self {
        Self { place: Place::Encoded(path), ..self }
    }

    /// Writes one part after its length, which a dry run finds.
    const fn write_sized(&self, part: Part, sink: &mut Sink<'_>) {
        let mut dry = Sink::new(&mut []);
        self.write(part, &mut dry);
        sink.varint(dry.len());
        self.write(part, sink);
    }

    const fn write(&self, part: Part, sink: &mut Sink<'_>) {
        match (part, self.place) {
            (Part::Path, Place::Key(key)) => Segment::Key(key).write(sink),
            (Part::Path, Place::Encoded(path)) => sink.bytes(path.0),
            (Part::Path, Place::Nested(mut segments)) => {
                while let [segment, rest @ ..] = segments {
                    segment.write(sink);
                    segments = rest;
                }
            }
            (Part::Dims, _) => {
                let mut dims = self.row_shape;
                while let [dim, rest @ ..] = dims {
                    sink.varint(*dim);
                    dims = rest;
                }
            }
            (Part::Entry, _) => {
                self.write_sized(Part::Path, sink);
                sink.byte(self.code);
                let Some(dtype) = self.dtype else { return };
                sink.byte(dtype as u8);
                if self.code == FieldKind::Rows as u8 {
                    self.write_sized(Part::Dims, sink);
                }
                if let Some(time) = self.time {
                    sink.varint(TIME);
                    sink.sized(&time.to_bytes());
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Part {
    Entry,
    Path,
    Dims,
}

/// Writes a schema at run time, into the caller's buffer. Leaves are pushed depth first.
#[derive(Debug)]
pub struct SchemaBuilder<'a>(Sink<'a>);

impl<'a> SchemaBuilder<'a> {
    /// A builder with no leaves. With an empty buffer it only measures.
    pub const fn new(buffer: &'a mut [u8]) -> Self {
        Self(Sink::new(buffer))
    }

    /// Adds a leaf. Whatever is wrong with it is reported by [`finish`](Self::finish).
    pub const fn push(&mut self, spec: FieldSpec<'_>) {
        spec.write_sized(Part::Entry, &mut self.0);
    }

    /// The bytes of buffer that the leaves so far need.
    pub const fn size(&self) -> usize {
        self.0.len()
    }

    /// Checks the leaves and returns their schema.
    pub fn finish(self, limits: &Limits) -> Result<Schema<'a>> {
        Schema::parse(self.0.finish()?, limits)
    }
}

/// A `Schema<'static>` from [`FieldSpec`]s, built and checked at compile time.
///
/// ```compile_fail
/// use batchwire_core::{DType, schema, schema::FieldSpec};
///
/// let twice = schema![FieldSpec::new("x", DType::U8, &[]), FieldSpec::new("x", DType::U8, &[])];
/// ```
#[macro_export]
macro_rules! schema {
    ($($spec:expr),+ $(,)?) => {{
        const SPECS: &[$crate::schema::FieldSpec<'static>] = &[$($spec),+];
        const LEN: usize = $crate::adapter::const_bytes::<0>(SPECS).1;
        const BYTES: &[u8] = &$crate::adapter::const_bytes::<LEN>(SPECS).0;
        const { $crate::adapter::const_schema(BYTES) }
    }};
}

/// For `schema!`: the first `N` bytes of the schema, and its length.
pub const fn const_bytes<const N: usize>(mut specs: &[FieldSpec<'_>]) -> ([u8; N], usize) {
    let mut bytes = [0; N];
    let mut builder = SchemaBuilder::new(&mut bytes);
    while let [spec, rest @ ..] = specs {
        builder.push(*spec);
        specs = rest;
    }
    let len = builder.size();
    (bytes, len)
}

/// For `schema!`, where a panic is a compile error.
pub const fn const_schema(bytes: &[u8]) -> Schema<'_> {
    match Schema::const_parse(bytes, &Limits::DEFAULT) {
        Ok(schema) => schema,
        Err((ErrorKind::InvalidSchema(reason), _)) => panic!("{}", reason),
        Err(_) => panic!("the schema is over a default limit: fields, rank, depth or size"),
    }
}
