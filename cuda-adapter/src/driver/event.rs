//! An event that is recorded once, when it is made.

use std::ptr;

use cust::event::EventFlags;
use cust::sys::{self, CUevent, CUresult};

use super::failure::{DriverError, report};
use super::{Context, RawStream};

/// So an event is never unrecorded, which the driver would report as ready.
pub(crate) struct Event {
    pub(super) handle: CUevent,
    context: Context,
}

// SAFETY: the driver lets any thread use an event, and each call here enters its context.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    /// An event that completes with all the work queued on `stream` so far.
    pub(crate) fn after(stream: &RawStream) -> Result<Self, DriverError> {
        let (context, flags) = (stream.context(), EventFlags::DISABLE_TIMING.bits());
        let mut handle = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        context.run(|| unsafe { sys::cuEventCreate(&mut handle, flags) })?;
        let event = Self { handle, context: context.clone() };
        // SAFETY: both are alive, and of one context.
        context.run(|| unsafe { sys::cuEventRecord(handle, stream.handle()) })?;
        Ok(event)
    }

    pub(crate) fn has_passed(&self) -> Result<bool, DriverError> {
        // SAFETY: the event is alive.
        self.context.run(|| unsafe { sys::cuEventQuery(self.handle) } == CUresult::CUDA_SUCCESS)
    }

    pub(crate) fn synchronize(&self) -> Result<(), DriverError> {
        // SAFETY: the event is alive.
        self.context.run(|| unsafe { sys::cuEventSynchronize(self.handle) }).map(drop)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handle. The driver keeps an event that is still waited for.
        let destroy = || unsafe { sys::cuEventDestroy_v2(self.handle) };
        self.context.release(destroy).unwrap_or_else(report);
    }
}
