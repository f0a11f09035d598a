//! Saving and loading: rows in ordinary packets, and hints of how they were kept in memory.
//!
//! `docs/stored.md` specifies the file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::Path;

use batchwire_core::adapter::{Form, Links, Log as _, Take, blank};

use super::budget::metadata_bytes;
use super::columns::{Columns, Given, schema_of};
use super::error::{ReplayError, Result};
use super::hints::{Expected, Loading};
use super::output::sealed::Fields;
use super::pages::vec_for;
use super::settings::{STREAM_BYTES, SavedStreams, Settings, bad};
use super::store::{Placing, Store};
use super::{LoadOptions, ReplayBuffer, ReplayOptions, SaveOptions};
use crate::owned_schema::OwnedSchema;
use crate::packet::PacketKind;
use crate::schema::Schema;
use crate::stream::{NewFile, Reader, Writer};
use crate::{Batch, BatchView};

/// A compact file's packets are this long even under a small budget, so that their framing is not
/// most of it.
const COMPACT_PACKET_BYTES: usize = 8 << 10;

impl ReplayBuffer {
    /// Saves the rows, their ids, streams and priorities, the settings and the random state as a
    /// `.bwire` file. Any old file is replaced atomically. Calls that change the buffer wait.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut file = NewFile::create(path)?;
        self.save_to(&mut file, SaveOptions::new())?;
        Ok(file.commit()?)
    }

    /// Writes the same to `output`, and flushes it.
    pub fn save_to(&self, mut output: impl Write, options: SaveOptions) -> Result<()> {
        // The rest is compiled once, whatever the output.
        self.write_file(Writer::whole(&mut output as &mut dyn Write)?, &options)
    }

    fn write_file(&self, writer: Writer<&mut dyn Write>, options: &SaveOptions) -> Result<()> {
        let state = self.read();
        let held = state.held();
        let mut settings = Settings {
            replay_buffer: 1,
            max_bytes: self.max_bytes as u64,
            max_rows: self.options.max_rows.map(|rows| rows as u64),
            alpha: self.options.alpha,
            first_id: held.start,
            rows: held.end - held.start,
            top_priority: state.top_priority.into(),
            random_state: self.random.state(),
            casts: self.casts,
            starts: None,
            streams: None,
            compact: false,
            hints: None,
        };
        let writer = match state.store.as_deref().zip(self.schema()) {
            Some((store, schema)) => {
                // The log has elements in this machine's order.
                let compact = options.compact && cfg!(target_endian = "little");
                let log = store.describe(schema, compact, &mut settings)?;
                store.write(schema, &settings, log, writer)?
            }
            None => {
                let mut writer = writer;
                writer.write_with_metadata(&BatchView::EMPTY, &text(&settings)?)?;
                writer
            }
        };
        drop(state);
        Ok(writer.finish().map(drop)?)
    }

    /// Loads a saved buffer, which then samples the same rows that the saved one would have.
    ///
    /// A buffer's own save fits the budget that it had, or any larger. If the rows do not all fit,
    /// as in a smaller one, that is an error, unless `options` let the oldest be evicted.
    pub fn load(path: impl AsRef<Path>, options: LoadOptions) -> Result<Self> {
        Self::load_from(open_saved(path.as_ref())?, options)
    }

    /// Loads one from `input`, which is read to its end.
    pub fn load_from(mut input: impl Read, options: LoadOptions) -> Result<Self> {
        Self::read_file(Reader::new(&mut input as &mut dyn Read), &options)
    }

    fn read_file(mut reader: Reader<&mut dyn Read>, options: &LoadOptions) -> Result<Self> {
        let first = reader.next_packet()?.ok_or_else(|| bad("the file is empty"))?;
        let (settings, boot) = (Settings::read(&first)?, first.stamp().boot);
        let (buffer, mut hash) = (empty_buffer(&settings, options)?, first.schema().hash());

        let (mut batch, mut rows, mut loading, mut hollow) = (Batch::new(), 0, None, None);
        if settings.rows > 0 || first.schema().field_count() > 0 {
            batch.unpack(&first)?;
            let schema = schema_of(batch.view(), Given::Rows)?;
            loading = Some(store_for(&settings, schema.get(), buffer.max_bytes)?);
            hollow = settings.hollow(schema.get())?;
            buffer.fix(schema);
        }
        let hollow = hollow.as_ref().map(OwnedSchema::get);
        hash = hollow.map_or(hash, |schema| schema.hash());
        let is_whole = settings.hints.as_ref().is_some_and(|hints| hints.whole_log);
        while let Some(packet) = reader.next_packet()? {
            if (packet.stamp().kind, packet.stamp().boot) != (PacketKind::File, boot) {
                return Err(bad("another stream is joined to it"));
            }
            if packet.schema().hash() != hash {
                return Err(bad("its rows do not have the schema of its first packet"));
            }
            let (tags, hints) = settings.read_tags(&packet, rows)?;
            rows += packet.rows() as u64;
            let Some((loading, schema)) = loading.as_mut().zip(buffer.schema()) else { continue };
            let Loading { store, room, log_bytes } = loading;
            batch.unpack(&packet)?;
            let columns =
                Columns::check(hollow.unwrap_or(schema), batch.view(), Given::Rows, false)?;
            if rows == 0 {
                *log_bytes = log_bytes.and_then(|room| room.checked_sub(hints.len() as u64));
                log_bytes.map(|left| store.inherit(hints, left)).transpose()?;
                continue;
            }
            let mut placing = match *log_bytes {
                Some(_) if is_whole => Placing::Found(hints.as_chunks().0),
                None if settings.compact => return Err(bad("its log is longer than it says")),
                known => Placing::Appended(known.and(Some(hints))),
            };
            store.check_tags(schema, columns.rows, &tags)?;
            store.extend((schema, &columns), tags, buffer.room(*room), &mut placing)?;
            if let Placing::Appended(None) = placing {
                *log_bytes = None;
            }
            if store.held.start > settings.first_id {
                *room = store.budget.when_adding;
            }
        }
        if rows != settings.rows {
            return Err(bad(format!("it has {rows} rows, and says that it has {}", settings.rows)));
        }
        if let Some((Loading { mut store, .. }, schema)) = loading.zip(buffer.schema()) {
            if store.budget.max_bytes != buffer.max_bytes {
                let (cuts, first_id) = (store.rows.layout.cuts(), store.held.start);
                let smaller = Store::with_cuts(schema, cuts, buffer.max_bytes, first_id)?;
                smaller.check_tags(schema, store.len() as usize, |row| {
                    store.tag(first_id + row as u64)
                })?;
                store.move_to(schema, smaller, buffer.room(buffer.max_bytes), usize::MAX)?;
            }
            buffer.write().store = Some(Box::new(store));
        }
        let (fitted, max_bytes) = (buffer.len() as u64, buffer.max_bytes);
        if fitted < rows && !options.evict {
            return Err(ReplayError::DoesNotFit { saved: rows, fitted, max_bytes });
        }
        Ok(buffer)
    }
}

