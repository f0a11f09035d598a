//! The adapter over a test double of the driver, or with `BATCHWIRE_TEST_GPU=1` over the real one.

#![allow(unsafe_code, reason = "tests stand in for other users of the driver")]

mod blocks;
mod captures;
mod decoding;
mod double;
mod double_catches;
mod executor;
mod failures;
mod frees;
mod images;
mod isolation;
mod launches;
mod malformed;
mod numbers;
mod opening;
mod samples;
mod sampling;
mod streams;
mod sums;
mod uploads;
