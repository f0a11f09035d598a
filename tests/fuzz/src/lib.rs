//! What the fuzz targets share. `README.md` says what each one checks.

pub mod lz4;
pub mod packet;
pub mod planes;
pub mod samples;
pub mod scratch;
pub mod target;
