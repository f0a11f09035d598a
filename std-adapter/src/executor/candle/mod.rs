//! The backend whose tensors are candle's, with autograd.

mod threads;

use bytemuck::Pod;
use candle_core::{Storage, Tensor, Var, WithDType};

use self::threads::Threads;
use super::{Backend, ExecutorError, ExecutorOptions, HostTensor};
use crate::{Array, ArrayView, BoxError, DType, Device, Element, ErrorKind, Nested};

/// Evaluates `$work` with `$T` as the type in which candle holds `$dtype`, if it has one.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $work:expr) => {
        batchwire_core::match_dtype!($dtype, $T, {
            U8 | U32 | I16 | I32 | I64 | F16 | BF16 | F32 | F64 => Some($work),
            Bool => { type $T = u8; Some($work) },
            U16 | U64 | I8 => None,
        })
    };
}

/// The backend for methods that compute with candle.
///
/// A [`Variable`](super::Variable) returns a tensor that gradients are kept for, and is set in
/// place. `Var::from_tensor(&variable.get())` is that same variable, for candle's optimisers.
///
/// candle's thread count belongs to the process. Where an executor is made before any thread is
/// started, it sets `RAYON_NUM_THREADS` and `CANDLE_NUM_THREADS`. Otherwise its methods run in a
/// pool of its own, which bounds all but candle's element-wise work on 65,536 elements or more.
#[derive(Debug)]
pub struct Candle {
    device: candle_core::Device,
    threads: Threads,
}

impl Candle {
    /// Sets candle's thread count for the process, as the first executor would. It is for the top
    /// of a `main` that starts threads before it makes one, and is refused once there is another.
    pub fn set_process_threads(threads: usize) -> Result<(), ExecutorError> {
        let options = ExecutorOptions::new().with_threads(threads);
        options.check()?;
        if threads::set_for_the_process(options.threads()) {
            return Ok(());
        }
        Err(ExecutorError::definition(
            "the process may have other threads; set RAYON_NUM_THREADS before it starts",
        ))
    }

    /// The device to make tensors on.
    pub fn device(&self) -> &candle_core::Device {
        &self.device
    }
}

fn ours(dtype: candle_core::DType) -> Result<DType, BoxError> {
    let is_it = |&ours: &DType| with_element!(ours, T => <T as WithDType>::DTYPE) == Some(dtype);
    let found = DType::ALL.iter().copied().find(is_it).and_then(Candle::tensor_dtype);
    found.ok_or_else(|| format!("no array can be {}", dtype.as_str()).into())
}

/// Accelerators exist only if the application has enabled candle's `cuda` or `metal` feature.
fn accelerator(ordinal: u32) -> candle_core::Result<candle_core::Device> {
    if candle_core::utils::metal_is_available() && ordinal == 0 {
        return candle_core::Device::new_metal(0);
    }
    candle_core::Device::new_cuda(ordinal as usize)
}

impl Backend for Candle {
    type Tensor<'a> = Tensor;

    fn devices() -> Result<Vec<Device>, BoxError> {
        let accelerators = (0..).take_while(|&ordinal| accelerator(ordinal).is_ok());
        Ok([Device::Host].into_iter().chain(accelerators.map(Device::Accelerator)).collect())
    }

    fn open(device: Device, options: &ExecutorOptions) -> Result<Self, BoxError> {
        let threads = Threads::new(options.threads())?;
        let device = match device {
            Device::Host => candle_core::Device::Cpu,
            Device::Accelerator(ordinal) => accelerator(ordinal)?,
        };
        Ok(Self { device, threads })
    }

    fn describe<'t>(tensor: &'t Self::Tensor<'_>) -> Result<(DType, &'t [usize]), BoxError> {
        Ok((ours(tensor.dtype())?, tensor.dims()))
    }

    /// One copy: a candle tensor owns its elements.
    fn upload<'a>(
        &self,
        value: Nested<HostTensor<'a>>,
    ) -> Result<Nested<Self::Tensor<'a>>, BoxError> {
        value.try_map(|array| {
            with_element!(array.dtype(), T => from_host::<T>(&array, &self.device))
                .ok_or_else(|| format!("the backend has no {}", array.dtype()))?
        })
    }

    fn adopt<'a>(&self, tensor: Tensor) -> Result<Self::Tensor<'a>, BoxError> {
        Ok(tensor.to_device(&self.device)?)
    }

    fn download(&self, tensor: Tensor) -> Result<Array, BoxError> {
        let tensor = match tensor.device().is_cpu() && tensor.is_contiguous() {
            true => tensor,
            false => tensor.detach().contiguous()?.to_device(&candle_core::Device::Cpu)?,
        };
        with_element!(ours(tensor.dtype())?, T => to_host::<T>(&tensor)).expect("candle has it")
    }

    fn keep(&self, value: Tensor, old: Option<&Tensor>) -> Result<Tensor, BoxError> {
        let value = value.detach();
        let Some(old) = old else { return Ok(Var::from_tensor(&value)?.into_inner()) };
        let variable = Var::from_tensor(old)?;
        // candle refuses a value that is a view of the variable itself.
        variable.set(&value).or_else(|_| variable.set(&value.force_contiguous()?))?;
        Ok(variable.into_inner())
    }

    fn tensor_dtype(dtype: DType) -> Option<DType> {
        with_element!(dtype, T => <T as Element>::DTYPE)
    }

    fn run<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.threads.run(work)
    }
}

/// candle's own conversion would abort if there were no memory for it.
fn from_host<T: WithDType + Pod>(
    array: &HostTensor<'_>,
    device: &candle_core::Device,
) -> Result<Tensor, BoxError> {
    let (bytes, mut elements) = (array.view().bytes(), Vec::<T>::new());
    let no_room = |_| crate::Error::from(ErrorKind::OutOfMemory(bytes.len()));
    elements.try_reserve_exact(bytes.len() / size_of::<T>()).map_err(no_room)?;
    elements.extend(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
    Ok(Tensor::from_vec(elements, array.shape(), device)?)
}

/// A copy of a contiguous tensor on the host.
fn to_host<T: WithDType + Element>(tensor: &Tensor) -> Result<Array, BoxError> {
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else { return Err("it is not on the host".into()) };
    // An empty view may start past the end.
    let all = storage.as_slice::<T>()?.get(layout.start_offset()..).unwrap_or_default();
    Ok(Array::copy_of(ArrayView::new(&all[..tensor.elem_count()], tensor.dims())?)?)
}
