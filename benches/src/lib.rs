//! What the benchmarks share: interleaved timing, and tables.

pub mod table;
pub mod timing;
