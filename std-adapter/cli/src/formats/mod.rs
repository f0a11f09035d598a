//! The files that are converted to and from streams.

pub mod csv;
mod element;
pub mod foreign;
pub mod npy;
pub mod npz;
pub mod payload;
pub mod safetensors;
mod table;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use batchwire::{adapter, rllib, text};

pub use adapter::Column;
pub use element::Element;
pub use table::{Exclusions, RowSource, Table};

/// What a file is, by its first bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Npy,
    Npz,
    Safetensors,
    Payload,
    Stream,
    TextStream,
    /// A table, a stream that starts in the middle of a packet, or neither.
    Other,
}

impl Content {
    pub fn of(start: &[u8]) -> Self {
        match start {
            _ if start.starts_with(npy::MAGIC) => Self::Npy,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Npz,
            _ if adapter::is_packet(start) => Self::Stream,
            [_, _, _, _, 0, 0, 0, 0, b'{', b'"' | b'}' | b' ' | b'\n', ..] => Self::Safetensors,
            _ => match payload::without_bom(start) {
                start if text::is_packet(&start) => Self::TextStream,
                start if rllib::is_compressed(&start) => Self::Payload,
                _ => Self::Other,
            },
        }
    }
}

/// Refuses names of which one would hide another in a file.
fn check_distinct(names: impl IntoIterator<Item = String>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        ensure!(seen.insert(name.clone()), "two fields would both be written as {name:?}");
    }
    Ok(())
}