impl Store {
    /// Puts its streams and its outline in `settings`. Returns the part of the log to be saved.
    fn describe(
        &self,
        schema: Schema<'_>,
        compact: bool,
        settings: &mut Settings,
    ) -> Result<Range<u64>> {
        let (outline, log) = self.outline(schema, compact)?;
        let count = self.streams.count() as u64;
        settings.streams =
            self.streams.first_marked(&self.held).map(|first_id| SavedStreams { first_id, count });
        if settings.streams.is_none() && !self.held.is_empty() {
            let id = self.held.start;
            settings.starts = self.tag(id).starts.filter(|&starts| starts != (id == 0));
        }
        (settings.compact, settings.hints) = (compact && outline.whole_log, Some(outline));
        settings.replay_buffer += u64::from(settings.compact || settings.streams.is_some());
        Ok(log)
    }

    fn write<W: Write>(
        &self,
        schema: Schema<'_>,
        settings: &Settings,
        log: Range<u64>,
        mut writer: Writer<W>,
    ) -> Result<Writer<W>> {
        let (mut batch, layout) = (Batch::new(), &self.rows.layout);
        blank(batch.as_mut(), schema, 0)?;
        writer.write_with_metadata(&batch, &text(settings)?)?;

        let hollow = settings.hollow(schema)?;
        let schema = hollow.as_ref().map_or(schema, OwnedSchema::get);
        let is_whole = settings.hints.as_ref().is_some_and(|hints| hints.whole_log);
        let mut packet_bytes = self.budget.packet_bytes;
        if is_whole {
            writer = writer.with_schema_interval(0);
            packet_bytes = packet_bytes.max(COMPACT_PACKET_BYTES);
        }
        blank(batch.as_mut(), schema, 0)?;
        let step = if is_whole { packet_bytes } else { self.budget.page_bytes };
        for start in log.clone().step_by(step) {
            let len = (log.end - start).min(step as u64) as usize;
            let mut bytes = vec_for(len)?;
            self.rows
                .planes
                .log
                .pieces(start, len)
                .for_each(|piece| bytes.extend_from_slice(piece));
            writer.write_with_metadata(&batch, &bytes)?;
        }

        let fields = layout.plain_bytes + if settings.compact { 0 } else { layout.plane_bytes };
        let tags = metadata_bytes(layout) + settings.streams.map_or(0, |_| STREAM_BYTES);
        let take = |field: usize| match layout.fields[field].1 {
            Form::Planes { .. } | Form::Channels { .. } if settings.compact => Take::Empty,
            _ => Take::First,
        };
        let mut ids = self.held.start..self.held.start;
        while ids.end < self.held.end {
            let (mut bytes, mut blocks) = (0, 0);
            ids.start = ids.end;
            while ids.end < self.held.end {
                let more = if is_whole { 0 } else { self.block_bytes(ids.end) };
                bytes += fields + tags + more;
                if bytes > packet_bytes && !ids.is_empty() {
                    break;
                }
                (ids.end, blocks) = (ids.end + 1, blocks + more);
            }
            let rows = (ids.end - ids.start) as usize;
            let mut metadata = vec_for(rows * tags + blocks)?;
            settings.write_tags(ids.clone().map(|id| self.tag(id)), &mut metadata);
            for id in ids.clone() {
                match is_whole {
                    true => metadata.extend(Links::to_hint(self.rows.links(id), log.start)),
                    false => self.write_hints(id, &mut metadata),
                }
            }
            let plan = || self.rows.plan(schema, ids.clone().map(|id| [id; 2]), take, &[]);
            batch.fill((schema, rows), &self.scratch, plan)?;
            writer.write_with_metadata(&batch, &metadata)?;
        }
        Ok(writer)
    }
}

