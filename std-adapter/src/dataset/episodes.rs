//! Splits a dataset into episodes, which are also the runs of rows that windows must stay within.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::blocks::Fetcher;
use super::error::{DatasetError, Result};
use super::items::{Items, Run, extend};
use super::plan::Selection;
use super::table::{Boot, Stretch, Table};
use super::view::Piece;
use super::{Dataset, WindowOptions, held};
use crate::adapter::{Tag, tags_of};
use crate::number;
use crate::replay::SavedSettings;
use crate::{Batch, BatchView, ErrorKind, Storage, heap};

/// A dataset's episodes, each of which is read as a batch.
#[derive(Clone)]
pub struct Episodes {
    /// A view with one item for every position.
    data: Dataset,
    episodes: Arc<[Stretch]>,
}

impl Dataset {
    /// Splits the dataset into episodes: the longest runs of rows that a [window](Self::windows)
    /// may cover.
    ///
    /// A packet whose fields differ in length ends an episode, and each field keeps its own length
    /// in that episode. The stride in `options` is ignored.
    pub fn episodes(&self, options: &WindowOptions) -> Result<Episodes> {
        let (episodes, order) = find(self, options)?;
        let positions = 0..order.as_ref().map_or(self.table.len(), |order| order.len() as u64);
        let data = self.with_items(Items::new(Some(positions), (1, 1), order));
        Ok(Episodes { data, episodes: episodes.into() })
    }

    /// The number of rows that are left out of all windows and episodes, because a hole may lie
    /// anywhere among them.
    ///
    /// These are the rows after a drop that a 0.1.0 collector reported (see
    /// [`with_queue_rows`](WindowOptions::with_queue_rows)), and the rows of a saved replay buffer
    /// whose first packet is lost. It is 0 for a dataset of windows.
    pub fn rows_in_doubt(&self, options: &WindowOptions) -> u64 {
        if self.is_windows {
            return 0;
        }
        let own = |Stretch { rows, .. }| {
            self.items.count_before(rows.end) - self.items.count_before(rows.start)
        };
        self.len() - self.table.unbroken(options.queue_rows).into_iter().map(own).sum::<u64>()
    }
}

impl Episodes {
    /// The number of episodes.
    pub fn len(&self) -> usize {
        self.episodes.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.episodes.is_empty()
    }

    /// The number of rows in each episode. If its fields differ in length, this is the shortest
    /// field's.
    pub fn lengths(&self) -> impl Iterator<Item = u64> {
        self.episodes.iter().map(|episode| episode.rows.end - episode.rows.start)
    }

    /// Reads episode `number` into `batch`.
    pub fn get(&self, number: usize, batch: &mut Batch<impl Storage>) -> Result<()> {
        let missing = DatasetError::NoSuchRow { id: number as u64, len: self.len() as u64 };
        let Stretch { rows, tail } = self.episodes.get(number).ok_or(missing)?;
        let (table, schema) = (&self.data.table, self.data.schema());
        let steps = usize::try_from(rows.end - rows.start).map_err(|_| ErrorKind::Overflow)?;
        let extras = tail.map_or(&[][..], |tail| &table.extras[&tail]);
        let lengths = (0..).map(|field| steps + extras.get(field).unwrap_or(&0));
        let mut fields = vec![Vec::new(); schema.field_count()];
        for ((bytes, field), rows) in fields.iter_mut().zip(schema.fields()).zip(lengths.clone()) {
            heap::resize(bytes, field.row_bytes().checked_mul(rows).ok_or(ErrorKind::Overflow)?)?;
        }
        let (mut selection, run) =
            (Selection::default(), Run { first: rows.start, count: steps as u64 });
        let piece = (steps > 0).then_some(Piece { run, row: 0, slot: 0 });
        self.data.select(piece.as_slice(), &mut selection)?;
        tail.map(|tail| table.select_extras(tail, steps, &mut selection)).transpose()?;
        selection.execute(schema, &mut fields, table.options.threads)?;
        Ok(batch.unpack(BatchView::new(schema, &held::arrays(schema, lengths, &fields)?)?)?)
    }
}

impl fmt::Debug for Episodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Episodes").field("len", &self.len()).finish_non_exhaustive()
    }
}

/// Maps positions to rows. `None` is the identity.
type Order = Option<Arc<Vec<u64>>>;

/// The episodes of `data`, as positions.
pub(super) fn find(data: &Dataset, options: &WindowOptions) -> Result<(Vec<Stretch>, Order)> {
    if data.is_windows {
        let why = "windows and episodes are made of a dataset's rows, and not of its windows";
        return Err(ErrorKind::InvalidArgument(why).into());
    }
    let table = &*data.table;
    let mut stretches = Vec::new();
    for Stretch { rows, tail } in table.unbroken(options.queue_rows) {
        let ids = data.items.count_before(rows.start)..data.items.count_before(rows.end);
        let parts = data.items.runs(ids).map(|run| data.items.positions(run));
        let empty = (rows.is_empty() && data.len() == table.len()).then(|| rows.clone());
        stretches.extend(
            parts
                .chain(empty)
                .map(|part| Stretch { tail: tail.filter(|_| part.end == rows.end), rows: part }),
        );
    }
    let ends = marked_ends(table, &stretches, options)?;
    let mut splitter = Splitter { episodes: Vec::new(), order: None, ends: &ends };
    let mut tags = (usize::MAX, Vec::new());
    for stretch in stretches {
        let number = table.boot_of(stretch.rows.start);
        let saved = table.boots.get(number).filter(|boot| boot.settings.is_some());
        let Some(boot) = saved.filter(|_| !stretch.rows.is_empty()) else {
            splitter.add_plain(stretch)?;
            continue;
        };
        if tags.0 != number {
            tags = (number, tags_of_boot(table, boot)?);
        }
        let first = (stretch.rows.start - boot.rows.start) as usize;
        splitter.add_streams(stretch.rows.zip(&tags.1[first..]))?;
    }
    Ok((splitter.episodes, splitter.order.map(Arc::new)))
}

