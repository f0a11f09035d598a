//! The logic of batchwire, with no operating system and no allocator.
//!
//! Rows of named fields become [packets](packet): typed, compressed, checksummed and valid LZ4.
//! Packets decode straight into an aligned [`Batch`], in any [`Storage`]. On a desktop, use the
//! `batchwire` crate, which adds the heap, files and threads.

#![no_std]

#[cfg(any(feature = "std", test))]
extern crate std;

#[doc(hidden)]
pub mod adapter;
pub mod align;
mod array;
mod batch;
mod checksum;
pub mod clock;
mod codec;
pub mod collector;
pub mod concat;
#[cfg(feature = "defmt")]
mod defmt_by_debug;
mod dtype;
mod error;
pub mod free_queue;
mod limits;
pub mod lz4;
pub mod packet;
mod plan;
mod replay;
pub mod schema;
mod shape;
mod simd;
pub mod stats;
mod storage;
pub mod stream;
mod wire;
mod write_only;

pub use array::{Array, ArrayView};
pub use batch::{Axis, Batch, BatchView, Input};
pub use codec::Filter;
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Limit, Result};
pub use limits::Limits;
pub use packet::settings::{Level, Release};
pub use shape::Shape;
pub use storage::{AlignedBuffer, Storage};
