//! What the deallocation service does to its process, seen from outside.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use batchwire::dealloc::{Deallocate, Service, ServiceOptions, Tracked};
use batchwire::{BoxError, Device};

const LONG: Duration = Duration::from_secs(60);

/// Runs the calling test in a process of its own. In that process, gives `None`.
fn own_process(test: &str) -> Option<Child> {
    env::var_os("BATCHWIRE_TEST_CHILD").is_none().then(|| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([test, "--exact", "--nocapture"]).env("BATCHWIRE_TEST_CHILD", "1");
        command.stdout(Stdio::piped()).spawn().unwrap()
    })
}

fn expect_pass(mut child: Child) {
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if start.elapsed() > LONG {
            child.kill().unwrap();
        }
        thread::sleep(Duration::from_millis(10));
    }
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{}: {text}", output.status);
}

#[test]
fn a_stuck_deallocator_a_stuck_fence_and_a_leak_do_not_keep_the_process() {
    struct Stuck;
    impl Deallocate for Stuck {
        fn device(&self) -> Device {
            Device::Host
        }

        fn size_in_bytes(&self) -> usize {
            0
        }

        fn deallocate(self) -> Result<(), BoxError> {
            loop {
                thread::park();
            }
        }
    }
    let name = "a_stuck_deallocator_a_stuck_fence_and_a_leak_do_not_keep_the_process";
    if let Some(child) = own_process(name) {
        return expect_pass(child);
    }
    let service = Service::start(ServiceOptions::new()).unwrap();
    service.track(Stuck).unwrap();
    Tracked::add_fence(&service.track(vec![0u8]).unwrap(), || false);
    std::mem::forget(service.track(vec![0u8]).unwrap());
}

#[test]
fn idle_threads_sleep_and_are_never_woken() {
    let name = "idle_threads_sleep_and_are_never_woken";
    if !cfg!(target_os = "linux") {
        return batchwire_tests::skip(name, "it reads Linux's /proc");
    }
    if let Some(child) = own_process(name) {
        return expect_pass(child);
    }
    // Each of the service's threads: its state, and how often it has left a processor.
    let observe = || {
        let tasks = fs::read_dir("/proc/self/task").unwrap();
        let statuses = tasks.map(|task| fs::read_to_string(task.unwrap().path().join("status")));
        let ours = statuses.map(Result::unwrap).filter(|status| status.contains("\tfree-host-"));
        let wanted = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
        ours.map(|status| status.lines().filter(wanted).collect()).collect::<Vec<String>>()
    };
    let service = Service::start(ServiceOptions::new()).unwrap();
    let mut looks = 0;
    Tracked::add_fence(&service.track(vec![0u8]).unwrap(), move || {
        looks += 1;
        looks > 3
    });
    service.flush(LONG).unwrap();

    // They may still be on their way to sleep. Threads that poll never pass, and are killed.
    loop {
        let before = observe();
        assert_eq!(before.len(), 2);
        thread::sleep(Duration::from_millis(1100));
        if observe() == before && before.iter().all(|status| status.contains("sleeping")) {
            break;
        }
    }
}

#[test]
fn a_hundred_starts_and_shutdowns_leave_no_thread_behind() {
    let name = "a_hundred_starts_and_shutdowns_leave_no_thread_behind";
    if !cfg!(target_os = "linux") {
        return batchwire_tests::skip(name, "it reads Linux's /proc");
    }
    if let Some(child) = own_process(name) {
        return expect_pass(child);
    }
    let threads = || fs::read_dir("/proc/self/task").unwrap().count();
    // A sanitizer starts a thread of its own along with the first.
    let (_keep, parked) = std::sync::mpsc::channel::<()>();
    thread::spawn(move || parked.recv());
    let before = threads();
    for _ in 0..100 {
        let service = Service::start(ServiceOptions::new()).unwrap();
        assert_eq!(threads(), before + 2);
        service.track(vec![0u8; 64]).unwrap();
        service.shutdown(LONG).unwrap();
        assert_eq!(service.counters(Device::Host).unwrap().freed.items, 1);
        // Linux lists a thread for a moment after its end. One that stays gets this process killed.
        while threads() > before {
            thread::sleep(Duration::from_micros(200));
        }
    }
}
