//! Cuts a stream's bytes into packets whose checksums pass, and the runs between them.

use super::{Incident, Notice, arrival};
use crate::lz4::descriptor::WORD;
use crate::packet::PacketKind;
use crate::packet::header::{Header, MAGIC, WIDE_LEN};
use crate::storage::ensure;
use crate::{Error, ErrorKind, Limits, Result, Storage};

/// What the buffer needs beyond the largest packet: enough for any header, or for a look at what
/// follows a damaged packet.
pub(super) const LOOKAHEAD: usize = WIDE_LEN;
/// The size that a buffer that can grow starts with.
const FIRST_SIZE: usize = 64 << 10;

// A false header costs a checksum over the whole length that it claims, and another may start one
// byte later. To keep the time linear, headers within a false claim are skipped unchecked once the
// wasted work exceeds this multiple of the stream's length, plus the allowance below.
const WASTE_FACTOR: u64 = 16;
const WASTE_ALLOWANCE: u64 = 4 << 20;

/// What erased flash reads as.
const ERASED: u8 = 0xff;
/// Beside damage, a shorter run of fill bytes is part of the damage.
const MIN_PADDING: u64 = 16;

pub(super) enum Found {
    /// A packet at the front, which stays there until it is consumed.
    Packet(Header),
    /// A run of bytes has been skipped.
    Run(Notice),
    NeedInput,
    End,
}

#[derive(Debug)]
pub(super) struct Scanner<S> {
    buffer: S,
    start: usize,
    end: usize,
    /// The offset in the stream of `start`.
    offset: u64,
    ended: bool,
    /// The run that is being skipped. Its length is not filled in yet.
    run: Option<Notice>,
    /// A run that has ended, and is yet to be reported.
    closed: Option<Notice>,
    /// A packet that has been checked, and waits for the run before it to be reported.
    ready: Option<Header>,
    /// The end of a damaged packet that seems to have kept its length.
    enclosing_end: u64,
    /// The end of the furthest claim that proved false, and the bytes of all such claims.
    false_end: u64,
    wasted: u64,
    /// The end of what the latest damaged packet claims. Nothing before that is padding.
    claim_end: u64,
    /// How many fill bytes lie just before `offset`. What follows shows whether they are padding.
    fill: u64,
    /// Whether the latest good packet was a recording's. `None` before any.
    in_recording: Option<bool>,
    /// Whether zeros are fill bytes too. Padding may then lie beside packets of any kind.
    pub(super) zero_padding: bool,
    /// Bytes of padding that the owner has yet to count.
    pub(super) padding: u64,
}

