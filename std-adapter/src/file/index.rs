//! A first pass over a file. It checks every packet and counts, and decodes nothing.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::mem::take;

use super::conventions::{self, Runs};
use super::{Column, FileError};
use crate::DType;
use crate::packet::{EncodedField, Packet, Stamp};
use crate::replay::SavedSettings;
use crate::schema::{FieldKind, Schema};
use crate::stream::added::Added;
use crate::stream::{Clocks, Event, Mode, Notice, Reader, Report, StreamError};

#[derive(Debug)]
pub struct Index {
    /// In order of first appearance.
    pub groups: Vec<Group>,
    pub report: Report,
    pub sources: Vec<(u32, Report)>,
    pub clocks: Clocks,
    /// A warning of good packets that have only part of a row, if there are any.
    pub left_out: Option<String>,
}

/// The packets of one source that have one schema. Their rows count only once their run is whole.
#[derive(Debug, Default)]
pub struct Group {
    pub source: u32,
    pub source_name: Option<String>,
    pub hash: u32,
    pub packets: u64,
    pub rows: u64,
    /// The largest decoded size of any one packet.
    pub largest: u64,
    pub fields: Vec<IndexedField>,
    /// Whether one of its packets starts a compact save of a replay buffer.
    pub starts_compact_save: bool,
    pub(super) schema: Vec<u8>,
    /// The offsets, in order, of the packets that are in no whole run. The open run's come last.
    pub(super) left_out: Vec<u64>,
    runs: Runs,
    packets_in_run: usize,
    rows_in_run: u64,
}

/// A field as it was before any flattening, with its totals.
#[derive(Clone, Debug)]
pub struct IndexedField {
    pub column: Column,
    pub has_rows: bool,
    pub is_flattened: bool,
    pub rows: u64,
    pub decoded: u64,
    pub encoded: u64,
    pub filters: BTreeSet<String>,
    pub levels: BTreeSet<String>,
    /// The position of the stored field that holds its row count.
    pub(super) position: usize,
    /// Whether it is a 0-d field with several values, which are stacked.
    pub(super) is_stacked: bool,
    pub(super) values: Values,
    rows_in_run: u64,
}

/// Where a field's values come from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Values {
    Stored,
    Stamp(fn(&Stamp) -> u64),
    Added(Added),
}

impl Index {
    /// Reads to the end in `mode`. There may be any number of notices, so they are not kept.
    pub fn read<E: From<StreamError> + From<FileError>>(
        reader: Reader<impl Read>,
        mode: Mode,
        mut on_notice: impl FnMut(Notice) -> Result<(), E>,
    ) -> Result<Self, E> {
        let (mut reader, mut groups, mut places) = (reader.with_mode(mode), vec![], HashMap::new());
        let mut clocks = Clocks::new();
        while let Some(event) = reader.next_event()? {
            match event {
                Event::Notice(notice) => on_notice(notice)?,
                Event::Arrival(arrival) => clocks.add(arrival).map_err(StreamError::Data)?,
                Event::Packet { packet, offset } => {
                    let (source, schema) = (packet.stamp().source, packet.schema());
                    let place = *places.entry((source, schema.hash())).or_insert_with(|| {
                        groups.push(Group::new(source, schema));
                        groups.len() - 1
                    });
                    groups[place].count(&packet, offset)?;
                }
            }
        }
        // A reorder window returns packets in a different order from the file's.
        groups.iter_mut().for_each(|group: &mut Group| group.left_out.sort_unstable());
        let offsets = groups.iter().flat_map(|group| &group.left_out);
        let left_out = conventions::left_out(offsets.clone().count(), mode)
            .map_err(|error| StreamError::Data(error.at(*offsets.min().unwrap_or(&0))))?;
        let (report, sources) = (reader.report(), reader.sources().collect());
        Ok(Self { groups, report, sources, clocks, left_out })
    }

