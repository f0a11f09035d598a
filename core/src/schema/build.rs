//! Declaring fields, and writing them as a schema.

use super::field::{EMPTY_DICT, EMPTY_TUPLE, NONE, TIME};
use super::meaning::{self, Declared};
use super::{Field, FieldKind, Path, Schema, Segment, Time};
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
    meaning: Declared<'a>,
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
        Self {
            place: Place::Nested(path),
            code,
            dtype: None,
            row_shape: &[],
            time: None,
            meaning: Declared::NONE,
        }
    }

    /// Marks the field's integers as times.
    #[must_use]
    pub const fn with_time(self, time: Time) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Names the unit of `stored * scale + offset`, such as `m/s^2`.
    #[must_use]
    pub const fn with_unit(mut self, unit: &'a str) -> Self {
        self.meaning.unit = Some(unit);
        self
    }

    /// Sets the scale that a stored value is multiplied by. It must be finite, and not 0.
    #[must_use]
    pub const fn with_scale(mut self, scale: f64) -> Self {
        self.meaning.scale = Some(scale);
        self
    }

    /// Sets the offset that is added after the scale. It must be finite.
    #[must_use]
    pub const fn with_offset(mut self, offset: f64) -> Self {
        self.meaning.offset = Some(offset);
        self
    }

    /// Names each element of a row, in row-major order.
    #[must_use]
    pub const fn with_channel_names(mut self, names: &'a [&'a str]) -> Self {
        self.meaning.channels = names;
        self
    }

    /// Sets the nominal sampling rate, in rows per second.
    #[must_use]
    pub const fn with_rate_hz(mut self, rate: f64) -> Self {
        self.meaning.rate = Some(rate);
        self
    }

    /// Names some of an integer field's values. List them in increasing order.
    ///
    /// ```compile_fail
    /// use batchwire_core::{DType, schema, schema::FieldSpec};
    ///
    /// let unfit = schema![FieldSpec::new("x", DType::U8, &[]).with_labels(&[(256, "over")])];
    /// ```
    #[must_use]
    pub const fn with_labels(mut self, labels: &'a [(i64, &'a str)]) -> Self {
        self.meaning.labels = labels;
        self
    }

    /// Names the source that sends the schema. Any one field can carry that.
    #[must_use]
    pub const fn with_source_name(mut self, name: &'a str) -> Self {
        self.meaning.source_name = Some(name);
        self
    }

    /// Copies the time mark and the meaning of `field`.
    #[doc(hidden)]
    #[must_use]
    pub const fn with_attributes_of(mut self, field: &Field<'a>) -> Self {
        (self.time, self.meaning.inherited) = (field.time(), field.attributes());
        self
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
pub struct SchemaBuilder<'a> {
    sink: Sink<'a>,
    declares_meaning: bool,
}

impl<'a> SchemaBuilder<'a> {
    /// A builder with no leaves. With an empty buffer it only measures.
    pub const fn new(buffer: &'a mut [u8]) -> Self {
        Self { sink: Sink::new(buffer), declares_meaning: false }
    }

    /// Adds a leaf. Whatever is wrong with it is reported by [`finish`](Self::finish).
    // Inlined, so that firmware which declares no meaning links no code for it.
    #[inline(always)]
    pub const fn push(&mut self, spec: FieldSpec<'_>) {
        if spec.meaning.has_own() || !spec.meaning.inherited.is_empty() {
            self.push_with_meaning(&spec);
        } else {
            spec.write_sized(Part::Entry, &mut self.sink);
        }
    }

    /// As `push` of a [`FieldSpec::new`] with no attribute but `time`, in less flash. For C.
    #[doc(hidden)]
    pub fn push_plain(
        &mut self,
        name: &str,
        dtype: DType,
        row_shape: &[usize],
        time: Option<Time>,
    ) {
        // Each pass finds the lengths that the next writes before the parts, from the inside out.
        let (mut entry, mut path, mut dims) = (0, 0, 0);
        let mut dry = Sink::new(&mut []);
        for pass in 0..3 {
            let sink = if pass < 2 { &mut dry } else { &mut self.sink };
            sink.varint(entry);
            let entry_start = sink.len();
            sink.varint(path);
            let path_start = sink.len();
            Segment::Key(name).write(sink);
            path = sink.len() - path_start;
            sink.bytes(&[FieldKind::Rows as u8, dtype as u8]);
            sink.varint(dims);
            let dims_start = sink.len();
            row_shape.iter().for_each(|&dim| sink.varint(dim));
            dims = sink.len() - dims_start;
            if let Some(time) = time {
                sink.varint(TIME);
                sink.sized(&time.to_bytes());
            }
            entry = sink.len() - entry_start;
        }
    }

    const fn push_with_meaning(&mut self, spec: &FieldSpec<'_>) {
        let mut dry = Sink::new(&mut []);
        spec.write(Part::Entry, &mut dry);
        spec.meaning.write(&mut dry);
        self.sink.varint(dry.len());
        spec.write(Part::Entry, &mut self.sink);
        spec.meaning.write(&mut self.sink);
        self.declares_meaning |= spec.meaning.has_own();
    }

    /// The bytes of buffer that the leaves so far need.
    pub const fn size(&self) -> usize {
        self.sink.len()
    }

    /// Checks the leaves and returns their schema.
    pub fn finish(self, limits: &Limits) -> Result<Schema<'a>> {
        let schema = Schema::parse(self.sink.finish()?, limits)?;
        if self.declares_meaning
            && let Err((field, reason)) = meaning::check(&schema)
        {
            return Err(field.error(ErrorKind::InvalidSchema(reason)));
        }
        Ok(schema)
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
        Ok(schema) => match meaning::check(&schema) {
            Ok(()) => schema,
            Err((_, reason)) => panic!("{}", reason),
        },
        Err((ErrorKind::InvalidSchema(reason), _)) => panic!("{}", reason),
        Err(_) => panic!("the schema is over a default limit: fields, rank, depth or size"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::TimeUnit;

    #[test]
    fn a_plain_field_has_the_same_bytes_by_either_way() {
        let long = "n".repeat(20_000);
        for name in [0, 1, 31, 32, 120, 127, 128, 20_000].map(|len| &long[..len]) {
            for (shape, time) in
                [(&[][..], None), (&[3, 200, 70_000], Some(Time::elapsed(TimeUnit::Days)))]
            {
                let (mut plain, mut general) = ([0; 20_100], [0; 20_100]);
                SchemaBuilder::new(&mut plain).push_plain(name, DType::I16, shape, time);
                SchemaBuilder::new(&mut general)
                    .push(FieldSpec { time, ..FieldSpec::new(name, DType::I16, shape) });
                assert!(plain == general, "{} {shape:?}", name.len());
            }
        }
    }
}
