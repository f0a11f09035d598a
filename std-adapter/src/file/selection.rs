//! Some packets and fields of a file that has been indexed, and their rows.

use std::collections::BTreeMap;
use std::io::Read;
use std::iter::{repeat, zip};
use std::ops::Range;

use batchwire_core::adapter::{Byte, operations};

use super::index::Values;
use super::{FileError, Group, Index, IndexedField, Kept, conventions};
use crate::packet::{EncodedField, Packet, Stamp};
use crate::schema::FieldKind;
use crate::stream::{Clocks, Event, Notice, Reader, StreamError};
use crate::{Error, heap};

/// The packets of one schema, from one source or several.
#[derive(Debug)]
pub struct Selection<'a> {
    index: &'a Index,
    pub groups: Vec<&'a Group>,
    /// With some, its packets have only these rows.
    pub kept: Option<Kept>,
}

#[derive(Debug)]
pub enum Step<'a> {
    Packet(SelectedPacket<'a>),
    Notice(Notice),
}

/// A packet of a whole run. Its methods take the fields of its own selection.
#[derive(Debug)]
pub struct SelectedPacket<'a> {
    pub(super) packet: &'a Packet<'a>,
    pub(super) clocks: &'a Clocks,
    offset: u64,
    stored: Vec<EncodedField<'a>>,
    /// Whether its 0-d values came with an earlier one.
    pub(super) repeats: bool,
    kept: Option<&'a Kept>,
    /// The number of rows of each stored field before this packet.
    before: &'a [u64],
    buffer: &'a mut Vec<u8>,
}

/// How far a selection has been read.
#[derive(Clone, Default)]
struct Progress {
    /// For each stored field.
    rows: Vec<u64>,
    /// The packets' own rows, and their 0-d values, to place notices by.
    packet_rows: u64,
    values: u64,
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
            Ok(Self { index, groups, kept: None })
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

    /// Goes through the packets of `selections`, which are of one index and share none, with a new
    /// reader. Each step comes with the place of its selection. Notices of other sources, or from
    /// beyond the rows that are kept, are left out.
    pub fn read_all<E: From<StreamError> + From<FileError>>(
        selections: &[&Self],
        reader: Reader<impl Read>,
        mut each: impl FnMut(usize, Step<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(&&Self { index, .. }) = selections.first() else { return Ok(()) };
        let mut groups = BTreeMap::new();
        for (at, selection) in selections.iter().enumerate() {
            let entry = |&it: &&'a Group| ((it.source, it.hash), (at, it, None::<Stamp>));
            groups.extend(selection.groups.iter().map(entry));
        }
        let (mut progress, mut buffer) = (vec![Progress::default(); selections.len()], Vec::new());
        index.reread(reader, |event| match event {
            Event::Notice(notice) => (0..selections.len()).try_for_each(|at| {
                let (Self { groups, kept, .. }, seen) = (selections[at], &progress[at]);
                let is_own = notice.source.is_none_or(|id| groups.iter().any(|it| it.source == id));
                let is_near =
                    kept.as_ref().is_none_or(|it| it.surrounds(seen.packet_rows, seen.values));
                if is_own && is_near { each(at, Step::Notice(notice)) } else { Ok(()) }
            }),
            Event::Arrival(_) => Ok(()),
            Event::Packet { packet, offset } => {
                let (stamp, schema) = (packet.stamp(), packet.schema());
                let found = groups.get_mut(&(stamp.source, schema.hash()));
                let found = found.filter(|it| it.1.left_out.binary_search(&offset).is_err());
                let Some(&mut (at, group, ref mut last)) = found else { return Ok(()) };
                if schema.bytes() != group.schema {
                    return Err(FileError::Changed.into());
                }
                let repeats = conventions::repeats(&packet, last.replace(stamp));
                let (kept, seen) = (selections[at].kept.as_ref(), &mut progress[at]);
                let stored = Vec::from_iter(packet.fields());
                seen.rows.resize(stored.len(), 0);
                let selected = SelectedPacket {
                    packet: &packet,
                    clocks: &index.clocks,
                    offset,
                    stored,
                    repeats,
                    kept,
                    before: &seen.rows,
                    buffer: &mut buffer,
                };
                each(at, Step::Packet(selected))?;
                if kept.is_some() {
                    seen.pass(&packet, repeats);
                }
                Ok(())
            }
        })
    }
}

impl Progress {
    fn pass(&mut self, packet: &Packet<'_>, repeats: bool) {
        for (rows, field) in zip(&mut self.rows, packet.fields()) {
            if !repeats || field.field().kind() == FieldKind::Rows {
                *rows = rows.saturating_add(field.rows() as u64);
            }
        }
        self.packet_rows = self.packet_rows.saturating_add(packet.rows() as u64);
        self.values += u64::from(!repeats);
    }
}

impl<'a> SelectedPacket<'a> {
    /// The kept rows of `field` that start here. A 0-d value that only repeats has none.
    pub fn rows(&self, field: &IndexedField) -> usize {
        let all = field.rows_in(&self.stored, self.repeats);
        self.kept_parts(field, 1, self.before[field.position].into())(all).map(|it| it.len()).sum()
    }

