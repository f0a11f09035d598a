//! Device memory and pinned memory, straight from the driver.

use std::mem::take;
use std::slice;

use batchwire::align::Alignment;
use batchwire::dealloc::Deallocate;
use batchwire::{BoxError, Device};
use cust::memory::{self, DevicePointer};

use super::Context;
use super::failure::{DriverError, checked, report};

/// Bytes on a device, which the driver aligns to 256 or more.
pub(crate) struct DeviceAllocation {
    /// 0 once it is freed.
    address: u64,
    len: usize,
    context: Context,
}

impl DeviceAllocation {
    pub(crate) fn new(context: &Context, len: usize) -> Result<Self, DriverError> {
        let _entered = context.enter()?;
        // SAFETY: the host never reads these bytes, so they need no value.
        let address = checked(|| unsafe { memory::cuda_malloc::<u8>(len) })?.as_raw();
        Ok(Self { address, len, context: context.clone() })
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    fn free(&mut self) -> Result<(), DriverError> {
        let pointer = DevicePointer::<u8>::from_raw(take(&mut self.address));
        // SAFETY: it is ours and is freed once. Whoever gave it to a stream has waited for that.
        let free = || unsafe { memory::cuda_free(pointer) };
        if pointer.is_null() { Ok(()) } else { self.context.release(free) }
    }
}

/// Page-locked bytes on the host.
pub(crate) struct PinnedAllocation {
    /// `None` once it is freed.
    base: Option<*mut u8>,
    start: *mut u8,
    len: usize,
    context: Context,
}

// SAFETY: it owns its bytes as a `Box` does, and the free enters the context on any thread.
unsafe impl Send for PinnedAllocation {}
// SAFETY: a shared reference only reads.
unsafe impl Sync for PinnedAllocation {}

impl PinnedAllocation {
    /// `len` zeros that start on a boundary.
    pub(crate) fn zeroed(
        context: &Context,
        len: usize,
        align: Alignment,
    ) -> Result<Self, DriverError> {
        // The driver promises no alignment. It refuses a length that has saturated.
        let padded = len.saturating_add(align.get() - 1);
        let _entered = context.enter()?;
        // SAFETY: the bytes are given a value below, before anything reads them.
        let base = checked(|| unsafe { memory::cuda_malloc_locked::<u8>(padded) })?;
        let start = base.wrapping_add(align.padding(base.addr()));
        // SAFETY: the padding is less than the alignment, so these lie in the allocation.
        unsafe { start.write_bytes(0, len) };
        Ok(Self { base: Some(base), start, len, context: context.clone() })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: they are allocated and initialised. A copy that writes them has them borrowed.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and the borrow is unique.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }

    fn free(&mut self) -> Result<(), DriverError> {
        let Some(base) = self.base.take() else { return Ok(()) };
        // SAFETY: it is ours and is freed once. Whoever gave it to a stream has waited for that.
        self.context.release(|| unsafe { memory::cuda_free_locked(base) })
    }
}

/// Freeing either kind may wait for the whole device, so both go to that device's threads.
macro_rules! freed_on_its_device {
    ($($allocation:ty),*) => {$(
        impl Deallocate for $allocation {
            fn device(&self) -> Device {
                Device::Accelerator(self.context.ordinal())
            }

            fn size_in_bytes(&self) -> usize {
                self.len
            }

            fn deallocate(mut self) -> Result<(), BoxError> {
                match self.free() {
                    Err(error) if !error.is_shutdown() => Err(error.into()),
                    _ => Ok(()),
                }
            }
        }

        impl Drop for $allocation {
            fn drop(&mut self) {
                self.free().unwrap_or_else(report);
            }
        }
    )*};
}

freed_on_its_device!(DeviceAllocation, PinnedAllocation);
