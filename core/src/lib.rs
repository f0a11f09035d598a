//! The logic of batchwire, with no operating system and no allocator.

#![no_std]

#[cfg(any(feature = "std", test))]
extern crate std;

pub mod align;
pub mod clock;
mod dtype;
mod error;
mod simd;
pub mod stats;
mod storage;

pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use storage::{AlignedBuffer, Storage};
