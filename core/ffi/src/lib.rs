//! The C API. `include/batchwire.h` is generated from this, so the comments are written for C.

#![cfg_attr(target_os = "none", no_std)]
#![allow(non_camel_case_types)]

mod carve;
mod collector;
mod link;
mod meaning;
mod packet;
mod raw;
mod reader;
mod schema;
mod status;
mod sum;

/// No input leads here. If a bug does, the C library's `abort` takes over.
#[cfg(target_os = "none")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
