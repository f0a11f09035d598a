//! The adapter in a shared library, as in a Python extension. The `cuda-plugin` stage loads it.

#![allow(unsafe_code, reason = "a shared library has to export a name")]

use batchwire::{ArrayView, pack};
use batchwire_cuda::{Error, Gpu, Result, Stream, Uploader};

fn sum() -> Result<f64> {
    let gpu = Gpu::open(0)?;
    let batch = Uploader::new(&gpu)?.unpack(&pack(&ArrayView::vector(&[1.0f32, 2.0]))?)?;
    Stream::new(&gpu)?.nansum(&batch.array(0)?)
}

/// Sums 1 and 2 on the device. A failure of the driver gives its code, negated.
#[unsafe(no_mangle)]
pub extern "C" fn sum_or_code() -> i32 {
    match sum() {
        Ok(sum) => sum as i32,
        Err(Error::Driver(error)) => -error.code(),
        Err(_) => i32::MIN,
    }
}
