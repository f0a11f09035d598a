//! The controls of the test double, in a process that has it for a driver.

use std::ffi::{CStr, CString, c_char};
use std::thread;
use std::time::{Duration, Instant};

use libloading::Library;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The numbers that count the decoding kernels' jobs.
pub const LZ4_JOBS: &str = "jobs_1";
pub const DELTA_JOBS: &str = "jobs_2";
pub const PATCH_JOBS: &str = "jobs_3";
pub const LINK_JOBS: &str = "jobs_4";
pub const IMAGE_JOBS: &str = "jobs_7";
pub const NUMERIC_JOBS: &str = "jobs_8";

pub struct Double(Library);

impl Double {
    pub fn open() -> Self {
        // SAFETY: the double's initialisers only set up its own state.
        Self(unsafe { Library::new("libcuda.so.1") }.unwrap())
    }

    /// `F` is the type that `double/control.h` gives the function.
    unsafe fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the caller's promise.
        *unsafe { self.0.get::<F>(name.as_bytes()) }.unwrap()
    }

    pub fn set(&self, name: &str, value: i64) {
        let name = CString::new(name).unwrap();
        // SAFETY: that is its type.
        unsafe {
            self.function::<extern "C" fn(*const c_char, i64)>("double_set")(name.as_ptr(), value)
        }
    }

    /// A number, or the calls so far of the function of that name.
    pub fn get(&self, name: &str) -> i64 {
        let name = CString::new(name).unwrap();
        // SAFETY: that is its type.
        unsafe { self.function::<extern "C" fn(*const c_char) -> i64>("double_get")(name.as_ptr()) }
    }

    /// After `skip` more calls of `function`, or of any if it is empty, `times` calls give `code`.
    pub fn fail(&self, function: &str, skip: i64, times: i64, code: i32) {
        type Fail = extern "C" fn(*const c_char, i64, i64, i32);
        let function = CString::new(function).unwrap();
        // SAFETY: that is its type.
        unsafe { self.function::<Fail>("double_fail")(function.as_ptr(), skip, times, code) }
    }

    fn text(&self, function: &str) -> String {
        // SAFETY: that is its type, and the text lasts until this thread's next call.
        let text = unsafe {
            CStr::from_ptr(self.function::<extern "C" fn() -> *const c_char>(function)())
        };
        text.to_str().unwrap().into()
    }

    /// The misuses that it has seen since the last call, one a line.
    pub fn take_faults(&self) -> String {
        self.text("double_take_faults")
    }

    pub fn functions_called(&self) -> Vec<String> {
        self.text("double_functions_called").lines().map(String::from).collect()
    }

    /// Keeps every stream from making progress, unless the host blocks on it.
    pub fn hold(&self) {
        self.set("hold", 1);
    }

    pub fn let_go(&self) {
        self.set("hold", 0);
    }

    pub fn wait_until(&self, what: &str, is_so: impl Fn() -> bool) {
        let start = Instant::now();
        while !is_so() {
            assert!(start.elapsed() < PATIENCE, "never true: {what}\n{}", self.take_faults());
            thread::sleep(Duration::from_micros(200));
        }
    }

    /// Waits until the service has found held work unfinished a few more times.
    pub fn wait_for_polls(&self) {
        let enough = self.get("held_polls") + 3;
        self.wait_until("a held fence is polled", || self.get("held_polls") >= enough);
    }

    /// Checks that everything is given back, once, and that nothing was misused.
    pub fn assert_clean(&self, after: &str) {
        self.wait_until(&format!("all is released after {after}"), || self.get("live") == 0);
        assert_eq!(self.take_faults(), "", "after {after}");
    }
}
