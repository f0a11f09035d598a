//! The adapter in a shared library, as in a Python extension. The `cuda-plugin` stage loads it.

#![allow(unsafe_code, reason = "a shared library has to export a name")]

use std::ffi::c_void;
use std::sync::{LazyLock, Mutex};

use batchwire::{ArrayView, pack};
use batchwire_cuda::{DeviceBatch, Error, Gpu, Result, Stream, Uploader};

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

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::open(0).unwrap());
static UPLOADER: LazyLock<Mutex<Uploader>> = LazyLock::new(|| Uploader::new(&GPU).unwrap().into());
static LENT: Mutex<Option<(DeviceBatch, Stream)>> = Mutex::new(None);

/// Drops the last batch, uploads `len` copies of `value` for `stream`, and gives their address.
///
/// # Safety
///
/// `stream` is a stream that is never destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn upload_for(stream: *mut c_void, value: f32, len: usize) -> u64 {
    let mut lent = LENT.lock().unwrap();
    *lent = None;
    let packet = pack(&ArrayView::vector(&vec![value; len])).unwrap();
    let batch = UPLOADER.lock().unwrap().unpack(&packet).unwrap();
    // SAFETY: the caller's promise.
    let stream = unsafe { Stream::from_raw(&GPU, stream) }.unwrap();
    stream.wait_for(&batch).unwrap();
    lent.insert((batch, stream)).0.array(0).unwrap().address()
}
