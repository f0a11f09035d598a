//! What a field's values stand for: the optional attributes of a schema's entry.
//!
//! A reader ignores any of these that it cannot use, and release 0.1.0 ignores all of them. A
//! writer is stricter: see [`check`].

use super::field::{parse_leaf, split_entry};
use super::{Field, Fields, Leaf, Schema};
use crate::wire::{Cursor, Sink};
use crate::{DType, ErrorKind, Result, checksum};

const UNIT: usize = 4;
const SCALE: usize = 6;
const OFFSET: usize = 8;
const CHANNEL: usize = 10;
const RATE: usize = 12;
const LABEL: usize = 14;
const SOURCE_NAME: usize = 16;

/// One attribute. A field has a `Channel` for each element of its row, and any number of `Label`s.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "`Field`'s methods of the same names describe them")]
pub enum Attribute<'a> {
    Unit(&'a str),
    Scale(f64),
    Offset(f64),
    Channel(&'a str),
    Rate(f64),
    Label(i64, &'a str),
    SourceName(&'a str),
}

impl<'a> Attribute<'a> {
    const fn write(self, sink: &mut Sink<'_>) {
        let (mut number, mut len) = ([0; 10], 0);
        let (tag, text) = match self {
            Self::Unit(text) => (UNIT, text),
            Self::Channel(text) => (CHANNEL, text),
            Self::SourceName(text) => (SOURCE_NAME, text),
            Self::Scale(value) => return write_float(SCALE, value, sink),
            Self::Offset(value) => return write_float(OFFSET, value, sink),
            Self::Rate(value) => return write_float(RATE, value, sink),
            // A sink's varints are only as wide as a pointer.
            Self::Label(value, text) => {
                let mut code = (value << 1 ^ value >> 63) as u64;
                while code >= 0x80 {
                    (number[len], len, code) = (code as u8 | 0x80, len + 1, code >> 7);
                }
                (number[len], len) = (code as u8, len + 1);
                (LABEL, text)
            }
        };
        sink.varint(tag);
        sink.varint(len + text.len());
        sink.bytes(number.split_at(len).0);
        sink.bytes(text.as_bytes());
    }

    /// `None` for another tag, or a value that is not of its tag's form.
    const fn parse(tag: usize, mut bytes: &'a [u8]) -> Option<Self> {
        if let (SCALE | OFFSET | RATE, Some((float, []))) = (tag, bytes.split_first_chunk()) {
            let value = f64::from_le_bytes(*float);
            return Some(match tag {
                SCALE => Self::Scale(value),
                OFFSET => Self::Offset(value),
                _ => Self::Rate(value),
            });
        }
        let (mut code, mut shift, mut has_more) = (0u64, 0, tag == LABEL);
        while has_more {
            let [byte, rest @ ..] = bytes else { return None };
            if shift == 63 && *byte > 1 || shift > 0 && *byte == 0 {
                return None;
            }
            code |= ((*byte & 0x7f) as u64) << shift;
            (bytes, shift, has_more) = (rest, shift + 7, *byte >= 0x80);
        }
        let Ok(text) = str::from_utf8(bytes) else { return None };
        match tag {
            UNIT => Some(Self::Unit(text)),
            CHANNEL => Some(Self::Channel(text)),
            LABEL => Some(Self::Label((code >> 1) as i64 ^ -((code & 1) as i64), text)),
            SOURCE_NAME => Some(Self::SourceName(text)),
            _ => None,
        }
    }

    /// Why it cannot describe elements of `dtype`.
    const fn fault(self, dtype: DType) -> Option<&'static str> {
        Some(match self {
            Self::Scale(scale) if !scale.is_finite() || scale == 0.0 => {
                "a scale must be finite, and not 0"
            }
            Self::Offset(offset) if !offset.is_finite() => "an offset must be finite",
            Self::Rate(rate) if !rate.is_finite() || rate <= 0.0 => {
                "a rate must be finite, and above 0"
            }
            Self::Label(..) if !dtype.is_integer() => "only integers can have labels",
            Self::Label(value, _) if !holds(dtype, value) => {
                "a label's value does not fit the field's dtype"
            }
            _ => return None,
        })
    }
}

const fn write_float(tag: usize, value: f64, sink: &mut Sink<'_>) {
    sink.varint(tag);
    sink.sized(&value.to_le_bytes());
}

const fn holds(integer: DType, value: i64) -> bool {
    let (value, bits) = (value as i128, 8 * integer.size());
    match integer {
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => value >> bits == 0,
        _ => matches!(value >> (bits - 1), 0 | -1),
    }
}

/// The tag and the value of the next attribute of a checked schema.
const fn next_tagged<'a>(attributes: &mut Cursor<'a>) -> Option<(usize, &'a [u8])> {
    if attributes.is_empty() {
        return None;
    }
    match (attributes.varint(), attributes.sized()) {
        (Ok(tag), Ok(value)) => Some((tag, value)),
        _ => None,
    }
}

const fn is_meaning(tag: usize) -> bool {
    matches!(tag, UNIT..=SOURCE_NAME)
}

impl<'a> Field<'a> {
    /// The valid attributes that have this `tag`.
    fn tagged(&self, tag: usize) -> impl Iterator<Item = Attribute<'a>> + Clone + use<'a> {
        let (mut attributes, dtype) = (Cursor(self.attributes()), self.dtype());
        core::iter::from_fn(move || next_tagged(&mut attributes))
            .filter(move |(own, _)| *own == tag)
            .filter_map(|(tag, value)| Attribute::parse(tag, value))
            .filter(move |attribute| attribute.fault(dtype).is_none())
    }

    fn texts(&self, tag: usize) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.tagged(tag).filter_map(|attribute| match attribute {
            Attribute::Unit(text) | Attribute::Channel(text) | Attribute::SourceName(text) => {
                Some(text)
            }
            _ => None,
        })
    }

    fn number(&self, tag: usize) -> Option<f64> {
        match self.tagged(tag).last()? {
            Attribute::Scale(it) | Attribute::Offset(it) | Attribute::Rate(it) => Some(it),
            _ => None,
        }
    }

    /// The unit of `stored * scale + offset`, such as `m/s^2`.
    pub fn unit(&self) -> Option<&'a str> {
        self.texts(UNIT).last()
    }

    /// What a stored value is multiplied by. No reader does that unless it is asked to.
    pub fn scale(&self) -> Option<f64> {
        self.number(SCALE)
    }

    /// What is added after the scale.
    pub fn offset(&self) -> Option<f64> {
        self.number(OFFSET)
    }

    /// The nominal sampling rate, in rows per second.
    pub fn rate_hz(&self) -> Option<f64> {
        self.number(RATE)
    }

    /// A name for each element of a row, in row-major order, or no names at all.
    pub fn channel_names(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let count = self.texts(CHANNEL).count();
        self.texts(CHANNEL).take(if count == self.channels() { count } else { 0 })
    }

    /// The stored values that have names, and those names.
    pub fn labels(&self) -> impl Iterator<Item = (i64, &'a str)> + Clone + use<'a> {
        self.tagged(LABEL).filter_map(|attribute| match attribute {
            Attribute::Label(value, name) => Some((value, name)),
            _ => None,
        })
    }

    const fn channels(&self) -> usize {
        self.row_bytes() / self.dtype().size()
    }

    /// Whether a value stands for the same in both. Their sources' names may differ.
    pub(crate) fn means_the_same_as(&self, other: &Field<'_>) -> bool {
        self.attributes() == other.attributes()
            || self.unit() == other.unit()
                && [SCALE, OFFSET, RATE].iter().all(|&tag| self.number(tag) == other.number(tag))
                && self.channel_names().eq(other.channel_names())
                && self.labels().eq(other.labels())
    }
}

