//! Keeps each sender's bytes apart until a packet is whole, so that no two are interleaved.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use anyhow::Result;
use batchwire::packet::Stamp;
use batchwire::{HeapBlock, Limit, Limits};
use batchwire_core::stream::{Cutter, LinkPart};

use super::link::SenderId;
use super::text::Text;

/// Beyond this many, the sender that has been silent for longest is forgotten.
const MAX_SENDERS: usize = 1024;
/// The unfinished packets of all senders together may be as large as this many of the largest.
const MAX_HELD_PACKETS: usize = 2;
/// After this much silence, a line is shown even without a newline.
const SILENCE: Duration = Duration::from_millis(500);

pub enum Piece<'a> {
    /// A whole packet, and when its first byte arrived. On a slow link, the last comes much later.
    Packet(&'a [u8], Stamp, Instant),
    /// Bytes between packets.
    Other(&'a [u8]),
    /// A line of text that was found in those.
    Line(String),
}

/// Takes each sender's pieces, in order.
pub type Take<'a> = dyn FnMut(SenderId, Piece<'_>) + 'a;

pub struct Senders {
    all: BTreeMap<SenderId, Sender>,
    limits: Limits,
    held: usize,
}

impl Senders {
    pub fn new(limits: Limits) -> Self {
        Self { all: BTreeMap::new(), limits, held: 0 }
    }

    pub fn push(&mut self, id: SenderId, at: Instant, bytes: &[u8], take: &mut Take) -> Result<()> {
        let sender = self.all.entry(id).or_insert_with(|| Sender::new(id, self.limits, at));
        self.held -= sender.held.len();
        sender.push(at, bytes, take)?;
        self.held += sender.held.len();

        let max_held = self.limits.get(Limit::PacketBytes).saturating_mul(MAX_HELD_PACKETS);
        while self.all.len() > MAX_SENDERS || self.held > max_held {
            let must_hold = self.all.len() <= MAX_SENDERS;
            let candidates = self.all.values().filter(|it| !must_hold || !it.held.is_empty());
            let Some(stalest) = candidates.min_by_key(|it| it.heard) else { break };
            self.close(stalest.id, take)?;
        }
        Ok(())
    }

    /// Hands over what the sender left unfinished.
    pub fn close(&mut self, id: SenderId, take: &mut Take) -> Result<()> {
        let Some(sender) = self.all.remove(&id) else { return Ok(()) };
        self.held -= sender.held.len();
        sender.close(take)
    }

    pub fn close_all(&mut self, take: &mut Take) -> Result<()> {
        self.held = 0;
        std::mem::take(&mut self.all).into_values().try_for_each(|sender| sender.close(take))
    }

    /// Flushes the unfinished text of the senders that have been silent up to `now`.
    pub fn notice_silence(&mut self, now: Instant, take: &mut Take) {
        for sender in self.all.values_mut().filter(|it| now.duration_since(it.heard) > SILENCE) {
            let mut show = |line| take(sender.id, Piece::Line(line));
            sender.text.push(&sender.held[sender.searched..], &mut show);
            sender.text.flush(&mut show);
            sender.searched = sender.held.len();
        }
    }
}

struct Sender {
    id: SenderId,
    cutter: Cutter<HeapBlock>,
    /// Bytes that may still turn out to be a packet.
    held: Vec<u8>,
    /// How much of that has been searched for text.
    searched: usize,
    /// The length and time of each read in `held`. A false header can delay the good packets after
    /// it.
    arrivals: VecDeque<(usize, Instant)>,
    heard: Instant,
    text: Text,
}

impl Sender {
    fn new(id: SenderId, limits: Limits, heard: Instant) -> Self {
        let (cutter, text) = (Cutter::new(HeapBlock::default(), limits), Text::default());
        Self { id, cutter, held: Vec::new(), searched: 0, arrivals: VecDeque::new(), heard, text }
    }

    fn push(&mut self, at: Instant, bytes: &[u8], take: &mut Take) -> Result<()> {
        self.heard = at;
        self.held.extend_from_slice(bytes);
        self.arrivals.extend((!bytes.is_empty()).then_some((bytes.len(), at)));
        self.cut(bytes, take)
    }

    fn close(mut self, take: &mut Take) -> Result<()> {
        self.cutter.end_input();
        self.cut(&[], take)?;
        self.text.flush(&mut |line| take(self.id, Piece::Line(line)));
        Ok(())
    }

    /// `new` is the end of `held` that the cutter has not seen.
    fn cut(&mut self, mut new: &[u8], take: &mut Take) -> Result<()> {
        let mut start = 0;
        while let Some(cut) = self.cutter.next(&mut new)? {
            let (LinkPart::Packet(len, _) | LinkPart::Other(len)) = cut;
            let (arrived, end) = (self.pop_arrivals(len), start + len);
            let mut show = |line| take(self.id, Piece::Line(line));
            let piece = if let LinkPart::Packet(_, stamp) = cut {
                self.text.flush(&mut show);
                Piece::Packet(&self.held[start..end], stamp, arrived)
            } else {
                self.text.push(&self.held[self.searched.clamp(start, end)..end], &mut show);
                Piece::Other(&self.held[start..end])
            };
            take(self.id, piece);
            start = end;
        }
        self.held.drain(..start);
        self.searched = self.searched.saturating_sub(start);
        Ok(())
    }

    /// Forgets when the first `len` bytes arrived, and returns when the first of them did.
    fn pop_arrivals(&mut self, mut len: usize) -> Instant {
        let first = self.arrivals.front().map_or(self.heard, |&(_, at)| at);
        while let Some((left, _)) = self.arrivals.front_mut() {
            if *left > len {
                *left -= len;
                break;
            }
            len -= *left;
            self.arrivals.pop_front();
        }
        first
    }
}
