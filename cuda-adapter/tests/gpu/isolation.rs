//! Runs each test in a process of its own, since a driver is loaded once and its state is global.

use std::any::type_name;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs};

use batchwire::pool::PoolOptions;
use batchwire_cuda::{Gpu, GpuOptions};

use crate::double::Double;

/// In a test's own process, the file that its standard error goes to.
const LOG: &str = "BATCHWIRE_TEST_LOG";

fn has_real_gpu() -> bool {
    env::var_os("BATCHWIRE_TEST_GPU").is_some_and(|value| value == "1")
}

/// Device 0, with pools whose contents do not depend on how fast the test runs.
pub fn never_trimmed() -> Gpu {
    let options = GpuOptions::new().with_pool(PoolOptions::new().with_max_idle(Duration::MAX));
    Gpu::open_with(0, options).unwrap_or_else(|error| panic!("{error}"))
}

/// A test that holds on any driver.
pub fn on_a_device(test: impl FnOnce(&Gpu)) {
    let name = name_of(&test);
    let run = || test(&never_trimmed());
    if has_real_gpu() { run() } else { with_the_double(name, "0,1", |_| run()) }
}

/// The same. The double also checks each decoding job for races and stray accesses, and that there
/// were jobs of these `kinds`.
pub fn with_sanitized_jobs<const N: usize>(kinds: [&str; N], test: impl FnOnce(&Gpu)) {
    if has_real_gpu() {
        return test(&never_trimmed());
    }
    with_the_double(name_of(&test), "0", |double| {
        double.set("sanitize", 1);
        test(&never_trimmed());
        kinds.iter().for_each(|kind| assert!(double.get(kind) > 0, "there were no {kind}"));
    });
}

/// A test that needs the double's controls.
pub fn on_the_double(test: impl FnOnce(&Double)) {
    with_visible_devices("0,1", test);
}

pub fn with_visible_devices(devices: &str, test: impl FnOnce(&Double)) {
    with_the_double(name_of(&test), devices, test);
}

/// A test in which the loader finds no driver that it can use, whatever the machine has.
pub fn with_no_driver(test: impl FnOnce()) {
    if env::var_os(LOG).is_some() {
        return test();
    }
    let folder = tempfile::tempdir().unwrap();
    // SAFETY: this runs a driver's initialisers, as the adapter would.
    if unsafe { libloading::Library::new("libcuda.so.1") }.is_ok() {
        // The loader stops at the first file of that name.
        fs::write(folder.path().join("libcuda.so.1"), "").unwrap();
    }
    run_alone(name_of(&test), folder.path(), "0");
}

/// What this process has written to standard error.
pub fn reports() -> String {
    fs::read_to_string(env::var_os(LOG).unwrap()).unwrap()
}

fn with_the_double(name: &str, devices: &str, test: impl FnOnce(&Double)) {
    if env::var_os(LOG).is_some() {
        let double = Double::open();
        test(&double);
        double.let_go();
        double.assert_clean("the test");
    } else if has_real_gpu() {
        // Past the harness's capture of output.
        let line = format!("SKIPPED {name}: it needs the test double\n");
        io::stderr().write_all(line.as_bytes()).unwrap();
    } else {
        run_alone(name, folder_of_the_double(), devices);
    }
}

/// The test that a closure is written in.
fn name_of<T>(_: &T) -> &'static str {
    type_name::<T>().trim_start_matches("gpu::").trim_end_matches("::{{closure}}")
}

fn run_alone(name: &str, libraries: impl AsRef<OsStr>, devices: &str) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let output = Command::new(env::current_exe().unwrap())
        .args([name, "--exact", "--nocapture"])
        .env("LD_LIBRARY_PATH", libraries)
        .env("CUDA_VISIBLE_DEVICES", devices)
        .env_remove("BATCHWIRE_TEST_GPU")
        .env(LOG, log.path())
        .stderr(log.reopen().unwrap())
        .output()
        .unwrap();
    let (said, reports) =
        (String::from_utf8_lossy(&output.stdout), fs::read_to_string(&log).unwrap());
    assert!(
        output.status.success() && said.contains(" 1 passed"),
        "{}\n{said}{reports}",
        output.status
    );
    print!("{said}");
}

fn folder_of_the_double() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda-double");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/double/build.sh");
        let built = Command::new(script).arg(&folder).status().unwrap();
        assert!(built.success(), "the test double did not build; it needs g++");
        folder
    })
}
