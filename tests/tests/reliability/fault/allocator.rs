//! An allocator that refuses when the plan says so. A refusal that is not expected aborts the tests:
//! `RUST_BACKTRACE=1` shows where.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

use super::{MEMORY, strike};

thread_local! {
    /// An allocation of up to the size of std's own I/O buffers may abort, and so is never refused.
    static SMALL: Cell<usize> = const { Cell::new(8 << 10) };
}

/// Does `work` with nothing of up to `bytes` refused, for code that has buffers of that fixed size.
pub fn sparing<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let usual = SMALL.replace(bytes);
    let result = work();
    SMALL.set(usual);
    result
}

struct Refusing;

#[global_allocator]
static ALLOCATOR: Refusing = Refusing;

fn refuses(size: usize) -> bool {
    size > SMALL.get() && strike("allocate", MEMORY).is_some()
}

// SAFETY: each call either fails, which any may, or is the system allocator's.
unsafe impl GlobalAlloc for Refusing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        if refuses(layout.size()) { null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        if refuses(layout.size()) { null_mut() } else { unsafe { System.alloc_zeroed(layout) } }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let refused = size > layout.size() && refuses(size);
        // SAFETY: as above.
        if refused { null_mut() } else { unsafe { System.realloc(old, layout, size) } }
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(old, layout) }
    }
}
