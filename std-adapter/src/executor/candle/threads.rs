//! Limits the number of threads that candle uses.
//!
//! candle has no setting for that but the environment. Each matrix product reads
//! `RAYON_NUM_THREADS` and then, like convolutions and sorts, works in the current rayon pool.
//! Large element-wise operations work in a pool that `CANDLE_NUM_THREADS` sizes at its first use.

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// No pool is needed where the process has the right number already. Handing work to one costs as
/// much as running a small network.
#[derive(Debug)]
pub(super) struct Threads(Option<ThreadPool>);

impl Threads {
    pub(super) fn new(count: usize) -> Result<Self, ThreadPoolBuildError> {
        set_for_the_process(count);
        if candle_core::utils::get_num_threads() == count && rayon::current_num_threads() == count {
            return Ok(Self(None));
        }
        let name = |index| format!("batchwire-candle-{index}");
        ThreadPoolBuilder::new().num_threads(count).thread_name(name).build().map(Some).map(Self)
    }

    pub(super) fn run<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.0 {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }
}

/// Returns whether that was safe, and so was done.
#[allow(unsafe_code, reason = "the environment is candle's only setting")]
pub(super) fn set_for_the_process(count: usize) -> bool {
    let is_alone = num_threads::is_single_threaded() == Some(true);
    if is_alone {
        for name in ["RAYON_NUM_THREADS", "CANDLE_NUM_THREADS"] {
            // SAFETY: there is no other thread to be reading the environment, and only this one
            // could start one.
            unsafe { std::env::set_var(name, count.to_string()) };
        }
    }
    is_alone
}
