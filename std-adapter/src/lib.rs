//! Moves training samples from collectors to trainers.

pub mod clock;
mod heap;
pub mod stats;

pub use batchwire_core::{AlignedBuffer, DType, Element, Error, ErrorKind, Result, Storage, align};
pub use heap::HeapBlock;
