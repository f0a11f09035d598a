//! Opens the driver at run time, and passes on each call of a symbol that cust expects the linker
//! to find there.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "these are the driver's functions")]

use std::ffi::{c_char, c_int, c_uchar, c_uint, c_void};
use std::sync::OnceLock;

use cust::sys::{
    self, CUcontext, CUdevice, CUdeviceptr, CUevent, CUfunction, CUjit_option, CUmodule, CUresult,
    CUstream, CUstreamCaptureMode, CUstreamCaptureStatus,
};
use libloading::Library;

use super::{codes, failure};

/// The driver, which stays loaded for good, or the loader's error message.
pub(crate) fn load() -> Result<&'static Library, &'static str> {
    static DRIVER: OnceLock<Result<Library, String>> = OnceLock::new();
    // SAFETY: this runs the driver's initialisers, as linking with it would.
    let open = || unsafe { Library::new("libcuda.so.1") }.map_err(|error| error.to_string());
    DRIVER.get_or_init(open).as_ref().map_err(String::as_str)
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        // A signature that differs from cust's does not compile.
        const _: unsafe extern "C" fn($($type),*) -> CUresult = sys::$name;

        // In a shared library, the loader would otherwise bind our own calls to any driver that is
        // loaded already. Those would bypass the forwarder, and their failures would go unnoted.
        #[cfg(target_os = "linux")]
        std::arch::global_asm!(".hidden {}", sym $name);

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> CUresult {
            type Function = unsafe extern "C" fn($($type),*) -> c_int;
            static FUNCTION: OnceLock<Result<Function, CUresult>> = OnceLock::new();
            let function = FUNCTION.get_or_init(|| {
                let driver = load().map_err(|_| CUresult::CUDA_ERROR_NO_DEVICE)?;
                // SAFETY: the type is cust's for this symbol, and the driver is never unloaded.
                let symbol = unsafe { driver.get::<Function>(stringify!($name).as_bytes()) };
                symbol.map(|symbol| *symbol).map_err(|_| CUresult::CUDA_ERROR_NOT_FOUND)
            });
            let code = match *function {
                // SAFETY: the caller keeps the contract of the driver's function.
                Ok(function) => unsafe { function($($argument),*) },
                Err(absent) => absent as c_int,
            };
            failure::note(stringify!($name), code);
            codes::to_result(code)
        }
    )*};
}

forward! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorString(error: CUresult, text: *mut *const c_char);

    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);

    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxSetCurrent(context: CUcontext);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(context: *mut CUcontext);
    cuCtxSynchronize();
    cuThreadExchangeStreamCaptureMode(mode: *mut CUstreamCaptureMode);

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut CUdeviceptr, len: usize);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemAllocHost_v2(pointer: *mut *mut c_void, len: usize);
    cuMemFreeHost(pointer: *mut c_void);
    cuMemcpyHtoD_v2(to: CUdeviceptr, from: *const c_void, len: usize);
    cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, len: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, len: usize, stream: CUstream);
    cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, len: usize, stream: CUstream);
    cuMemsetD8Async(to: CUdeviceptr, byte: c_uchar, len: usize, stream: CUstream);

    cuStreamCreateWithPriority(stream: *mut CUstream, flags: c_uint, priority: c_int);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
    cuStreamIsCapturing(stream: CUstream, status: *mut CUstreamCaptureStatus);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);

    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventDestroy_v2(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);

    cuModuleLoadDataEx(
        module: *mut CUmodule, image: *const c_void,
        count: c_uint, options: *mut CUjit_option, values: *mut *mut c_void
    );
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
        stream: CUstream, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
}
