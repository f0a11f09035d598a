//! What the service refuses, and what goes wrong on its threads.

use std::error::Error;
use std::fmt;

use super::{Amount, LiveItem};
use crate::{BoxError, Device};

/// Why a call of the service failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum ServiceError {
    /// The service has no threads for this device.
    #[error("the deallocation service has no threads for {0}")]
    UnknownDevice(Device),
    /// At the timeout, `device` still had `pending` frees, which is over `bound`.
    #[error(
        "timed out waiting for frees on {device}: {} items of {} bytes are pending, \
         and the bound is {} items or {} bytes",
        pending.items, pending.bytes, bound.items, bound.bytes
    )]
    #[non_exhaustive]
    Backlog { device: Device, pending: Amount, bound: Amount },
    /// When a flush or a shutdown ran out of time, `device` still had `pending` frees.
    #[error(
        "timed out waiting for the threads of {device}: {} items of {} bytes are pending",
        pending.items, pending.bytes
    )]
    #[non_exhaustive]
    TimedOut { device: Device, pending: Amount },
    /// The service has been shut down.
    #[error("the deallocation service has been shut down")]
    ShutDown,
    /// A flush or a shutdown was called from a thread that it would have to wait for.
    #[error("a thread of the deallocation service cannot wait for frees")]
    WouldDeadlock,
    /// A setting is refused, for this reason.
    #[error("{0}")]
    InvalidSetting(&'static str),
    /// A thread for `device` could not be started, or its hook failed, because of `cause`.
    #[error("cannot start a deallocation thread for {device}: {cause}")]
    #[non_exhaustive]
    Start { device: Device, cause: BoxError },
}

/// An item that could not be tracked, and why.
#[non_exhaustive]
pub struct TrackError<T> {
    /// The item, untouched.
    pub item: T,
    /// The reason.
    pub error: ServiceError,
}

impl<T> fmt::Display for TrackError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

/// Leaves out the item, which may be gigabytes long.
impl<T> fmt::Debug for TrackError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrackError").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<T> Error for TrackError<T> {}

/// Something that failed or panicked on one of the service's threads.
// A cause is quoted and escaped, since it goes to a terminal or a log and is not our text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The item's deallocator failed. It is not called again.
    #[error("cannot free {0}: {cause:?}", cause = .1.to_string())]
    Deallocator(LiveItem, BoxError),
    /// One of the item's fences failed. The item is never freed, since it may still be in use.
    #[error("{0} is never freed, as its fence failed: {cause:?}", cause = .1.to_string())]
    Fence(LiveItem, BoxError),
    /// A periodic task failed. It runs again at its next interval.
    #[error("a periodic task failed: {cause:?}", cause = .0.to_string())]
    Periodic(BoxError),
}
