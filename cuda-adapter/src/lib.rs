//! Takes [`batchwire`]'s packets and replay samples to a CUDA device.
//!
//! An [`Uploader`] decodes packets on the host or on the device. A [`Sampler`] decodes a replay
//! buffer's samples on the device, from a mirror of its compressed frames.
//! A dropped batch is reused only when every stream that waited for it has finished with it.
//!
#![cfg_attr(has_driver, doc = "```")]
#![cfg_attr(not(has_driver), doc = "```no_run")]
//! use batchwire::{ArrayView, pack};
//! use batchwire_cuda::{Gpu, Stream, Uploader};
//!
//! let packet = pack(&[("reward", ArrayView::vector(&[1.0f32, f32::NAN, 0.5]))])?;
//!
//! let gpu = Gpu::open(0)?;
//! let batch = Uploader::new(&gpu)?.concat([&packet, &packet])?;
//! assert_eq!(Stream::new(&gpu)?.nansum(&batch.array("reward")?)?, 3.0);
//! # Ok::<(), batchwire_cuda::Error>(())
//! ```
//!
//! It builds with no CUDA toolkit, given the one patch that `docs/cuda.md` shows, and a program
//! that links it starts with no driver.

#![allow(unexpected_cfgs, reason = "`has_driver` is given to rustdoc alone, to run the examples")]

#[doc(hidden)]
pub mod adapter;
mod array;
mod backend;
mod batch;
mod buffer;
mod decode;
mod devices;
mod driver;
mod error;
mod fence;
mod gpu;
mod launch;
mod memory;
mod pinned;
mod sampler;
mod stream;
mod sums;
mod timeline;
mod transfer;
mod uploader;
mod windowed_sum;

pub use array::{DeviceArray, DeviceSlice, DeviceTensor};
pub use backend::Cuda;
pub use batch::DeviceBatch;
pub use devices::{DeviceInfo, devices};
pub use driver::DriverError;
pub use error::{Error, Result};
pub use gpu::{Gpu, GpuOptions};
pub use launch::{Grid, KernelArg, Kernels};
pub use pinned::{PinnedBatch, PinnedBlock};
pub use sampler::{DeviceOutput, Sampler};
pub use stream::Stream;
pub use uploader::{Decoding, Uploader};
pub use windowed_sum::WindowedSum;

/// Runs the manual's examples, given a driver. It is the readme, which `cargo package` moves.
#[cfg(doctest)]
#[cfg_attr(has_driver, doc = include_str!(concat!("../", env!("CARGO_PKG_README"))))]
#[cfg_attr(not(has_driver), doc = "```ignore\n// `tests/run doctests` runs them.\n```")]
struct Manual;
