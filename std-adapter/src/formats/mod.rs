//! Code for other projects' formats that several of our crates share.

pub mod numpy;
pub mod safetensors;
pub mod transpose;
