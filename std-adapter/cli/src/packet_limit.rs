//! The bound on a packet, which is the one thing that the program holds whole.

use std::fmt;

use batchwire::{Limit, Limits};
use clap::Args;

/// More than a packet has besides its rows: its framing, its schema and its 0-d values.
const FRAMING_BYTES: usize = 2 << 20;
/// The library's own limit, in MiB.
const MOST: u16 = (Limits::DEFAULT.get(Limit::DecodedBytes) >> 20) as u16;

#[derive(Args, Clone, Copy)]
pub struct PacketLimit {
    /// The largest packet to hold in memory, in MiB
    #[arg(long = "packet-limit", value_name = "MIB", default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MOST)))]
    mebibytes: u16,
}

impl PacketLimit {
    /// Of a packet's rows.
    pub fn bytes(self) -> usize {
        usize::from(self.mebibytes) << 20
    }

    /// Of a packet that is read. Whatever was packed within this limit is within that.
    pub fn bytes_read(self) -> usize {
        self.bytes() + FRAMING_BYTES
    }

    pub fn for_readers(self) -> Limits {
        Limits::DEFAULT.with(Limit::PacketBytes, self.bytes_read())
    }

    /// Whether any setting would let a packet of `bytes` be read.
    pub fn can_allow(bytes: u64) -> bool {
        bytes <= Self { mebibytes: MOST }.bytes_read() as u64
    }

    /// Ends a message about something of `bytes` that is over the limit.
    pub fn refusal(self, bytes: u64) -> String {
        let remedy = match Self::can_allow(bytes) {
            true => {
                format!("--packet-limit {} allows it", bytes.div_ceil(1 << 20).min(MOST.into()))
            }
            false => format!("--packet-limit goes no higher than {MOST}"),
        };
        format!("has {bytes} bytes, over {self}; {remedy}")
    }
}

impl fmt::Display for PacketLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the limit of {} MiB", self.mebibytes)
    }
}
