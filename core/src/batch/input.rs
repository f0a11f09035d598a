//! What a batch can be filled from.

use super::BatchView;
use crate::packet::read::operations;
use crate::packet::{EncodedField, Framed, Packet};
use crate::plan::{Coding, Op, Place, Source};
use crate::schema::{Field, Schema};
use crate::{Limits, Result};

/// What a batch can be filled from: the bytes of a packet, a [`Packet`], or another batch.
///
/// Each converts with `From`, so there is seldom a need to name this type.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(Kind<'a>);

/// `packet` as an input. `repeats` means that its 0-d values repeat an earlier packet's, so a join
/// skips them unless it comes first.
pub fn input_of<'a>(packet: &Packet<'a>, repeats: bool) -> Input<'a> {
    Input(Kind::Checked { framed: packet.framed, schema: packet.schema(), repeats })
}

#[derive(Clone, Copy, Debug)]
enum Kind<'a> {
    Bytes(&'a [u8]),
    Checked { framed: Framed<'a>, schema: Schema<'a>, repeats: bool },
    Batch(BatchView<'a>),
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Input<'a> {
    fn from(bytes: &'a T) -> Self {
        Self(Kind::Bytes(bytes.as_ref()))
    }
}

impl<'a> From<&Packet<'a>> for Input<'a> {
    fn from(packet: &Packet<'a>) -> Self {
        input_of(packet, false)
    }
}

impl<'a> From<Packet<'a>> for Input<'a> {
    fn from(packet: Packet<'a>) -> Self {
        Self::from(&packet)
    }
}

impl<'a> From<BatchView<'a>> for Input<'a> {
    fn from(batch: BatchView<'a>) -> Self {
        Self(Kind::Batch(batch))
    }
}

impl<'a> From<&BatchView<'a>> for Input<'a> {
    fn from(batch: &BatchView<'a>) -> Self {
        Self::from(*batch)
    }
}

impl<'a> Input<'a> {
    /// Whether its 0-d values came with an earlier input.
    pub(super) fn repeats(self) -> bool {
        matches!(self.0, Kind::Checked { repeats: true, .. })
    }

    /// Checks its structure, but leaves its checksum to [`verify`](Self::verify): that is best done
    /// just before decoding, which then finds the packet in the cache.
    pub(super) fn open(self, known: Option<Schema<'a>>, limits: &Limits) -> Result<Opened<'a>> {
        match self.0 {
            Kind::Bytes(bytes) => {
                let framed = Framed::exactly(bytes, limits)?;
                framed.open(framed.schema(known, limits)?, limits).map(Opened::Packet)
            }
            Kind::Checked { framed, schema, .. } => framed.open(schema, limits).map(Opened::Packet),
            Kind::Batch(batch) => Ok(Opened::Batch(batch)),
        }
    }

    /// [`verify`](Self::verify), for an input that opened as `opened`.
    pub(super) fn verify_opened(self, opened: &Opened<'_>) -> Result<()> {
        match (self.0, opened) {
            (Kind::Bytes(_), Opened::Packet(packet)) => Ok(packet.framed.verify()?),
            _ => Ok(()),
        }
    }

    pub(super) fn verify(self, limits: &Limits) -> Result<()> {
        match self.0 {
            Kind::Bytes(bytes) => Ok(Framed::exactly(bytes, limits)?.verify()?),
            Kind::Checked { .. } | Kind::Batch(_) => Ok(()),
        }
    }
}

pub(super) enum Opened<'a> {
    Packet(Packet<'a>),
    Batch(BatchView<'a>),
}

impl<'a> Opened<'a> {
    pub(super) fn schema(&self) -> Schema<'a> {
        match self {
            Self::Packet(packet) => packet.schema(),
            Self::Batch(batch) => batch.schema(),
        }
    }

    /// Calls `each` for every field, in this input's order.
    pub(super) fn for_each(&self, mut each: impl FnMut(Part<'a>) -> Result<()>) -> Result<()> {
        match self {
            Self::Packet(packet) => packet.fields().try_for_each(|encoded| {
                let (field, rows, len) = (encoded.field(), encoded.rows(), encoded.decoded_len());
                each(Part { field, rows, len, content: Content::Encoded(encoded) })
            }),
            Self::Batch(batch) => batch.columns().try_for_each(|(field, rows, bytes)| {
                each(Part { field, rows, len: bytes.len(), content: Content::Plain(bytes) })
            }),
        }
    }
}

/// One input's share of one field.
pub(super) struct Part<'a> {
    pub(super) field: Field<'a>,
    pub(super) rows: usize,
    pub(super) len: usize,
    pub(super) content: Content<'a>,
}

pub(super) enum Content<'a> {
    Encoded(EncodedField<'a>),
    Plain(&'a [u8]),
}

impl<'a> Part<'a> {
    /// Lists its operations, as if it were a batch's only field. Plain bytes go in pieces of `piece`.
    #[inline]
    pub(super) fn for_each_op(
        &self,
        piece: usize,
        mut each: impl FnMut(Op<'a>) -> Result<()>,
    ) -> Result<()> {
        match &self.content {
            Content::Encoded(encoded) => operations(encoded).try_for_each(each),
            Content::Plain(bytes) => {
                bytes.chunks(piece).enumerate().try_for_each(|(number, bytes)| {
                    each(Op::new(
                        Source::Bytes(bytes),
                        Coding::RAW,
                        Place::new(0, number * piece, bytes.len()),
                    ))
                })
            }
        }
    }
}
