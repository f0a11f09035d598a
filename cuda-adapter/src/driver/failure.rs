//! Which call failed, and with what code.
//!
//! cust folds the codes that users most need into `UnknownError`, and discards some results. So
//! the forwarders note each failure, and that note is what becomes an error.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::io::{self, Write};
use std::{fmt, ptr};

use cust::error::CudaResult;
use cust::sys::CUresult;

thread_local! {
    static FIRST: Cell<Option<DriverError>> = const { Cell::new(None) };
}

/// A call that the CUDA driver refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DriverError {
    call: &'static str,
    code: i32,
}

impl DriverError {
    /// The driver's function, such as `cuMemAlloc`.
    pub fn call(&self) -> &'static str {
        self.call.strip_suffix("_v2").unwrap_or(self.call)
    }

    /// The `CUresult` that it returned.
    pub fn code(&self) -> i32 {
        self.code
    }

    pub(crate) fn is(&self, result: CUresult) -> bool {
        self.code == result as i32
    }

    /// The driver shuts down when the process exits, and takes everything with it.
    pub(crate) fn is_shutdown(&self) -> bool {
        self.is(CUresult::CUDA_ERROR_DEINITIALIZED)
    }

    /// Asks the driver itself, since the code may be one that cust cannot hold.
    fn text(&self) -> Option<&'static CStr> {
        type GetText = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
        let mut text = ptr::null();
        // SAFETY: that is the function's type. It returns a static C string, or null.
        unsafe {
            let get = super::load().ok()?.get::<GetText>(b"cuGetErrorString").ok()?;
            (get(self.code, &mut text) == 0 && !text.is_null()).then(|| CStr::from_ptr(text))
        }
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed with CUDA error {}", self.call(), self.code)?;
        self.text().map_or(Ok(()), |text| write!(f, " ({})", text.to_string_lossy()))
    }
}

impl std::error::Error for DriverError {}

pub(super) fn note(call: &'static str, code: i32) {
    let result = DriverError { call, code };
    if code != 0 && !result.is(CUresult::CUDA_ERROR_NOT_READY) {
        FIRST.set(FIRST.get().or(Some(result)));
    }
}

/// Runs calls of `cust::sys`, or of cust where it discards the result, and returns the first
/// failure.
pub(super) fn watched<T>(calls: impl FnOnce() -> T) -> Result<T, DriverError> {
    FIRST.set(None);
    let value = calls();
    FIRST.take().map_or(Ok(value), Err)
}

/// Runs calls of cust, and returns the first failure.
pub(crate) fn checked<T>(calls: impl FnOnce() -> CudaResult<T>) -> Result<T, DriverError> {
    watched(calls)?.map_err(|refusal| DriverError { call: "cust", code: refusal as i32 })
}

/// For a failure that has no caller to go to.
pub(crate) fn report(error: DriverError) {
    if !error.is_shutdown() {
        drop(writeln!(io::stderr(), "batchwire: {error}"));
    }
}
