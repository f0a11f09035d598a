//! The reader: pairs each good packet with its schema, and accounts for everything else.

use super::index::Key;
use super::scanner::{Found, Scanner};
use super::sequence::Incidents;
use super::shelf::{self, Item, Refusal, Shelf};
use super::sources::Sources;
use super::{Buffers, Incident, Notice, Report};
use crate::packet::header::Header;
use crate::packet::{Framed, Packet, PacketKind};
use crate::schema::Schema;
use crate::{Error, ErrorKind, Limit, Limits, Result, Storage};

/// The room that a reader which can grow has for superseded schemas, in schemas of the largest size.
const SPARE_SCHEMAS: usize = 16;

/// What a reader does about damage. In neither mode does it give a wrong row.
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

/// What [`Reader::advance`] came to. It is safe to pass over a step that you do not know.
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
}

/// Finds the packets in a stream that arrives in pieces of any size.
#[derive(Debug)]
pub struct Reader<S> {
    scanner: Scanner<S>,
    sources: Sources<S>,
    schemas: Shelf<S>,
    /// The bytes of the schemas that sources still used, when the others were last cleared out.
    schemas_in_use: usize,
    held: Shelf<S>,
    mode: Mode,
    limits: Limits,
    /// The good packet at the front of the scanner, and how far it has been dealt with.
    front: Option<(Header, Stage)>,
    /// What that packet revealed and is yet to be reported, last first.
    incidents: Incidents,
    /// The held packet that is being lent.
    released: Option<Item>,
    failure: Option<Error>,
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
    Lent,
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
            mode: Mode::Strict,
            limits: Limits::DEFAULT,
            front: None,
            incidents: Incidents::new(),
            released: None,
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

