//! Moves training samples from collectors to trainers.
//!
//! [`pack`] compresses an array or named fields into a packet: typed, compressed and checksummed.
//! Packets decode straight into one aligned [`Batch`].
//!
//! ```
//! use batchwire::{ArrayView, pack, unpack_concat};
//!
//! let (frames, rewards) = (vec![0u8; 32 * 84 * 84], vec![1.0f32; 32]);
//! let packet = pack(&[
//!     ("obs", ArrayView::new(&frames, &[32, 84, 84])?),
//!     ("reward", ArrayView::vector(&rewards)),
//! ])?;
//!
//! let batch = unpack_concat([&packet, &packet])?;
//! assert_eq!(batch.array("obs")?.shape(), [64, 84, 84]);
//! assert_eq!(batch.slice::<f32>("reward")?, [1.0; 64]);
//! # Ok::<(), batchwire::Error>(())
//! ```
//!
//! [`stream`] reads and writes files and links, and a [`Dataset`] trains on them.

#[doc(hidden)]
pub mod adapter;
mod batch;
pub mod clock;
pub mod dataset;
pub mod dealloc;
mod device;
pub mod executor;
mod field_name;
mod file;
mod formats;
mod heap;
mod meaning;
mod nested;
mod number;
mod owned_schema;
mod packable;
mod packer;
pub mod pool;
mod random;
pub mod replay;
mod resident;
pub mod rllib;
pub mod stats;
pub mod store;
pub mod stream;
pub mod text;
mod threads;
mod until;

pub use batch::{Batch, unpack, unpack_concat};
pub use batchwire_core::{
    AlignedBuffer, ArrayView, Axis, BatchView, DType, Element, Error, ErrorKind, Filter, Input,
    Level, Limit, Limits, Release, Result, Shape, Storage, align, collector, concat, free_queue,
    lz4, packet, row, schema,
};
pub use dataset::Dataset;
pub use device::Device;
pub use field_name::FieldName;
pub use heap::HeapBlock;
pub use meaning::Meaning;
pub use nested::Nested;
pub use packable::Packable;
pub use packer::{Packer, pack};

/// The error of code that you supply: a method, a backend, a deallocator, a fence or a hook.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An aligned array on the heap.
///
/// ```
/// use batchwire::{Array, DType};
///
/// let mut array = Array::zeros(DType::F32, &[2, 3])?;
/// array.as_mut_slice::<f32>()?[4] = 1.5;
/// assert_eq!(array.view().bytes().as_ptr() as usize % 64, 0);
/// # Ok::<(), batchwire::Error>(())
/// ```
pub type Array = batchwire_core::Array<HeapBlock>;
