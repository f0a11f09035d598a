//! The versions of saved state, and the checksum that each has.

use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};

use crate::checksum::crc32;
use crate::stats::StatsError;

/// The version of a state. It comes first, so that it is checked first.
///
/// No other version is one bit away from 1, so a flipped bit cannot switch the checksum off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u8", try_from = "u8")]
pub enum Version {
    /// Has no checksum. Reports use it, and release 0.1.0 used it for everything.
    Unchecked = 1,
    /// Ends with a [`Checksum`].
    Checked = 2,
}

impl Version {
    /// The checksum of a state whose fields after the version are `fields`.
    ///
    /// It is taken over their postcard encoding, so it is the same in every serde format.
    #[inline]
    pub fn checksum(self, fields: &impl Serialize) -> Checksum {
        match self {
            Self::Unchecked => Checksum::default(),
            // Fields that cannot be serialized fail again when they are written, with the cause.
            Self::Checked => {
                Checksum(postcard::serialize_with_flavor(&(self, fields), Crc(0)).ok())
            }
        }
    }

    /// Refuses a state unless `stated` is the checksum of its `fields`.
    pub fn verify(self, fields: &impl Serialize, stated: Checksum) -> Result<(), StatsError> {
        if self.checksum(fields) != stated {
            return Err(StatsError::BadState("the checksum is wrong, so it is damaged or edited"));
        }
        Ok(())
    }
}

impl From<Version> for u8 {
    fn from(version: Version) -> Self {
        version as u8
    }
}

impl TryFrom<u8> for Version {
    type Error = StatsError;

    fn try_from(version: u8) -> Result<Self, StatsError> {
        match version {
            1 => Ok(Self::Unchecked),
            2 => Ok(Self::Checked),
            _ => Err(StatsError::UnknownVersion(version)),
        }
    }
}

/// The last field of a state: a CRC-32, which is absent in version 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u32", from = "u32")]
pub struct Checksum(Option<u32>);

impl Checksum {
    /// Whether the field is left out.
    pub fn is_absent(&self) -> bool {
        self.0.is_none()
    }
}

impl From<u32> for Checksum {
    fn from(crc: u32) -> Self {
        Self(Some(crc))
    }
}

impl From<Checksum> for u32 {
    fn from(checksum: Checksum) -> Self {
        checksum.0.unwrap_or_default()
    }
}

/// Hashes postcard's output and stores none of it.
struct Crc(u32);

impl Flavor for Crc {
    type Output = u32;

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0 = crc32(self.0, bytes);
        Ok(())
    }

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<u32> {
        Ok(self.0)
    }
}
