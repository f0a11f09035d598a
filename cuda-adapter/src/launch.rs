//! Users' own kernels.

#![allow(unsafe_code, reason = "only a kernel's author knows what it touches")]

use std::fmt;

use batchwire::dealloc::Tracked;
use cust::sys::CUresult;

use crate::driver::Module;
use crate::timeline::Users;
use crate::{DeviceArray, DeviceTensor, Error, Gpu, Result, Stream};

/// The kernels of some PTX, loaded on one device. Its drop does not wait for them.
pub struct Kernels {
    module: Tracked<Module>,
    ordinal: u32,
    users: Users,
}

impl Kernels {
    /// Compiles `ptx` with the driver, which may take a while.
    #[track_caller]
    pub fn load(gpu: &Gpu, ptx: &str) -> Result<Self> {
        if ptx.contains('\0') {
            return Err(Error::invalid("PTX is text, and this has a NUL in it"));
        }
        let module = gpu.track(Module::load(gpu.context(), ptx)?)?;
        Ok(Self { module, ordinal: gpu.ordinal(), users: Users::default() })
    }

    /// Queues the kernel `name` on `stream`, after the uploads of the arrays among `arguments`.
    /// Their memory outlasts it. A grid of no blocks runs nothing.
    ///
    /// # Safety
    ///
    /// The arguments must match the kernel's parameters in number and type, with an array for each
    /// pointer. The kernel must stay within those arrays, and no other stream may use what it
    /// writes while it runs.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        name: &str,
        grid: Grid,
        arguments: &[KernelArg<'_>],
    ) -> Result<()> {
        if self.ordinal != stream.gpu().ordinal() {
            return Err(Error::invalid(
                "the kernels are loaded on another device than the stream's",
            ));
        }
        if name.contains('\0') {
            return Err(Error::NoKernel(name.into()));
        }
        for array in arguments.iter().filter_map(|argument| argument.array) {
            array.buffer().lend_to(stream)?;
        }
        let slots: Vec<_> = arguments.iter().map(|argument| argument.slot).collect();
        // SAFETY: the caller's promise. Each array has just been lent to the stream.
        unsafe { self.launch_raw(stream, name, grid, &slots) }
    }

    /// # Safety
    ///
    /// As for [`Module::launch`].
    pub(crate) unsafe fn launch_raw(
        &self,
        stream: &Stream,
        name: &str,
        grid: Grid,
        arguments: &[u64],
    ) -> Result<()> {
        self.users.add(stream.timeline(), || Ok(()))?;
        // SAFETY: the caller's promise. The module now outlasts the stream's work.
        match unsafe { self.module.launch(stream.raw(), name, grid, arguments) } {
            Err(error) if error.is(CUresult::CUDA_ERROR_NOT_FOUND) => {
                Err(Error::NoKernel(name.into()))
            }
            launched => Ok(launched?),
        }
    }
}

/// The driver does not say that an unload waits for the module's kernels, and waiting for the whole
/// device would spoil a graph capture.
impl Drop for Kernels {
    fn drop(&mut self) {
        self.users.fence(&self.module);
    }
}

impl fmt::Debug for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernels(on device {})", self.ordinal)
    }
}

/// How many blocks a launch has, and how many threads are in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub(crate) blocks: [u32; 3],
    pub(crate) threads: [u32; 3],
    pub(crate) shared_bytes: u32,
}

impl Grid {
    /// Along x, y and z.
    pub fn new(blocks: [u32; 3], threads: [u32; 3]) -> Self {
        Self { blocks, threads, shared_bytes: 0 }
    }

    /// Along x alone.
    pub fn line(blocks: u32, threads: u32) -> Self {
        Self::new([blocks, 1, 1], [threads, 1, 1])
    }

    /// Gives each block this much dynamic shared memory.
    #[must_use]
    pub fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }
}

/// An array or a number, for one of a kernel's parameters. Each converts with `From`.
#[derive(Clone, Copy, Debug)]
pub struct KernelArg<'a> {
    /// The parameter's bytes come first in memory.
    slot: u64,
    array: Option<DeviceArray<'a>>,
}

impl<'a> From<DeviceArray<'a>> for KernelArg<'a> {
    fn from(array: DeviceArray<'a>) -> Self {
        Self { slot: array.address(), array: Some(array) }
    }
}

impl<'a> From<&'a DeviceTensor> for KernelArg<'a> {
    fn from(tensor: &'a DeviceTensor) -> Self {
        tensor.array().into()
    }
}

macro_rules! numbers {
    ($($rust:ty),*) => {$(
        impl From<$rust> for KernelArg<'_> {
            fn from(number: $rust) -> Self {
                let mut slot = [0; 8];
                slot[..size_of::<$rust>()].copy_from_slice(&number.to_ne_bytes());
                Self { slot: u64::from_ne_bytes(slot), array: None }
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, f32, f64);
