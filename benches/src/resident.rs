//! This process's resident memory, in bytes. Linux only.

use std::fs;

/// What is resident now.
pub fn bytes() -> f64 {
    status("VmRSS:")
}

/// The result of `work`, and the peak increase in resident memory during it.
pub fn peak_growth<T>(work: impl FnOnce() -> T) -> (T, f64) {
    fs::write("/proc/self/clear_refs", "5").expect("a reset of the peak");
    let before = bytes();
    let result = work();
    (result, status("VmHWM:") - before)
}

fn status(name: &str) -> f64 {
    let status = fs::read_to_string("/proc/self/status").expect("Linux's /proc");
    let line = status.lines().find_map(|line| line.strip_prefix(name)).expect("the figure");
    line.trim().trim_end_matches(" kB").parse::<f64>().expect("a number") * 1024.0
}
