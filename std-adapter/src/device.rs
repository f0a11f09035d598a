//! The host and its accelerators.

use std::fmt;

/// Where memory is, and where work runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Device {
    /// Main memory.
    Host,
    /// A GPU or the like, by its ordinal.
    Accelerator(u32),
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("the host"),
            Self::Accelerator(ordinal) => write!(f, "device {ordinal}"),
        }
    }
}
