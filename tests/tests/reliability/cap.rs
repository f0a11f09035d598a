//! Runs a test in a process of its own, where the system can cap its memory and time.
#![allow(unsafe_code)]

use std::process::Command;
use std::{env, fs, thread};

const CHILD: &str = "BATCHWIRE_CAPPED_TEST";

/// Proof that this process runs only one test.
pub struct Alone(());

/// Starts this program again for the calling test alone, and does `test` there.
pub fn alone(test: impl FnOnce(Alone)) {
    if env::var_os(CHILD).is_some() {
        return test(Alone(()));
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--include-ignored", "--nocapture"])
        // A thread's own arena would be 64 MiB of address space that the cap has already counted.
        .envs([(CHILD, "1"), ("MALLOC_ARENA_MAX", "1")])
        .output()
        .unwrap();
    let [said, complained] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(
        output.status.success() && said.contains(" 1 passed"),
        "{}{said}{complained}",
        output.status
    );
}

impl Alone {
    /// Does `work` with `bytes` more address space than is in use, past which allocations fail, and
    /// with `seconds` or a little more of the processor, past which the process is killed.
    pub fn capped<T>(&self, bytes: usize, seconds: u64, work: impl FnOnce() -> T) -> T {
        let stat = fs::read_to_string("/proc/self/stat").unwrap();
        let numbers: Vec<_> = stat.rsplit(')').next().unwrap().split_whitespace().collect();
        let [user, system, size] = [11, 12, 20].map(|at| numbers[at].parse::<u64>().unwrap());
        let space = set_limit(libc::RLIMIT_AS, size + bytes as u64);
        let time = set_limit(libc::RLIMIT_CPU, (user + system).div_ceil(100) + seconds);
        let result = work();
        set_limit(libc::RLIMIT_AS, space);
        set_limit(libc::RLIMIT_CPU, time);
        result
    }
}

/// Sets a soft limit, and gives the old one.
fn set_limit(resource: libc::__rlimit_resource_t, most: u64) -> u64 {
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls are given a whole `rlimit`, which they do not keep.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut old), 0);
        let new = libc::rlimit { rlim_cur: most.min(old.rlim_max), ..old };
        assert_eq!(libc::setrlimit(resource, &new), 0);
    }
    old.rlim_cur
}

#[test]
fn the_cap_refuses_memory_until_it_is_lifted() {
    alone(|process| {
        let fits = |len| Vec::<u8>::new().try_reserve(len).is_ok();
        assert!(process.capped(8 << 20, 1, || fits(4 << 20) && !fits(16 << 20)) && fits(16 << 20));
    });
}
