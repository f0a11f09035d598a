//! An executor's settings.

use std::sync::Arc;
use std::thread;

use super::ExecutorError;
use crate::dealloc::Service;
use crate::stats::Logger;
use crate::{DType, Device, Limits};

/// More than any machine can use. rayon panics if it cannot start its threads.
const MAX_THREADS: usize = 4096;

/// An executor's settings.
///
/// ```
/// use batchwire::executor::ExecutorOptions;
///
/// let options = ExecutorOptions::new().with_float(batchwire::DType::F64).with_threads(4);
/// assert_eq!(options.threads(), 4);
/// ```
#[derive(Clone, Debug)]
pub struct ExecutorOptions {
    float: DType,
    threads: usize,
    service: Option<Service>,
    limits: Limits,
    pub(super) device: Option<Device>,
    pub(super) squeeze: bool,
    pub(super) logger: Option<Arc<Logger>>,
}

impl ExecutorOptions {
    /// `f32`, one thread, the backend's first device, and results that keep their rank.
    pub fn new() -> Self {
        Self {
            float: DType::F32,
            threads: 1,
            service: None,
            limits: Limits::DEFAULT,
            device: None,
            squeeze: false,
            logger: None,
        }
    }

    /// Sets the dtype of [`Space::float`](super::Space::float) and of
    /// [`Scope::floats`](super::Scope::floats).
    #[must_use]
    pub fn with_float(self, float: DType) -> Self {
        Self { float, ..self }
    }

    /// Sets the maximum number of threads that compute and decode. 0 is one per core.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        Self { threads: if threads == 0 { cores() } else { threads }, ..self }
    }

    /// Sets the device of the components that name none.
    #[must_use]
    pub fn with_device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Sets whether results lose their dimensions of size one.
    #[must_use]
    pub fn with_squeeze(self, squeeze: bool) -> Self {
        Self { squeeze, ..self }
    }

    /// Sends each method's calls and time to this logger, in place of one of the executor's own.
    #[must_use]
    pub fn with_logger(self, logger: Arc<Logger>) -> Self {
        Self { logger: Some(logger), ..self }
    }

    /// Sets a service for the components and the backend to defer their frees to.
    /// [`Executor::terminate`](super::Executor::terminate) drains it, and leaves it running.
    #[must_use]
    pub fn with_service(self, service: &Service) -> Self {
        Self { service: Some(service.clone()), ..self }
    }

    /// Sets the limits on spaces and on the packets among the arguments.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    pub(super) fn check(&self) -> Result<(), ExecutorError> {
        let Self { float, threads, .. } = *self;
        let reason = match float.is_float() {
            false => format!("{float} is not a float type"),
            true if threads <= MAX_THREADS => return Ok(()),
            true => format!("{threads} threads are over the limit of {MAX_THREADS}"),
        };
        Err(ExecutorError::definition(reason))
    }

    /// The default float type.
    pub fn float(&self) -> DType {
        self.float
    }

    /// The maximum number of threads, which is at least 1.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The service for deferred frees.
    pub fn service(&self) -> Option<&Service> {
        self.service.as_ref()
    }

    /// The limits on spaces and packets.
    pub fn limits(&self) -> Limits {
        self.limits
    }
}

impl Default for ExecutorOptions {
    fn default() -> Self {
        Self::new()
    }
}
