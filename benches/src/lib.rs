//! What the benchmarks share: interleaved timing, tables, and the codecs that are compared.

pub mod contest;
pub mod data;
pub mod peers;
pub mod resident;
pub mod table;
pub mod timing;
