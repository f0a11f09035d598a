//! A saved buffer: plain rows in ordinary packets, and hints of how they were kept in memory.
//!
//! `docs/replay.md` specifies it.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use batchwire_core::adapter::{Log as _, blank};
use serde::{Deserialize, Serialize};

use super::budget::metadata_bytes;
use super::columns::{Columns, Given, schema_of};
use super::error::{ReplayError, Result};
use super::hints::{Loading, Outline};
use super::output::sealed::Fields;
use super::pages::vec_for;
use super::store::Store;
use super::{LoadOptions, ReplayBuffer, ReplayOptions};
use crate::packet::{Packet, PacketKind};
use crate::schema::Schema;
use crate::stream::{Reader, Writer};
use crate::{Batch, BatchView};

const VERSION: u64 = 1;
/// Leaves room to count on, and to turn an id into a position in a log.
const LAST_ID: u64 = 1 << 56;

/// What every version's first packet says.
#[derive(Deserialize)]
struct Version {
    replay_buffer: u64,
}

/// The metadata of the first packet.
#[derive(Serialize, Deserialize)]
struct Settings {
    replay_buffer: u64,
    max_bytes: u64,
    max_rows: Option<u64>,
    alpha: f64,
    first_id: u64,
    rows: u64,
    top_mass: f64,
    random_state: u64,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    hints: Option<Outline>,
}

/// Read apart from the settings, since a file loads whatever it has here.
#[derive(Deserialize)]
struct Hinted {
    hints: Outline,
}

impl ReplayBuffer {
    /// Saves the rows, their ids and priorities, the settings and the random state as a `.bwire`
    /// file. Any old file stays whole until the new one is. Calls that change the buffer wait.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_until(path.as_ref(), &AtomicBool::new(false))
    }

    /// [`save`](Self::save), which fails and leaves any old file if `stop` is set meanwhile.
    #[doc(hidden)]
    pub fn save_until(&self, path: &Path, stop: &AtomicBool) -> Result<()> {
        let mut writer = Writer::create(path)?;
        let state = self.read();
        let held = state.held();
        let (hints, inherited) = state.store.as_ref().map(|store| store.outline()).unzip();
        let settings = Settings {
            replay_buffer: VERSION,
            max_bytes: self.max_bytes as u64,
            max_rows: self.options.max_rows.map(|rows| rows as u64),
            alpha: self.options.alpha,
            first_id: held.start,
            rows: held.end - held.start,
            top_mass: state.top_priority.into(),
            random_state: self.random.state(),
            hints,
        };
        let settings = serde_json::to_vec(&settings).map_err(std::io::Error::from)?;
        if let Some((store, schema)) = state.store.as_ref().zip(self.schema()) {
            let mut batch = Batch::new();
            blank(batch.as_mut(), schema, 0)?;
            writer.write_with_metadata(&batch, &settings)?;
            let Range { start, end } = inherited.unwrap_or_default();
            for piece in store.rows.planes.log.pieces(start, (end - start) as usize) {
                check(stop)?;
                writer.write_with_metadata(&batch, piece)?;
            }
            let mut start = held.start;
            while start < held.end {
                check(stop)?;
                let (ids, blocks) = store.packet(start);
                let rows = (ids.end - ids.start) as usize;
                start = ids.end;
                let mut metadata = vec_for(rows * metadata_bytes(&store.rows.layout) + blocks)?;
                metadata.extend(ids.clone().flat_map(|id| store.priorities.get(id).to_le_bytes()));
                ids.clone().for_each(|id| store.write_hints(id, &mut metadata));
                batch.fill((schema, rows), &store.scratch, || {
                    store.rows.plan(schema, ids, |_| true)
                })?;
                writer.write_with_metadata(&batch, &metadata)?;
            }
        } else {
            writer.write_with_metadata(&BatchView::EMPTY, &settings)?;
        }
        drop(state);
        check(stop)?;
        Ok(writer.commit()?)
    }

    /// Loads a saved buffer, which then draws the rows that the saved one would have.
    ///
    /// A buffer's own save fits the budget that it had, or any larger. If the rows do not all fit,
    /// as in a smaller one, that is an error, unless `options` let the oldest be evicted.
    pub fn load(path: impl AsRef<Path>, options: LoadOptions) -> Result<Self> {
        Self::load_until(path.as_ref(), options, &AtomicBool::new(false))
    }

    /// [`load`](Self::load), which fails if `stop` is set meanwhile.
    #[doc(hidden)]
    pub fn load_until(path: &Path, options: LoadOptions, stop: &AtomicBool) -> Result<Self> {
        let mut reader = Reader::open(path)?;
        let first = reader.next_packet()?.ok_or_else(|| bad("the file is empty"))?;
        let (settings, boot) = (Settings::read(&first)?, first.stamp().boot);
        let (buffer, schema) = (settings.empty_buffer(&options)?, first.schema().hash());

        let (mut batch, mut rows, mut loading) = (Batch::new(), 0, None);
        if settings.rows > 0 || first.schema().field_count() > 0 {
            batch.unpack(&first)?;
            let schema = schema_of(batch.view(), Given::Rows)?;
            loading = Some(settings.store(schema.get(), buffer.max_bytes)?);
            buffer.fix(schema);
        }
        while let Some(packet) = reader.next_packet()? {
            check(stop)?;
            if (packet.stamp().kind, packet.stamp().boot) != (PacketKind::File, boot) {
                return Err(bad("another stream is joined to it"));
            }
            if packet.schema().hash() != schema {
                return Err(bad("its rows do not have the schema of its first packet"));
            }
            let (priorities, hints) = settings.split_metadata(&packet)?;
            rows += packet.rows() as u64;
            let Some((loading, schema)) = loading.as_mut().zip(buffer.schema()) else { continue };
            let Loading { store, room, log_bytes } = loading;
            batch.unpack(&packet)?;
            let columns = Columns::check(schema, batch.view(), Given::Rows)?;
            if rows == 0 {
                *log_bytes = log_bytes.and_then(|room| room.checked_sub(hints.len() as u64));
                log_bytes.map(|_| store.inherit(hints)).transpose()?;
            } else {
                let scaled = |row: usize| f32::from_le_bytes(priorities[row]);
                let mut hints = log_bytes.and(Some(hints));
                store.extend(&columns, scaled, buffer.room(*room), &mut hints)?;
                *log_bytes = hints.and(*log_bytes);
                if store.held.start > settings.first_id {
                    *room = store.budget.when_adding;
                }
            }
        }
        buffer.write().store = loading.map(|loading| Box::new(loading.store));
        if rows != settings.rows {
            return Err(bad(format!("it has {rows} rows, and says that it has {}", settings.rows)));
        }
        let (fitted, max_bytes) = (buffer.len() as u64, buffer.max_bytes);
        if fitted < rows && !options.evict {
            return Err(ReplayError::DoesNotFit { saved: rows, fitted, max_bytes });
        }
        Ok(buffer)
    }
}

