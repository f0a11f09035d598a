//! Several collectors on one link: whole packets, one after another, in fair shares.

use core::time::Duration;

use super::{Sender, micros};
use crate::{ErrorKind, Result};

/// The senders of several collectors that share a link. It has the same methods as a [`Sender`].
///
/// A packet goes out whole before the next starts. When the link cannot carry everything, each
/// collector that has packets due gets an equal share of its **bytes**, and what one does not use
/// goes to the others. So a camera drops its own frames, and takes nothing from a slower source.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Link<'a, const N: usize>([Sender<'a>; N]);

impl<'a, const N: usize> Link<'a, N> {
    /// Joins the senders. It refuses two with the same source, whose packets a reader would mix up.
    pub fn new(mut senders: [Sender<'a>; N]) -> Result<Self> {
        senders.check_sources()?;
        Ok(Self(senders))
    }

    /// As [`Sender::poll`]. Returns the rest of the packet that is being sent, or else the next one
    /// that is due.
    pub fn poll(&mut self, now: Duration) -> &[u8] {
        self.0.next_to_send(micros(now)).map_or(&[], |sender| sender.unsent())
    }

    /// Marks the first `len` bytes from [`poll`](Self::poll) as sent.
    pub fn consume(&mut self, len: usize) {
        if let Some(sender) = self.0.sending() {
            sender.consume(len);
        }
    }

    /// Moves waiting bytes to `output`, as many as fit, and returns their number.
    pub fn read(&mut self, now: Duration, output: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < output.len()
            && let Some(sender) = self.0.next_to_send(micros(now))
        {
            // Not `Sender::read`, which would start that sender's next packet out of turn.
            let len = sender.unsent().len().min(output.len() - filled);
            output[filled..][..len].copy_from_slice(&sender.unsent()[..len]);
            sender.consume(len);
            filled += len;
        }
        filled
    }

    /// As [`Sender::write_to`].
    pub fn write_to<W: embedded_io::Write>(
        &mut self,
        now: Duration,
        writer: &mut W,
    ) -> Result<usize, W::Error> {
        self.0.next_to_send(micros(now)).map_or(Ok(0), |sender| sender.write_to(now, writer))
    }

    /// Makes every row that is queued now due.
    pub fn flush(&mut self) {
        self.0.iter_mut().for_each(Sender::flush);
    }

    /// Makes each collector's next packet carry its schema.
    pub fn send_schemas(&mut self) {
        self.0.iter_mut().for_each(Sender::send_schema);
    }

    /// Whether every sender [is idle](Sender::is_idle).
    pub fn is_idle(&self) -> bool {
        self.0.iter().all(Sender::is_idle)
    }

    /// The senders, in the order that they were given.
    pub fn senders(&self) -> &[Sender<'a>] {
        &self.0
    }
}

/// The senders of a link, however they are stored. The C API keeps each inside its own collector.
pub trait Senders<'a> {
    /// The sender at `index`, or `None` past the last.
    fn sender(&mut self, index: usize) -> Option<&mut Sender<'a>>;

    /// Refuses two senders with the same source.
    fn check_sources(&mut self) -> Result<(), ErrorKind> {
        let mut index = 0;
        while let Some(source) = self.sender(index).map(|sender| sender.source()) {
            if (0..index)
                .any(|other| self.sender(other).is_some_and(|other| other.source() == source))
            {
                return Err(ErrorKind::InvalidArgument(
                    "each collector on a link needs its own source",
                ));
            }
            index += 1;
        }
        Ok(())
    }

    /// The sender whose packet is on its way.
    fn sending(&mut self) -> Option<&mut Sender<'a>> {
        // Only senders that were polled on their own can have several packets waiting. One that is
        // partly sent then goes first.
        let (mut index, mut found) = (0, None);
        while let Some(Sender { unsent, .. }) = self.sender(index) {
            if unsent.start < unsent.end && (found.is_none() || unsent.start > 0) {
                found = Some(index);
            }
            index += 1;
        }
        self.sender(found?)
    }

    /// The sender whose packet is in flight, if any. Otherwise, of those with a packet due, the one
    /// that has used the link least encodes it. This is start-time fair queueing.
    fn next_to_send(&mut self, now_us: u64) -> Option<&mut Sender<'a>> {
        let (mut index, mut next, mut is_busy) = (0, None, false);
        while let Some(sender) = self.sender(index) {
            is_busy |= !sender.unsent.is_empty();
            if sender.is_due(now_us) && next.is_none_or(|(_, least)| sender.lead < least) {
                next = Some((index, sender.lead));
            }
            index += 1;
        }
        if let Some((next, least)) = next.filter(|_| !is_busy) {
            for index in 0..index {
                let sender = self.sender(index)?;
                sender.lead = sender.lead.saturating_sub(least);
                if index == next {
                    sender.encode(now_us);
                    sender.lead = sender.unsent.len();
                }
            }
        }
        self.sending()
    }
}

impl<'a, const N: usize> Senders<'a> for [Sender<'a>; N] {
    fn sender(&mut self, index: usize) -> Option<&mut Sender<'a>> {
        self.get_mut(index)
    }
}
