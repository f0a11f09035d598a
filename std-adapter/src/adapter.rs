//! What the Python package, the CLI and the CUDA adapter need besides the public API.
//!
//! They depend on this crate's exact version, so it may change in any release.

use batchwire_core::adapter;
pub use batchwire_core::adapter::{
    Byte, Coding, Concatenation, FILTER_NAMES, Lend, Log, Mirrored, Op, OpOrLink, Place, Plan,
    Purpose, Scratch, Source, Spread, WriteOnly, blank, byte_len, join_settings,
};
pub use batchwire_core::match_dtype;

use crate::Limit;
pub use crate::file::*;
pub use crate::formats::{numpy, safetensors, transpose::Transpose};
pub use crate::heap::{reserve, resize};
pub use crate::packer::KEPT_BYTES;
pub use crate::pool::loan::{Loan, Memory, PoolOf};
pub use crate::replay::bindings::*;
pub use crate::replay::output::{Uninit, sealed::Fields};
pub use crate::rllib::tree::{Tree, unpack_pickle, unpack_tree};
pub use crate::stats::logger::results::logger_result_bytes;
pub use crate::stats::stat::{stat_result_bytes, try_clone_summary};
pub use crate::stats::supplies::{
    MEMORY_IS_SHORT, check_room, check_room_to_restore, deserializing,
};
pub use crate::stream::added::Added;
pub use crate::stream::sync::sync_file;
pub use crate::stream::writer::{Receipt, count_sent, count_torn, is_same_batch, prepare_packet};
pub use crate::threads::Threads;
pub use crate::until::Until;

/// Validated inputs, to be decoded into memory that the caller allocates for each field.
pub type Join<'a> = adapter::Join<'a, crate::HeapBlock>;

/// What the Python package and the CLI call each limit.
pub const LIMIT_NAMES: [(&str, Limit); 8] = [
    ("decoded_bytes", Limit::DecodedBytes),
    ("packet_bytes", Limit::PacketBytes),
    ("schema_bytes", Limit::SchemaBytes),
    ("fields", Limit::Fields),
    ("rank", Limit::Rank),
    ("depth", Limit::Depth),
    ("sources", Limit::Sources),
    ("held_bytes", Limit::HeldBytes),
];

/// The highest that `limit` can be set.
pub fn ceiling(limit: Limit) -> usize {
    crate::Limits::DEFAULT.with(limit, usize::MAX).get(limit)
}

/// Whether `bytes` start as a packet does. The rest is not looked at.
pub fn is_packet(bytes: &[u8]) -> bool {
    bytes.starts_with(&adapter::PACKET_MAGIC)
}
