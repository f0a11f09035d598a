//! An open device: its context, its pools, and the service that frees its memory.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use batchwire::Device;
use batchwire::adapter::{Loan, Memory, PoolOf};
use batchwire::align::Alignment;
use batchwire::dealloc::{Deallocate, Service, ServiceOptions, Tracked};
use batchwire::pool::{PoolCounters, PoolOptions};

use crate::driver::Context;
use crate::memory::{FIELD_ALIGNMENT, OnDevice, Pinned, ran_out};
use crate::{Error, Kernels, Result, decode, devices, sums};

/// How long an allocation that failed waits for pending frees before its second try.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

/// The settings of a [`Gpu`].
#[derive(Clone, Debug, Default)]
pub struct GpuOptions {
    service: Option<Service>,
    pool: PoolOptions,
}

impl GpuOptions {
    /// A deallocation service of its own, and pools with the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Frees through your service, which must serve the device and needs no hook.
    #[must_use]
    pub fn with_service(self, service: &Service) -> Self {
        Self { service: Some(service.clone()), ..self }
    }

    /// Sets the options of the pool of device memory, and of that of pinned memory.
    #[must_use]
    pub fn with_pool(self, pool: PoolOptions) -> Self {
        Self { pool, ..self }
    }
}

/// An open device. Clones share its pools, and any thread may use it.
///
/// It works in the device's primary context, as PyTorch and candle do, and every call leaves the
/// thread's current context as it was.
#[derive(Clone)]
pub struct Gpu(Arc<Open>);

/// The service is dropped last, so that it can free what the other fields release.
struct Open {
    context: Context,
    device_pool: PoolOf<OnDevice>,
    pinned_pool: PoolOf<Pinned>,
    sum_kernels: OnceLock<Kernels>,
    decode_kernels: OnceLock<Kernels>,
    service: Service,
}

impl Gpu {
    /// Opens a device of [`devices`](crate::devices), with the default options.
    pub fn open(ordinal: u32) -> Result<Self> {
        Self::open_with(ordinal, GpuOptions::new())
    }

    /// Opens it with these options.
    pub fn open_with(ordinal: u32, options: GpuOptions) -> Result<Self> {
        let (context, device) = (retain(ordinal)?, Device::Accelerator(ordinal));
        let own_service = || Service::start(ServiceOptions::new().with_devices([device]));
        let service = options.service.map_or_else(own_service, Ok)?;
        // Background wiping would keep the service's threads from polling fences.
        let options = options.pool.with_background_wipe_bytes(usize::MAX);
        let device_pool = PoolOf::new(OnDevice(context.clone()), options, &service, device)?;
        let pinned_pool = PoolOf::new(Pinned(context.clone()), options, &service, device)?;
        let (sum_kernels, decode_kernels) = (OnceLock::new(), OnceLock::new());
        Ok(Self(Arc::new(Open {
            context,
            device_pool,
            pinned_pool,
            sum_kernels,
            decode_kernels,
            service,
        })))
    }

    /// The ordinal that it was opened with.
    pub fn ordinal(&self) -> u32 {
        self.0.context.ordinal()
    }

    /// The service that frees its memory.
    pub fn service(&self) -> &Service {
        &self.0.service
    }

    /// What the pool of device memory has done, and what it holds.
    pub fn pool_counters(&self) -> PoolCounters {
        self.0.device_pool.counters()
    }

    /// Waits for the dropped batches to be freed, and then returns all unused memory to the driver,
    /// so that other libraries can use it. Each of the two waits may take up to `timeout`.
    pub fn release_unused(&self, timeout: Duration) -> Result<()> {
        let flush = || self.0.service.flush_device(Device::Accelerator(self.ordinal()), timeout);
        let pending = flush();
        self.0.device_pool.clear();
        self.0.pinned_pool.clear();
        Ok(pending.and(flush())?)
    }

    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    pub(crate) fn sum_kernels(&self) -> Result<&Kernels> {
        self.load_once(&self.0.sum_kernels, sums::PTX)
    }

    pub(crate) fn decode_kernels(&self) -> Result<&Kernels> {
        self.load_once(&self.0.decode_kernels, decode::PTX)
    }

    /// Kernels are loaded at their first use, so that nobody else waits for the compiler.
    fn load_once<'k>(&self, kernels: &'k OnceLock<Kernels>, ptx: &str) -> Result<&'k Kernels> {
        if let Some(loaded) = kernels.get() {
            return Ok(loaded);
        }
        let loaded = Kernels::load(self, ptx)?;
        Ok(kernels.get_or_init(|| loaded))
    }

    #[track_caller]
    pub(crate) fn device_memory(&self, requested: usize) -> Result<Tracked<Loan<OnDevice>>> {
        let pool = &self.0.device_pool;
        let loan = self.take(pool, requested, FIELD_ALIGNMENT);
        if ran_out(&loan) {
            let (free, total) = self.context().memory()?;
            let (ordinal, in_use) = (self.ordinal(), pool.lent_bytes());
            return Err(Error::OutOfMemory { ordinal, requested, in_use, free, total });
        }
        self.track(loan?)
    }

    pub(crate) fn pinned_memory(
        &self,
        requested: usize,
        align: Alignment,
    ) -> Result<Tracked<Loan<Pinned>>> {
        let pool = &self.0.pinned_pool;
        let loan = self.take(pool, requested, align);
        if ran_out(&loan) {
            return Err(Error::OutOfPinnedMemory { requested, in_use: pool.lent_bytes() });
        }
        self.track(loan?)
    }

    fn take<M: Memory<Error = Error>>(
        &self,
        pool: &PoolOf<M>,
        len: usize,
        align: Alignment,
    ) -> Result<Loan<M>> {
        let loan = pool.take(len, align);
        if !ran_out(&loan) {
            return loan;
        }
        // A drain that ran out of time may still have freed enough.
        drop(self.release_unused(DRAIN_TIMEOUT));
        pool.take(len, align)
    }

    #[track_caller]
    pub(crate) fn track<T: Deallocate>(&self, item: T) -> Result<Tracked<T>> {
        self.0.service.track(item).map_err(|refusal| refusal.error.into())
    }
}

fn retain(ordinal: u32) -> Result<Context> {
    let count = devices::count()?;
    if ordinal >= count {
        return Err(Error::NoDevice { ordinal, count });
    }
    let context = Context::retain(ordinal).map_err(Error::from);
    if ran_out(&context) { Err(Error::OutOfMemoryAtOpen { ordinal }) } else { context }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gpu").field(&self.ordinal()).finish()
    }
}
