//! `Dataset`, a view of a table's items, and random access to them.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::columns::{LIFTED, reshaped};
use super::error::{DatasetError, Result};
use super::items::{Items, Run};
use super::join::Joined;
use super::plan::Selection;
use super::select::Span;
use super::table::Table;
use super::{DatasetOptions, Identity, WindowOptions, episodes, held};
use crate::owned_schema::OwnedSchema;
use crate::replay::Output;
use crate::schema::{Leaf, Schema};
use crate::stream::Report;
use crate::{ErrorKind, Meaning, heap};

/// The rows of one source in a list of files, numbered from 0. In a dataset of
/// [`windows`](Self::windows), each row is several of the files' rows.
///
/// It reads and decodes only what it is asked for, and checks each packet's checksum first. Threads
/// share it by reference, and a clone shares its index. No file is open between calls.
#[derive(Clone)]
pub struct Dataset {
    pub(super) table: Arc<Table>,
    pub(super) items: Arc<Items>,
    pub(super) joins: Vec<Arc<Joined>>,
    pub(super) schema: Arc<OwnedSchema>,
    pub(super) is_windows: bool,
}

/// A run of items, and where it goes in the output. Some output fields are indexed by row, and
/// others by item.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub(super) run: Run,
    /// The output row of its first position. Overlapping windows share rows.
    pub(super) row: usize,
    /// The output slot of its first item.
    pub(super) slot: usize,
}

/// A field's size in bytes, per row or per item.
#[derive(Clone, Copy, Debug)]
pub(super) enum Width {
    PerRow(usize),
    PerItem(usize),
}

impl Width {
    /// The size of `rows` rows or of `items` items, whichever applies.
    #[inline]
    pub(super) fn bytes(self, rows: usize, items: usize) -> usize {
        match self {
            Self::PerRow(bytes) => bytes.saturating_mul(rows),
            Self::PerItem(bytes) => bytes.saturating_mul(items),
        }
    }
}

impl Dataset {
    /// Opens files and concatenates their rows. It reads only the packets' headers.
    ///
    /// The selected fields must match across all the files, but may be in any order.
    pub fn open(
        paths: impl IntoIterator<Item: AsRef<Path>>,
        options: &DatasetOptions,
    ) -> Result<Self> {
        let paths = Vec::from_iter(paths);
        let table = Table::open(&Vec::from_iter(paths.iter().map(AsRef::as_ref)), options)?;
        Ok(Self {
            items: Items::new(Some(0..table.len()), (1, 1), None).into(),
            schema: OwnedSchema::copy_of(table.columns.schema.get())?.into(),
            table: table.into(),
            joins: Vec::new(),
            is_windows: false,
        })
    }

    /// The number of rows.
    pub fn len(&self) -> u64 {
        self.items.len()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The fields of its rows.
    pub fn schema(&self) -> Schema<'_> {
        self.schema.get()
    }

    /// The meaning of each field, in the order of its [`schema`](Self::schema).
    ///
    /// Channel names describe one stored row, so in a window they apply to the last axes.
    pub fn meanings(&self) -> Vec<Meaning> {
        let of =
            |table: &Table| Vec::from_iter(table.columns.all.iter().map(|it| it.meaning.clone()));
        let mut meanings = of(&self.table);
        for join in &self.joins {
            meanings.resize(join.first_field, Meaning::default());
            meanings.extend(of(&join.other));
        }
        meanings.resize(self.schema().field_count(), Meaning::default());
        meanings
    }

    /// The name of its source in the first file, if it has one.
    pub fn source_name(&self) -> Option<&str> {
        self.table.first_variant()?.stored.get().source_name()
    }

    /// Counts of what was read and lost for its source, over all its files, as of when they were
    /// opened.
    pub fn report(&self) -> Report {
        self.table.report
    }

    /// Each file's absolute path and identity.
    #[doc(hidden)]
    pub fn identities(&self) -> impl Iterator<Item = (&Path, Identity)> {
        self.table.files.iter().map(|file| (&*file.path, file.identity))
    }

    /// Reads the rows with these `ids`, which may be in any order and may repeat.
    pub fn get(&self, ids: &[u64], out: &mut (impl Output + ?Sized)) -> Result<()> {
        if let Some(&id) = ids.iter().find(|&&id| id >= self.len()) {
            return Err(DatasetError::NoSuchRow { id, len: self.len() });
        }
        self.read(ids.iter().map(|&id| id..id + 1), ids.len(), out)
    }

    /// Reads consecutive rows.
    pub fn slice(&self, ids: Range<u64>, out: &mut (impl Output + ?Sized)) -> Result<()> {
        self.check(&ids)?;
        let count = usize::try_from(ids.end - ids.start).map_err(|_| ErrorKind::Overflow)?;
        self.read([ids].into_iter(), count, out)
    }

    /// A dataset of consecutive rows of this one, such as a training split. It reads nothing.
    pub fn subset(&self, ids: Range<u64>) -> Result<Self> {
        self.check(&ids)?;
        Ok(self.with_items(self.items.subset(ids)))
    }

