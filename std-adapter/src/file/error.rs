//! What can go wrong with a file whose packets are each valid.

use crate::Error;

/// Groups and parts are named by their positions.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("two schemas have the hash {0:08x}")]
    HashCollision(u32),
    #[error("the input changed while it was being read")]
    Changed,
    #[error("the packet at byte {offset}: {error}")]
    Decode { offset: u64, error: Box<Error> },
    #[error("the stream has no packet that can be read")]
    NoPacket,
    #[error("the stream lacks that source or schema")]
    NoSuchGroup,
    #[error("the stream has several {several}")]
    Ambiguous { several: &'static str, groups: Vec<usize> },
    #[error("the stream has no field {name:?}; it has {names:?}")]
    NoSuchField { name: String, names: Vec<String> },
    #[error("the stream is no recording, and no field is marked as time")]
    NoTimes,
    #[error("a boot of source {0} has no arrival times, which the wall clock needs")]
    NoArrivals(u32),
    #[error("the times in {:?} are not those of {:?}: they differ in rows", .0[0], .0[1])]
    TimesOfOtherRows([String; 2]),
    #[error(
        "the field {0:?} has a time that is over 292 years from 0, or from 1970 for a date; \
         times that are floats must be in seconds"
    )]
    TimeOutOfRange(String),
    #[error("{rows} rows take {bytes} bytes")]
    PacketTooLarge { rows: usize, bytes: usize },
    #[error("part {0}: {1}")]
    InPart(usize, Box<Error>),
}