    /// Goes through the file again, with a new reader of the same mode and limits.
    pub fn reread<E: From<StreamError> + From<FileError>>(
        &self,
        mut reader: Reader<impl Read>,
        mut each: impl FnMut(Event<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(event) = reader.next_event()? {
            each(event)?;
        }
        if reader.report() == self.report { Ok(()) } else { Err(FileError::Changed.into()) }
    }
}

impl Group {
    fn new(source: u32, schema: Schema<'_>) -> Self {
        let mut group = Self { source, hash: schema.hash(), ..Self::default() };
        group.schema = schema.bytes().to_vec();
        group.source_name = schema.source_name().map(Into::into);
        group.runs.expect(schema);
        let mut flattened = conventions::flattened(schema).peekable();
        let mut stored = schema.fields().enumerate();
        while let Some((position, field)) = stored.next() {
            let restored = flattened.next_if(|(at, _)| *at == position);
            // The next stored field holds its elements, and is not listed separately.
            let is_flattened = restored.is_some() && stored.next().is_some();
            let column = restored.map_or_else(|| Column::of(&field), |(_, column)| column);
            let field = IndexedField::new(column, field.kind() == FieldKind::Rows, position);
            group.fields.push(IndexedField { is_flattened, ..field });
        }
        group
    }

    fn count(&mut self, packet: &Packet<'_>, offset: u64) -> Result<(), FileError> {
        if packet.schema().bytes() != self.schema {
            return Err(FileError::HashCollision(self.hash));
        }
        let run = self.runs.follow(packet);
        let add_rows = |total: &mut u64, in_run: &mut u64, rows: usize| {
            *in_run = if run.starts { 0 } else { *in_run }.saturating_add(rows as u64);
            *total = total.saturating_add(if run.ends { take(in_run) } else { 0 });
        };
        add_rows(&mut self.rows, &mut self.rows_in_run, packet.rows());
        self.packets += 1;
        self.starts_compact_save |= SavedSettings::starts_compact(packet);
        self.largest = self.largest.max(packet.decoded_len() as u64);
        self.packets_in_run = if run.starts { 1 } else { self.packets_in_run + 1 };
        self.left_out.push(offset);
        if run.ends {
            self.left_out.truncate(self.left_out.len() - self.packets_in_run);
        }

        let stored: Vec<_> = packet.fields().collect();
        for field in &mut self.fields {
            let (rows, elements) = (field.rows_in(&stored, run.repeats), field.elements(&stored));
            add_rows(&mut field.rows, &mut field.rows_in_run, rows);
            field.decoded += elements.decoded_len() as u64;
            field.encoded += elements.encoded_len() as u64;
            if elements.decoded_len() > 0 {
                field.filters.insert(elements.filter().to_string());
                field.levels.insert(elements.level().to_string());
            }
        }
        Ok(())
    }
}

impl IndexedField {
    fn new(column: Column, has_rows: bool, position: usize) -> Self {
        Self {
            column,
            has_rows,
            is_flattened: false,
            rows: 0,
            decoded: 0,
            encoded: 0,
            filters: BTreeSet::new(),
            levels: BTreeSet::new(),
            position,
            is_stacked: false,
            values: Values::Stored,
            rows_in_run: 0,
        }
    }

    /// A field that has, for each row of this one, `part` of the stamp of its packet.
    pub fn beside(&self, name: &str, part: fn(&Stamp) -> u64) -> Self {
        let column = Column::new(vec![name.into()], DType::U64, Vec::new());
        self.with_values(column, Values::Stamp(part))
    }

    /// A field that has `added` for each row of this one.
    pub fn adding(&self, added: Added) -> Self {
        let column = Column::new(vec![added.name().into()], DType::I64, Vec::new());
        self.with_values(Column { time: added.time(), ..column }, Values::Added(added))
    }

    fn with_values(&self, column: Column, values: Values) -> Self {
        Self { rows: self.rows, values, ..Self::new(column, self.has_rows, self.position) }
    }

    /// The shape of the whole field. 0-d values are stacked, unless there is only one.
    pub fn shape(&self) -> Vec<u64> {
        let rows = (self.has_rows || self.is_stacked || self.rows != 1).then_some(self.rows);
        rows.into_iter().chain(self.column.row_shape.iter().map(|&dim| dim as u64)).collect()
    }

    pub fn byte_len(&self) -> u64 {
        self.rows.saturating_mul(self.column.row_bytes() as u64)
    }

    /// The number of its rows that start in a packet with these fields. `repeats` means that the
    /// packet's 0-d values repeat earlier ones.
    pub(super) fn rows_in(&self, stored: &[EncodedField<'_>], repeats: bool) -> usize {
        if repeats && !self.has_rows { 0 } else { stored[self.position].rows() }
    }

    pub(super) fn elements<'a>(&self, stored: &[EncodedField<'a>]) -> EncodedField<'a> {
        stored[self.position + usize::from(self.is_flattened)]
    }
}
