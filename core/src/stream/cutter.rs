//! Finds the boundaries of packets, for callers that pass a link's bytes on and must keep them all.

use super::scanner::{Found, Scanner};
use crate::packet::Stamp;
use crate::packet::header::Header;
use crate::{Limits, Result, Storage};

/// The next bytes of a link. The lengths of all its cuts add up to the link's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkPart {
    /// A packet of this length whose checksums pass. Its schema may be unknown.
    Packet(usize, Stamp),
    /// This many bytes that are in no such packet.
    Other(usize),
}

/// Cuts a link's bytes where a salvaging reader would, as soon as that is known.
#[derive(Debug)]
pub struct Cutter<S> {
    scanner: Scanner<S>,
    limits: Limits,
    /// The total length of the parts returned so far.
    cut: u64,
    /// The packet at the front of the scanner, which waits for the bytes before it to be cut.
    due: Option<Header>,
}

impl<S: Storage> Cutter<S> {
    /// A cutter that keeps an unfinished packet in `buffer`.
    pub fn new(buffer: S, limits: Limits) -> Self {
        Self { scanner: Scanner::new(buffer), limits, cut: 0, due: None }
    }

    /// Says that no more input will come, so that what is left can be cut.
    pub fn end_input(&mut self) {
        self.scanner.end_input();
    }

    /// Consumes `input` until it can return the next part. Returns `None` when `input` is used up.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<LinkPart>> {
        let mut is_starved = false;
        loop {
            if let passed @ 1.. = self.scanner.offset() - self.cut {
                self.cut += passed;
                return Ok(Some(LinkPart::Other(passed as usize)));
            }
            if let Some(header) = self.due.take() {
                let len = header.packet_len() as usize;
                self.scanner.consume(len);
                self.cut += len as u64;
                return Ok(Some(LinkPart::Packet(len, header.stamp)));
            }
            if is_starved {
                return Ok(None);
            }
            match self.scanner.next(&self.limits, false)? {
                Found::Packet(header) => self.due = Some(header),
                Found::NeedInput if !input.is_empty() => {
                    let space = self.scanner.space();
                    let (taken, rest) = input.split_at(input.len().min(space.len()));
                    space[..taken.len()].copy_from_slice(taken);
                    self.scanner.filled(taken.len());
                    *input = rest;
                }
                Found::NeedInput | Found::End => is_starved = true,
                _ => {}
            }
        }
    }
}