/// Opens a file to load from. An error names it.
pub fn open_saved(path: &Path) -> io::Result<File> {
    let about =
        |error: io::Error| io::Error::new(error.kind(), format!("cannot open {path:?}: {error}"));
    File::open(path).map_err(about)
}

fn text(settings: &Settings) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(settings)?)
}

/// The store that the rows go in. A compact file's may have the budget that was saved, and not
/// `max_bytes`, since its rows cannot be read until its whole log is in memory.
fn store_for(settings: &Settings, schema: Schema<'_>, max_bytes: usize) -> Result<Loading> {
    let ids = settings.first_id..settings.first_id + settings.rows;
    let streams = settings.streams.map(|streams| (streams.first_id, size(streams.count)));
    let (rows, saved_bytes) = (Expected { ids, streams }, size(settings.max_bytes));
    if let Some(outline) = settings.hints.as_ref().filter(|_| settings.rows > 0) {
        if let Some(loading) = outline.store(schema, &rows, max_bytes, saved_bytes)? {
            return Ok(loading);
        } else if settings.compact {
            let loading = outline.store(schema, &rows, saved_bytes, saved_bytes)?;
            return loading.ok_or_else(|| bad("its log fits neither its own max_bytes nor memory"));
        }
    }
    Store::new(schema, max_bytes, settings.first_id).map(Loading::without_hints)
}

fn empty_buffer(settings: &Settings, options: &LoadOptions) -> Result<ReplayBuffer> {
    let (max_rows, seed) = (settings.max_rows.map(size), Some(settings.random_state));
    let max_bytes = options.max_bytes.unwrap_or(size(settings.max_bytes));
    let mut buffer =
        ReplayBuffer::new(max_bytes, ReplayOptions { max_rows, seed, alpha: settings.alpha })?;
    buffer.casts = settings.casts;
    let mut state = buffer.write();
    (state.first_id, state.top_priority) = (settings.first_id, settings.top_priority as f32);
    drop(state);
    Ok(buffer)
}

/// A limit that does not fit a `usize` is treated as no limit.
fn size(bound: u64) -> usize {
    usize::try_from(bound).unwrap_or(usize::MAX)
}
