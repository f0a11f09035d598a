//! The names of packets in a directory.

use std::str::FromStr;
use std::sync::{Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, io};

use crate::{Error, ErrorKind};

/// The name of a packet in a [`DirectoryStore`](super::DirectoryStore).
///
/// Ids sort by the time when their put began. As text, one is 32 hexadecimal digits, so it can be
/// sent to another process and can never name a file elsewhere.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PacketId(u128);

impl PacketId {
    /// The time in nanoseconds, which here never stands still or goes back, then 64 random bits.
    pub(super) fn generate() -> io::Result<Self> {
        static LAST: Mutex<u64> = Mutex::new(0);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        *last = last.saturating_add(1).max(now.as_nanos() as u64);
        Ok(Self(u128::from(*last) << 64 | u128::from(getrandom::u64()?)))
    }
}

impl FromStr for PacketId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // Only the one spelling, so that an id and a file name each lead to the other.
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        match u128::from_str_radix(text, 16) {
            Ok(id) if text.len() == 32 && text.bytes().all(is_digit) => Ok(Self(id)),
            _ => {
                let reason = "a packet id is 32 hexadecimal digits, in lower case";
                Err(ErrorKind::InvalidArgument(reason).into())
            }
        }
    }
}

impl fmt::Display for PacketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for PacketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PacketId({self})")
    }
}
