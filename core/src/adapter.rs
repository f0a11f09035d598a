//! What the other crates of this project need of the core, beyond its public API.
//!
//! They depend on its exact version, so this and the hidden methods may change in any release.

pub use bytemuck::NoUninit;

pub use crate::array::Concatenation;
pub use crate::batch::{Join, Purpose, blank, fill, input_of, join_settings};
pub use crate::checksum::crc32;
pub use crate::codec::{FILTER_NAMES, Filtered, swap_if_big_endian};
pub use crate::collector::link::Senders;
pub use crate::collector::row::column_spec;
pub use crate::lz4::planes::{PlaneStore, SparseBlock};
pub use crate::packet::read::operations;
pub use crate::packet::write::{BlockJob, write_with};
pub use crate::plan::*;
pub use crate::replay::*;
pub use crate::schema::build::{const_bytes, const_schema};
pub use crate::schema::finder::Finder;
pub use crate::shape::{byte_len, check_same as check_same_shape};
pub use crate::simd::prefetch;
#[cfg(feature = "serde")]
pub use crate::stats::internal::*;
pub use crate::stream::headers::{Follower, Head, Standing};
pub use crate::write_only::{Byte, WriteOnly};

/// The first bytes of a packet.
pub const PACKET_MAGIC: [u8; 4] = crate::packet::header::MAGIC;
/// The first bytes of an LZ4 frame.
pub const FRAME_MAGIC: [u8; 4] = crate::lz4::descriptor::MAGIC.to_le_bytes();
