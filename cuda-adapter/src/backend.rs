//! The executor's backend for methods that launch their own kernels.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use batchwire::executor::{Backend, ExecutorOptions, HostTensor};
use batchwire::{Array, BoxError, DType, Device, Input, Limits, Nested};

use crate::{DeviceTensor, Gpu, GpuOptions, PinnedBatch, Stream, Uploader};

/// The [executor](batchwire::executor)'s backend for methods that launch their own
/// [`Kernels`](crate::Kernels).
///
/// Each argument becomes one device batch, and a packet decodes straight into pinned memory.
/// A method queues its work on [`stream`](Self::stream), and results are downloaded after that work.
#[derive(Debug)]
pub struct Cuda {
    /// Made at the first upload, and again after a drain.
    uploader: Mutex<Option<Uploader>>,
    stream: Stream,
    threads: usize,
    limits: Limits,
}

impl Cuda {
    /// The stream that has waited for every argument and variable.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Its device.
    pub fn gpu(&self) -> &Gpu {
        self.stream.gpu()
    }

    fn uploader(&self) -> MutexGuard<'_, Option<Uploader>> {
        self.uploader.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send(
        &self,
        fill: impl FnOnce(&mut PinnedBatch) -> batchwire::Result<()>,
    ) -> Result<Nested<DeviceTensor>, BoxError> {
        let slot =
            |_| self.gpu().pinned_batch().with_threads(self.threads).with_limits(self.limits);
        let batch = match &mut *self.uploader() {
            Some(uploader) => uploader.fill(fill)?,
            none => none.insert(Uploader::with_slots(self.gpu(), (0..2).map(slot))?).fill(fill)?,
        };
        self.stream.wait_for(&batch)?;
        Ok(batch.into_tensors())
    }
}

impl Backend for Cuda {
    type Tensor<'a> = DeviceTensor;

    fn devices() -> Result<Vec<Device>, BoxError> {
        Ok((0..crate::devices::count()?).map(Device::Accelerator).collect())
    }

    /// It frees through the options' service if that serves the device, or else through its own.
    fn open(device: Device, options: &ExecutorOptions) -> Result<Self, BoxError> {
        let Device::Accelerator(ordinal) = device else { Err(format!("{device} is no GPU"))? };
        let gpu = match options.service().filter(|service| service.devices().any(|d| d == device)) {
            Some(service) => Gpu::open_with(ordinal, GpuOptions::new().with_service(service))?,
            None => Gpu::open(ordinal)?,
        };
        let (threads, limits) = (options.threads(), options.limits());
        Ok(Self { uploader: Mutex::default(), stream: Stream::new(&gpu)?, threads, limits })
    }

    fn describe<'t>(tensor: &'t Self::Tensor<'_>) -> Result<(DType, &'t [usize]), BoxError> {
        Ok((tensor.dtype(), tensor.shape()))
    }

    fn upload<'a>(
        &self,
        value: Nested<HostTensor<'a>>,
    ) -> Result<Nested<Self::Tensor<'a>>, BoxError> {
        self.send(|batch| batch.copy_from(&value.map(HostTensor::view)))
    }

    fn adopt<'a>(&self, tensor: DeviceTensor) -> Result<Self::Tensor<'a>, BoxError> {
        tensor.array().buffer().lend_to(&self.stream)?;
        Ok(tensor)
    }

    fn download(&self, tensor: DeviceTensor) -> Result<Array, BoxError> {
        Ok(tensor.array().download(&self.stream)?)
    }

    fn keep(
        &self,
        value: DeviceTensor,
        _: Option<&DeviceTensor>,
    ) -> Result<DeviceTensor, BoxError> {
        if value.is_shared() { Ok(value.copy(&self.stream)?) } else { self.adopt(value) }
    }

    fn decode(&self, packet: Input<'_>) -> Result<Option<Nested<DeviceTensor>>, BoxError> {
        self.send(|batch| batch.unpack(packet)).map(Some)
    }

    fn drain(&self, timeout: Duration) -> Result<(), BoxError> {
        *self.uploader() = None;
        Ok(self.gpu().release_unused(timeout)?)
    }
}
