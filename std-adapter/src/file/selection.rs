//! Some packets and fields of a file that has been indexed, and their rows.

use std::io::Read;
use std::iter::repeat;

use batchwire_core::adapter::{Byte, operations};

use super::index::Values;
use super::{FileError, Group, Index, IndexedField, conventions};
use crate::packet::{EncodedField, Packet};
use crate::stream::{Clocks, Event, Notice, Reader, StreamError};
use crate::{Error, heap};

/// The packets of one schema, from one source or several.
#[derive(Debug)]
pub struct Selection<'a> {
    index: &'a Index,
    pub groups: Vec<&'a Group>,
}

#[derive(Debug)]
pub enum Step<'a> {
    Packet(SelectedPacket<'a>),
    Notice(Notice),
}

/// A packet of a whole run. Its methods take the fields of its own selection.
#[derive(Debug)]
pub struct SelectedPacket<'a> {
    packet: &'a Packet<'a>,
    clocks: &'a Clocks,
    offset: u64,
    stored: Vec<EncodedField<'a>>,
    /// Whether its 0-d values came with an earlier one.
    repeats: bool,
    buffer: &'a mut Vec<u8>,
}

impl<'a> Selection<'a> {
    /// The packets of `sources` and of the schema with `hash`. Either may be left open if the file
    /// has only one.
    pub fn new(index: &'a Index, sources: &[u32], hash: Option<u32>) -> Result<Self, FileError> {
        let is_wanted = |(_, group): &(usize, &Group)| {
            (sources.is_empty() || sources.contains(&group.source))
                && hash.is_none_or(|hash| hash == group.hash)
        };
        let (places, groups): (_, Vec<_>) =
            index.groups.iter().enumerate().filter(is_wanted).unzip();
        let is_found = |id: &u32| groups.iter().any(|group| group.source == *id);
        if index.groups.is_empty() {
            Err(FileError::NoPacket)
        } else if groups.is_empty() || !sources.iter().all(is_found) {
            Err(FileError::NoSuchGroup)
        } else if groups.iter().any(|group| group.schema != groups[0].schema) {
            Err(FileError::Ambiguous { several: "schemas", groups: places })
        } else if groups.len() > 1 && sources.is_empty() {
            Err(FileError::Ambiguous { several: "sources", groups: places })
        } else {
            Ok(Self { index, groups })
        }
    }

    /// The fields that have the `wanted` names or lie under them, in that order. With no names, all.
    pub fn fields(&self, wanted: &[&str]) -> Result<Vec<IndexedField>, FileError> {
        let all = &self.groups[0].fields;
        let names: Vec<String> = all.iter().map(|field| field.column.name()).collect();
        let mut places = Vec::from_iter((0..all.len()).filter(|_| wanted.is_empty()));
        for &name in wanted {
            let is_under =
                |path: &[String]| (1..path.len()).any(|end| path[..end].join("/") == name);
            let matches = |&at: &usize| names[at] == name || is_under(&all[at].column.path);
            let mut found: Vec<usize> = (0..all.len()).filter(matches).collect();
            if found.is_empty() {
                return Err(FileError::NoSuchField { name: name.into(), names });
            }
            found.retain(|at| !places.contains(at));
            places.extend(found);
        }
        let total = |at: usize| {
            let mut field = all[at].clone();
            for more in self.groups[1..].iter().map(|group| &group.fields[at]) {
                field.rows = field.rows.saturating_add(more.rows);
                field.decoded += more.decoded;
                field.encoded += more.encoded;
                field.filters.extend(more.filters.iter().cloned());
                field.levels.extend(more.levels.iter().cloned());
            }
            field
        };
        Ok(places.into_iter().map(total).collect())
    }

