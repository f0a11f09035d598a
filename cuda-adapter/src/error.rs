//! The crate's errors. Each message says what to do.

use batchwire::DType;
use batchwire::dealloc::ServiceError;
use batchwire::replay::ReplayError;
use cust::sys::CUresult;

use crate::DriverError;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's doc names its fields")]
pub enum Error {
    /// The NVIDIA driver cannot be loaded, for this reason.
    #[error("no NVIDIA driver ({0}); install one, or give this container access to the host's")]
    NoDriver(String),
    /// The driver supports CUDA up to `found`, but `needed` is required. Each is a major and a
    /// minor version.
    #[error(
        "the NVIDIA driver is too old: it supports CUDA {}.{}, and {}.{} is needed; update it",
        found.0, found.1, needed.0, needed.1
    )]
    #[non_exhaustive]
    DriverTooOld { found: (u32, u32), needed: (u32, u32) },
    /// The driver's library does not match the kernel module that is running.
    #[error(
        "the NVIDIA driver's library does not go with its kernel module: {0}; reboot after an \
         update, or take the compatibility library off the library path"
    )]
    DriverMismatch(DriverError),
    /// There is no device `ordinal`: the process can see `count`, which may be 0.
    #[error("{}", no_device(*ordinal, *count))]
    #[non_exhaustive]
    NoDevice { ordinal: u32, count: u32 },
    /// Device `ordinal` has too little free memory to be opened.
    #[error("device {ordinal} is out of memory and cannot be opened; nvidia-smi lists its users")]
    #[non_exhaustive]
    OutOfMemoryAtOpen { ordinal: u32 },
    /// Device `ordinal` refused `requested` bytes. It has `free` of `total`, and this [`Gpu`]'s
    /// batches hold `in_use`.
    ///
    /// [`Gpu`]: crate::Gpu
    #[error(
        "device {ordinal} is out of memory: {requested} bytes were asked for, {free} of {total} \
         are free, and batches hold {in_use}"
    )]
    #[non_exhaustive]
    OutOfMemory { ordinal: u32, requested: usize, in_use: usize, free: usize, total: usize },
    /// The host refused to pin `requested` bytes, with `in_use` pinned by this [`Gpu`] already.
    ///
    /// [`Gpu`]: crate::Gpu
    #[error(
        "the host is out of pinned memory: {requested} bytes were asked for, and batches hold \
         {in_use}"
    )]
    #[non_exhaustive]
    OutOfPinnedMemory { requested: usize, in_use: usize },
    /// A batch on device `batch` was given to a stream of device `stream`.
    #[error("the batch is on device {batch}, and the stream on device {stream}")]
    #[non_exhaustive]
    WrongDevice { batch: u32, stream: u32 },
    /// Only floats are summed on the device, and the array has this dtype.
    #[error("the device sums f16, bf16, f32 and f64, and the array is {0}")]
    NotFloat(DType),
    /// The loaded PTX has no kernel of this name.
    #[error("the PTX has no kernel {0:?}")]
    NoKernel(String),
    /// Any other failure of the driver.
    #[error(transparent)]
    Driver(DriverError),
    /// A packet, a field or an argument is refused.
    #[error(transparent)]
    Batch(#[from] batchwire::Error),
    /// A kernel found a malformed block, after its batch had been returned. That block's bytes are
    /// zeros in the batch. If the call that reports this was to make another batch, it has not.
    #[error("a batch that was decoded on the device is wrong: {0}")]
    Malformed(batchwire::Error),
    /// The replay buffer refused.
    #[error(transparent)]
    Replay(#[from] ReplayError),
    /// The deallocation service refused.
    #[error(transparent)]
    Service(#[from] ServiceError),
}

impl Error {
    pub(crate) fn invalid(reason: &'static str) -> Self {
        Self::Batch(batchwire::ErrorKind::InvalidArgument(reason).into())
    }

    /// Converts this to one of the library's errors. If there is no equivalent, it is kept in
    /// `aside`, for the caller to return instead of the placeholder.
    pub(crate) fn set_aside(self, aside: &mut Option<Self>) -> batchwire::Error {
        match self {
            Self::Batch(error) => error,
            other => {
                *aside = Some(other);
                batchwire::ErrorKind::InvalidArgument("the device refused the batch").into()
            }
        }
    }
}

fn no_device(ordinal: u32, count: u32) -> String {
    let Some(last) = count.checked_sub(1) else {
        return "the NVIDIA driver finds no CUDA device; check nvidia-smi and CUDA_VISIBLE_DEVICES"
            .into();
    };
    format!(
        "there is no CUDA device {ordinal}: the last is {last}, counting only those that \
         CUDA_VISIBLE_DEVICES leaves"
    )
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        if error.is(CUresult::CUDA_ERROR_STUB_LIBRARY) {
            Self::NoDriver("the libcuda.so.1 on the library path is the toolkit's stub".into())
        } else if error.is(CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)
            || error.is(CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE)
        {
            Self::DriverMismatch(error)
        } else {
            Self::Driver(error)
        }
    }
}
