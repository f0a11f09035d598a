//! Decodes the chosen fields.

use anyhow::{Context, Result, ensure};
use batchwire::packet::Packet;
use batchwire::stream::{Event, Notice};

use super::{Chosen, Origin, Selection};
use crate::formats::{Column, resize};
use crate::group;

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

impl Selection<'_> {
    /// Gives the chosen packets that have whole rows. Other sources' notices are left out.
    fn packets(&self, mut each: impl FnMut(Step<(&Packet<'_>, u64)>) -> Result<()>) -> Result<()> {
        let group = |source| self.groups.iter().find(|group| group.source == source);
        self.survey.walk("decoding", |event| match event {
            Event::Notice(notice) if notice.source.is_none_or(|id| group(id).is_some()) => {
                each(Step::Notice(notice))
            }
            Event::Packet(packet, offset)
                if group(packet.stamp().source).is_some_and(|group| {
                    group.hash == packet.schema().hash()
                        && group.left_out.binary_search(&offset).is_err()
                }) =>
            {
                each(Step::Data((&packet, offset)))
            }
            _ => Ok(()),
        })
    }

    /// Decodes the fields a block at a time, however large their packets are.
    pub fn blocks(&self, mut each: impl FnMut(Step<Block<'_>>) -> Result<()>) -> Result<()> {
        let (mut buffer, mut given) = (Vec::new(), vec![0; self.fields.len()]);
        self.packets(|step| {
            let (packet, offset) = match step {
                Step::Data(data) => data,
                Step::Notice(notice) => return each(Step::Notice(notice)),
            };
            let stored: Vec<_> = packet.fields().collect();
            for (field, (chosen, given)) in self.fields.iter().zip(&mut given).enumerate() {
                let is_first = *given == 0;
                let mut give = |bytes: &[u8]| {
                    let before = std::mem::replace(given, *given + bytes.len() as u64);
                    each(Step::Data(Block { field, before, bytes }))
                };
                match chosen.origin {
                    Origin::Field(place) => {
                        let stored = stored.get(place.elements).context(CHANGED)?;
                        let is_new = is_first || !group::is_repeat(packet, stored);
                        for block in stored.blocks().filter(|_| is_new) {
                            let len = block.decoded_len();
                            buffer.resize(buffer.len().max(len), 0);
                            block.decode_into(&mut buffer[..len]).with_context(|| at(offset))?;
                            give(&buffer[..len])?;
                        }
                    }
                    Origin::Stamp(part) => {
                        let stamps = [part(&packet.stamp()).to_le_bytes(); 256];
                        for first in (0..packet.rows()).step_by(stamps.len()) {
                            give(stamps[..stamps.len().min(packet.rows() - first)].as_flattened())?;
                        }
                    }
                }
            }
            Ok(())
        })
    }

    /// Refuses fields whose [`rows`](Self::rows) cannot be held side by side.
    pub fn check_rows_fit(&self) -> Result<()> {
        for field in &self.fields {
            let is_flattened = matches!(field.origin, Origin::Field(place) if place.is_flattened());
            ensure!(!is_flattened, "{:?} is stored flattened; use .npz", field.column.name());
        }
        let largest = self.groups.iter().map(|group| group.largest).max().unwrap_or(0);
        let chosen = self.fields.iter().filter(|field| matches!(field.origin, Origin::Field(_)));
        let bytes = chosen.map(Chosen::byte_len).fold(0, u64::saturating_add).min(largest);
        let limit = self.survey.limit;
        ensure!(
            bytes <= limit.bytes_read() as u64,
            "once decoded, a packet {}",
            limit.refusal(bytes)
        );
        Ok(())
    }

    /// Decodes the fields a packet at a time.
    pub fn rows(&self, mut each: impl FnMut(&[Piece]) -> Result<()>) -> Result<()> {
        let mut pieces: Vec<Piece> = self.fields.iter().map(|_| Piece::default()).collect();
        self.packets(|step| {
            let Step::Data((packet, offset)) = step else { return Ok(()) };
            let stored: Vec<_> = packet.fields().collect();
            for (field, piece) in self.fields.iter().zip(&mut pieces) {
                match field.origin {
                    Origin::Field(place) => {
                        let stored = stored.get(place.elements).context(CHANGED)?;
                        let is_new = piece.bytes.is_empty() || !group::is_repeat(packet, stored);
                        piece.rows = if is_new { stored.rows() } else { 0 };
                        resize(&mut piece.bytes, stored.decoded_len())?;
                        piece.bytes.shrink_to_fit();
                        stored.decode_into(&mut piece.bytes).with_context(|| at(offset))?;
                    }
                    Origin::Stamp(part) => {
                        let bytes = part(&packet.stamp()).to_le_bytes().into();
                        *piece = Piece { bytes, rows: packet.rows() };
                    }
                }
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

fn at(offset: u64) -> String {
    format!("the packet at byte {offset}")
}
