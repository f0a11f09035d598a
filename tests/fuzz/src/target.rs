//! Makes a fuzz target of its seeds and its check.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, fs, path::Path};

use batchwire::{Limit, Limits};

/// Small, so that no input takes long.
pub const LIMITS: Limits = Limits::DEFAULT
    .with(Limit::DecodedBytes, 1 << 17)
    .with(Limit::PacketBytes, 1 << 18)
    .with(Limit::SchemaBytes, 512)
    .with(Limit::Fields, 40)
    .with(Limit::Sources, 4)
    .with(Limit::HeldBytes, 512);

/// The `-max_len` that `run` gives libFuzzer.
const MAX_INPUT_BYTES: usize = 8192;

/// Panics on a finding. Otherwise gives `Some` if the parser accepted the input.
pub type Check = fn(&[u8]) -> Option<()>;

/// Defines the entry points from a function that gives seeds, and a [`Check`].
#[macro_export]
macro_rules! target {
    ($seeds:ident, $check:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::target::plant($seeds, $check),
            |input: &[u8]| $crate::target::count($check(input))
        );
    };
}

/// Writes the seeds to the folder that `BATCHWIRE_CORPUS` names, if it is set.
pub fn plant(seeds: fn() -> Vec<Vec<u8>>, check: Check) {
    let Some(folder) = env::var_os("BATCHWIRE_CORPUS") else { return };
    for (number, seed) in seeds().iter().enumerate() {
        fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
        assert!(seed.len() <= MAX_INPUT_BYTES, "seed {number} would be cut");
        // A target whose seeds are refused would run for ten minutes and reach nothing.
        assert!(check(seed).is_some(), "seed {number} is refused");
    }
}

/// Prints the share of inputs that were accepted, at every doubling of their number.
pub fn count(outcome: Option<()>) {
    static ALL: AtomicU64 = AtomicU64::new(0);
    static ACCEPTED: AtomicU64 = AtomicU64::new(0);
    let this = u64::from(outcome.is_some());
    let (all, accepted) = (ALL.fetch_add(1, Relaxed) + 1, ACCEPTED.fetch_add(this, Relaxed) + this);
    if all >= 1024 && all.is_power_of_two() {
        eprintln!("accepted: {accepted} of {all}");
    }
}
