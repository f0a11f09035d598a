//! Starting the driver, and what it finds.

use cust::device::Device;
use cust::sys::CUresult;
use cust::{CudaApiVersion, CudaFlags};

use crate::driver::{self, checked};
use crate::{Error, Result};

/// The release whose compiler made the kernels' PTX. An earlier driver cannot read that.
const OLDEST_DRIVER: (u32, u32) = (11, 8);

/// One CUDA device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// What [`Gpu::open`](crate::Gpu::open) takes.
    pub ordinal: u32,
    /// The product's name.
    pub name: String,
    /// All of its memory.
    pub total_bytes: usize,
}

/// The devices that `CUDA_VISIBLE_DEVICES` allows, in its order. This opens none of them.
///
/// A driver with no device returns an empty list. No driver is an error.
///
/// ```
/// match batchwire_cuda::devices() {
///     Ok(devices) => devices.iter().for_each(|device| println!("{}", device.name)),
///     Err(error) => println!("{error}"),
/// }
/// ```
pub fn devices() -> Result<Vec<DeviceInfo>> {
    let describe = |ordinal| {
        let device = Device::get_device(ordinal)?;
        Ok(DeviceInfo { ordinal, name: device.name()?, total_bytes: device.total_memory()? })
    };
    (0..count()?).map(|ordinal| Ok(checked(|| describe(ordinal))?)).collect()
}

/// Starts the driver if need be, and counts its devices.
pub(crate) fn count() -> Result<u32> {
    driver::load().map_err(|reason| Error::NoDriver(reason.into()))?;
    match checked(|| cust::init(CudaFlags::empty())) {
        Err(error) if error.is(CUresult::CUDA_ERROR_NO_DEVICE) => return Ok(0),
        started => started?,
    }
    let version = checked(CudaApiVersion::get)?;
    let found = (version.major().unsigned_abs(), version.minor().unsigned_abs());
    if found < OLDEST_DRIVER {
        return Err(Error::DriverTooOld { found, needed: OLDEST_DRIVER });
    }
    Ok(checked(Device::num_devices)?)
}