impl<'a> Schema<'a> {
    /// What the source that sends it is called, such as `left wrist`.
    pub fn source_name(&self) -> Option<&'a str> {
        self.fields().find_map(|field| field.texts(SOURCE_NAME).last())
    }
}

/// The attributes of a [`FieldSpec`](super::FieldSpec).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) struct Declared<'a> {
    /// Attributes copied from another schema's field, in their stored form.
    pub(super) inherited: &'a [u8],
    pub(super) unit: Option<&'a str>,
    pub(super) scale: Option<f64>,
    pub(super) offset: Option<f64>,
    pub(super) channels: &'a [&'a str],
    pub(super) rate: Option<f64>,
    pub(super) labels: &'a [(i64, &'a str)],
    pub(super) source_name: Option<&'a str>,
}

impl Declared<'_> {
    pub(super) const NONE: Self = Self {
        inherited: &[],
        unit: None,
        scale: None,
        offset: None,
        channels: &[],
        rate: None,
        labels: &[],
        source_name: None,
    };

    /// Whether it has any that are not inherited.
    #[inline(always)]
    pub(super) const fn has_own(&self) -> bool {
        !matches!(
            self,
            Self {
                inherited: _,
                unit: None,
                scale: None,
                offset: None,
                channels: [],
                rate: None,
                labels: [],
                source_name: None
            }
        )
    }

    pub(super) const fn write(mut self, sink: &mut Sink<'_>) {
        let mut inherited = Cursor(self.inherited);
        while let Some((tag, value)) = next_tagged(&mut inherited) {
            if is_meaning(tag) {
                sink.varint(tag);
                sink.sized(value);
            }
        }
        if let Some(unit) = self.unit {
            Attribute::Unit(unit).write(sink);
        }
        if let Some(scale) = self.scale {
            Attribute::Scale(scale).write(sink);
        }
        if let Some(offset) = self.offset {
            Attribute::Offset(offset).write(sink);
        }
        while let [name, rest @ ..] = self.channels {
            Attribute::Channel(name).write(sink);
            self.channels = rest;
        }
        if let Some(rate) = self.rate {
            Attribute::Rate(rate).write(sink);
        }
        while let [(value, name), rest @ ..] = self.labels {
            Attribute::Label(*value, name).write(sink);
            self.labels = rest;
        }
        if let Some(name) = self.source_name {
            Attribute::SourceName(name).write(sink);
        }
    }
}

