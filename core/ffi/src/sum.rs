//! The windowed sum.

use batchwire_core::stats::WindowedSum;

use crate::raw::{self, Opaque};
use crate::status::*;

/// The sum of the last values pushed, with NaN left out. It does not drift.
#[repr(C)]
pub struct bw_sum {
    opaque: [u64; 48],
}

impl Opaque for bw_sum {
    type Value = WindowedSum<&'static mut [f64]>;
    const WORDS: usize = 48;
    const PINNED: bool = true;
}

/// Starts an empty sum over the last `window` values, which are kept in `slots`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_sum_init(
    sum: *mut bw_sum,
    slots: *mut f64,
    window: usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        raw::set_up(sum, || {
            WindowedSum::new(raw::slice_mut(slots, window)?).or(Err(BW_ERROR_ARGUMENT))
        })
    })
}

/// Adds a value. If the window is full, the oldest is evicted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_sum_push(sum: *mut bw_sum, value: f64) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe { raw::value(sum).map(|sum| (*sum).push(value)) })
}

/// Gets the sum, which is 0 if there are no values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_sum_peek(sum: *const bw_sum, value: *mut f64) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe { raw::put(value, (*raw::value(sum)?).peek()) })
}

/// Gets the sum, and empties the window.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_sum_reduce(sum: *mut bw_sum, value: *mut f64) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        raw::checked(value).and_then(|_| raw::put(value, (*raw::value(sum)?).reduce()))
    })
}
