//! One module for each command.

pub mod inspect;
pub mod pack;
pub mod record;
pub mod stats;
pub mod unpack;
