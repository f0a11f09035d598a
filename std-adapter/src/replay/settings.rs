//! A saved buffer's settings, and each row's metadata.
//!
//! `docs/stored.md` specifies them.

use batchwire_core::adapter::Cut;
use serde::{Deserialize, Serialize};

use super::error::{ReplayError, Result};
use super::hints::Outline;
use super::streams::Tag;
use crate::Limits;
use crate::owned_schema::{OwnedSchema, spec_of};
use crate::packet::{Packet, PacketKind};
use crate::schema::{Leaf, Schema};

/// Leaves headroom for more ids, and for converting an id to a position in a log.
const LAST_ID: u64 = 1 << 56;
/// The bytes of a row's stream: its number, and a byte of these flags.
pub(super) const STREAM_BYTES: usize = size_of::<u64>() + 1;
const ENDS: u8 = 1;
const STARTS: u8 = 2;

/// What every version's first packet says.
#[derive(Deserialize)]
struct Version {
    replay_buffer: u64,
}

/// The metadata of the first packet.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    /// It is 2 only with `streams` or `compact`, which a reader of version 1 must not ignore.
    pub(super) replay_buffer: u64,
    pub(super) max_bytes: u64,
    pub(super) max_rows: Option<u64>,
    pub(super) alpha: f64,
    pub(super) first_id: u64,
    pub(super) rows: u64,
    /// The scaled priority that a new row gets.
    #[serde(rename = "top_mass")]
    pub(super) top_priority: f64,
    pub(super) random_state: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) casts: bool,
    /// With no `streams`, whether the oldest row starts an episode. If this is absent, it does only
    /// if it is row 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) starts: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) streams: Option<SavedStreams>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) compact: bool,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub(super) hints: Option<Outline>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct SavedStreams {
    /// The rows before this one are of stream 0, and end no episode.
    pub(super) first_id: u64,
    pub(super) count: u64,
}

/// Parsed separately from the settings, since a file that is not compact must load even if these
/// are invalid.
#[derive(Deserialize)]
struct Hinted {
    hints: Outline,
}

impl Settings {
    /// Whether `packet` claims to hold settings, of any version.
    pub(crate) fn is_in(packet: &Packet<'_>) -> bool {
        serde_json::from_slice::<Version>(packet.metadata().unwrap_or_default()).is_ok()
    }

    /// Whether `packet` starts a compact save, whose later packets have no frames in their rows.
    pub(crate) fn starts_compact(packet: &Packet<'_>) -> bool {
        let stamp = packet.stamp();
        (stamp.kind, stamp.sequence, packet.rows()) == (PacketKind::File, 0, 0)
            && Self::read(packet).is_ok_and(|settings| settings.compact)
    }

    pub(crate) fn read(packet: &Packet<'_>) -> Result<Self> {
        let text = packet.metadata().unwrap_or_default();
        match serde_json::from_slice(text) {
            Ok(Version { replay_buffer: 1 | 2 }) => {}
            Ok(Version { replay_buffer: version }) => {
                return Err(bad(format!("it has version {version}, which needs a later release")));
            }
            Err(_) => return Err(bad("the stream was not saved by one")),
        }
        let mut settings: Self = serde_json::from_slice(text)
            .map_err(|error| bad(format!("its settings are not valid: {error}")))?;
        if settings.replay_buffer == 1 {
            (settings.streams, settings.compact) = (None, false);
        }
        let hints = serde_json::from_slice(text).ok();
        settings.hints = hints.and_then(|Hinted { hints }| hints.understood(packet.schema()));
        let Self { first_id, rows, .. } = settings;
        let fault = if packet.stamp().kind != PacketKind::File || packet.rows() != 0 {
            "it does not start as a whole file does, with a packet of no rows"
        } else if first_id.saturating_add(rows) > LAST_ID {
            "its ids are over 2^56"
        } else if settings.max_rows.is_some_and(|most| rows > most) {
            "it has more rows than its max_rows"
        } else if !(1.0..=f32::MAX.into()).contains(&settings.top_priority) {
            "its highest priority is out of range"
        } else if (settings.streams).is_some_and(|it| {
            it.count > rows || !(first_id..first_id + rows).contains(&it.first_id)
        }) {
            "its streams are not those of its rows"
        } else if settings.compact && !settings.hints.as_ref().is_some_and(|hints| hints.whole_log)
        {
            "it is compact, and its hints are not valid or need a later release"
        } else if settings.compact && cfg!(target_endian = "big") {
            "it is compact, and this machine is big-endian"
        } else {
            return Ok(settings);
        };
        Err(bad(fault))
    }

