//! What the service refuses, and what goes wrong on its threads.

use std::error::Error;
use std::fmt;

use super::{Amount, LiveItem};
use crate::{BoxError, Device};

/// Why a call of the service failed.
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum ServiceError {
    /// The service has no threads for this device.
    UnknownDevice(Device),
    /// When the timeout ran out, `device` still had `pending` frees, which is over `bound`.
    #[non_exhaustive]
    Backlog { device: Device, pending: Amount, bound: Amount },
    /// When a flush or a shutdown ran out of time, `device` still had `pending` frees.
    #[non_exhaustive]
    TimedOut { device: Device, pending: Amount },
    /// The service has been shut down.
    ShutDown,
    /// A flush or a shutdown was called from a thread that it would have to wait for.
    WouldDeadlock,
    /// A setting is refused, for this reason.
    InvalidSetting(&'static str),
    /// A thread for `device` could not be started, or its hook failed, because of `cause`.
    #[non_exhaustive]
    Start { device: Device, cause: BoxError },
}

impl fmt::Display for ServiceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownDevice(device) => {
                write!(f, "the deallocation service has no threads for {device}")
            }
            Self::Backlog { device, pending, bound } => write!(
                f,
                "timed out waiting for frees on {device}: {} items of {} bytes are pending, \
                 and the bound is {} items or {} bytes",
                pending.items, pending.bytes, bound.items, bound.bytes
            ),
            Self::TimedOut { device, pending } => write!(
                f,
                "timed out waiting for the threads of {device}: {} items of {} bytes are pending",
                pending.items, pending.bytes
            ),
            Self::ShutDown => f.write_str("the deallocation service has been shut down"),
            Self::WouldDeadlock => {
                f.write_str("a thread of the deallocation service cannot wait for frees")
            }
            Self::InvalidSetting(reason) => f.write_str(reason),
            Self::Start { device, cause } => {
                write!(f, "cannot start a deallocation thread for {device}: {cause}")
            }
        }
    }
}

impl Error for ServiceError {}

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
#[derive(Debug)]
#[non_exhaustive]
pub enum Failure {
    /// The item's deallocator. It is not called again.
    Deallocator(LiveItem, BoxError),
    /// One of the item's fences. The item is never freed, since it may be in use.
    Fence(LiveItem, BoxError),
    /// A periodic task. It runs again at its next turn.
    Periodic(BoxError),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self {
            Self::Deallocator(item, cause) => write!(f, "cannot free {item}").map(|()| cause),
            Self::Fence(item, cause) => {
                write!(f, "{item} is never freed, as its fence failed").map(|()| cause)
            }
            Self::Periodic(cause) => f.write_str("a periodic task failed").map(|()| cause),
        }?;
        // Quoted and escaped, since this goes to a terminal or a log and is not our text.
        write!(f, ": {:?}", cause.to_string())
    }
}

impl Error for Failure {}
