//! A point in a stream's work: the fence that the deallocation service is given.

use std::sync::Arc;

use batchwire::BoxError;
use batchwire::dealloc::Fence;

use crate::DriverError;
use crate::driver::{Context, Event, RawStream, report};

/// The fence exists even if the driver fails to create an event, because the work is already
/// queued. Such a fence can only be waited for by synchronising the whole device.
#[derive(Clone)]
pub(crate) struct EventFence {
    event: Result<Arc<Event>, DriverError>,
    context: Context,
}

impl EventFence {
    /// A fence for all the work queued on `stream` so far.
    pub(crate) fn after(stream: &RawStream) -> Self {
        Self { event: Event::after(stream).map(Arc::new), context: stream.context().clone() }
    }

    pub(crate) fn event(&self) -> Result<&Event, DriverError> {
        self.event.as_deref().map_err(|&error| error)
    }

    /// Whether it is known to have passed. With no event, this is always false.
    pub(crate) fn is_known_to_have_passed(&self) -> Result<bool, DriverError> {
        self.event().map_or(Ok(false), Event::has_passed)
    }

    /// Makes the later work of `stream` wait for it. With no event, the host waits instead.
    pub(crate) fn hold_up(&self, stream: &RawStream) -> Result<(), DriverError> {
        self.event().map_or_else(|_| self.context.synchronize(), |event| stream.wait_for(event))
    }

    /// Blocks until it has passed.
    pub(crate) fn synchronize(&self) -> Result<(), DriverError> {
        self.event().map_or_else(|_| self.context.synchronize(), Event::synchronize)
    }
}

/// An error here leaks the memory, so it is returned only if the device as a whole has failed.
impl Fence for EventFence {
    fn is_ready(&mut self) -> Result<bool, BoxError> {
        self.event().and_then(Event::has_passed).or_else(|error| {
            if !error.is_shutdown() {
                self.context.synchronize()?;
                report(error);
            }
            Ok(true)
        })
    }
}
