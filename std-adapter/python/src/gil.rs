//! Runs the library's work, with the GIL released if there is enough of it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::thread;
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::{OrRaise, Raise};

/// Less than this takes microseconds, and getting the GIL back from a busy thread takes
/// milliseconds.
const HEAVY_BYTES: usize = 32 << 10;

/// Does `work` on about `bytes` bytes.
///
/// The library is not meant to panic on any input. If it does, that is a `RuntimeError`, since
/// PyO3's own exception would pass through `except Exception`.
pub fn run<T: Send, E: Raise + Send>(
    py: Python<'_>,
    bytes: usize,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    let guarded = || catch_unwind(AssertUnwindSafe(work));
    let outcome = if bytes < HEAVY_BYTES { guarded() } else { py.detach(guarded) };
    outcome.map(OrRaise::or_raise).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(PyRuntimeError::new_err(format!("a bug in batchwire: {message}")))
    })
}

/// Does long `work` with the GIL released, and runs Python's signal handlers meanwhile. If one
/// raises, `work`'s flag is set, and the exception is passed on once `work` has ended.
///
/// The work has a thread of its own, so a handler can wait for a lock that the work holds.
pub fn run_interruptibly<
    T: Send,
    E: Raise + Send,
    W: FnOnce(&AtomicBool) -> Result<T, E> + Send,
>(
    py: Python<'_>,
    work: W,
) -> PyResult<T> {
    const CHECK_INTERVAL: Duration = Duration::from_millis(10);
    let (stop, mut work, mut raised) = (&AtomicBool::new(false), Some(work), None);
    let outcome = run(py, usize::MAX, || {
        let outcome = thread::scope(|scope| {
            let ((working, ended), work) = (mpsc::channel::<()>(), &mut work);
            let worker = thread::Builder::new().spawn_scoped(scope, move || {
                let _until_the_end = working;
                work.take().map(|work| work(stop))
            });
            while raised.is_none() && ended.recv_timeout(CHECK_INTERVAL) == Err(Timeout) {
                raised = Python::try_attach(|py| py.check_signals().err()).flatten();
            }
            stop.store(raised.is_some(), Relaxed);
            worker.ok()?.join().unwrap_or_else(|panic| resume_unwind(panic))
        });
        // If no thread can be started, the work runs here, and cannot be interrupted.
        outcome.unwrap_or_else(|| work.expect("no thread has taken the work")(stop))
    });
    raised.map_or(outcome, Err)
}
