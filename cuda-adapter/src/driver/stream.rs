//! Stream handles, ours and other libraries'.

use std::ptr;

use cust::stream::StreamFlags;
use cust::sys::{self, CUresult, CUstream, CUstreamCaptureStatus};

use super::failure::{DriverError, report};
use super::{Context, Event};

/// The address of `CU_STREAM_LEGACY`, which is another name for the null stream.
const LEGACY: usize = 1;

/// A stream that is alive for as long as this is.
pub(crate) struct RawStream {
    handle: CUstream,
    context: Context,
    is_ours: bool,
}

// SAFETY: the driver lets any thread use a stream, and each call here enters its context.
unsafe impl Send for RawStream {}
// SAFETY: as above.
unsafe impl Sync for RawStream {}

impl RawStream {
    /// A stream that does not synchronise with the null stream.
    pub(crate) fn non_blocking(context: &Context) -> Result<Self, DriverError> {
        let (mut handle, flags) = (ptr::null_mut(), StreamFlags::NON_BLOCKING.bits());
        // SAFETY: the pointer is to a local.
        context.run(|| unsafe { sys::cuStreamCreateWithPriority(&mut handle, flags, 0) })?;
        Ok(Self { handle, context: context.clone(), is_ours: true })
    }

    /// `None` if the stream is of another context.
    ///
    /// # Safety
    ///
    /// `handle` is a stream that outlives the result.
    pub(crate) unsafe fn borrowed(
        context: &Context,
        handle: CUstream,
    ) -> Result<Option<Self>, DriverError> {
        let mut owner = ptr::null_mut();
        // SAFETY: the caller vouches for the stream, and the pointer is to a local.
        context.run(|| unsafe { sys::cuStreamGetCtx(handle, &mut owner) })?;
        let stream = Self { handle, context: context.clone(), is_ours: false };
        Ok((owner == context.inner().as_raw()).then_some(stream))
    }

    pub(crate) fn handle(&self) -> CUstream {
        self.handle
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    /// Whether another library decides when the handle stops being valid.
    pub(crate) fn may_be_destroyed(&self) -> bool {
        !self.is_ours && self.handle.addr() > LEGACY
    }

    /// Whether it is being captured into a graph, or is the null stream while a blocking stream is.
    /// The query does not invalidate a capture.
    pub(crate) fn is_in_capture(&self) -> bool {
        const NONE: u32 = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as u32;
        // Not the enum, since the driver may leave any value here when the call fails.
        let mut status = NONE;
        // SAFETY: the stream is alive, and the pointer is to a local of the enum's size.
        let ask = || unsafe { sys::cuStreamIsCapturing(self.handle, (&raw mut status).cast()) };
        match self.context.run(ask) {
            Ok(_) => status != NONE,
            Err(error) if error.is(CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) => true,
            // If the stream still counted as being captured, its batches would never be freed.
            Err(error) => {
                report(error);
                false
            }
        }
    }

    pub(crate) fn wait_for(&self, event: &Event) -> Result<(), DriverError> {
        // SAFETY: both are alive.
        let wait = || unsafe { sys::cuStreamWaitEvent(self.handle, event.handle, 0) };
        self.context.run(wait).map(drop)
    }

    pub(crate) fn synchronize(&self) -> Result<(), DriverError> {
        // SAFETY: the stream is alive.
        self.context.run(|| unsafe { sys::cuStreamSynchronize(self.handle) }).map(drop)
    }

    /// # Safety
    ///
    /// Both runs of `len` bytes stay allocated, and nothing else writes them or reads `to`, until
    /// the stream has passed the copy. That holds after an error too.
    pub(crate) unsafe fn copy_to_device(
        &self,
        to: u64,
        from: *const u8,
        len: usize,
    ) -> Result<(), DriverError> {
        // SAFETY: the caller's promise.
        let copy = || unsafe { sys::cuMemcpyHtoDAsync_v2(to, from.cast(), len, self.handle) };
        if len == 0 { Ok(()) } else { self.context.run(copy).map(drop) }
    }

    /// # Safety
    ///
    /// As for [`copy_to_device`](Self::copy_to_device).
    pub(crate) unsafe fn copy_on_device(
        &self,
        to: u64,
        from: u64,
        len: usize,
    ) -> Result<(), DriverError> {
        // SAFETY: the caller's promise.
        let copy = || unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, len, self.handle) };
        if len == 0 { Ok(()) } else { self.context.run(copy).map(drop) }
    }

    /// # Safety
    ///
    /// As for [`copy_to_device`](Self::copy_to_device).
    pub(crate) unsafe fn clear(&self, to: u64, len: usize) -> Result<(), DriverError> {
        // SAFETY: the caller's promise.
        let clear = || unsafe { sys::cuMemsetD8Async(to, 0, len, self.handle) };
        if len == 0 { Ok(()) } else { self.context.run(clear).map(drop) }
    }

    /// # Safety
    ///
    /// As for [`copy_to_device`](Self::copy_to_device).
    pub(crate) unsafe fn copy_to_host(
        &self,
        to: *mut u8,
        from: u64,
        len: usize,
    ) -> Result<(), DriverError> {
        // SAFETY: the caller's promise.
        let copy = || unsafe { sys::cuMemcpyDtoHAsync_v2(to.cast(), from, len, self.handle) };
        if len == 0 { Ok(()) } else { self.context.run(copy).map(drop) }
    }
}

impl Drop for RawStream {
    fn drop(&mut self) {
        if self.is_ours {
            // SAFETY: this made the stream. The driver lets its work finish, and does not block.
            let destroy = || unsafe { sys::cuStreamDestroy_v2(self.handle) };
            self.context.release(destroy).unwrap_or_else(report);
        }
    }
}
