//! What can go wrong with buffers, schemas, LZ4 data and packets, and where.

use core::fmt::{self, Write};

use crate::DType;

/// The result of anything in the core that handles buffers, schemas or packets.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// A cause, and as much of its place as is known: the field, the input, the byte offset.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    field: Option<FieldName>,
    input: Option<u32>,
    offset: Option<u64>,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum ErrorKind {
    /// An alignment is not a power of two.
    BadAlignment(usize),
    /// A size does not fit this machine's address space.
    Overflow,
    /// The output has `available` bytes and `needed` are needed.
    OutputTooSmall { needed: usize, available: usize },
    /// The allocator refused this many bytes.
    OutOfMemory(usize),
    /// An allocation timed out while `items` of `bytes` bytes, over the bound, waited to be freed.
    FreesPending { items: u64, bytes: u64 },
    /// The input needs `found` of something whose limit is `max`.
    LimitExceeded { limit: Limit, found: u64, max: u64 },
    /// An argument is refused, for this reason.
    InvalidArgument(&'static str),
    /// Fields do not form a valid schema, for this reason.
    InvalidSchema(&'static str),
    /// The batch has no field of the name in [`Error::field`].
    NoSuchField,
    /// A dtype is `found` and should be `expected`. Nothing is ever cast.
    DTypeMismatch { expected: DType, found: DType },
    /// An array has `found` dimensions and should have `expected`.
    RankMismatch { expected: usize, found: usize },
    /// Dimension `axis` is `found` and should be `expected`.
    ShapeMismatch { axis: usize, expected: usize, found: usize },
    /// Data has `found` bytes where its shape calls for `expected`.
    LengthMismatch { expected: usize, found: usize },
    /// Inputs have different fields, in this way.
    SchemaMismatch(&'static str),
    /// A packet's schema, with this hash, has not been seen.
    MissingSchema(u32),
    /// The input ends inside the named thing.
    Truncated(&'static str),
    /// The input does not start with the magic number of the named thing.
    BadMagic(&'static str),
    /// The checksum of the named thing does not match.
    Checksum(&'static str),
    /// The input breaks the format in this way.
    Corrupt(&'static str),
    /// The input has a format version that this release cannot read.
    UnknownVersion(u8),
    /// The input uses a `what` (a filter, a dtype, ...) with a `code` from a later release.
    Unknown { what: &'static str, code: u64 },
    /// The input is an LZ4 frame in the legacy format.
    LegacyFrame,
    /// The input is an LZ4 frame that needs the dictionary with this id.
    DictionaryId(u32),
    /// A file that was written whole lacks its packet number `expected`.
    MissingPacket { expected: u64 },
    /// A file that was written whole stops before its end marker.
    MissingEnd,
    /// The named thing needs the core's `std` feature, which this build lacks, as firmware does.
    NeedsStd(&'static str),
}

/// One of the adjustable bounds on input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Limit {
    /// Bytes of one packet, once decoded.
    DecodedBytes,
    /// Bytes of one packet, as stored.
    PacketBytes,
    /// Bytes of one schema.
    SchemaBytes,
    /// Leaves in one schema: its fields, and any `None`, empty dict or empty tuple.
    Fields,
    /// Dimensions of one array.
    Rank,
    /// Levels of nesting.
    Depth,
    /// Sources in one stream.
    Sources,
    /// Bytes of packets that a reader holds until their schema comes.
    HeldBytes,
}

impl Error {
    /// The cause.
    pub const fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The path of the field concerned. A long one keeps its end, after `…`.
    pub fn field(&self) -> Option<&str> {
        self.field.as_ref().map(|name| name.0.as_str())
    }

    /// Which of several inputs is concerned, counted from 0.
    pub fn input(&self) -> Option<usize> {
        self.input.map(|input| input as usize)
    }

    /// The byte offset in the input.
    pub const fn offset(&self) -> Option<u64> {
        self.offset
    }

    /// Names the field concerned.
    #[cold]
    #[must_use]
    pub fn in_field(mut self, path: impl fmt::Display) -> Self {
        let mut name = FieldName::default();
        // Writing to a `FieldName` cannot fail.
        let _ = write!(name, "{path}");
        self.field = Some(name);
        self
    }

    /// Names the input concerned.
    #[must_use]
    pub fn in_input(mut self, input: usize) -> Self {
        self.input = u32::try_from(input).ok();
        self
    }

    /// Says that the part which failed starts at `offset` of something larger. An offset within
    /// that part, if there is one, is added.
    #[must_use]
    pub fn at(mut self, offset: u64) -> Self {
        self.offset = Some(offset.saturating_add(self.offset.unwrap_or(0)));
        self
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self { kind, field: None, input: None, offset: None }
    }
}

impl core::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(input) = self.input {
            write!(f, "input {input}: ")?;
        }
        // Quoted and escaped, since a name is the user's text and may hold control characters.
        if let Some(field) = self.field().filter(|field| !field.is_empty()) {
            write!(f, "field {field:?}: ")?;
        }
        if let Some(offset) = self.offset {
            write!(f, "byte {offset}: ")?;
        }
        self.kind.fmt(f)
    }
}

/// Prints the message, since `unwrap` and a failing `main` use `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Error {
    fn format(&self, f: defmt::Formatter<'_>) {
        let (field, input, offset) = (self.field(), self.input, self.offset);
        defmt::write!(f, "{} (field {}, input {}, byte {})", self.kind, field, input, offset);
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::BadAlignment(align) => write!(f, "alignment {align} is not a power of two"),
            Self::Overflow => f.write_str("a size overflows this machine's address space"),
            Self::OutputTooSmall { needed, available } => {
                write!(f, "the output is too small: it has {available} bytes and needs {needed}")
            }
            Self::OutOfMemory(bytes) => write!(f, "out of memory: cannot allocate {bytes} bytes"),
            Self::FreesPending { items, bytes } => {
                write!(f, "timed out allocating: {items} items of {bytes} bytes wait to be freed")
            }
            Self::LimitExceeded { limit, found, max } => {
                write!(f, "{found} {limit} are over the limit of {max}")
            }
            Self::InvalidArgument(reason) => f.write_str(reason),
            Self::InvalidSchema(reason) => write!(f, "invalid schema: {reason}"),
            Self::NoSuchField => f.write_str("the batch has no such field"),
            Self::DTypeMismatch { expected, found } => {
                write!(f, "the dtype is {found}, expected {expected}")
            }
            Self::RankMismatch { expected, found } => {
                write!(f, "the shape has {found} dimensions, expected {expected}")
            }
            Self::ShapeMismatch { axis, expected, found } => {
                write!(f, "axis {axis} of the shape is {found}, expected {expected}")
            }
            Self::LengthMismatch { expected, found } => {
                write!(f, "the data has {found} bytes where its shape calls for {expected}")
            }
            Self::SchemaMismatch(how) => write!(f, "the schemas differ: {how}"),
            Self::MissingSchema(hash) => {
                write!(f, "the packet needs schema {hash:08x}, which came with an earlier packet")
            }
            Self::Truncated(what) => write!(f, "truncated: the input ends inside {what}"),
            Self::BadMagic(what) => write!(f, "not {what}: the magic number is wrong"),
            Self::Checksum(what) => write!(f, "damaged: the checksum of {what} does not match"),
            Self::Corrupt(how) => write!(f, "corrupt: {how}"),
            Self::UnknownVersion(version) => {
                write!(f, "unknown format version {version}: from a later release, or damaged")
            }
            Self::Unknown { what, code } => {
                write!(f, "unknown {what} {code}: a later release is needed to read this")
            }
            Self::NeedsStd(what) => write!(f, "{what} is not in this build, which has no std"),
            Self::LegacyFrame => f.write_str("legacy LZ4 frames (lz4 -l) are not supported"),
            Self::DictionaryId(id) => {
                write!(f, "the LZ4 frame has dictionary id {id}; dictionaries are not supported")
            }
            Self::MissingPacket { expected } => {
                write!(f, "the file was written whole, but its packet {expected} is not here")
            }
            Self::MissingEnd => {
                f.write_str("truncated: the file was written whole, but its end mark is missing")
            }
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DecodedBytes => "decoded bytes in a packet",
            Self::PacketBytes => "stored bytes in a packet",
            Self::SchemaBytes => "bytes of schema",
            Self::Fields => "fields",
            Self::Rank => "dimensions (rank)",
            Self::Depth => "levels of nesting (depth)",
            Self::Sources => "sources in a stream",
            Self::HeldBytes => "bytes held for a schema",
        })
    }
}

/// The end of a path, held inline because there is no heap. The end is what distinguishes siblings.
#[derive(Clone, Default, PartialEq, Eq)]
struct FieldName(heapless::String<54, u8>);

impl Write for FieldName {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for letter in text.chars() {
            while self.0.push(letter).is_err() {
                let mut shorter = heapless::String::new();
                shorter.write_char('…')?;
                shorter
                    .write_str(&self.0[self.0.char_indices().nth(8).map_or(0, |(at, _)| at)..])?;
                self.0 = shorter;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{format, string::ToString};

    use super::*;

    #[test]
    fn a_message_gives_the_place_and_then_the_cause() {
        let error = Error::from(ErrorKind::Checksum("the packet")).at(4).at(100);
        assert_eq!(
            error.in_field("a\u{1b}/b").in_input(2).to_string(),
            r#"input 2: field "a\u{1b}/b": byte 104: damaged: the checksum of the packet does not match"#
        );
    }

    #[test]
    fn a_long_field_name_keeps_its_end() {
        let error = Error::from(ErrorKind::NoSuchField).in_field(format!("{}/x", "é".repeat(90)));
        let name = error.field().unwrap();
        assert!(name.starts_with("…é") && name.ends_with("éé/x"), "{name}");
    }
}