impl Settings {
    fn read(packet: &Packet<'_>) -> Result<Self> {
        let text = packet.metadata().unwrap_or_default();
        match serde_json::from_slice(text) {
            Ok(Version { replay_buffer: VERSION }) => {}
            Ok(Version { replay_buffer: version }) => {
                return Err(bad(format!("it has version {version}, which needs a later release")));
            }
            Err(_) => return Err(bad("the stream was not saved by one")),
        }
        let settings: Self = serde_json::from_slice(text)
            .map_err(|error| bad(format!("its settings are not valid: {error}")))?;
        let fault = if packet.stamp().kind != PacketKind::File || packet.rows() != 0 {
            "it does not start as a whole file does, with a packet of no rows"
        } else if settings.first_id.saturating_add(settings.rows) > LAST_ID {
            "its ids are over 2^56"
        } else if settings.max_rows.is_some_and(|most| settings.rows > most) {
            "it has more rows than its max_rows"
        } else if !(1.0..=f32::MAX.into()).contains(&settings.top_mass) {
            "its highest priority is out of range"
        } else {
            let hints = serde_json::from_slice(text).ok().map(|Hinted { hints }| hints);
            return Ok(Self { hints: hints.filter(Outline::is_understood), ..settings });
        };
        Err(bad(fault))
    }

    /// The priorities of a packet's rows, and its hints.
    fn split_metadata<'a>(&self, packet: &Packet<'a>) -> Result<(&'a [[u8; 4]], &'a [u8])> {
        let metadata = packet.metadata().unwrap_or_default();
        let is_valid =
            |scaled: &[u8; 4]| (0.0..=self.top_mass).contains(&f32::from_le_bytes(*scaled).into());
        match metadata.as_chunks().0.get(..packet.rows()) {
            Some(priorities) if priorities.iter().all(is_valid) => {
                Ok((priorities, &metadata[size_of_val(priorities)..]))
            }
            _ => Err(bad("a packet lacks a valid priority for each of its rows")),
        }
    }

    fn store(&self, schema: Schema<'_>, max_bytes: usize) -> Result<Loading> {
        let ids = self.first_id..self.first_id + self.rows;
        if let Some(outline) = self.hints.filter(|_| self.rows > 0)
            && let Some(loading) = outline.store(schema, ids, max_bytes, size(self.max_bytes))?
        {
            return Ok(loading);
        }
        Store::new(schema, max_bytes, self.first_id).map(Loading::without_hints)
    }

    fn empty_buffer(&self, options: &LoadOptions) -> Result<ReplayBuffer> {
        let (max_rows, seed) = (self.max_rows.map(size), Some(self.random_state));
        let max_bytes = options.max_bytes.unwrap_or(size(self.max_bytes));
        let buffer =
            ReplayBuffer::new(max_bytes, ReplayOptions { max_rows, seed, alpha: self.alpha })?;
        let mut state = buffer.write();
        (state.first_id, state.top_priority) = (self.first_id, self.top_mass as f32);
        drop(state);
        Ok(buffer)
    }
}

/// A bound that this machine cannot count to is no bound.
fn size(bound: u64) -> usize {
    usize::try_from(bound).unwrap_or(usize::MAX)
}

fn check(stop: &AtomicBool) -> std::io::Result<()> {
    if stop.load(Relaxed) { Err(std::io::ErrorKind::Interrupted.into()) } else { Ok(()) }
}

fn bad(reason: impl Into<String>) -> ReplayError {
    ReplayError::BadFile(reason.into())
}
