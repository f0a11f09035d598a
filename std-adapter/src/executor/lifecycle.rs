//! The executor itself: what it holds from its start to its end.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::build::Model;
use super::{Backend, ExecutorError, ExecutorOptions};
use crate::Device;
use crate::stats::Logger;

/// Checks arguments, moves them to a backend, calls methods and returns host arrays.
///
/// [`build`](Self::build) it once, then [`execute`](Self::execute) any number of calls.
pub struct Executor<B: Backend> {
    /// Declared before the backends, so that its tensors are dropped while their devices are open.
    pub(super) stage: Stage<B>,
    pub(super) backends: BTreeMap<Device, Arc<B>>,
    pub(super) device: Device,
    pub(super) options: ExecutorOptions,
    pub(super) logger: Arc<Logger>,
    pub(super) step: u64,
}

pub(super) enum Stage<B: Backend> {
    New,
    Built(Model<B>),
    Terminated,
}

impl<B: Backend> Stage<B> {
    pub(super) fn model(&self) -> Result<&Model<B>, ExecutorError> {
        match self {
            Self::New => Err(ExecutorError::NotBuilt),
            Self::Built(model) => Ok(model),
            Self::Terminated => Err(ExecutorError::Terminated),
        }
    }

    pub(super) fn model_mut(&mut self) -> Result<&mut Model<B>, ExecutorError> {
        match self {
            Self::New => Err(ExecutorError::NotBuilt),
            Self::Built(model) => Ok(model),
            Self::Terminated => Err(ExecutorError::Terminated),
        }
    }
}

impl<B: Backend> Executor<B> {
    /// Opens the backend on the options' device.
    pub fn new(options: ExecutorOptions) -> Result<Self, ExecutorError> {
        options.check()?;
        let first = Self::available_devices()?.first().copied();
        let device = options.device.or(first).unwrap_or(Device::Accelerator(0));
        let logger = options.logger.clone().unwrap_or_else(|| Logger::root().into());
        let (stage, backends) = (Stage::New, BTreeMap::new());
        let mut executor = Self { stage, backends, device, options, logger, step: 0 };
        executor.open(device)?;
        Ok(executor)
    }

    /// The backend on `device`, which is opened if it is new.
    pub(super) fn open(&mut self, device: Device) -> Result<Arc<B>, ExecutorError> {
        if !self.backends.contains_key(&device) {
            let available = Self::available_devices()?;
            if !available.contains(&device) {
                return Err(ExecutorError::NoDevice { device, available });
            }
            let backend = B::open(device, &self.options).map_err(ExecutorError::Backend)?;
            self.backends.insert(device, backend.into());
        }
        Ok(Arc::clone(&self.backends[&device]))
    }

    /// The devices that the backend can use. The first is the default.
    pub fn available_devices() -> Result<Vec<Device>, ExecutorError> {
        B::devices().map_err(ExecutorError::Backend)
    }

    /// Each component's name and device, in the order that the build was given them.
    pub fn component_devices(&self) -> Result<Vec<(&str, Device)>, ExecutorError> {
        Ok(self.stage.model()?.roots.iter().map(|root| (root.name.as_str(), root.device)).collect())
    }

    /// The backend on the executor's own device, for making tensors to pass to it.
    pub fn backend(&self) -> Result<&B, ExecutorError> {
        self.backends.get(&self.device).map(Arc::as_ref).ok_or(ExecutorError::Terminated)
    }

    /// The logger that has the lifetime sums `["executor", METHOD, "calls"]` and
    /// `["executor", METHOD, "seconds"]`.
    pub fn logger(&self) -> &Logger {
        &self.logger
    }

    /// The global training step, which checkpoints keep. It starts at 0.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// Sets the global training step. Only this and loading a checkpoint change it.
    pub fn set_step(&mut self, step: u64) {
        self.step = step;
    }

    /// Drops the components and their variables, waits until the deferred frees are done, and
    /// closes the devices. Each wait may take `timeout`; after an error, call it again to go on.
    pub fn terminate(&mut self, timeout: Duration) -> Result<(), ExecutorError> {
        self.stage = Stage::Terminated;
        for backend in self.backends.values() {
            backend.drain(timeout).map_err(ExecutorError::Backend)?;
        }
        self.backends.clear();
        let flushed = self.options.service().map_or(Ok(()), |service| service.flush(timeout));
        flushed.map_err(|error| ExecutorError::Backend(error.into()))
    }
}

impl<B: Backend> fmt::Debug for Executor<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Executor").field("components", &self.component_devices()))
            .field("step", &self.step)
            .finish_non_exhaustive()
    }
}
