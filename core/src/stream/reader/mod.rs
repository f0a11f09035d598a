//! The reader: pairs each good packet with its schema, and accounts for everything else.

mod order;
mod schemas;

use self::order::Latest;
use super::index::Key;
use super::scanner::Scanner;
use super::sequence::Incidents;
use super::shelf::{Item, Shelf};
use super::sources::Sources;
use super::window::Window;
use super::{Arrival, Buffers, Hole, Incident, Notice, Placement, Report};
use crate::packet::header::Header;
use crate::packet::{Framed, Packet, PacketKind};
use crate::{Error, ErrorKind, Limits, Result, Storage};

/// What a reader does about damage. In neither mode does it return a wrong row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Mode {
    /// Stops at the first damage, with its byte offset. So does a gap in a file that was written
    /// whole. A recording's gaps and reboots are reported, and do not stop it.
    #[default]
    Strict,
    /// Reports damage, and goes on from the next good packet.
    Salvage,
}

/// The result of [`Reader::advance`]. It is safe to ignore a step that you do not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Step {
    /// A packet, which [`Reader::packet`] lends until the next step.
    Packet,
    /// Something to report. It has been counted already.
    Notice(Notice),
    /// Every byte so far has been looked at, and [`Reader::space`] is not empty.
    NeedInput,
    /// The input has ended, and nothing is left.
    End,
    /// The recording has a note of when an earlier packet arrived.
    Arrival(Arrival),
}

/// Finds the packets in a stream that arrives in pieces of any size.
#[derive(Debug)]
pub struct Reader<S> {
    scanner: Scanner<S>,
    sources: Sources<S>,
    schemas: Shelf<S>,
    /// The bytes of the schemas that sources still used, when the others were last cleared out.
    schemas_in_use: usize,
    /// Packets that wait for their schema, each after its placement.
    held: Shelf<S>,
    window: Option<Window<S>>,
    /// The source whose waiting packets may now be in order.
    stirred: Option<u32>,
    /// Whether the window is being emptied.
    is_flushing: bool,
    mode: Mode,
    limits: Limits,
    /// The valid packet that is being processed.
    front: Option<Front>,
    /// What that packet revealed and is yet to be reported, last first.
    incidents: Incidents,
    /// The held packet that is being lent, and the bytes that it decodes to.
    released: Option<(Item, usize)>,
    /// The packet that was found last, which a note may be about.
    latest: Option<Latest>,
    failure: Option<Error>,
}

#[derive(Debug)]
struct Front {
    stage: Stage,
    header: Header,
    offset: u64,
    /// Its place in the window, if it is not at the front of the scanner.
    waited: Option<Item>,
    /// Its schema on the shelf, once that has been found.
    schema: Option<Item>,
    placement: Placement,
    hole: Option<Hole>,
    /// To be reported after it.
    arrival: Option<Arrival>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Its schema is yet to be looked for.
    Arrived,
    /// It has no schema, and is to be held.
    Holding,
    /// It brought a new schema. The packets held for that go first, from this place on the shelf.
    Releasing(usize),
    Due,
    /// It has been checked, and decodes to this many bytes.
    Lent(usize),
    Done,
}

impl<S: Storage> Reader<S> {
    /// A strict reader. For a link that can lose bytes, or be joined late, set [`Mode::Salvage`].
    pub fn new(buffers: Buffers<S>) -> Self {
        Self {
            scanner: Scanner::new(buffers.input),
            sources: Sources::new(buffers.sources),
            schemas: Shelf::new(buffers.schemas),
            schemas_in_use: 0,
            held: Shelf::new(buffers.held),
            window: None,
            stirred: None,
            is_flushing: false,
            mode: Mode::Strict,
            limits: Limits::DEFAULT,
            front: None,
            incidents: Incidents::new(),
            released: None,
            latest: None,
            failure: None,
        }
    }

    /// Sets what is done about damage.
    #[must_use]
    pub fn with_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Sets the limits.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Puts packets back in order. After a gap, up to `packets` packets of a source wait in
    /// `memory` for it to be filled. If one more arrives, the reader gives up on the gap. A reader
    /// that already has a window keeps its original memory.
    ///
    /// Fixed memory needs [`reorder_window_bytes`](super::reorder_window_bytes). If it is full, or
    /// has reached the limit on held bytes, gaps are given up sooner.
    #[must_use]
    pub fn with_reorder_window(mut self, packets: usize, memory: S) -> Self {
        match &mut self.window {
            Some(window) => window.packets = packets,
            None => self.window = (packets > 0).then(|| Window::new(packets, memory)),
        }
        self
    }

