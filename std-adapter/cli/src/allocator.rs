//! Makes running out of memory an ordinary failure.
//!
//! The parsers of zip directories, JSON and Python literals allocate by what their input says, and
//! would abort. That would leave a temporary file behind, with no exit code of ours.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};

use batchwire::ErrorKind;

use crate::{exit, output};

#[global_allocator]
static ALLOCATOR: ExitsWhenFull = ExitsWhenFull;

struct ExitsWhenFull;

fn or_exit(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() {
        output::abandon_and_exit(exit::FAILED, || {
            // Unlike `terminal::say`, this allocates nothing.
            let _ = writeln!(io::stderr(), "batchwire: error: {}", ErrorKind::OutOfMemory(bytes));
        });
    }
    block
}

// SAFETY: each call goes to the system's allocator as it is, and none unwinds.
unsafe impl GlobalAlloc for ExitsWhenFull {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract, and the block is the system's.
        or_exit(unsafe { System.realloc(block, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract, and the block is the system's.
        unsafe { System.dealloc(block, layout) }
    }
}