    /// Goes through its packets with a new reader. Other sources' notices are left out.
    pub fn read<E: From<StreamError> + From<FileError>>(
        &self,
        reader: Reader<impl Read>,
        mut each: impl FnMut(Step<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let position = |source| self.groups.iter().position(|group| group.source == source);
        let (mut last, mut buffer) = (vec![None; self.groups.len()], Vec::new());
        self.index.reread(reader, |event| match event {
            Event::Notice(notice) if notice.source.is_some_and(|id| position(id).is_none()) => {
                Ok(())
            }
            Event::Notice(notice) => each(Step::Notice(notice)),
            Event::Arrival(_) => Ok(()),
            Event::Packet { packet, offset } => {
                let (stamp, schema) = (packet.stamp(), packet.schema());
                let is_chosen = |&at: &usize| {
                    let group = self.groups[at];
                    group.hash == schema.hash() && group.left_out.binary_search(&offset).is_err()
                };
                let Some(at) = position(stamp.source).filter(is_chosen) else { return Ok(()) };
                if schema.bytes() != self.groups[at].schema {
                    return Err(FileError::Changed.into());
                }
                let repeats = conventions::repeats(&packet, last[at].replace(stamp));
                let (stored, buffer) = (packet.fields().collect(), &mut buffer);
                let (packet, clocks) = (&packet, &self.index.clocks);
                each(Step::Packet(SelectedPacket {
                    packet,
                    clocks,
                    offset,
                    stored,
                    repeats,
                    buffer,
                }))
            }
        })
    }
}

impl SelectedPacket<'_> {
    /// The rows of `field` that start here. A 0-d value that only repeats has none.
    pub fn rows(&self, field: &IndexedField) -> usize {
        field.rows_in(&self.stored, self.repeats)
    }

    /// Decodes what it adds to `field` a block at a time, however large it is. A block has whole
    /// elements, but may start and end within a row.
    pub fn blocks<E: From<FileError>>(
        &mut self,
        field: &IndexedField,
        mut each: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let rows = self.rows(field);
        if let Some(mut values) = self.made_values(field) {
            let mut block = [[0; 8]; 256];
            return (0..rows).step_by(block.len()).try_for_each(|first| {
                let block = &mut block[..(rows - first).min(256)];
                block.iter_mut().zip(&mut values).for_each(|(place, value)| *place = value);
                each(block.as_flattened())
            });
        }
        let elements = field.elements(&self.stored);
        for op in operations(&elements).filter(|_| field.has_rows || rows > 0) {
            self.buffer.resize(self.buffer.len().max(op.place.len), 0);
            (op.decode(&(), u8::write_only(&mut self.buffer[..op.place.len])))
                .map_err(|kind| self.blame(Error::from(kind).in_field(elements.field().path())))?;
            each(&self.buffer[..op.place.len])?;
        }
        Ok(())
    }

    /// Makes `output` all that it has of `field`: the rows, or one value that stands beside each.
    pub fn decode(&self, field: &IndexedField, output: &mut Vec<u8>) -> Result<(), FileError> {
        if let Some(values) = self.made_values(field) {
            let rows = if let Values::Added(_) = field.values { self.rows(field) } else { 1 };
            heap::resize(output, rows.saturating_mul(8)).map_err(|error| self.blame(error))?;
            output.as_chunks_mut().0.iter_mut().zip(values).for_each(|(to, value)| *to = value);
            return Ok(());
        }
        let elements = field.elements(&self.stored);
        heap::resize(output, elements.decoded_len()).map_err(|error| self.blame(error))?;
        output.shrink_to_fit();
        elements.decode_into(output).map_err(|error| self.blame(error))
    }

    /// Whether `field` is added, and is not known for these rows. It is for all of them or for none.
    pub fn lacks(&self, field: &IndexedField) -> bool {
        let Values::Added(added) = field.values else { return false };
        self.made_values(field).and_then(|mut it| it.next()) == Some(added.unknown().to_le_bytes())
    }

    /// The bytes of each value of a field that is not stored, without end.
    fn made_values(&self, field: &IndexedField) -> Option<Box<dyn Iterator<Item = [u8; 8]> + '_>> {
        Some(match field.values {
            Values::Stored => return None,
            Values::Stamp(part) => Box::new(repeat(part(&self.packet.stamp()).to_le_bytes())),
            // A field with a row count of its own has other rows than those that are numbered.
            Values::Added(added) if self.rows(field) != self.packet.rows() => {
                Box::new(repeat(added.unknown().to_le_bytes()))
            }
            Values::Added(added) => {
                Box::new(added.values(self.packet, self.clocks).map(i64::to_le_bytes))
            }
        })
    }

    fn blame(&self, error: Error) -> FileError {
        FileError::Decode { offset: self.offset, error: error.into() }
    }
}
