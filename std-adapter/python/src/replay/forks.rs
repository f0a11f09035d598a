//! Makes a `fork` safe while other threads use a replay buffer.
//!
//! A child has only the thread that forked, so a buffer that another had locked would stay locked,
//! and might be half changed. So a fork first waits for the calls that have released the GIL, and
//! until it is done, new calls keep the GIL.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::errors::Raise;
use crate::gil;

/// The calls that are at work on any buffer, and the forks that are under way.
static CALLS: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicUsize = AtomicUsize::new(0);
/// The calls that need the GIL while they have a buffer locked.
static CALLING_BACK: AtomicUsize = AtomicUsize::new(0);
/// The forks that this process has begun.
static CHILDREN: AtomicU64 = AtomicU64::new(0);
static LINEAGE: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The forks that were begun before this thread's. Other hooks may give up the GIL, so another
    /// thread can fork at any point between ours.
    static ELDER_SIBLINGS: Cell<u64> = const { Cell::new(0) };
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
}

/// Distinguishes this process from its parent and its siblings, in the same way on every run.
pub fn lineage() -> u64 {
    LINEAGE.load(SeqCst)
}

struct Call;

impl Drop for Call {
    fn drop(&mut self) {
        CALLS.fetch_sub(1, SeqCst);
    }
}

/// A call that kept the GIL could wait for ever for one that calls back. The fork waits for that too.
fn must_keep_the_gil() -> bool {
    FORKING.load(SeqCst) > 0 && CALLING_BACK.load(SeqCst) == 0
}

fn pause(py: Python<'_>) {
    py.detach(|| std::thread::sleep(Duration::from_micros(200)));
}

/// [`gil::run`], for work that locks a buffer.
pub fn run<T: Send, E: Raise + Send>(
    py: Python<'_>,
    bytes: usize,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    let (others, call) = (CALLS.fetch_add(1, SeqCst), Call);
    // Even a small job may wait long for another call's lock, so it releases the GIL.
    let bytes = if others > 0 { usize::MAX } else { bytes };
    gil::run(py, if must_keep_the_gil() { 0 } else { bytes }, move || {
        let _ends_before_the_gil_is_taken = call;
        work()
    })
}

/// [`gil::run_interruptibly`], for work that locks a buffer.
pub fn run_interruptibly<T: Send, E: Raise + Send>(
    py: Python<'_>,
    work: impl FnOnce(&AtomicBool) -> Result<T, E> + Send,
) -> PyResult<T> {
    if must_keep_the_gil() {
        return run(py, 0, || work(&AtomicBool::new(false)));
    }
    let (_, call) = (CALLS.fetch_add(1, SeqCst), Call);
    gil::run_interruptibly(py, move |stop| {
        let _ends_with_the_work = call;
        work(stop)
    })
}

/// The same for work that runs Python code while it has a buffer locked. That code may give up the
/// GIL, so it does not start during another thread's fork.
pub fn run_calling_back<T: Send, E: Raise + Send>(
    py: Python<'_>,
    work: impl FnOnce(&AtomicBool) -> Result<T, E> + Send,
) -> PyResult<T> {
    while FORKING.load(SeqCst) > 0 && !IS_FORKING.get() {
        pause(py);
    }
    CALLING_BACK.fetch_add(1, SeqCst);
    let outcome = run_interruptibly(py, work);
    CALLING_BACK.fetch_sub(1, SeqCst);
    outcome
}

#[pyfunction]
fn before(py: Python<'_>) {
    ELDER_SIBLINGS.set(CHILDREN.fetch_add(1, SeqCst));
    FORKING.fetch_add(1, SeqCst);
    IS_FORKING.set(true);
    while CALLS.load(SeqCst) + CALLING_BACK.load(SeqCst) > 0 {
        pause(py);
    }
}

#[pyfunction]
fn after_in_parent() {
    IS_FORKING.set(false);
    // Python calls this even for a fork that began before the hooks were there.
    _ = FORKING.fetch_update(SeqCst, SeqCst, |forks| forks.checked_sub(1));
}

#[pyfunction]
fn after_in_child() {
    IS_FORKING.set(false);
    let number = ELDER_SIBLINGS.take() + 1;
    CHILDREN.store(0, SeqCst);
    LINEAGE.store(lineage().wrapping_mul(0x1_0000_01b3).wrapping_add(number), SeqCst);
    FORKING.store(0, SeqCst);
}

/// Registers the hooks, on systems that can fork.
pub fn prepare(py: Python<'_>) -> PyResult<()> {
    let Some(register) = py.import("os")?.getattr_opt("register_at_fork")? else { return Ok(()) };
    let hooks = [
        ("before", wrap_pyfunction!(before, py)?),
        ("after_in_parent", wrap_pyfunction!(after_in_parent, py)?),
        ("after_in_child", wrap_pyfunction!(after_in_child, py)?),
    ];
    register.call((), Some(&hooks.into_py_dict(py)?)).map(drop)
}
