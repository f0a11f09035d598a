//! The exit codes.

use std::fmt;

use crate::survey::Damage;

pub const FAILED: u8 = 1;
/// The same as for the mistakes that clap finds.
const MISUSED: u8 = 2;
const DAMAGED: u8 = 3;
pub const INTERRUPTED: u8 = 130;

/// A command line that is wrong, whatever its files hold.
#[derive(Debug)]
pub struct Misuse(pub &'static str);

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Misuse {}

pub fn code_for(error: &anyhow::Error) -> u8 {
    match error {
        _ if error.is::<Misuse>() => MISUSED,
        _ if error.is::<Damage>() => DAMAGED,
        _ => FAILED,
    }
}
