//! Reads a dump of a ring buffer from its oldest packet to its newest.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use batchwire_core::stream::Ring;

use super::StreamError;
use crate::{HeapBlock, Limits};

/// The packets in a dump of flash that was written as a ring, as input for a
/// [`Reader`](super::Reader). That reader's offsets count from [`start`](Self::start).
///
/// ```
/// use batchwire::Limits;
/// use batchwire::stream::{Reader, RingInput};
///
/// let dump = std::io::Cursor::new([0xff; 4096]);
/// let mut reader = Reader::new(RingInput::new(dump, &Limits::DEFAULT)?);
/// assert!(reader.next_packet()?.is_none());
/// # Ok::<(), batchwire::stream::StreamError>(())
/// ```
#[derive(Clone, Debug)]
pub struct RingInput<R> {
    dump: R,
    start: u64,
    /// What is left to read.
    parts: [Range<u64>; 2],
}

impl<R: Read + Seek> RingInput<R> {
    /// Reads all of `dump` twice, to find where its packets start.
    pub fn new(mut dump: R, limits: &Limits) -> Result<Self, StreamError> {
        let size = dump.seek(SeekFrom::End(0))?;
        let ring = Ring::find(size, HeapBlock::default(), limits, |offset, bytes| {
            dump.seek(SeekFrom::Start(offset))?;
            Ok::<(), StreamError>(dump.read_exact(bytes)?)
        })?;
        let parts = ring.parts();
        Ok(Self { dump, start: parts[0].start, parts })
    }

    /// The offset in the dump of the oldest packet.
    pub fn start(&self) -> u64 {
        self.start
    }
}

impl<R: Read + Seek> Read for RingInput<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(part) = self.parts.iter_mut().find(|part| !part.is_empty()) else { return Ok(0) };
        self.dump.seek(SeekFrom::Start(part.start))?;
        let len = self.dump.by_ref().take(part.end - part.start).read(buffer)?;
        if len == 0 && !buffer.is_empty() {
            let cut = "the dump was cut short while it was being read";
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, cut));
        }
        part.start += len as u64;
        Ok(len)
    }
}
