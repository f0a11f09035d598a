//! What the executor needs of a tensor library.

use std::time::Duration;

use super::{ExecutorOptions, HostTensor};
use crate::{Array, BoxError, DType, Device, Input, Nested};

/// A tensor library, open on one device. Implement it to run the executor on another.
///
/// Any method that a later release adds will have a default.
pub trait Backend: Sized + Send + Sync + 'static {
    /// What methods take and return. It may borrow an argument, and a clone shares its elements.
    type Tensor<'a>: Clone + Send + Sync;

    /// The devices that can be opened. The first is the default.
    fn devices() -> Result<Vec<Device>, BoxError>;

    /// Opens one of them.
    fn open(device: Device, options: &ExecutorOptions) -> Result<Self, BoxError>;

    /// A tensor's dtype and shape.
    fn describe<'t>(tensor: &'t Self::Tensor<'_>) -> Result<(DType, &'t [usize]), BoxError>;

    /// Converts each array to a tensor on this device.
    fn upload<'a>(
        &self,
        value: Nested<HostTensor<'a>>,
    ) -> Result<Nested<Self::Tensor<'a>>, BoxError>;

    /// Makes a tensor that the caller created usable on this device.
    fn adopt<'a>(&self, tensor: Self::Tensor<'static>) -> Result<Self::Tensor<'a>, BoxError>;

    /// Brings a tensor's elements to the host.
    fn download(&self, tensor: Self::Tensor<'_>) -> Result<Array, BoxError>;

    /// Returns what a variable holds once it is set to `value`. If it held something before, that is
    /// `old`, which has the same dtype and shape. Writing the result must not change another tensor.
    fn keep(
        &self,
        value: Self::Tensor<'_>,
        old: Option<&Self::Tensor<'static>>,
    ) -> Result<Self::Tensor<'static>, BoxError>;

    /// The dtype of the tensor that an array of `dtype` becomes, if there is one.
    fn tensor_dtype(dtype: DType) -> Option<DType> {
        Some(dtype)
    }

    /// Decodes a packet into tensors, if that is quicker than uploading it from a host batch.
    fn decode(&self, packet: Input<'_>) -> Result<Option<Nested<Self::Tensor<'static>>>, BoxError> {
        let _ = packet;
        Ok(None)
    }

    /// Runs a component's code, on no more threads than the options allow.
    fn run<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        work()
    }

    /// Waits until the memory of the tensors that have been dropped is freed.
    fn drain(&self, timeout: Duration) -> Result<(), BoxError> {
        let _ = timeout;
        Ok(())
    }
}