impl<S: Storage> Scanner<S> {
    pub(super) const fn new(buffer: S) -> Self {
        Self {
            buffer,
            start: 0,
            end: 0,
            offset: 0,
            ended: false,
            run: None,
            closed: None,
            ready: None,
            enclosing_end: 0,
            false_end: 0,
            wasted: 0,
            claim_end: 0,
            fill: 0,
            in_recording: None,
            zero_padding: false,
            padding: 0,
        }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    pub(super) fn unread(&self) -> &[u8] {
        &self.buffer.bytes()[self.start..self.end]
    }

    pub(super) fn space(&mut self) -> &mut [u8] {
        if self.ended { &mut [] } else { &mut self.buffer.bytes_mut()[self.end..] }
    }

    pub(super) fn filled(&mut self, len: usize) {
        self.end += len.min(self.space().len());
    }

    pub(super) fn end_input(&mut self) {
        self.ended = true;
    }

    pub(super) fn consume(&mut self, len: usize) {
        self.start += len;
        self.offset += len as u64;
    }

    /// Makes the next call return the front packet again, without verifying it again.
    pub(super) fn put_back(&mut self, header: Header) {
        self.ready = Some(header);
    }

    /// Finds what comes next. If `strict`, anything but a packet or padding is an error.
    pub(super) fn next(&mut self, limits: &Limits, strict: bool) -> Result<Found> {
        loop {
            if let Some(run) = self.closed.take() {
                return Ok(Found::Run(run));
            }
            if let Some(header) = self.ready.take() {
                return Ok(Found::Packet(header));
            }
            self.pass_fill();
            if self.ended && self.start == self.end {
                self.settle_fill(None, true, strict)?;
                self.close_run(self.offset);
                return Ok(self.closed.take().map_or(Found::End, Found::Run));
            }
            match self.examine(limits, strict)? {
                Verdict::Wait => return Ok(Found::NeedInput),
                Verdict::Good(header) if self.is_enclosed(&header, limits) => {
                    self.consume((self.enclosing_end - self.offset) as usize);
                }
                Verdict::Good(header) => {
                    self.settle_fill(Some(header), true, strict)?;
                    self.close_run(self.offset);
                    (self.ready, self.enclosing_end, self.claim_end) = (Some(header), 0, 0);
                    self.in_recording = Some(is_of_recording(header));
                }
                Verdict::Bad(cause, header) => {
                    self.settle_fill(header, header.is_some(), strict)?;
                    if strict {
                        return Err(Error::from(cause).at(self.offset));
                    }
                    self.pass_damage(cause, header);
                }
            }
        }
    }

    /// Adds the front to a run, as far as the next byte that may start a packet or padding.
    fn pass_damage(&mut self, cause: ErrorKind, header: Option<Header>) {
        let mut incident = Incident::Skipped { bytes: 0, cause };
        if let Some(header) = header {
            self.close_run(self.offset);
            incident = Incident::Damaged { bytes: 0, cause };
            self.claim_end = self.offset.saturating_add(header.packet_len());
        }
        let source = header.map(|header| header.stamp.source);
        self.run.get_or_insert(Notice { offset: self.offset, source, incident, hole: None });
        self.consume(1);
        let rest = self.unread();
        let len = match self.claim_end.saturating_sub(self.offset).min(rest.len() as u64) as usize {
            0 => {
                let other = if self.zero_padding { 0 } else { ERASED };
                memchr::memchr3(MAGIC[0], ERASED, other, rest).unwrap_or(rest.len())
            }
            claimed => memchr::memchr(MAGIC[0], &rest[..claimed]).unwrap_or(claimed),
        };
        self.consume(len);
    }

    fn pass_fill(&mut self) {
        if self.offset >= self.claim_end {
            let is_fill = |&&byte: &&u8| byte == ERASED || byte == 0 && self.zero_padding;
            let len = self.unread().iter().take_while(is_fill).count();
            self.consume(len);
            self.fill += len as u64;
        }
    }

    /// Counts the fill bytes before the front as padding or as damage. They end `cleanly` at the
    /// end of the input or at a valid header, which is `next`.
    fn settle_fill(&mut self, next: Option<Header>, cleanly: bool, strict: bool) -> Result<()> {
        let len @ 1.. = core::mem::take(&mut self.fill) else { return Ok(()) };
        let offset = self.offset - len;
        // In a whole file, or among standalone packets, fill bytes may be the only sign that data
        // is missing.
        let is_allowed = self.zero_padding
            || next.is_some_and(is_of_recording)
            || self.in_recording.unwrap_or(next.is_none());
        if is_allowed && (len >= MIN_PADDING || cleanly && self.run.is_none()) {
            self.close_run(offset);
            self.padding += len;
            return Ok(());
        }
        let cause = ErrorKind::BadMagic("a packet");
        if strict {
            return Err(Error::from(cause).at(offset));
        }
        let incident = Incident::Skipped { bytes: 0, cause };
        self.run.get_or_insert(Notice { offset, source: None, incident, hole: None });
        Ok(())
    }

    fn close_run(&mut self, end: u64) {
        let Some(mut run) = self.run.take() else { return };
        if let Incident::Skipped { bytes, .. } | Incident::Damaged { bytes, .. } = &mut run.incident
        {
            *bytes = end - run.offset;
        }
        self.closed = Some(run);
    }

    /// Classifies the bytes at the front.
    fn examine(&mut self, limits: &Limits, strict: bool) -> Result<Verdict> {
        let header = match Header::parse(self.unread(), limits) {
            Ok(header) => header,
            Err(cut @ ErrorKind::Truncated(_)) => return self.wait_for(WIDE_LEN, cut, None),
            // Only a whole magic number shows what the bytes are instead.
            Err(cause) if self.unread().len() < WORD => return self.wait_for(WORD, cause, None),
            Err(cause) => return Ok(Verdict::Bad(cause, None)),
        };
        let len = header.packet_len() as usize;
        let budget = WASTE_ALLOWANCE.saturating_add(self.false_end.saturating_mul(WASTE_FACTOR));
        if self.offset < self.false_end && self.wasted > budget {
            return Ok(Verdict::Bad(ErrorKind::Corrupt("too many false headers overlap"), None));
        }
        let Some((packet, after)) = self.unread().split_at_checked(len) else {
            return self.wait_for(len, ErrorKind::Truncated("a packet"), Some(header));
        };
        let Err(cause) = header.verify(packet) else { return Ok(Verdict::Good(header)) };
        if !strict && packet.ends_with(&[0; WORD]) {
            let next = Header::parse(after, limits);
            if next.is_ok() || self.ended && after.is_empty() {
                self.enclosing_end = self.enclosing_end.max(self.offset + len as u64);
            } else if let Err(ErrorKind::Truncated(_)) = next
                && let Verdict::Wait = self.wait_for(len.saturating_add(WIDE_LEN), cause, None)?
            {
                return Ok(Verdict::Wait);
            }
        }
        self.count_false(len);
        Ok(Verdict::Bad(cause, Some(header)))
    }

    /// Records that the first `len` bytes were checked or moved for nothing.
    fn count_false(&mut self, len: usize) {
        self.false_end = self.false_end.max(self.offset + len as u64);
        self.wasted = self.wasted.saturating_add(len as u64);
    }

    /// Whether the good packet at the front is only data inside a damaged one. If the damaged one
    /// was really truncated, and only looks complete, then its claimed end coincides with the end
    /// of a later packet.
    fn is_enclosed(&self, header: &Header, limits: &Limits) -> bool {
        let len = self.enclosing_end.saturating_sub(self.offset);
        if header.packet_len() >= len {
            return false;
        }
        // The buffer has held all of the enclosing packet since that was examined.
        let rest = &self.unread()[..len as usize];
        !memchr::memchr_iter(MAGIC[0], rest).any(|at| {
            Header::parse(&rest[at..], limits)
                .is_ok_and(|last| last.packet_len() == len - at as u64)
        })
    }

    /// Makes room for more of `len` bytes at the front. If they cannot come, `cut` is the cause.
    fn wait_for(&mut self, len: usize, cut: ErrorKind, header: Option<Header>) -> Result<Verdict> {
        if self.ended {
            return Ok(Verdict::Bad(cut, header));
        }
        let size = self.buffer.bytes().len();
        if self.start == self.end || len > size - self.start {
            self.buffer.bytes_mut().copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        // The buffer grows only as bytes really arrive, and never just because a header claims a
        // length.
        if self.end == size {
            let larger = size.saturating_mul(2).min(len.saturating_add(len / 4)).max(FIRST_SIZE);
            match ensure(&mut self.buffer, larger.max(size + 1)).map_err(|error| error.kind()) {
                Err(ErrorKind::OutputTooSmall { .. }) if size > 0 => {
                    self.count_false(size);
                    let too_small = ErrorKind::OutputTooSmall { needed: len, available: size };
                    return Ok(Verdict::Bad(too_small, header));
                }
                other => other.map_err(|kind| Error::from(kind).at(self.offset))?,
            }
        }
        Ok(Verdict::Wait)
    }
}

fn is_of_recording(header: Header) -> bool {
    header.stamp.kind == PacketKind::Recording || arrival::may_be_note(&header)
}

enum Verdict {
    Good(Header),
    /// The cause, and the header if it is valid.
    Bad(ErrorKind, Option<Header>),
    Wait,
}