    /// Takes bytes off the front of `input` until it has a packet, or `None` when `input` is used
    /// up. Notices are only counted. After an error, every call gives that error.
    pub fn read(&mut self, input: &mut &[u8]) -> Result<Option<Packet<'_>>> {
        loop {
            match self.advance()? {
                Step::Packet => return Ok(self.packet()),
                Step::Notice(_) => {}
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

    /// Where the next bytes of input go, for those who would sooner not have them copied.
    pub fn space(&mut self) -> &mut [u8] {
        self.scanner.space()
    }

    /// Says that the first `len` bytes of [`space`](Self::space) have been written.
    pub fn filled(&mut self, len: usize) {
        self.scanner.filled(len);
    }

    /// Says that no more input will come. Packets may still follow: go on reading.
    pub fn end_input(&mut self) {
        self.scanner.end_input();
    }

    /// Goes on to the next packet or notice. After an error, every call gives that error.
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

    /// The packet that the latest step came to, if it did.
    pub fn packet(&self) -> Option<Packet<'_>> {
        match (&self.released, self.front?) {
            (Some(item), _) => self.open_held(item).ok(),
            (None, (header, Stage::Lent)) => self.open(self.framed(header)).ok(),
            _ => None,
        }
    }

    /// The offset in the stream of that packet, or of the error that stopped the reader, or else of
    /// the first byte not yet dealt with.
    pub fn offset(&self) -> u64 {
        let released = self.released.as_ref().map(|item| item.note);
        self.failure.as_ref().and_then(Error::offset).or(released).unwrap_or(self.scanner.offset())
    }

    /// The totals so far.
    pub fn report(&self) -> Report {
        self.sources.total
    }

    /// Each source's id and totals, in order of id.
    pub fn sources(&self) -> impl Iterator<Item = (u32, Report)> {
        self.sources.starting_at(0).map(|source| (source.id(), source.report()))
    }

    /// Does one thing, which may or may not be something for the caller.
    fn step(&mut self) -> Result<Option<Step>> {
        let Some((header, stage)) = self.front else { return self.scan() };
        if let Some(incident) = self.incidents.pop() {
            if let (Mode::Strict, Incident::Missing(packets)) = (self.mode, incident)
                && header.stamp.kind != PacketKind::Recording
            {
                let expected = header.stamp.sequence.wrapping_sub(packets);
                return Err(Error::from(ErrorKind::MissingPacket { expected }).at(self.offset()));
            }
            return self.notify(self.offset(), header.stamp.source, incident);
        }
        let (next, step) = match stage {
            Stage::Arrived => match self.find_schema(header) {
                Ok(next) => (next, None),
                Err(error) => {
                    (Stage::Done, self.refuse(self.offset(), header.stamp.source, error)?)
                }
            },
            Stage::Holding => self.hold(header)?,
            Stage::Releasing(from) => match self.held.find(key(&header), from) {
                Some(item) => (Stage::Releasing(item.place.end), self.release(item)?),
                None => (Stage::Due, None),
            },
            Stage::Due => match self.open(self.framed(header)).map(drop) {
                Ok(()) => {
                    self.sources.count_packet(header.stamp.source, header.rows);
                    (Stage::Lent, Some(Step::Packet))
                }
                Err(error) => {
                    (Stage::Done, self.refuse(self.offset(), header.stamp.source, error)?)
                }
            },
            Stage::Lent | Stage::Done => {
                self.scanner.consume(header.packet_len() as usize);
                self.front = None;
                return Ok(None);
            }
        };
        self.front = Some((header, next));
        Ok(step)
    }

    fn scan(&mut self) -> Result<Option<Step>> {
        let header = match self.scanner.next(&self.limits, self.mode == Mode::Strict)? {
            Found::Packet(header) => header,
            Found::Run(notice) => {
                self.sources.count(&notice);
                return Ok(Some(Step::Notice(notice)));
            }
            Found::NeedInput => return Ok(Some(Step::NeedInput)),
            Found::End => return self.wind_up(),
        };
        self.front = Some((header, Stage::Done));
        let checksum = header.stated_checksum(self.scanner.unread());
        match self.sources.meet(header.stamp.source, &self.limits) {
            Ok(source) => self.incidents = source.sequence.follow(&header, checksum),
            Err(cause) => return self.refuse(self.offset(), header.stamp.source, cause.into()),
        }
        self.incidents.reverse();
        // An end mark is no packet for the caller, unless some writer has put rows in it.
        let is_mark =
            header.stamp.kind == PacketKind::End && header.schema_hash == Schema::EMPTY.hash();
        // A mark too may have an item that must not be passed over.
        let is_mark = is_mark && self.framed(header).carried_schema().is_ok();
        if !is_mark && self.incidents != [Incident::Repeated] {
            self.front = Some((header, Stage::Arrived));
        }
        Ok(None)
    }

    /// Shelves the schema that the front packet brings, or looks for the one that it names.
    fn find_schema(&mut self, header: Header) -> Result<Stage> {
        let (key, framed) = (key(&header), self.framed(header));
        let known = self.schemas.find(key, 0);
        let Some(carried) = framed.carried_schema()? else {
            self.incidents.extend(known.is_none().then_some(Incident::BeforeSchema));
            return Ok(if known.is_some() { Stage::Due } else { Stage::Holding });
        };
        if known.as_ref().is_some_and(|known| self.schemas.bytes(known) == carried) {
            return Ok(Stage::Due);
        }
        let bytes = &self.scanner.unread()[..framed.bytes.len()];
        let schema = Framed { header, bytes }.schema(None, &self.limits)?;
        let largest = shelf::room_for(self.limits.get(Limit::SchemaBytes));
        known.inspect(|item| self.schemas.remove(item));
        loop {
            // Twice what is in use, so that a clearing is paid for by the schemas since the last.
            let in_use = self.schemas_in_use.saturating_mul(2);
            let most = largest.saturating_mul(SPARE_SCHEMAS).saturating_add(in_use);
            match self.schemas.push(key, schema.field_count() as u64, schema.bytes(), most) {
                Ok(()) => return Ok(Stage::Releasing(0)),
                Err(Refusal::TooLarge) => return Ok(Stage::Due),
                Err(Refusal::Failed(error)) => return Err(error),
                // Superseded schemas go first. One that is in use goes only from a fixed buffer.
                Err(Refusal::Full) => {
                    let won_room = self.schemas.retain(|key| self.sources.uses(key));
                    let before = core::mem::replace(&mut self.schemas_in_use, self.schemas.kept());
                    if !won_room && self.schemas_in_use <= before {
                        let oldest = self.schemas.items(0).next();
                        oldest.inspect(|item| self.schemas.remove(item));
                    }
                }
            }
        }
    }

    /// Holds the front packet, or gives up the oldest to make room for it.
    fn hold(&mut self, header: Header) -> Result<(Stage, Option<Step>)> {
        let (offset, most) = (self.offset(), self.limits.get(Limit::HeldBytes));
        let bytes = &self.scanner.unread()[..header.packet_len() as usize];
        Ok(match self.held.push(key(&header), offset, bytes, most) {
            Ok(()) => (Stage::Done, None),
            Err(Refusal::Full) => (Stage::Holding, self.give_up_oldest()?),
            Err(Refusal::Failed(error)) => return Err(error.at(offset)),
            Err(Refusal::TooLarge) => {
                let cause = ErrorKind::MissingSchema(header.schema_hash);
                (Stage::Done, self.refuse(offset, header.stamp.source, cause.into())?)
            }
        })
    }

    fn give_up_oldest(&mut self) -> Result<Option<Step>> {
        let Some(item) = self.held.items(0).next() else { return Ok(None) };
        self.held.remove(&item);
        self.refuse(item.note, item.key.source, ErrorKind::MissingSchema(item.key.hash).into())
    }

    fn release(&mut self, item: Item) -> Result<Option<Step>> {
        self.held.remove(&item);
        match self.open_held(&item).map(|packet| packet.rows()) {
            Ok(rows) => {
                self.sources.count_packet(item.key.source, rows as u64);
                self.released = Some(item);
                Ok(Some(Step::Packet))
            }
            Err(error) => self.refuse(item.note, item.key.source, error),
        }
    }

    /// At the end of the input: reports what is still held, and each file that is still open.
    fn wind_up(&mut self) -> Result<Option<Step>> {
        self.sources.close();
        if let Some(step) = self.give_up_oldest()? {
            return Ok(Some(step));
        }
        let Some(id) = self.sources.leave_open_file() else { return Ok(Some(Step::End)) };
        self.notify(self.offset(), id, Incident::Unfinished)
    }

    /// Deals with a whole packet that cannot be used.
    fn refuse(&mut self, offset: u64, source: u32, error: Error) -> Result<Option<Step>> {
        match self.mode {
            // A lack of memory is no fault of the packet's, which must not be written off for it.
            Mode::Salvage if !matches!(error.kind(), ErrorKind::OutOfMemory(_)) => {
                self.notify(offset, source, Incident::Unreadable(error.kind()))
            }
            _ => Err(error.at(offset)),
        }
    }

    fn notify(&mut self, offset: u64, source: u32, incident: Incident) -> Result<Option<Step>> {
        if (self.mode, incident) == (Mode::Strict, Incident::Unfinished) {
            return Err(Error::from(ErrorKind::MissingEnd).at(offset));
        }
        let notice = Notice { offset, source: Some(source), incident };
        self.sources.count(&notice);
        Ok(Some(Step::Notice(notice)))
    }

    fn framed(&self, header: Header) -> Framed<'_> {
        Framed { header, bytes: &self.scanner.unread()[..header.packet_len() as usize] }
    }

    fn open_held(&self, item: &Item) -> Result<Packet<'_>> {
        self.open(Framed::at_front(self.held.bytes(item), &self.limits)?)
    }

    fn open<'a>(&'a self, framed: Framed<'a>) -> Result<Packet<'a>> {
        let known = self.schemas.find(key(&framed.header), 0).map(|item| {
            Schema::from_parts(self.schemas.bytes(&item), item.key.hash, item.note as usize)
        });
        framed.open(framed.schema(known, &self.limits)?, &self.limits)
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
