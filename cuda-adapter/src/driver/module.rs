//! Loaded PTX, and launching its kernels.

use std::ffi::c_void;
use std::ptr;

use batchwire::dealloc::{Deallocate, Device};
use cust::sys;

use super::failure::{DriverError, checked, report, watched};
use super::{Context, RawStream};

pub(crate) struct Module {
    /// `None` only during the drop.
    module: Option<cust::module::Module>,
    context: Context,
}

impl Module {
    pub(crate) fn load(context: &Context, ptx: &str) -> Result<Self, DriverError> {
        let _entered = context.enter()?;
        let module = checked(|| cust::module::Module::from_ptx(ptx, &[]))?;
        Ok(Self { module: Some(module), context: context.clone() })
    }

    /// Launches `blocks` blocks of `threads` threads.
    ///
    /// # Safety
    ///
    /// The kernel takes `N` arguments of 64 bits. With these it touches only memory that it may,
    /// until `stream` has passed it. That holds after an error too.
    pub(crate) unsafe fn launch<const N: usize>(
        &self,
        stream: &RawStream,
        name: &str,
        (blocks, threads): (u32, u32),
        mut arguments: [u64; N],
    ) -> Result<(), DriverError> {
        let module = self.module.as_ref().expect("the module is here until the drop");
        let _entered = self.context.enter()?;
        let kernel = checked(|| module.get_function(name))?.to_raw();
        let mut pointers = arguments.each_mut().map(|value| ptr::from_mut(value).cast::<c_void>());
        let (pointers, stream, extra) = (pointers.as_mut_ptr(), stream.handle(), ptr::null_mut());
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        let launch = || unsafe {
            sys::cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, pointers, extra)
        };
        watched(launch).map(drop)
    }
}

impl Deallocate for Module {
    fn device(&self) -> Device {
        Device::Accelerator(self.context.ordinal())
    }

    fn size_in_bytes(&self) -> usize {
        0
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // The driver does not say that an unload waits for the module's kernels.
        let synchronize = cust::context::CurrentContext::synchronize;
        self.context.release(synchronize).unwrap_or_else(report);
        self.context.release(|| drop(self.module.take())).unwrap_or_else(report);
    }
}
