//! What the cross-crate tests share.

use std::io::Write;
use std::path::PathBuf;

/// The folder of other people's reference files, or `None` after saying that `test` is skipped.
pub fn reference_data(test: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("BATCHWIRE_REFERENCE_DATA").map(PathBuf::from);
    if folder.is_none() {
        skip(test, "BATCHWIRE_REFERENCE_DATA is not set");
    }
    folder
}

/// Says that `test` is skipped, past the harness's capture of output, and in any ledger of skips.
pub fn skip(test: &str, reason: &str) {
    writeln!(std::io::stderr(), "SKIPPED {test}: {reason}").expect("standard error is open");
    if let Some(path) = std::env::var_os("BATCHWIRE_LEDGER") {
        // One write, since other tests append at the same time.
        let line = format!("skipped\t{test}\t{reason}\n");
        let ledger = std::fs::File::options().append(true).open(path);
        ledger.and_then(|mut file| file.write_all(line.as_bytes())).expect("the ledger is a file");
    }
}

/// Runs the examples in the README and the manuals.
#[cfg(doctest)]
mod manuals {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/packing.md")]
    struct Packing;
    #[doc = include_str!("../../docs/embedded.md")]
    struct Embedded;
    #[doc = include_str!("../../docs/reading.md")]
    struct Reading;
    #[doc = include_str!("../../docs/meaning.md")]
    struct Meaning;
    #[doc = include_str!("../../docs/stats.md")]
    struct Stats;
    #[doc = include_str!("../../docs/memory.md")]
    struct Memory;
    #[cfg(feature = "candle")]
    #[doc = include_str!("../../docs/executor.md")]
    struct Executor;
}