    /// Appends the priorities and the streams of some rows to a packet's `metadata`.
    pub(super) fn write_tags(
        &self,
        tags: impl Iterator<Item = Tag> + Clone,
        metadata: &mut Vec<u8>,
    ) {
        metadata.extend(tags.clone().flat_map(|tag| tag.scaled.to_le_bytes()));
        for tag in tags.take_while(|_| self.streams.is_some()) {
            metadata.extend(tag.stream.to_le_bytes());
            metadata.push(ENDS * u8::from(tag.ends) + STARTS * u8::from(tag.starts == Some(true)));
        }
    }

    /// The tag of each row of a packet, by its number, and the packet's hints. `before` rows came
    /// before it.
    pub(crate) fn read_tags<'a>(
        &self,
        packet: &Packet<'a>,
        before: u64,
    ) -> Result<(impl Fn(usize) -> Tag + use<'a>, &'a [u8])> {
        let mut metadata = packet.metadata().unwrap_or_default();
        let is_valid = |scaled: &[u8; 4]| {
            (0.0..=self.top_priority).contains(&f32::from_le_bytes(*scaled).into())
        };
        let priorities =
            take::<4>(&mut metadata, packet.rows()).filter(|all| all.iter().all(is_valid));
        let priorities = priorities
            .ok_or_else(|| bad("a packet lacks a valid priority for each of its rows"))?;
        let streams =
            take::<STREAM_BYTES>(&mut metadata, self.streams.map_or(0, |_| packet.rows()));
        let streams = (streams.filter(|all| all.iter().all(|[.., flags]| *flags <= ENDS | STARTS)))
            .ok_or_else(|| bad("a packet lacks a valid stream for each of its rows"))?;
        let first_starts = before == 0 && self.starts.unwrap_or(self.first_id == 0);
        let tags = move |row: usize| {
            let scaled = f32::from_le_bytes(priorities[row]);
            let (stream, flags) = match streams.get(row) {
                Some(&[stream @ .., flags]) => (u64::from_le_bytes(stream), flags),
                None => (0, STARTS * u8::from(first_starts && row == 0)),
            };
            Tag { stream, ends: flags & ENDS != 0, starts: Some(flags & STARTS != 0), scaled }
        };
        Ok((tags, metadata))
    }

    /// The schema of a compact file's later packets: the buffer's, but a field that has planes has
    /// rows of the shape `[0]`.
    pub(super) fn hollow(&self, schema: Schema<'_>) -> crate::Result<Option<OwnedSchema>> {
        let Some(hints) = self.hints.as_ref().filter(|_| self.compact) else { return Ok(None) };
        let hollow = OwnedSchema::build(&Limits::DEFAULT, |builder| {
            let mut cuts = hints.cuts(schema);
            for (path, leaf) in schema.leaves() {
                let steps: Vec<_> = path.segments().collect();
                let Leaf::Field(field) = leaf else {
                    builder.push(spec_of(&steps, leaf, None));
                    continue;
                };
                let shape = field.row_shape();
                let shape = if cuts.next() == Some(Cut::Plain) { &shape[..] } else { &[0] };
                builder.push(spec_of(&steps, leaf, Some((field.dtype(), shape))));
            }
            Ok(())
        });
        hollow.map(Some)
    }
}

/// Takes `count` arrays off the front of `bytes`.
fn take<'a, const N: usize>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [[u8; N]]> {
    Some(bytes.split_off(..count.checked_mul(N)?)?.as_chunks().0)
}

pub(super) fn bad(reason: impl Into<String>) -> ReplayError {
    ReplayError::BadFile(reason.into())
}
