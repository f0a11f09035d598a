//! Chooses the packet that a reader processes next, and pairs arrival notes with their packets.

use super::{Front, Mode, Reader, Stage, Step};
use crate::packet::PacketKind;
use crate::packet::header::Header;
use crate::schema::Schema;
use crate::stream::index::Key;
use crate::stream::placement::Outline;
use crate::stream::scanner::Found;
use crate::stream::shelf::Item;
use crate::stream::window::{Admission, Window};
use crate::stream::{Arrival, Incident, Placement, arrival};
use crate::{Result, Storage};

#[derive(Clone, Copy, Debug)]
pub(super) struct Latest {
    checksum: u32,
    offset: u64,
    whereabouts: Whereabouts,
}

#[derive(Clone, Copy, Debug)]
enum Whereabouts {
    Waiting(Key),
    /// The packet has been placed, and only its wall-clock time is missing.
    Followed(Arrival),
}

impl<S: Storage> Reader<S> {
    /// Finds the next packet to follow, in the window or else in the input.
    pub(super) fn scan(&mut self) -> Result<Option<Step>> {
        if let Some(source) = self.due_source() {
            self.follow_waiting(source);
            return Ok(None);
        }
        let found = self.scanner.next(&self.limits, self.mode == Mode::Strict);
        self.sources.count_padding(core::mem::take(&mut self.scanner.padding));
        match found? {
            Found::Packet(header) => self.admit(header),
            Found::Run(notice) => {
                self.sources.count(&notice);
                Ok(Some(Step::Notice(notice)))
            }
            Found::NeedInput => Ok(Some(Step::NeedInput)),
            Found::End if self.window.as_ref().and_then(Window::oldest).is_some() => {
                self.stop_waiting();
                Ok(None)
            }
            Found::End => self.wind_up(),
        }
    }

    /// A source whose earliest waiting packet must be released now.
    fn due_source(&mut self) -> Option<u32> {
        let window = self.window.as_ref()?;
        let is_due = |&id: &u32| {
            self.sources.get(id).is_some_and(|it| window.is_due(id, &it.sequence, &it.lane))
        };
        self.stirred = self.stirred.filter(is_due);
        self.is_flushing &= window.oldest().is_some();
        self.stirred.or_else(|| window.oldest().filter(|_| self.is_flushing))
    }

    /// Processes the packet at the front of the scanner.
    fn admit(&mut self, header: Header) -> Result<Option<Step>> {
        let (id, offset) = (header.stamp.source, self.scanner.offset());
        let bytes = &self.scanner.unread()[..header.packet_len() as usize];
        let (len, latest) = (bytes.len(), self.latest.take());
        if let Some((checksum, wall_time_us)) = arrival::read(header, bytes) {
            self.scanner.consume(len);
            let latest = latest.filter(|latest| latest.checksum == checksum);
            return Ok(latest.and_then(|latest| self.note_arrival(latest, wall_time_us)));
        }
        let outline = Outline::new(header, bytes);
        let source = match self.sources.meet(id, &self.limits) {
            Ok(source) => source,
            Err(cause) => {
                self.scanner.consume(len);
                return self.refuse(offset, header, Placement::alone(&outline), cause.into());
            }
        };
        let admission = self.window.as_mut().map_or(Ok(Admission::Now), |window| {
            window.admit(
                (&source.sequence, &mut source.lane),
                (&outline, bytes, offset),
                &self.limits,
            )
        })?;
        self.stirred = Some(id);
        let latest = |whereabouts| Latest { checksum: outline.checksum, offset, whereabouts };
        match admission {
            Admission::Now => {
                self.latest =
                    self.follow(&outline, offset, None).map(Whereabouts::Followed).map(latest);
            }
            Admission::Waits(key) => {
                self.scanner.consume(len);
                self.latest = Some(latest(Whereabouts::Waiting(key)));
            }
            Admission::Repeat => {
                self.scanner.consume(len);
                return self.notify(offset, id, Incident::Repeated, None);
            }
            Admission::After(source) => {
                self.scanner.put_back(header);
                self.follow_waiting(source);
            }
        }
        Ok(None)
    }

    fn note_arrival(&mut self, packet: Latest, wall_time_us: i64) -> Option<Step> {
        match packet.whereabouts {
            Whereabouts::Followed(arrival) => {
                Some(Step::Arrival(Arrival { wall_time_us, ..arrival }))
            }
            Whereabouts::Waiting(key) => {
                self.window.as_mut()?.note_arrival(key, wall_time_us);
                None
            }
        }
    }

    /// Follows the earliest of the packets of `source` that wait in the window.
    fn follow_waiting(&mut self, source: u32) -> Option<()> {
        self.stirred = Some(source);
        let window = self.window.as_mut()?;
        let released = window.release(source, &mut self.sources.get(source)?.lane)?;
        let outline = Outline::new(released.header, window.bytes(&released.item));
        let offset = released.item.note;
        let arrival = self.follow(&outline, offset, Some(released.item))?;
        if let Some(latest) = self.latest.as_mut().filter(|latest| latest.offset == offset) {
            latest.whereabouts = Whereabouts::Followed(arrival);
        }
        self.front.as_mut()?.arrival =
            Some(Arrival { wall_time_us: released.wall_time_us?, ..arrival });
        Some(())
    }

    /// Makes a packet from a known source the front packet. If it is part of a sequence, returns
    /// the `Arrival` that a later note would complete.
    fn follow(&mut self, packet: &Outline, offset: u64, waited: Option<Item>) -> Option<Arrival> {
        let (header, source) = (packet.header, packet.header.stamp.source);
        let window = self.window.as_ref().map_or(0, |window| window.packets);
        let followed = self.sources.get(source)?.sequence.follow(packet, window);
        let (placement, hole) = (followed.placement, followed.hole);
        let (stage, schema, arrival) = (Stage::Arrived, None, None);
        let front = self.front.insert(Front {
            stage,
            header,
            offset,
            waited,
            schema,
            placement,
            hole,
            arrival,
        });
        self.incidents = followed.incidents;
        self.incidents.reverse();
        // An end marker is not returned to the caller, unless its writer has put rows in it.
        let is_mark =
            header.stamp.kind == PacketKind::End && header.schema_hash == Schema::EMPTY.hash();
        // An end marker may also have an item that must not be skipped.
        let is_mark = is_mark && front.framed(&self.scanner, &self.window).items().is_ok();
        let is_repeat = self.incidents == [Incident::Repeated];
        if is_mark || is_repeat {
            front.stage = Stage::Done;
        }
        let Placement { boot_number, clock_us, .. } = placement;
        let arrival = Arrival { source, boot_number, clock_us, wall_time_us: 0 };
        (!is_repeat && header.stamp.kind != PacketKind::Standalone).then_some(arrival)
    }
}
