//! Feeds the core's reader from a `Read`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use batchwire_core::packet::{Packet, Stamp};
use batchwire_core::stream::{self, Arrival, Buffers, Mode, Notice, Report, Step};

use super::StreamError;
use super::error::about;
use crate::{Batch, HeapBlock, Limits, Storage};

/// Reads packets from a file, a socket or a serial port. It buffers, so the input need not.
///
/// After an I/O error, such as a port's timeout, nothing is lost and reading can go on. After an
/// error in the data, a strict reader returns that same error on every call.
#[derive(Debug)]
pub struct Reader<R> {
    input: R,
    inner: stream::Reader<HeapBlock>,
}

/// A packet, or something to report. It is safe to ignore an event that you do not know.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A good packet.
    #[non_exhaustive]
    Packet {
        /// It is lent until the reader's next call.
        packet: Packet<'a>,
        /// Where it starts in the stream.
        offset: u64,
    },
    /// A gap, a reboot, a damaged range and so on.
    Notice(Notice),
    /// A note of when an earlier packet arrived, for [`Clocks`](super::Clocks).
    Arrival(Arrival),
}

impl Reader<File> {
    /// A strict reader of a file.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        Ok(Self::new(File::open(path).map_err(|error| about("open", path, error))?))
    }
}

impl<R: Read> Reader<R> {
    /// A strict reader. For a link that can lose bytes, set [`Mode::Salvage`].
    pub fn new(input: R) -> Self {
        Self { input, inner: stream::Reader::new(Buffers::default()) }
    }

    /// Sets what is done about damage.
    #[must_use]
    pub fn with_mode(self, mode: Mode) -> Self {
        Self { inner: self.inner.with_mode(mode), ..self }
    }

    /// Sets the limits.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { inner: self.inner.with_limits(limits), ..self }
    }

    /// Puts packets back in order. After a gap, up to `packets` packets of a source wait for it to
    /// be filled. If one more arrives, the reader gives up on the gap.
    #[must_use]
    pub fn with_reorder_window(self, packets: usize) -> Self {
        Self { inner: self.inner.with_reorder_window(packets, HeapBlock::default()), ..self }
    }

    /// Sets whether runs of zeros around packets are padding, as runs of `0xFF` around a
    /// recording's always are. Both are then allowed around packets of any kind.
    #[must_use]
    pub fn with_zero_padding(self, allowed: bool) -> Self {
        Self { inner: self.inner.with_zero_padding(allowed), ..self }
    }

    /// Gives up every gap that the reorder window is waiting for, as after a socket's timeout.
    /// The next calls return the packets that were waiting.
    pub fn stop_waiting(&mut self) {
        self.inner.stop_waiting();
    }

    /// The packet that the latest call read. After [`read_batch`](Self::read_batch), it has the
    /// index and the times of the batch's rows.
    pub fn packet(&self) -> Option<Packet<'_>> {
        self.inner.packet()
    }

    /// Decodes the next packet into `batch` and returns its stamp, or `None` at the end.
    ///
    /// The batch's own limit on decoded bytes holds too. If the packet is over that, does not fit, or
    /// has good checksums and yet does not decode, that is an error in either mode, and the next call
    /// goes on.
    pub fn read_batch(
        &mut self,
        batch: &mut Batch<impl Storage>,
    ) -> Result<Option<Stamp>, StreamError> {
        let Some(packet) = self.next_packet()? else { return Ok(None) };
        let decoded = batch.unpack(&packet).map(|()| Some(packet.stamp()));
        Ok(decoded.map_err(|error| error.at(self.inner.offset()))?)
    }

    /// The next packet, or `None` at the end. Notices are only counted.
    pub fn next_packet(&mut self) -> Result<Option<Packet<'_>>, StreamError> {
        while let Step::Notice(_) | Step::Arrival(_) = self.advance()? {}
        Ok(self.inner.packet())
    }

    /// The next packet or notice, or `None` at the end.
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>, StreamError> {
        Ok(match self.advance()? {
            Step::Notice(notice) => Some(Event::Notice(notice)),
            Step::Arrival(arrival) => Some(Event::Arrival(arrival)),
            _ => self
                .inner
                .packet()
                .map(|packet| Event::Packet { packet, offset: self.inner.offset() }),
        })
    }

    fn advance(&mut self) -> Result<Step, StreamError> {
        loop {
            match self.inner.advance()? {
                Step::NeedInput => match self.input.read(self.inner.space()) {
                    Ok(0) => self.inner.end_input(),
                    Ok(len) => self.inner.filled(len),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(error.into()),
                },
                step => return Ok(step),
            }
        }
    }

    /// The totals so far.
    pub fn report(&self) -> Report {
        self.inner.report()
    }

    /// Each source's id and totals, in order of id.
    pub fn sources(&self) -> impl Iterator<Item = (u32, Report)> {
        self.inner.sources()
    }
}
