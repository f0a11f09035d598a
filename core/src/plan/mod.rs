//! Plans: what to decode and where it goes, as plain data.
//!
//! Whatever selects rows makes a [`Plan`], and whatever decodes them is handed one. Neither knows
//! the other. `docs/architecture.md` has the picture.

mod execute;
mod log;
mod memory;

pub(crate) use execute::Coded;
pub use execute::{Executor, OneThread};
pub(crate) use log::LogExt;
pub use log::{Log, Mirrored};
pub use memory::{Lend, Memory, Scratch, check_lengths};

use crate::codec::Filtered;
use crate::schema::Schema;
use crate::{Error, ErrorKind, Result};

/// The most channels that an image is interleaved from.
pub(crate) const MAX_CHANNELS: usize = 64;

/// A list of operations that fill fields of a batch. It is made as it is read, so it needs no memory.
///
/// No two places overlap and no operation reads another's output, so they may run in any order.
/// The channels of one image are listed together, from 0.
pub trait Plan<'a>: Sized {
    /// What holds its [`Source::Log`] bytes, or `()`.
    type Log: Log + Sync + 'a;

    /// The log.
    fn log(&self) -> &'a Self::Log;

    /// A schema with the batch's fields in the batch's order, to name one in an error.
    fn schema(&self) -> Schema<'a>;

    /// Lists the operations. Checksums have passed for all that `each` is given.
    fn for_each(self, each: impl FnMut(Op<'a>) -> Result<()>) -> Result<()>;

    /// Whether it only copies bytes to contiguous places.
    fn only_copies(&self) -> bool {
        false
    }

    /// What a mirror of its log must hold, if the log can have one.
    fn mirrored(&self) -> Option<Mirrored> {
        None
    }

    /// Lists the operations for an executor that has such a mirror and can follow the links in it.
    /// The host then reads nothing from the log.
    fn for_each_with_links(self, mut each: impl FnMut(OpOrLink<'a>) -> Result<()>) -> Result<()> {
        self.for_each(|op| each(OpOrLink::Op(op)))
    }
}

/// An operation, or where to find one.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum OpOrLink<'a> {
    /// The operation.
    Op(Op<'a>),
    /// Decode to `place` the plane that the link `at` this position of the log leads to.
    Link { at: u64, place: Place },
}

/// Decode `source`, which has this `coding`, to `place`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the type's doc names its fields")]
pub struct Op<'a> {
    pub source: Source<'a>,
    pub coding: Coding,
    pub place: Place,
    /// Which input it is from, if an error should say.
    pub input: Option<usize>,
}

/// Where coded bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum Source<'a> {
    /// Anywhere in memory.
    Bytes(&'a [u8]),
    /// The `len` bytes from `at` in the plan's log. Several operations may share them.
    Log { at: u64, len: usize },
}

/// How a source is encoded. Sources are untrusted, so any coding but `Stored` may be malformed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum Coding {
    /// Little-endian elements of `element_size`, as long as their place.
    Stored { element_size: u8 },
    /// An LZ4 block of such elements.
    Lz4 { element_size: u8 },
    /// A filter's block.
    Filtered(Filtered),
    /// A block of the entropy stage, which holds plain bytes or that filter's block.
    Small(Filtered),
    /// A patch to the key frame that starts at `key` in the plan's log.
    Patch { key: u64 },
}

impl Coding {
    /// Bytes that are copied as they are.
    pub const RAW: Self = Self::Stored { element_size: 1 };
}

/// Where `len` decoded bytes go: into the `field` at that position, from its byte `start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the type's doc names its fields")]
pub struct Place {
    pub field: usize,
    pub start: usize,
    pub len: usize,
    pub spread: Spread,
}

/// How the bytes of a [`Place`] are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum Spread {
    /// Back to back.
    Contiguous,
    /// In runs of `run` bytes, which start `stride` apart: one input's share of time-major rows.
    Strided { run: usize, stride: usize },
    /// As channel `index` of an image, whose pixels are `count` elements of `element_size`.
    Channel { index: u8, count: u8, element_size: u8 },
}

impl Place {
    pub(crate) fn new(field: usize, start: usize, len: usize) -> Self {
        Self { field, start, len, spread: Spread::Contiguous }
    }
}

impl<'a> Op<'a> {
    pub(crate) fn new(source: Source<'a>, coding: Coding, place: Place) -> Self {
        Self { source, coding, place, input: None }
    }

    /// The error for this operation, naming its input and its field in `schema`.
    #[cold]
    pub fn error(self, schema: Schema<'_>, kind: ErrorKind) -> Error {
        let field = schema.fields().nth(self.place.field);
        let error = field.map_or(kind.into(), |field| field.error(kind));
        self.input.into_iter().fold(error, Error::in_input)
    }
}
