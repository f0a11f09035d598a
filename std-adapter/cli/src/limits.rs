//! The flags that bound what input may ask for, and how a refusal points to them.

use anyhow::ensure;
use batchwire::adapter::{LIMIT_NAMES, ceiling};
use batchwire::rllib::PayloadError;
use batchwire::stream::StreamError;
use batchwire::{ErrorKind, Limit};
use clap::Args;

/// More than a packet has besides its rows: its framing, its schema and its 0-d values.
const FRAMING_BYTES: usize = 2 << 20;

#[derive(Args, Clone)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// The largest packet to hold in memory, in MiB
    #[arg(long = "packet-limit", value_name = "MIB", default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    mebibytes: u32,
    #[arg(long = "limit", value_name = "NAME=N", value_parser = parse)]
    #[arg(help = format!("Change one of {}; may be repeated", names()))]
    changed: Vec<(Limit, usize)>,
}

/// The limits that `--limit` can name. A packet's size has its own flag, because a packet is the
/// only thing that is held whole in memory.
fn named() -> impl Iterator<Item = (&'static str, Limit)> {
    LIMIT_NAMES.into_iter().filter(|(_, limit)| *limit != Limit::PacketBytes)
}

fn names() -> String {
    named().map(|(name, _)| name).collect::<Vec<_>>().join(", ")
}

fn parse(text: &str) -> Result<(Limit, usize), String> {
    let (name, max) = text.split_once('=').ok_or("write it as NAME=N, such as fields=2000")?;
    let (_, limit) = named()
        .find(|(known, _)| *known == name)
        .ok_or_else(|| format!("the names are {}; see also --packet-limit", names()))?;
    match max.parse().map_err(|error| format!("{max:?} is no count: {error}"))? {
        max if max <= ceiling(limit) => Ok((limit, max)),
        _ => Err(format!("{name} goes no higher than {}", ceiling(limit))),
    }
}

impl Limits {
    /// Of a packet's rows.
    pub fn packet_bytes(&self) -> usize {
        (self.mebibytes as usize).saturating_mul(1 << 20)
    }

    /// The limit on a packet that is read. It allows any packet that was written within the same
    /// limit.
    pub fn packet_bytes_read(&self) -> usize {
        self.packet_bytes().saturating_add(FRAMING_BYTES)
    }

    /// For the library's readers and writers.
    pub fn all(&self) -> batchwire::Limits {
        let all = batchwire::Limits::DEFAULT.with(Limit::PacketBytes, self.packet_bytes_read());
        self.changed.iter().fold(all, |all, &(limit, max)| all.with(limit, max))
    }

    /// Names the limit on a packet, within a sentence.
    pub fn on_a_packet(&self) -> String {
        format!("the limit of {} MiB", self.mebibytes)
    }

    /// Ends a message about a packet, or a part of one, of `bytes`.
    pub fn refusal(&self, bytes: u64) -> String {
        format!("has {bytes} bytes, over {}; {}", self.on_a_packet(), allow_packet(bytes))
    }

    /// A packet that is merely over a limit is not damaged, so `--salvage` must not skip it.
    pub fn check_not_to_blame(&self, error: &batchwire::Error) -> anyhow::Result<()> {
        match error.kind() {
            ErrorKind::LimitExceeded { limit: Limit::PacketBytes, found, .. } => {
                // Noise can pass a header's check, and then states any length. The damage that is
                // reported for a larger one names the limit too.
                let is_likely = found <= batchwire::Limits::DEFAULT.get(Limit::PacketBytes) as u64;
                let offset = error.offset().unwrap_or(0);
                ensure!(!is_likely, "the packet at byte {offset} {}", self.refusal(found));
            }
            cause => ensure!(!can_allow(cause), error.clone()),
        }
        Ok(())
    }
}

fn allow_packet(bytes: u64) -> String {
    format!("--packet-limit {} allows it", bytes.div_ceil(1 << 20))
}

/// Whether `cause` is a limit that a flag can raise far enough.
fn can_allow(cause: ErrorKind) -> bool {
    matches!(cause, ErrorKind::LimitExceeded { limit, found, .. } if found <= ceiling(limit) as u64)
}

/// What to do about `error`, if it is the library's refusal for a limit.
pub fn remedy(error: &anyhow::Error) -> Option<String> {
    let error = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(StreamError::Data(error)), _) | (_, Some(PayloadError::Data(error))) => error,
        _ => error.downcast_ref()?,
    };
    let ErrorKind::LimitExceeded { limit, found, .. } = error.kind() else { return None };
    Some(match named().find(|(_, named)| *named == limit) {
        Some((name, _)) if can_allow(error.kind()) => format!("--limit {name}=N raises it"),
        Some((name, _)) => format!("--limit {name} goes no higher than {}", ceiling(limit)),
        None => allow_packet(found),
    })
}
