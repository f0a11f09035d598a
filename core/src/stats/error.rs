//! What a stat refuses.

use core::fmt;

/// Why a stat refused a call. The stat is as it was before the call.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum StatsError {
    /// A window has no slots.
    ZeroWindow,
}

impl fmt::Display for StatsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ZeroWindow => f.write_str("a window must hold at least one value"),
        }
    }
}

impl core::error::Error for StatsError {}
