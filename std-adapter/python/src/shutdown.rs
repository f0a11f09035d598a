//! Lets Python exit while a daemon thread is inside a call of ours.
//!
//! Before 3.14, CPython ends such a thread with `pthread_exit` when it next asks for the GIL. glibc
//! then unwinds the thread's stack, which aborts the process at Rust's frames. PyO3 guards only the
//! places where it takes the GIL itself. But any Python code that runs under our frames can give
//! up the GIL: a file's `read`, an argument's `__index__`, an iterator, a finalizer.
//!
//! So a thread that has called us is parked for good instead, as 3.14 parks every thread. The C
//! libraries of macOS and Windows, and musl, end a thread without unwinding it.

#![allow(unsafe_code)]

use pyo3::prelude::*;

/// Protects this thread from now on. Every call reaches this before it can run Python code.
#[inline]
pub fn guard_thread() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        thread_local!(static HANDLER: glibc::Handler = glibc::Handler::register());
        _ = HANDLER.try_with(|_| ());
    }
}

/// For `from_py_with`, where PyO3's conversion of an argument may run Python code.
pub fn extract<'a, 'py, T>(argument: &'a Bound<'py, PyAny>) -> PyResult<T>
where
    T: FromPyObject<'a, 'py>,
{
    guard_thread();
    argument.extract().map_err(Into::into)
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::{c_int, c_void};
    use std::time::Duration;
    use std::{ptr, thread};

    /// `struct _pthread_cleanup_buffer` of `<pthread.h>`.
    #[repr(C)]
    struct Buffer {
        routine: Option<extern "C" fn(*mut c_void)>,
        argument: *mut c_void,
        cancel_type: c_int,
        previous: *mut Buffer,
    }

    unsafe extern "C" {
        fn _pthread_cleanup_push(
            buffer: *mut Buffer,
            routine: extern "C" fn(*mut c_void),
            argument: *mut c_void,
        );
        fn _pthread_cleanup_pop(buffer: *mut Buffer, execute: c_int);
    }

    /// A cleanup handler of this thread's.
    ///
    /// glibc calls a handler once it has unwound the frame that holds its buffer, and takes a buffer
    /// that is not on the stack for one that is unwound already (`unwind_stop` in `nptl/unwind.c`).
    /// This one is on the heap, so it is called before any frame is touched.
    pub struct Handler(*mut Buffer);

    impl Handler {
        pub fn register() -> Self {
            let (argument, previous) = (ptr::null_mut(), ptr::null_mut());
            let buffer = Buffer { routine: None, argument, cancel_type: 0, previous };
            let buffer = Box::into_raw(Box::new(buffer));
            // SAFETY: the buffer has glibc's layout, and stays in place until it is popped.
            unsafe { _pthread_cleanup_push(buffer, park_if_python_has_ended, argument) };
            Self(buffer)
        }
    }

    impl Drop for Handler {
        fn drop(&mut self) {
            // SAFETY: this is the thread that pushed the buffer. It is ending, so any handler that
            // came before has gone with its frame, and the list is left empty.
            unsafe {
                (*self.0).previous = ptr::null_mut();
                _pthread_cleanup_pop(self.0, 0);
                drop(Box::from_raw(self.0));
            }
        }
    }

    /// While Python runs, a thread that exits does so for reasons of its own, and may.
    extern "C" fn park_if_python_has_ended(_: *mut c_void) {
        // SAFETY: this may be called at any time, without the GIL.
        if unsafe { pyo3::ffi::Py_IsInitialized() } == 0 {
            loop {
                thread::sleep(Duration::MAX);
            }
        }
    }
}
