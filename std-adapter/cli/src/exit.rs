//! The exit codes.

use std::fmt;

pub const FAILED: u8 = 1;
pub const INTERRUPTED: u8 = 130;

/// A failure that has an exit code of its own.
#[derive(Debug)]
pub enum Failure {
    /// A command line that is wrong, whatever its files hold.
    Misuse(&'static str),
    /// A stream that was to be read strictly, and cannot be.
    Damage(batchwire::Error),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Misuse(message) => f.write_str(message),
            Self::Damage(cause) => {
                write!(f, "the stream is damaged: {cause}; --salvage writes the rows that are good")
            }
        }
    }
}

impl std::error::Error for Failure {}

pub fn code_for(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        // The same as for the mistakes that clap finds.
        Some(Failure::Misuse(_)) => 2,
        Some(Failure::Damage(_)) => 3,
        None => FAILED,
    }
}
