//! Wrappers around cust that avoid its pitfalls.
//!
//! Each handle here keeps its context alive, makes it current for each call and for its own
//! release, and leaves the thread's context as it was. Streams and events go through `cust::sys`,
//! since cust's own cannot be non-blocking, foreign, or waited for twice.

#![allow(unsafe_code, reason = "this is the boundary with the driver")]

mod allocation;
mod codes;
mod context;
mod event;
mod failure;
mod forward;
mod module;
mod stream;
#[cfg(windows)]
mod unused;

pub(crate) use allocation::{DeviceAllocation, PinnedAllocation};
pub(crate) use context::Context;
pub(crate) use event::Event;
pub use failure::DriverError;
pub(crate) use failure::{checked, report};
pub(crate) use forward::load;
pub(crate) use module::Module;
pub(crate) use stream::RawStream;
