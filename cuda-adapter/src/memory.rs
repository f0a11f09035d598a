//! Device memory and pinned memory, as the pool sees them.

use batchwire::adapter::Memory;
use batchwire::align::Alignment;
use cust::sys::CUresult;

use crate::driver::{Context, DeviceAllocation, PinnedAllocation};
use crate::{Error, Result};

/// The boundary that each field of a device batch starts on. It is that of the driver's allocations.
pub(crate) const FIELD_ALIGNMENT: Alignment = match Alignment::new(256) {
    Ok(alignment) => alignment,
    Err(_) => unreachable!(),
};

pub(crate) struct OnDevice(pub(crate) Context);

impl Memory for OnDevice {
    type Block = DeviceAllocation;
    type Error = Error;

    fn allocate(&self, len: usize, _: Alignment) -> Result<DeviceAllocation> {
        Ok(DeviceAllocation::new(&self.0, len)?)
    }

    /// There is nothing to wipe: every byte that a user can reach is written first.
    fn wipe(_: &mut DeviceAllocation, _: usize) {}
}

pub(crate) struct Pinned(pub(crate) Context);

impl Memory for Pinned {
    type Block = PinnedAllocation;
    type Error = Error;

    fn allocate(&self, len: usize, align: Alignment) -> Result<PinnedAllocation> {
        Ok(PinnedAllocation::zeroed(&self.0, len, align)?)
    }

    fn wipe(block: &mut PinnedAllocation, len: usize) {
        block.bytes_mut()[..len].fill(0);
    }
}

pub(crate) fn ran_out<T>(result: &Result<T>) -> bool {
    matches!(result, Err(Error::Driver(error)) if error.is(CUresult::CUDA_ERROR_OUT_OF_MEMORY))
}
