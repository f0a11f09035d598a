//! Each limit under a cap on memory and time, and each read, write and allocation failed in turn.
#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]

mod cap;
mod fault;
mod files;
mod in_memory;
mod limits;
mod samples;
