//! The deallocation service: drop on the hot thread, free on a thread of the item's device.
//!
//! ```
//! use batchwire::Device;
//! use batchwire::dealloc::{Service, ServiceOptions};
//! use std::time::Duration;
//!
//! let service = Service::start(ServiceOptions::new())?;
//! let mut buffer = service.track(vec![0u8; 1 << 20])?;
//! buffer[0] = 1;
//! drop(buffer); // only queues it
//!
//! service.flush(Duration::from_secs(60))?;
//! assert_eq!(service.counters(Device::Host)?.freed.bytes, 1 << 20);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod counters;
mod error;
mod item;
mod lane;
mod options;
mod periodic;
mod queue;
mod service;
pub(crate) mod sync;
mod worker;

pub use counters::{Amount, Counters};
pub use error::{Failure, ServiceError, TrackError};
pub use item::{Deallocate, Fence, LiveItem};
pub use options::ServiceOptions;
pub(crate) use queue::DeviceQueue;
pub use queue::Tracked;
pub use service::Service;
