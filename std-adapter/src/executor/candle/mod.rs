//! The backend whose tensors are candle's, with autograd.

mod threads;

use bytemuck::Pod;
use candle_core::{Storage, Tensor, Var, WithDType};

use self::threads::Threads;
use super::{Backend, ExecutorError, ExecutorOptions, HostTensor};
use crate::{Array, ArrayView, BoxError, DType, Device, Element, ErrorKind, Nested};

/// candle has no `u16`, `u64` or `i8`, and uses `u8` for bools.
const DTYPES: [(DType, candle_core::DType); 10] = [
    (DType::F32, candle_core::DType::F32),
    (DType::U8, candle_core::DType::U8),
    (DType::Bool, candle_core::DType::U8),
    (DType::U32, candle_core::DType::U32),
    (DType::I16, candle_core::DType::I16),
    (DType::I32, candle_core::DType::I32),
    (DType::I64, candle_core::DType::I64),
    (DType::F16, candle_core::DType::F16),
    (DType::BF16, candle_core::DType::BF16),
    (DType::F64, candle_core::DType::F64),
];

/// Calls a generic function for the Rust type of one of candle's dtypes.
macro_rules! by_dtype {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            DType::U8 => $function::<u8>($($argument),*),
            DType::U32 => $function::<u32>($($argument),*),
            DType::I16 => $function::<i16>($($argument),*),
            DType::I32 => $function::<i32>($($argument),*),
            DType::I64 => $function::<i64>($($argument),*),
            DType::F16 => $function::<half::f16>($($argument),*),
            DType::BF16 => $function::<half::bf16>($($argument),*),
            DType::F32 => $function::<f32>($($argument),*),
            _ => $function::<f64>($($argument),*),
        }
    };
}

/// The backend for methods that compute with candle.
///
/// A [`Variable`](super::Variable) gives a tensor that gradients are kept for, and is set in place.
/// `Var::from_tensor(&variable.get())` is that same variable, for candle's optimisers.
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

fn theirs(dtype: DType) -> Option<candle_core::DType> {
    DTYPES.iter().find(|pair| pair.0 == dtype).map(|pair| pair.1)
}

fn ours(dtype: candle_core::DType) -> Result<DType, BoxError> {
    let found = DTYPES.iter().find(|pair| pair.1 == dtype).map(|pair| pair.0);
    found.ok_or_else(|| format!("no array can be {}", dtype.as_str()).into())
}

/// Only if the program has turned on candle's `cuda` or `metal` feature are there any.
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
            let dtype = array.dtype();
            let dtype =
                Self::tensor_dtype(dtype).ok_or_else(|| format!("the backend has no {dtype}"))?;
            by_dtype!(dtype, from_host(&array, &self.device))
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
        by_dtype!(ours(tensor.dtype())?, to_host(&tensor))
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
        ours(theirs(dtype)?).ok()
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
