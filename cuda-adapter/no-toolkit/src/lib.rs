//! Stands in for the crate that cust's build scripts use to find a CUDA toolkit.

/// Links nothing: batchwire-cuda opens the driver at run time.
pub fn include_cuda() {}