    /// A dataset whose rows are each `length` consecutive rows of this one.
    ///
    /// No window spans a gap, a reboot, dropped rows, two files or an episode's end. In a saved
    /// replay buffer, each window follows one stream.
    pub fn windows(&self, length: usize, options: &WindowOptions) -> Result<Self> {
        if length == 0 || options.stride == 0 {
            let why = "a window's length and its stride must be at least 1";
            return Err(ErrorKind::InvalidArgument(why).into());
        }
        self.table.check_even()?;
        let (stretches, order) = episodes::find(self, options)?;
        let stretches = stretches.into_iter().map(|stretch| stretch.rows);
        // A stride longer than the table changes nothing, so clamp it to keep its multiples from
        // overflowing.
        let stride = (options.stride as u64).min(self.table.len().max(1));
        let schema = OwnedSchema::build(&LIFTED, |builder| {
            for (path, leaf) in self.schema().leaves() {
                let mut shape = vec![length];
                if let Leaf::Field(field) = leaf {
                    shape.extend(field.row_shape().iter());
                }
                builder.push(reshaped(&Vec::from_iter(path.segments()), leaf, &shape));
            }
            Ok(())
        })?;
        let items = Items::new(stretches, (length as u64, stride), order);
        Ok(Self { schema: schema.into(), is_windows: true, ..self.with_items(items) })
    }

    pub(super) fn with_items(&self, items: Items) -> Self {
        Self { items: items.into(), ..self.clone() }
    }

    fn check(&self, ids: &Range<u64>) -> Result<()> {
        match ids {
            _ if ids.start > ids.end => {
                Err(ErrorKind::InvalidArgument("a range must not end before it starts").into())
            }
            _ if ids.end > self.len() => {
                Err(DatasetError::NoSuchRow { id: ids.end - 1, len: self.len() })
            }
            _ => Ok(()),
        }
    }

    /// Fills `out` with the items in these ranges of `ids`, which total `count`.
    pub(super) fn read(
        &self,
        ids: impl Iterator<Item = Range<u64>>,
        count: usize,
        out: &mut (impl Output + ?Sized),
    ) -> Result<()> {
        self.table.check_even()?;
        let (length, mut pieces, mut slot) = (self.items.length as usize, Vec::new(), 0);
        let bytes = self.schema().fields().map(|field| field.row_bytes()).chain([length]).max();
        bytes.and_then(|bytes| bytes.checked_mul(count)).ok_or(ErrorKind::Overflow)?;
        for run in ids.flat_map(|ids| self.items.runs(ids)) {
            // In a batch, overlapping windows do not share rows.
            let step = if self.items.stride == self.items.length { run.count } else { 1 };
            heap::reserve(&mut pieces, (run.count / step) as usize)?;
            for before in (0..run.count).step_by(step as usize) {
                let run = Run { first: run.first + before * self.items.stride, count: step };
                pieces.push(Piece { run, row: slot * length, slot });
                slot += step as usize;
            }
        }
        let outline = (self.schema(), count);
        if let Some(store) = self.table.store().filter(|_| self.joins.is_empty() && count > 0) {
            return held::fill((store, &self.table.columns), &self.spans(&pieces)?, outline, out);
        }
        let mut selection = Selection::default();
        self.select(&pieces, &mut selection)?;
        selection.fill(outline, out)
    }

    /// Adds every field of `pieces`.
    pub(super) fn select(&self, pieces: &[Piece], selection: &mut Selection) -> Result<()> {
        let spans = self.spans(pieces)?;
        self.table.select(&spans, 0, selection)?;
        self.joins.iter().try_for_each(|join| join.select(self, (pieces, &spans), selection))
    }

    fn spans(&self, pieces: &[Piece]) -> Result<Vec<Span>> {
        let mut spans = Vec::new();
        for piece in pieces {
            self.items.spans(self.items.positions(piece.run), piece.row, &mut spans)?;
        }
        Ok(spans)
    }

    /// Whether all its rows are in an in-memory store, where random access is cheap.
    pub(super) fn is_in_store(&self) -> bool {
        self.table.store().is_some() && self.joins.is_empty()
    }

    /// The first block boundary of the widest field at or after `position`, which must not be 0.
    pub(super) fn block_end(&self, position: u64) -> u64 {
        let packet = self.table.packet_of(position - 1);
        match self.table.packets.get(packet).filter(|_| self.items.order.is_none()) {
            None => position,
            Some(indexed) => {
                let (own, block) =
                    (self.table.rows_of(packet), u64::from(indexed.block_rows).max(1));
                own.end.min(own.start + (position - own.start).next_multiple_of(block))
            }
        }
    }

    /// The width of each field.
    pub(super) fn widths(&self) -> Vec<Width> {
        let first_per_item = self.joins.iter().find_map(|join| join.first_field_per_window());
        let width = |(position, bytes): (usize, usize)| match first_per_item {
            Some(first) if position >= first => Width::PerItem(bytes),
            _ => Width::PerRow(bytes / self.items.length as usize),
        };
        self.schema().fields().map(|field| field.row_bytes()).enumerate().map(width).collect()
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Dataset").field("len", &self.len()).field("schema", &self.schema()))
            .field("files", &self.table.files.len())
            .finish_non_exhaustive()
    }
}
