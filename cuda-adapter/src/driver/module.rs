//! Loaded PTX, and launching its kernels.

use std::ffi::c_void;
use std::ptr;

use batchwire::Device;
use batchwire::dealloc::Deallocate;
use cust::sys;

use super::failure::{DriverError, checked, report, watched};
use super::{Context, RawStream};
use crate::Grid;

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

    /// # Safety
    ///
    /// Each of the kernel's parameters is the first bytes of one of `arguments`. With these it
    /// touches only memory that it may, until `stream` has passed it. That holds after an error too.
    /// The module is not dropped until then.
    pub(crate) unsafe fn launch(
        &self,
        stream: &RawStream,
        name: &str,
        Grid { blocks: [bx, by, bz], threads: [tx, ty, tz], shared_bytes: shared }: Grid,
        arguments: &[u64],
    ) -> Result<(), DriverError> {
        let module = self.module.as_ref().expect("the module is here until the drop");
        let _entered = self.context.enter()?;
        let kernel = checked(|| module.get_function(name))?.to_raw();
        if [bx, by, bz].contains(&0) {
            return Ok(());
        }
        let pointer = |value| ptr::from_ref::<u64>(value).cast_mut().cast::<c_void>();
        let mut pointers: Vec<_> = arguments.iter().map(pointer).collect();
        let (pointers, stream, extra) = (pointers.as_mut_ptr(), stream.handle(), ptr::null_mut());
        // SAFETY: the caller's promise. The driver only reads the arguments, before it returns.
        let launch = || unsafe {
            sys::cuLaunchKernel(kernel, bx, by, bz, tx, ty, tz, shared, stream, pointers, extra)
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
        self.context.release(|| drop(self.module.take())).unwrap_or_else(report);
    }
}
