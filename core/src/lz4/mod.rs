//! LZ4 frames, as the `lz4` program and python-lz4 read and write them, over the caller's buffers.
//!
//! ```
//! use batchwire_core::lz4::{self, FrameOptions};
//!
//! const OPTIONS: FrameOptions = FrameOptions::new();
//! let mut frame = [0; lz4::frame_bound(1000, &OPTIONS)];
//! let len = lz4::compress(&[7; 1000], &OPTIONS, &mut frame)?;
//!
//! let mut content = [0; 1000];
//! assert_eq!(lz4::decompress(&frame[..len], &mut content)?, 1000);
//! assert_eq!(content, [7; 1000]);
//! # Ok::<(), batchwire_core::Error>(())
//! ```
//!
//! [`FrameReader`] and [`FrameWriter`] do the same a piece at a time.

pub(crate) mod block;
pub(crate) mod descriptor;
mod parser;
pub(crate) mod planes;
mod reader;
pub(crate) mod sequences;
mod wide_copy;
mod writer;

pub use descriptor::{BlockSize, FrameOptions};
pub use reader::{FrameReader, decompress};
pub use writer::{FrameWriter, compress, frame_bound};

/// The farthest back that a match can reach.
pub(crate) const MAX_OFFSET: usize = 65_535;
/// The shortest match.
pub(crate) const MIN_MATCH: usize = 4;
