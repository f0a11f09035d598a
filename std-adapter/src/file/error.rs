//! What can go wrong with a file whose packets are each sound.

use std::fmt;

use crate::Error;

/// Groups and parts are named by their positions.
#[derive(Debug)]
pub enum FileError {
    HashCollision(u32),
    Changed,
    Decode { offset: u64, error: Box<Error> },
    NoPacket,
    NoSuchGroup,
    Ambiguous { several: &'static str, groups: Vec<usize> },
    NoSuchField { name: String, names: Vec<String> },
    PacketTooLarge { rows: usize, bytes: usize },
    InPart(usize, Box<Error>),
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HashCollision(hash) => write!(f, "two schemas have the hash {hash:08x}"),
            Self::Changed => f.write_str("the input changed while it was being read"),
            Self::Decode { offset, error } => write!(f, "the packet at byte {offset}: {error}"),
            Self::NoPacket => f.write_str("the stream has no packet that can be read"),
            Self::NoSuchGroup => f.write_str("the stream lacks that source or schema"),
            Self::Ambiguous { several, .. } => write!(f, "the stream has several {several}"),
            Self::NoSuchField { name, names } => {
                write!(f, "the stream has no field {name:?}; it has {names:?}")
            }
            Self::PacketTooLarge { rows, bytes } => write!(f, "{rows} rows take {bytes} bytes"),
            Self::InPart(part, error) => write!(f, "part {part}: {error}"),
        }
    }
}

impl std::error::Error for FileError {}