    /// A function from the length of each next piece of `field` to the parts of it that are kept.
    /// A row is `row_len` long, and the first piece is at `start`.
    fn kept_parts(
        &self,
        field: &IndexedField,
        row_len: usize,
        mut start: u128,
    ) -> impl FnMut(usize) -> Box<dyn Iterator<Item = Range<usize>> + 'a> + use<'a> {
        let (kept, row_len) = (self.kept.map(|kept| kept.of(field)), row_len.max(1) as u128);
        move |len| {
            let Some(kept) = kept else { return Box::new(Some(0..len).into_iter()) };
            let (first, end) = (start, start + len as u128);
            start = end;
            let place = move |row| ((u128::from(row) * row_len).clamp(first, end) - first) as usize;
            let rows = (first / row_len) as u64..end.div_ceil(row_len) as u64;
            Box::new(kept.within(rows).map(move |rows| place(rows.start)..place(rows.end)))
        }
    }

    /// Decodes what it adds to `field` a block at a time, however large it is, and passes over the
    /// blocks that have no kept row. A piece has whole elements, but may start and end within a row.
    pub fn blocks<E: From<FileError>>(
        &mut self,
        field: &IndexedField,
        mut each: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let rows = field.rows_in(&self.stored, self.repeats);
        let before = u128::from(self.before[field.position]);
        if let Some(mut values) = self.made_values(field) {
            let (mut block, mut parts) = ([[0; 8]; 256], self.kept_parts(field, 1, before));
            return (0..rows).step_by(block.len()).try_for_each(|first| {
                let block = &mut block[..(rows - first).min(256)];
                block.iter_mut().zip(&mut values).for_each(|(place, value)| *place = value);
                parts(block.len()).try_for_each(|part| each(block[part].as_flattened()))
            });
        }
        let (elements, column) = (field.elements(&self.stored), &field.column);
        let start = match field.is_flattened {
            true => u128::from(self.before[field.position + 1]) * column.dtype.size() as u128,
            false => before * column.row_bytes() as u128,
        };
        let mut parts = self.kept_parts(field, column.row_bytes(), start);
        for op in operations(&elements).filter(|_| field.has_rows || rows > 0) {
            let mut parts = parts(op.place.len).peekable();
            if parts.peek().is_none() {
                continue;
            }
            self.buffer.resize(self.buffer.len().max(op.place.len), 0);
            (op.decode(&(), u8::write_only(&mut self.buffer[..op.place.len])))
                .map_err(|kind| self.blame(Error::from(kind).in_field(elements.field().path())))?;
            parts.try_for_each(|part| each(&self.buffer[part]))?;
        }
        Ok(())
    }

    /// Sets `output` to this packet's part of `field`: its rows, or one value that applies to every
    /// row.
    pub fn decode(&mut self, field: &IndexedField, output: &mut Vec<u8>) -> Result<(), FileError> {
        let (elements, row_bytes) = (field.elements(&self.stored), field.column.row_bytes());
        match field.values {
            Values::Stamp(part) => {
                *output = part(&self.packet.stamp()).to_le_bytes().into();
                Ok(())
            }
            Values::Stored if self.kept.is_none() || !field.has_rows => {
                heap::resize(output, elements.decoded_len()).map_err(|error| self.blame(error))?;
                output.shrink_to_fit();
                elements.decode_into(output).map_err(|error| self.blame(error))
            }
            _ => {
                *output = Vec::new();
                let len = self.rows(field).saturating_mul(row_bytes);
                heap::reserve(output, len).map_err(|error| self.blame(error))?;
                self.blocks(field, |bytes| {
                    output.extend_from_slice(bytes);
                    Ok(())
                })
            }
        }
    }

    /// Whether `field` is added, and is not known for these rows. A value is known for all of a
    /// packet's rows, or for none.
    pub fn lacks(&self, field: &IndexedField) -> bool {
        let Values::Added(added) = field.values else { return false };
        self.made_values(field).and_then(|mut it| it.next()) == Some(added.unknown().to_le_bytes())
    }

    /// An endless iterator over the bytes of each value of a computed field.
    fn made_values(&self, field: &IndexedField) -> Option<Box<dyn Iterator<Item = [u8; 8]> + '_>> {
        Some(match field.values {
            Values::Stored => return None,
            Values::Stamp(part) => Box::new(repeat(part(&self.packet.stamp()).to_le_bytes())),
            // A field with its own row count does not line up with the numbered rows.
            Values::Added(added)
                if field.rows_in(&self.stored, self.repeats) != self.packet.rows() =>
            {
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
