//! Saved state. Its layout is spelled out apart from the stats' fields, which are free to change.
//!
//! Binary formats store fields by position, so any change to a layout needs a new [`Version`].

mod options;
mod series;
mod stat;
mod values;

use serde::{Deserialize, Serialize};

pub use self::series::Shipped;
use super::StatsError;

/// The version of states and reports. It comes first, so that it is checked first.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(into = "u8", try_from = "u8")]
pub struct Version;

impl From<Version> for u8 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u8> for Version {
    type Error = StatsError;

    fn try_from(version: u8) -> Result<Self, StatsError> {
        if version == u8::from(Self) { Ok(Self) } else { Err(StatsError::UnknownVersion(version)) }
    }
}
