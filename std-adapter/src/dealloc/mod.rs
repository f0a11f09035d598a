//! The deallocation service: drop on the hot thread, free on a thread of the item's device.
//!
//! ```
//! use batchwire::dealloc::{Device, Service};
//! use std::time::Duration;
//!
//! let service = Service::builder().start()?;
//! let mut buffer = service.track(vec![0u8; 1 << 20])?;
//! buffer[0] = 1;
//! drop(buffer); // only queues it
//!
//! service.flush(Duration::from_secs(60))?;
//! assert_eq!(service.counters(Device::Host)?.freed.bytes, 1 << 20);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod counters;
mod error;
mod item;
mod lane;
mod periodic;
mod queue;
mod service;
pub(crate) mod sync;
mod tracked;
mod worker;

pub use builder::Builder;
pub use counters::{Amount, Counters};
pub use error::{BoxError, Failure, ServiceError, TrackError};
pub use item::{Deallocate, Device, Fence, LiveItem};
pub(crate) use queue::DeviceQueue;
pub use service::Service;
pub use tracked::Tracked;
