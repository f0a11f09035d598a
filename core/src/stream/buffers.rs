//! The memory of a reader.

use super::{shelf, sources};
use crate::{ErrorKind, Result};

/// The memory of a [`Reader`](super::Reader): fixed, from [`split`](Self::split), or the
/// `Default` of storage that grows.
#[derive(Debug, Default)]
pub struct Buffers<S> {
    pub(super) input: S,
    pub(super) sources: S,
    pub(super) schemas: S,
    pub(super) held: S,
}

impl<'a> Buffers<&'a mut [u8]> {
    /// The bytes that [`split`](Self::split) needs before there are any to hold packets in.
    pub const fn size(packet_bytes: usize, sources: usize, schema_bytes: usize) -> usize {
        let [input, sources, schemas] = Self::sizes(packet_bytes, sources, schema_bytes);
        input.saturating_add(sources).saturating_add(schemas)
    }

    const fn sizes(packet_bytes: usize, sources: usize, schema_bytes: usize) -> [usize; 3] {
        let schemas = sources.saturating_mul(shelf::room_for(schema_bytes));
        [
            packet_bytes.saturating_add(super::scanner::LOOKAHEAD),
            sources::room_for(sources),
            schemas,
        ]
    }

    /// Divides `memory` for packets of up to `packet_bytes` from `sources` sources, each with a
    /// schema of up to `schema_bytes`. The rest holds packets that come before their schema.
    pub fn split(
        memory: &'a mut [u8],
        packet_bytes: usize,
        sources: usize,
        schema_bytes: usize,
    ) -> Result<Self> {
        let (needed, available) = (Self::size(packet_bytes, sources, schema_bytes), memory.len());
        if needed > available {
            return Err(ErrorKind::OutputTooSmall { needed, available }.into());
        }
        let sizes = Self::sizes(packet_bytes, sources, schema_bytes);
        let (input, rest) = memory.split_at_mut(sizes[0]);
        let (sources, rest) = rest.split_at_mut(sizes[1]);
        let (schemas, held) = rest.split_at_mut(sizes[2]);
        Ok(Self { input, sources, schemas, held })
    }
}

#[cfg(feature = "defmt")]
impl<S: crate::Storage> defmt::Format for Buffers<S> {
    fn format(&self, f: defmt::Formatter<'_>) {
        let [input, held] = [&self.input, &self.held].map(|buffer| buffer.bytes().len());
        defmt::write!(f, "{} bytes for input, {} for held packets", input, held);
    }
}
