//! Decodes the chosen fields.

use anyhow::{Context, Result, ensure};
use batchwire::packet::{EncodedField, Stamp};
use batchwire::schema::FieldKind;
use batchwire::stream::{Event, Notice};

use super::{Chosen, Selection};
use crate::formats::{Column, resize};
use crate::group::{self, Place};

const CHANGED: &str = "the input changed";

/// One packet's rows of one field.
#[derive(Default)]
pub struct Piece {
    /// The rows, or one value that stands beside each row of the packet.
    bytes: Vec<u8>,
    /// 0 for a 0-d value that only repeats.
    pub rows: usize,
}

/// Whole elements of one field, which may start and end within a row.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    /// Its place among the chosen fields.
    pub field: usize,
    /// The bytes of the field that came before.
    pub before: u64,
    pub bytes: &'a [u8],
}

pub enum Step<T> {
    Data(T),
    Notice(Notice),
}

/// A packet that is chosen.
struct Stored<'a> {
    stamp: Stamp,
    offset: u64,
    fields: Vec<EncodedField<'a>>,
    /// Whether its 0-d values came with an earlier one.
    repeats: bool,
}

impl Stored<'_> {
    fn field(&self, position: usize) -> Result<&EncodedField<'_>> {
        self.fields.get(position).context(CHANGED)
    }

    fn is_repeat(&self, field: &EncodedField<'_>) -> bool {
        self.repeats && field.field().kind() != FieldKind::Rows
    }

    /// The rows that it adds to a field.
    fn rows(&self, place: Place) -> Result<usize> {
        self.field(place.rows).map(|field| if self.is_repeat(field) { 0 } else { field.rows() })
    }

    fn at(&self) -> String {
        format!("the packet at byte {}", self.offset)
    }
}

impl Selection<'_> {
    /// Gives the chosen packets that have whole rows. Other sources' notices are left out.
    fn packets(&self, mut each: impl FnMut(Step<Stored<'_>>) -> Result<()>) -> Result<()> {
        let position = |source| self.groups.iter().position(|group| group.source == source);
        let mut latest = vec![None; self.groups.len()];
        self.survey.walk("decoding", |event| match event {
            Event::Notice(notice) if notice.source.is_none_or(|id| position(id).is_some()) => {
                each(Step::Notice(notice))
            }
            Event::Packet { packet, offset, .. } => {
                let (stamp, hash) = (packet.stamp(), packet.schema().hash());
                let is_chosen = |&at: &usize| {
                    let group = self.groups[at];
                    group.hash == hash && group.left_out.binary_search(&offset).is_err()
                };
                let Some(at) = position(stamp.source).filter(is_chosen) else { return Ok(()) };
                let repeats = group::is_repeat(&packet, latest[at].replace(stamp));
                let packet = Stored { stamp, offset, fields: packet.fields().collect(), repeats };
                if self.is_stamped() {
                    self.check_same_rows(|_, field| Ok(packet.rows(field.place)? as u64))?;
                }
                each(Step::Data(packet))
            }
            _ => Ok(()),
        })
    }

    /// Decodes the fields a block at a time, however large their packets are.
    pub fn blocks(&self, mut each: impl FnMut(Step<Block<'_>>) -> Result<()>) -> Result<()> {
        let (mut buffer, mut given) = (Vec::new(), vec![0; self.fields.len()]);
        self.packets(|step| {
            let packet = match step {
                Step::Data(packet) => packet,
                Step::Notice(notice) => return each(Step::Notice(notice)),
            };
            for (field, (chosen, given)) in self.fields.iter().zip(&mut given).enumerate() {
                let mut give = |bytes: &[u8]| {
                    let before = std::mem::replace(given, *given + bytes.len() as u64);
                    each(Step::Data(Block { field, before, bytes }))
                };
                if let Some(part) = chosen.stamp {
                    let rows = packet.rows(chosen.place)?;
                    let stamps = [part(&packet.stamp).to_le_bytes(); 256];
                    for first in (0..rows).step_by(stamps.len()) {
                        give(stamps[..stamps.len().min(rows - first)].as_flattened())?;
                    }
                    continue;
                }
                let stored = packet.field(chosen.place.elements)?;
                for block in stored.blocks().filter(|_| !packet.is_repeat(stored)) {
                    let len = block.decoded_len();
                    buffer.resize(buffer.len().max(len), 0);
                    block.decode_into(&mut buffer[..len]).with_context(|| packet.at())?;
                    give(&buffer[..len])?;
                }
            }
            Ok(())
        })
    }

    /// Refuses fields whose [`rows`](Self::rows) cannot be held side by side.
    pub fn check_rows_fit(&self) -> Result<()> {
        let chosen = self.fields.iter().filter(|field| field.stamp.is_none());
        for field in chosen.clone() {
            let is_flattened = field.place.is_flattened();
            ensure!(!is_flattened, "{:?} is stored flattened; use .npz", field.column.name());
        }
        let largest = self.groups.iter().map(|group| group.largest).max().unwrap_or(0);
        let bytes = chosen.map(Chosen::byte_len).fold(0, u64::saturating_add).min(largest);
        let limits = &self.survey.limits;
        ensure!(
            bytes <= limits.packet_bytes_read() as u64,
            "once decoded, a packet {}",
            limits.refusal(bytes)
        );
        Ok(())
    }

    /// Decodes the fields a packet at a time.
    pub fn rows(&self, mut each: impl FnMut(&[Piece]) -> Result<()>) -> Result<()> {
        let mut pieces: Vec<Piece> = self.fields.iter().map(|_| Piece::default()).collect();
        self.packets(|step| {
            let Step::Data(packet) = step else { return Ok(()) };
            for (field, piece) in self.fields.iter().zip(&mut pieces) {
                piece.rows = packet.rows(field.place)?;
                if let Some(part) = field.stamp {
                    piece.bytes = part(&packet.stamp).to_le_bytes().into();
                    continue;
                }
                let stored = packet.field(field.place.elements)?;
                resize(&mut piece.bytes, stored.decoded_len())?;
                piece.bytes.shrink_to_fit();
                stored.decode_into(&mut piece.bytes).with_context(|| packet.at())?;
            }
            each(&pieces)
        })
    }
}

impl Piece {
    /// What stands in row `row` of the packet, for a field with `len` bytes in a row.
    pub fn row(&self, row: usize, len: usize) -> &[u8] {
        if self.bytes.len() == len { &self.bytes } else { &self.bytes[row * len..][..len] }
    }
}

impl Block<'_> {
    /// What it has of the field's rows from number `first` on.
    pub fn without_rows_before(self, first: u64, column: &Column) -> Self {
        let start = first.saturating_mul(column.row_bytes() as u64);
        let skipped = start.saturating_sub(self.before).min(self.bytes.len() as u64);
        Self { before: self.before + skipped, bytes: &self.bytes[skipped as usize..], ..self }
    }
}
