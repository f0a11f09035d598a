//! CUDA devices: opening them, and their errors.

mod array;
mod dlpack;
mod outputs;

use std::ops::{Deref, DerefMut};
use std::process;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use batchwire::adapter::Join;
use batchwire_cuda::adapter::{self, Decoded, Decoder, Given};
use batchwire_cuda::{Decoding, Error, Gpu, Stream};
use pyo3::exceptions::{PyMemoryError, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

pub use array::{DeviceArray, download};
pub use outputs::{DeviceOutputs, torch_empty};

use crate::errors::{OrRaise, Raise};
use crate::gil;

const AFTER_FORK: &str = "CUDA cannot be used after a fork, once the parent has used it; start this \
                          process with multiprocessing's \"spawn\", or sample on the CPU here";
/// `CUDA_ERROR_NOT_INITIALIZED`, which the driver returns in a forked child whose parent used CUDA
/// through another library.
const NOT_INITIALIZED: i32 = 3;

/// The process that has used the driver, or 0.
static USER: AtomicU32 = AtomicU32::new(0);

/// An open device. It stays open until the process ends, as other libraries' devices do.
pub struct Device {
    pub gpu: Gpu,
    /// For work that is on no other library's stream.
    stream: Stream,
    default_stream: Stream,
    /// One for each thread that has decoded packets at the same time.
    decoders: Mutex<Vec<Decoder>>,
}

impl Device {
    pub fn open(py: Python<'_>, ordinal: u32) -> PyResult<&'static Self> {
        static OPEN: Mutex<Vec<&'static Device>> = Mutex::new(Vec::new());
        let find = || locked(&OPEN).iter().find(|open| open.gpu.ordinal() == ordinal).copied();
        refuse_after_fork()?;
        if let Some(open) = find() {
            return Ok(open);
        }
        // A driver that was never loaded leaves a child nothing to inherit.
        gil::run(py, usize::MAX, batchwire_cuda::devices)?;
        USER.store(process::id(), SeqCst);
        let new = gil::run(py, usize::MAX, || {
            let gpu = Gpu::open(ordinal)?;
            let (stream, default_stream) = (Stream::new(&gpu)?, adapter::default_stream(&gpu)?);
            Ok::<_, Error>(Self { gpu, stream, default_stream, decoders: Mutex::default() })
        })?;
        // Another thread may have opened it meanwhile. The GIL keeps them from doing so now.
        Ok(find().unwrap_or_else(|| {
            let new = Box::leak(Box::new(new));
            locked(&OPEN).push(new);
            new
        }))
    }

    /// The stream with this handle, as DLPack numbers them.
    ///
    /// # Safety
    ///
    /// Above 2, it is a stream that outlives the result.
    #[allow(unsafe_code, reason = "only the handle's library knows that it is a stream")]
    unsafe fn stream_of(&self, handle: usize) -> PyResult<Stream> {
        match handle {
            // The legacy default stream is ordered with each thread's default stream, which is 2.
            0..=2 => Ok(self.default_stream.clone()),
            // SAFETY: the caller's promise.
            _ => unsafe { Stream::from_raw(&self.gpu, handle as *mut _) }.or_raise(),
        }
    }

    /// Decodes joined packets. It waits if only the device can tell whether they are sound.
    fn join(
        &self,
        stream: &Stream,
        join: Join<'_>,
        given: Option<&Given>,
    ) -> Result<Decoded, Error> {
        let idle = locked(&self.decoders).pop();
        let mut decoder = idle.unwrap_or_else(|| Decoder::new(&self.gpu, Decoding::Auto, true));
        let decoded = decoder.join(stream, join, given).and_then(Decoded::checked);
        locked(&self.decoders).push(decoder);
        decoded
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_after_fork() -> bool {
    ![0, process::id()].contains(&USER.load(SeqCst))
}

fn refuse_after_fork() -> PyResult<()> {
    if is_after_fork() { Err(PyRuntimeError::new_err(AFTER_FORK)) } else { Ok(()) }
}

/// A driver resource. A forked child never drops it, because the child has neither the driver nor
/// the service's threads.
pub struct Unforked<T>(Option<T>);

impl<T> Unforked<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> Deref for Unforked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is here until the drop")
    }
}

impl<T> DerefMut for Unforked<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is here until the drop")
    }
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        std::mem::forget(self.0.take_if(|_| is_after_fork()));
    }
}

impl Raise for Error {
    fn raise(self) -> PyErr {
        match self {
            Self::Batch(error) | Self::Malformed(error) => error.raise(),
            Self::Replay(error) => error.raise(),
            Self::OutOfMemory { .. }
            | Self::OutOfPinnedMemory { .. }
            | Self::OutOfMemoryAtOpen { .. } => PyMemoryError::new_err(self.to_string()),
            Self::Driver(error) if error.code() == NOT_INITIALIZED => {
                PyRuntimeError::new_err(format!("{error}. Is this process forked? {AFTER_FORK}"))
            }
            _ => PyRuntimeError::new_err(self.to_string()),
        }
    }
}

/// The package's own module for other libraries' devices and streams.
pub fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("batchwire._devices").map(Bound::unbind))?.bind(py))
}