/// Rejects attributes that a reader would ignore. The error names the field and the reason.
pub(super) const fn check<'a>(schema: &Schema<'a>) -> Result<(), (Field<'a>, &'static str)> {
    let mut fields = Fields::of(schema);
    while let Some(field) = fields.const_next() {
        let (mut attributes, mut names, mut last) = (Cursor(field.attributes()), 0, None);
        while let Some((tag, value)) = next_tagged(&mut attributes) {
            let Some(attribute) = Attribute::parse(tag, value) else { continue };
            if let Some(reason) = attribute.fault(field.dtype()) {
                return Err((field, reason));
            }
            match (attribute, last) {
                (Attribute::Channel(_), _) => names += 1,
                (Attribute::Label(value, _), Some(last)) if value <= last => {
                    return Err((
                        field,
                        "labels must be in rising order of value, each value once",
                    ));
                }
                (Attribute::Label(value, _), _) => last = Some(value),
                _ => {}
            }
        }
        if names > 0 && names != field.channels() {
            return Err((field, "there must be one channel name for each element of a row"));
        }
    }
    Ok(())
}

/// Copies `schema` to `output`, with the attributes that `attributes_of` returns for the field at
/// each position. They replace a field's own, unless there are none but the source's name. If
/// `output` is too small, the error has the size that is needed.
pub fn describe<'a, 'm, I: Iterator<Item = Attribute<'m>>>(
    schema: Schema<'_>,
    attributes_of: impl Fn(usize) -> I,
    output: &'a mut [u8],
) -> Result<Schema<'a>> {
    let (mut sink, mut entries, mut position) = (Sink::new(output), Cursor(schema.bytes()), 0);
    while !entries.is_empty() {
        let entry = { entries }.sized()?;
        let (path, rest) = split_entry(&mut entries)?;
        let Leaf::Field(field) = parse_leaf(path, rest)? else {
            sink.sized(entry);
            continue;
        };
        let replaces = attributes_of(position).any(|it| !matches!(it, Attribute::SourceName(_)));
        let write = |sink: &mut Sink<'_>| {
            let mut own = Cursor(field.attributes());
            sink.bytes(&entry[..entry.len() - own.0.len()]);
            while let Some((tag, value)) = next_tagged(&mut own) {
                if !(replaces && is_meaning(tag) && tag != SOURCE_NAME) {
                    sink.varint(tag);
                    sink.sized(value);
                }
            }
            attributes_of(position).for_each(|attribute| attribute.write(sink));
        };
        let mut dry = Sink::new(&mut []);
        write(&mut dry);
        sink.varint(dry.len());
        write(&mut sink);
        position += 1;
    }
    let bytes = sink.finish()?;
    let described = Schema::from_parts(bytes, checksum::crc32(0, bytes), position);
    check(&described).map_err(|(field, reason)| field.error(ErrorKind::InvalidSchema(reason)))?;
    Ok(described)
}