    /// Sets whether runs of zeros around packets are padding, as runs of `0xFF` around a
    /// recording's always are. Both are then allowed around packets of any kind.
    #[must_use]
    pub fn with_zero_padding(mut self, allowed: bool) -> Self {
        self.scanner.zero_padding = allowed;
        self
    }

    /// Gives up on every gap that the reorder window is waiting for. Use it when a link has gone
    /// quiet. The next steps return the packets that were waiting.
    pub fn stop_waiting(&mut self) {
        self.is_flushing = true;
    }

    /// Takes bytes off the front of `input` until it has a packet, or `None` when `input` is used
    /// up. Notices are only counted. After an error, every call returns that error.
    pub fn read(&mut self, input: &mut &[u8]) -> Result<Option<Packet<'_>>> {
        loop {
            match self.advance()? {
                Step::Packet => return Ok(self.packet()),
                Step::Notice(_) | Step::Arrival(_) => {}
                Step::NeedInput if !input.is_empty() => {
                    let space = self.space();
                    let (taken, rest) = input.split_at(input.len().min(space.len()));
                    space[..taken.len()].copy_from_slice(taken);
                    self.filled(taken.len());
                    *input = rest;
                }
                Step::NeedInput | Step::End => return Ok(None),
            }
        }
    }

    /// The buffer for the next bytes of input. Read directly into it to avoid a copy.
    pub fn space(&mut self) -> &mut [u8] {
        self.scanner.space()
    }

    /// Marks the first `len` bytes of [`space`](Self::space) as written.
    pub fn filled(&mut self, len: usize) {
        self.scanner.filled(len);
    }

    /// Says that no more input will come. Packets may still follow: keep reading.
    pub fn end_input(&mut self) {
        self.scanner.end_input();
    }

    /// Advances to the next packet or notice. After an error, every call returns that error.
    pub fn advance(&mut self) -> Result<Step> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.released = None;
        loop {
            match self.step() {
                Ok(Some(step)) => return Ok(step),
                Ok(None) => {}
                Err(error) => return Err(self.failure.insert(error).clone()),
            }
        }
    }

    /// The packet that the latest step found, if it found one.
    pub fn packet(&self) -> Option<Packet<'_>> {
        let front = self.front.as_ref()?;
        let ((framed, placement), decoded_len) = match (&self.released, front.stage) {
            (Some((item, len)), _) => (self.held_packet(item).ok()?, *len),
            (None, Stage::Lent(len)) => {
                ((front.framed(&self.scanner, &self.window), front.placement), len)
            }
            _ => return None,
        };
        framed.lend(self.schema_of(&framed, front).ok()?, decoded_len, placement).ok()
    }

    /// The offset in the stream of that packet, or of the error that stopped the reader, or else of
    /// the first unprocessed byte.
    pub fn offset(&self) -> u64 {
        let released = self.released.as_ref().map(|(item, _)| item.note);
        let packet = released.or(self.front.as_ref().map(|front| front.offset));
        self.failure.as_ref().and_then(Error::offset).or(packet).unwrap_or(self.scanner.offset())
    }

    /// The totals so far.
    pub fn report(&self) -> Report {
        self.sources.total
    }

    /// Each source's id and totals, in order of id.
    pub fn sources(&self) -> impl Iterator<Item = (u32, Report)> {
        self.sources.starting_at(0).map(|source| (source.id(), source.report()))
    }

    /// Does one unit of work, which may or may not produce a step for the caller.
    fn step(&mut self) -> Result<Option<Step>> {
        let Some(front) = &self.front else { return self.scan() };
        let (stamp, offset) = (front.header.stamp, front.offset);
        if let Some(incident) = self.incidents.pop() {
            if let (Mode::Strict, Incident::Missing(packets)) = (self.mode, incident)
                && stamp.kind != PacketKind::Recording
            {
                let expected = stamp.sequence.wrapping_sub(packets);
                return Err(Error::from(ErrorKind::MissingPacket { expected }).at(offset));
            }
            use Incident::{Dropped, JoinedLate, Late, Missing};
            let has_rows =
                matches!(incident, Missing(_) | JoinedLate(_) | Dropped(_) | Late { .. });
            return self.notify(offset, stamp.source, incident, front.hole.filter(|_| has_rows));
        }
        let (next, step) = match front.stage {
            Stage::Arrived => match self.find_schema() {
                Ok(next) => (next, None),
                Err(error) => self.refuse_front(error)?,
            },
            Stage::Holding => self.hold()?,
            Stage::Releasing(from) => match self.held.find(key(&front.header), from) {
                Some(item) => (Stage::Releasing(item.place.end), self.release(item)?),
                None => (Stage::Due, None),
            },
            Stage::Due => match self.check(&front.framed(&self.scanner, &self.window), front) {
                Ok(len) => (Stage::Lent(len), self.hand_over(stamp.source, front.header.rows)),
                Err(error) => self.refuse_front(error)?,
            },
            Stage::Lent(_) | Stage::Done => {
                if front.waited.is_none() {
                    self.scanner.consume(front.header.packet_len() as usize);
                }
                let step = front.arrival.map(Step::Arrival);
                self.front = None;
                return Ok(step);
            }
        };
        self.front.iter_mut().for_each(|front| front.stage = next);
        Ok(step)
    }

    fn hand_over(&mut self, source: u32, rows: u64) -> Option<Step> {
        self.sources.update(source, |report| report.count_packet(rows));
        Some(Step::Packet)
    }

    /// At the end of the input: reports what is still held, and each file that is still open.
    fn wind_up(&mut self) -> Result<Option<Step>> {
        self.sources.close();
        if let Some(step) = self.give_up_oldest()? {
            return Ok(Some(step));
        }
        let Some(id) = self.sources.leave_open_file() else { return Ok(Some(Step::End)) };
        self.notify(self.offset(), id, Incident::Unfinished, None)
    }

    fn refuse_front(&mut self, error: Error) -> Result<(Stage, Option<Step>)> {
        let Some(Front { offset, header, placement, .. }) = self.front else { return Err(error) };
        Ok((Stage::Done, self.refuse(offset, header, placement, error)?))
    }

    /// Handles an intact packet that cannot be used.
    fn refuse(
        &mut self,
        offset: u64,
        header: Header,
        placement: Placement,
        error: Error,
    ) -> Result<Option<Step>> {
        // Running out of memory is not the packet's fault, so it must not count as unreadable.
        if self.mode == Mode::Strict || matches!(error.kind(), ErrorKind::OutOfMemory(_)) {
            return Err(error.at(offset));
        }
        let (source, rows) = (header.stamp.source, header.rows);
        self.sources.update(source, |it| it.rows_lost = it.rows_lost.saturating_add(rows));
        let first_index = placement.first_index.filter(|_| rows > 0);
        let hole = first_index.map(|first_index| Hole { first_index, rows, dropped: 0 });
        self.notify(offset, source, Incident::Unreadable(error.kind()), hole)
    }

    fn notify(
        &mut self,
        offset: u64,
        source: u32,
        incident: Incident,
        hole: Option<Hole>,
    ) -> Result<Option<Step>> {
        if (self.mode, incident) == (Mode::Strict, Incident::Unfinished) {
            return Err(Error::from(ErrorKind::MissingEnd).at(offset));
        }
        let notice = Notice { offset, source: Some(source), incident, hole };
        self.sources.count(&notice);
        Ok(Some(Step::Notice(notice)))
    }
}

impl Front {
    fn framed<'a, S: Storage>(
        &self,
        scanner: &'a Scanner<S>,
        window: &'a Option<Window<S>>,
    ) -> Framed<'a> {
        let bytes = match self.waited.as_ref().zip(window.as_ref()) {
            Some((item, window)) => window.bytes(item),
            None => &scanner.unread()[..self.header.packet_len() as usize],
        };
        Framed { header: self.header, bytes }
    }
}

#[cfg(feature = "defmt")]
impl<S: Storage> defmt::Format for Reader<S> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{} reader at byte {}, {}", self.mode, self.offset(), self.report());
    }
}

/// Schemas are kept apart by source, so that two whose hashes collide cannot be mixed up.
fn key(header: &Header) -> Key {
    Key { source: header.stamp.source, hash: header.schema_hash }
}
