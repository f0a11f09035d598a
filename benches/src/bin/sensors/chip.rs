//! Sizes the measuring firmware, and runs it on an emulated Cortex-M4.

use std::path::Path;
use std::process::Command;

pub struct Costs {
    pub ratio: f64,
    pub instructions_per_byte: f64,
    pub stack: f64,
    pub state: f64,
}

/// Runs a build of the measuring firmware on the bytes of some rows.
pub fn run(elf: &Path, rows: &[u8]) -> Costs {
    let folder = tempfile::tempdir().expect("a folder");
    std::fs::write(folder.path().join("rows.bin"), rows).expect("the rows");
    let mut qemu = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/firmware/run"));
    let status =
        qemu.arg("thumbv7em-none-eabihf").arg(elf).arg("null").current_dir(&folder).status();
    assert!(status.expect("QEMU").success());
    let figures = std::fs::read_to_string(folder.path().join("figures.txt")).expect("the figures");
    let [plain, packed, ticks, per_100_000, stack, state] = numbers(&figures)[..] else {
        panic!("{figures}")
    };
    assert!((1.1..10.0).contains(&(plain / packed)), "the firmware did the work");
    Costs {
        ratio: plain / packed,
        instructions_per_byte: ticks / per_100_000 * 1e5 / plain,
        stack,
        state,
    }
}

/// Code, constants and the first values of variables.
pub fn flash(elf: &Path) -> f64 {
    let output = Command::new("arm-none-eabi-size").arg(elf).output().expect("arm-none-eabi-size");
    numbers(&String::from_utf8_lossy(&output.stdout))[..2].iter().sum()
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}