/// The rows of `stretches` that the fields of `options` mark as ends, in order.
fn marked_ends(table: &Table, stretches: &[Stretch], options: &WindowOptions) -> Result<Vec<u64>> {
    let (mut ends, mut ranges) = (Vec::new(), Vec::new());
    if options.ends.is_empty() || stretches.is_empty() {
        return Ok(ends);
    }
    for Stretch { rows, tail } in stretches.iter().filter(|it| !it.rows.is_empty()) {
        // Skip a tail's last row. It may be a final observation with no end flag, and it ends the
        // episode in any case.
        extend(&mut ranges, rows.start..rows.end - u64::from(tail.is_some()));
    }
    let columns = table.choose(&options.ends, "ends")?.check_numbers("ends")?;
    let mut note = |rows: Range<u64>, fields: &[Vec<u8>]| {
        for (column, bytes) in columns.all.iter().zip(fields) {
            let read = number::reader(column.dtype);
            let is_set =
                |value: &[u8]| value.iter().any(|&byte| byte != 0) && read(value).to_f64() != 0.0;
            for (row, _) in
                rows.clone().zip(bytes.chunks(column.row_bytes)).filter(|it| is_set(it.1))
            {
                heap::reserve(&mut ends, 1)?;
                ends.push(row);
            }
        }
        Ok(())
    };
    ranges.into_iter().try_for_each(|rows| table.pass(&columns, rows, &mut note))?;
    ends.sort_unstable();
    ends.dedup();
    Ok(ends)
}

/// The stream and the episode boundary flags of each row of a saved replay buffer.
fn tags_of_boot(table: &Table, boot: &Boot) -> Result<Vec<Tag>> {
    let (file, mut tags) = (&table.files[boot.file], Vec::new());
    if let Some(store) = &file.loaded {
        return Ok(tags_of(store, &Vec::from_iter(store.ids()))?);
    }
    let (mut fetcher, blame) =
        (Fetcher::new(table), |error| DatasetError::saved(&file.path, error));
    let Some(first) = &boot.settings else { return Ok(tags) };
    let settings = SavedSettings::read(&fetcher.packet(first)?).map_err(blame)?;
    for indexed in &table.packets[boot.packets.clone()] {
        let packet = fetcher.packet(indexed)?;
        let (tag, _) = settings.read_tags(&packet, tags.len() as u64).map_err(blame)?;
        heap::reserve(&mut tags, packet.rows())?;
        tags.extend((0..packet.rows()).map(tag));
    }
    Ok(tags)
}

/// Splits stretches into episodes.
struct Splitter<'a> {
    episodes: Vec<Stretch>,
    /// `None` until interleaved streams are found.
    order: Option<Vec<u64>>,
    ends: &'a [u64],
}

impl Splitter<'_> {
    fn add_plain(&mut self, Stretch { mut rows, tail }: Stretch) -> Result<()> {
        let ends = &self.ends[self.ends.partition_point(|&end| end < rows.start)..];
        for &end in ends.iter().take_while(|&&end| end + 1 < rows.end) {
            self.push(std::mem::replace(&mut rows.start, end + 1)..end + 1, None)?;
        }
        self.push(rows, tail)
    }

    fn push(&mut self, mut rows: Range<u64>, tail: Option<usize>) -> Result<()> {
        if let Some(order) = &mut self.order {
            let start = order.len() as u64;
            heap::reserve(order, (rows.end - rows.start) as usize)?;
            order.extend(rows);
            rows = start..order.len() as u64;
        }
        heap::reserve(&mut self.episodes, 1)?;
        self.episodes.push(Stretch { rows, tail });
        Ok(())
    }

    /// Adds consecutive rows of a saved buffer, stream by stream.
    fn add_streams<'t>(&mut self, rows: impl Iterator<Item = (u64, &'t Tag)>) -> Result<()> {
        let mut streams = BTreeMap::<u64, Vec<_>>::new();
        for (row, tag) in rows {
            let own = streams.entry(tag.stream).or_default();
            heap::reserve(own, 1)?;
            own.push((row, tag));
        }
        if streams.len() > 1 && self.order.is_none() {
            let (mut order, end) =
                (Vec::new(), self.episodes.last().map_or(0, |last| last.rows.end));
            heap::reserve(&mut order, end as usize)?;
            order.extend(0..end);
            self.order = Some(order);
        }
        let ends = self.ends;
        let goes_on = |&(row, tag): &(u64, &Tag), &(_, next): &(u64, &Tag)| {
            !tag.ends && next.starts != Some(true) && ends.binary_search(&row).is_err()
        };
        for episode in streams.values().flat_map(|own| own.chunk_by(goes_on)) {
            let mut start = episode[0].0;
            if let Some(order) = &mut self.order {
                start = order.len() as u64;
                heap::reserve(order, episode.len())?;
                order.extend(episode.iter().map(|(row, _)| row));
            }
            heap::reserve(&mut self.episodes, 1)?;
            self.episodes.push(Stretch { rows: start..start + episode.len() as u64, tail: None });
        }
        Ok(())
    }
}
