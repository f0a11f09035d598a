//! A saved buffer: plain rows in ordinary packets, with nothing of how they are coded in memory.
//!
//! `docs/replay.md` specifies it.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::columns::Given;
use super::error::{ReplayError, Result};
use super::output::sealed::Fields;
use super::pages::vec_for;
use super::{LoadOptions, ReplayBuffer, ReplayOptions};
use crate::packet::{Packet, PacketKind};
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
}

impl ReplayBuffer {
    /// Saves the rows, their ids and priorities, the settings and the random state as a `.bwire`
    /// file. Any old file stays whole until the new one is. Calls that change the buffer wait.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut writer = Writer::create(path)?;
        let state = self.read();
        let held = state.held();
        let settings = Settings {
            replay_buffer: VERSION,
            max_bytes: self.max_bytes as u64,
            max_rows: self.options.max_rows.map(|rows| rows as u64),
            alpha: self.options.alpha,
            first_id: held.start,
            rows: held.end - held.start,
            top_mass: state.top_mass.into(),
            random_state: self.random.state(),
        };
        let settings = serde_json::to_vec(&settings).map_err(std::io::Error::from)?;
        if let Some((store, schema)) = state.store.as_ref().zip(self.schema()) {
            let (mut batch, step) = (Batch::new(), store.budget.packet_rows);
            batch.fields(schema, 0)?;
            writer.write_with_metadata(&batch, &settings)?;
            let mut masses = vec_for(step)?;
            for start in held.clone().step_by(step) {
                let ids = start..held.end.min(start + step as u64);
                masses.clear();
                masses.extend(ids.clone().map(|id| store.priorities.mass(id).to_le_bytes()));
                store.gather(ids, &mut batch.fields(schema, masses.len())?)?;
                writer.write_with_metadata(&batch, masses.as_flattened())?;
            }
        } else {
            writer.write_with_metadata(&BatchView::EMPTY, &settings)?;
        }
        drop(state);
        Ok(writer.commit()?)
    }

    /// Loads a saved buffer, which then draws the rows that the saved one would have.
    ///
    /// The rows are coded anew. If they do not all fit, that is an error, unless `options` let the
    /// oldest be evicted.
    pub fn load(path: impl AsRef<Path>, options: LoadOptions) -> Result<Self> {
        let mut reader = Reader::open(path)?;
        let first = reader.next_packet()?.ok_or_else(|| bad("the file is empty"))?;
        let (settings, boot) = (Settings::read(&first)?, first.stamp().boot);
        let (buffer, schema) = (settings.empty_buffer(&options)?, first.schema().hash());

        let (mut batch, mut rows) = (Batch::new(), 0);
        while let Some(packet) = reader.next_packet()? {
            if (packet.stamp().kind, packet.stamp().boot) != (PacketKind::File, boot) {
                return Err(bad("another stream is joined to it"));
            }
            if packet.schema().hash() != schema {
                return Err(bad("its rows do not have the schema of its first packet"));
            }
            let (masses, rest) = packet.metadata().unwrap_or_default().as_chunks();
            let mass = |row: usize| f32::from_le_bytes(masses[row]);
            let is_valid = |row| (0.0..=settings.top_mass).contains(&mass(row).into());
            if (masses.len(), rest.len()) != (packet.rows(), 0) || !(0..masses.len()).all(is_valid)
            {
                return Err(bad("a packet lacks a valid priority for each of its rows"));
            }
            rows += packet.rows() as u64;
            batch.unpack(&packet)?;
            buffer.insert(batch.view(), Given::Rows, Some(&mass))?;
        }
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
            return Ok(settings);
        };
        Err(bad(fault))
    }

    fn empty_buffer(&self, options: &LoadOptions) -> Result<ReplayBuffer> {
        // A bound that this machine cannot count to is no bound.
        let size = |bound: u64| usize::try_from(bound).unwrap_or(usize::MAX);
        let (max_rows, seed) = (self.max_rows.map(size), Some(self.random_state));
        let max_bytes = options.max_bytes.unwrap_or(size(self.max_bytes));
        let buffer =
            ReplayBuffer::new(max_bytes, ReplayOptions { max_rows, seed, alpha: self.alpha })?;
        let mut state = buffer.write();
        (state.first_id, state.top_mass) = (self.first_id, self.top_mass as f32);
        drop(state);
        Ok(buffer)
    }
}

fn bad(reason: impl Into<String>) -> ReplayError {
    ReplayError::BadFile(reason.into())
}
