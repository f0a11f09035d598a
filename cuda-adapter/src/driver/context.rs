//! A device's primary context, which every library in the process shares.

use std::ptr;
use std::sync::Arc;

use cust::context::CurrentContext;
use cust::context::legacy::ContextStack;
use cust::device::Device;
use cust::sys::{self, CUstreamCaptureMode};

use super::failure::{DriverError, checked, report, watched};

/// Releasing the last reference resets the device, so every handle holds one of these.
#[derive(Clone)]
pub(crate) struct Context(Arc<Retained>);

struct Retained {
    /// `None` only during the drop.
    context: Option<cust::context::Context>,
    ordinal: u32,
}

impl Context {
    pub(crate) fn retain(ordinal: u32) -> Result<Self, DriverError> {
        let device = checked(|| Device::get_device(ordinal))?;
        let mut before = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        watched(|| unsafe { sys::cuCtxGetCurrent(&mut before) })?;
        let context = checked(|| cust::context::Context::new(device))?;
        let retained = Retained { context: Some(context), ordinal };
        // SAFETY: cust has just put its context in place of this one, which may be null.
        watched(|| unsafe { sys::cuCtxSetCurrent(before) })?;
        Ok(Self(Arc::new(retained)))
    }

    pub(crate) fn ordinal(&self) -> u32 {
        self.0.ordinal
    }

    pub(super) fn inner(&self) -> &cust::context::Context {
        self.0.context.as_ref().expect("the context is here until the drop")
    }

    /// Makes the context current until the guard is dropped.
    ///
    /// It also relaxes the thread's capture mode. Otherwise a poll of an event, or an allocation,
    /// would fail while any thread captures a graph in the global mode, and spoil that graph.
    pub(super) fn enter(&self) -> Result<Entered, DriverError> {
        checked(|| ContextStack::push(self.inner()))?;
        let mut entered = Entered { mode_before: None };
        let relaxed = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        entered.mode_before = Some(exchange_capture_mode(relaxed)?);
        Ok(entered)
    }

    /// Runs calls of `cust::sys` in the context.
    pub(super) fn run<T>(&self, calls: impl FnOnce() -> T) -> Result<T, DriverError> {
        let _entered = self.enter()?;
        watched(calls)
    }

    /// Runs a call that frees a driver resource. Entering the context is retried, since there is no
    /// later chance to free it. The call is not retried, because a call that fails may still have
    /// freed it.
    pub(super) fn release<T>(&self, call: impl FnOnce() -> T) -> Result<(), DriverError> {
        let _entered =
            self.enter().inspect_err(|&error| report(error)).or_else(|_| self.enter())?;
        watched(call).map(drop)
    }

    /// Waits for all the work of all streams.
    pub(crate) fn synchronize(&self) -> Result<(), DriverError> {
        let _entered = self.enter()?;
        checked(CurrentContext::synchronize)
    }

    /// The device's free bytes, and all its bytes.
    pub(crate) fn memory(&self) -> Result<(usize, usize), DriverError> {
        let _entered = self.enter()?;
        checked(cust::memory::mem_get_info)
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        watched(|| drop(self.context.take())).unwrap_or_else(report);
    }
}

fn exchange_capture_mode(
    mut mode: CUstreamCaptureMode,
) -> Result<CUstreamCaptureMode, DriverError> {
    // SAFETY: the pointer is to a local.
    watched(|| unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) })?;
    Ok(mode)
}

pub(super) struct Entered {
    mode_before: Option<CUstreamCaptureMode>,
}

/// A failure here is not returned: the caller must learn that its own call took effect.
impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(mode) = self.mode_before {
            exchange_capture_mode(mode).map(drop).unwrap_or_else(report);
        }
        checked(ContextStack::pop).map(drop).unwrap_or_else(report);
    }
}
