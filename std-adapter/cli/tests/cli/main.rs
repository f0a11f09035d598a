//! Runs the program as a user does. `tests/cli/interop.py` checks it against NumPy.

mod arrays;
mod csv;
mod folder;
mod large;
mod outputs;
#[cfg(target_os = "linux")]
mod record;
mod reports;
mod streams;
