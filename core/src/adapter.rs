//! What the other crates of this project need of the core, beyond its public API.
//!
//! They depend on its exact version, so this and the hidden methods may change in any release.

pub use crate::batch::{Decoder, Plan, Purpose, without_0_d_values};
pub use crate::codec::plane;
pub use crate::packet::block::Block;
pub use crate::packet::encode::BlockJob;
pub use crate::shape::{byte_len, check_same as check_same_shape};

/// The first bytes of a packet.
pub const PACKET_MAGIC: [u8; 4] = crate::packet::header::MAGIC;
/// The first bytes of an LZ4 frame.
pub const FRAME_MAGIC: [u8; 4] = crate::lz4::descriptor::MAGIC.to_le_bytes();
