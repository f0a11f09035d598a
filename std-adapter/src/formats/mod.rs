//! Other projects' formats, as far as several of our parts share them.

pub mod numpy;
pub mod safetensors;
pub mod transpose;
