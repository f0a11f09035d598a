//! Spare memory, so that running out of it is a `MemoryError` even in a small allocation.
//!
//! Rust aborts when a `String`, a `Box` or a map's node cannot be allocated. So the allocator keeps
//! some memory back, and lets it go at the first failure. The call in progress finishes on that, or
//! stops at its next [`check`]. Large allocations are fallible, or are checked for beforehand.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::{hint, mem, ptr};

use batchwire::adapter::MEMORY_IS_SHORT;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

/// It is never written to, so it takes address space and no more.
const SPARE_BYTES: usize = 4 << 20;

/// It is only ever taken with `try_lock`, since a forked child may find it locked.
static SPARE: Mutex<Vec<u8>> = Mutex::new(Vec::new());

#[global_allocator]
static ALLOCATOR: WithSpare = WithSpare;

struct WithSpare;

#[inline]
fn or_with_spare(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let block = allocate();
    if block.is_null() { retry(size, &allocate) } else { block }
}

#[cold]
fn retry(size: usize, allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
    if size > SPARE_BYTES / 4 {
        return ptr::null_mut();
    }
    MEMORY_IS_SHORT.store(true, Relaxed);
    drop(SPARE.try_lock().map(|mut spare| mem::take(&mut *spare)));
    allocate()
}

// SAFETY: every block is the system allocator's, for the caller's own arguments. A call that has
// failed has changed nothing, so it can be made again.
unsafe impl GlobalAlloc for WithSpare {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_with_spare(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_with_spare(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        or_with_spare(size, || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Keeps back as much of the spare memory as there is, and returns whether that is all of it.
pub fn refill() -> bool {
    let Ok(mut spare) = SPARE.try_lock() else { return false };
    *spare = Vec::new();
    let mut sizes = (0..8).map(|halvings| SPARE_BYTES >> halvings);
    let is_full = sizes.find(|&size| spare.try_reserve_exact(size).is_ok()) == Some(SPARE_BYTES);
    hint::black_box(&*spare);
    MEMORY_IS_SHORT.store(!is_full, Relaxed);
    is_full
}

/// Raises `MemoryError` if the spare memory has been used, and cannot be reserved again.
#[inline]
pub fn check() -> PyResult<()> {
    match MEMORY_IS_SHORT.load(Relaxed) && !refill() {
        // With no message, it allocates nothing.
        true => Err(PyMemoryError::new_err(())),
        false => Ok(()),
    }
}

/// PyO3's own conversion panics if Python has no memory.
pub fn float(py: Python<'_>, number: f64) -> PyResult<Bound<'_, PyAny>> {
    // SAFETY: the GIL is held, and the call returns a new reference or null.
    unsafe { Bound::from_owned_ptr_or_err(py, pyo3::ffi::PyFloat_FromDouble(number)) }
}

/// As [`float`], for an `int`.
pub fn int(py: Python<'_>, integer: i64) -> PyResult<Bound<'_, PyAny>> {
    // SAFETY: the GIL is held, and the call returns a new reference or null.
    unsafe { Bound::from_owned_ptr_or_err(py, pyo3::ffi::PyLong_FromLongLong(integer)) }
}
