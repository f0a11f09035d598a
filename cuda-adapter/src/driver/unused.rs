//! The other functions that cust's compiled code names. Nothing here calls them, but Windows' linkers
//! look for a symbol before they drop dead code, and the Python package must link there too.

#![allow(non_snake_case, reason = "these are the driver's functions")]

use cust::sys::CUresult;

macro_rules! unsupported {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> CUresult {
            CUresult::CUDA_ERROR_NOT_SUPPORTED
        }
    )*};
}

unsupported! {
    cuArray3DCreate_v2 cuArray3DGetDescriptor_v2 cuArrayDestroy cuCtxCreate_v2 cuCtxDestroy_v2
    cuCtxGetApiVersion cuCtxGetCacheConfig cuCtxGetDevice cuCtxGetFlags cuCtxGetLimit
    cuCtxGetSharedMemConfig cuCtxGetStreamPriorityRange cuCtxSetCacheConfig cuCtxSetLimit
    cuCtxSetSharedMemConfig cuDestroyExternalMemory cuDeviceGetAttribute cuDevicePrimaryCtxReset_v2
    cuDevicePrimaryCtxSetFlags_v2 cuEventElapsedTime cuFuncGetAttribute cuFuncSetCacheConfig
    cuFuncSetSharedMemConfig cuGraphDestroy cuImportExternalMemory cuLinkComplete cuLinkCreate_v2
    cuLinkDestroy cuModuleLoadData cuOccupancyAvailableDynamicSMemPerBlock
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxPotentialBlockSize cuStreamGetFlags
    cuStreamGetPriority cuSurfObjectCreate cuSurfObjectDestroy cuSurfObjectGetResourceDesc
    cuTexObjectCreate cuTexObjectDestroy cuTexObjectGetResourceDesc
}
