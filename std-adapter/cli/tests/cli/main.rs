//! Runs the CLI as a user does. `tests/cli/interop.py` checks it against NumPy.

#[path = "../../src/args/mod.rs"]
#[allow(dead_code, reason = "only the grammar is looked at")]
mod args;
#[path = "../../src/limits.rs"]
#[allow(dead_code, reason = "it is part of that grammar")]
mod limits;
#[cfg(target_os = "linux")]
#[path = "../../src/commands/record/rate.rs"]
mod rate;

mod arrays;
mod csv;
mod device_logs;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod failures;
mod folder;
mod large;
#[cfg(target_os = "linux")]
mod manual;
mod meaning;
mod outputs;
mod ranges;
#[cfg(target_os = "linux")]
mod record;
#[cfg(target_os = "linux")]
mod record_links;
#[cfg(target_os = "linux")]
mod record_screen;
mod refusals;
mod reports;
#[cfg(target_os = "linux")]
mod robot;
mod streams;
mod surface;
