//! Follows one source from packet to packet: gaps, late packets, repeats, reboots, dropped rows.

use bytemuck::{Pod, Zeroable};

use super::numbering::Numbering;
use super::placement::Outline;
use super::{Hole, Incident, Placement};
use crate::packet::PacketKind;

/// How many packets back a duplicate is recognised.
const REMEMBERED: usize = 32;
/// How many sequence numbers back a gap is recent, beyond a reorder window.
const RECENT: u64 = 64;
/// The same for the numbers before the first that was seen. It is less, because a source that
/// reuses its boot id starts again among those.
const RECENT_BEFORE_JOINING: u64 = 4;
/// How many sequence numbers back a gap is remembered, whatever the window.
const MAX_RECENT: u64 = 1024;

/// The most incidents that one packet reveals.
pub(super) type Incidents = heapless::Vec<Incident, 6>;

// The values of `Sequence::state`.
const UNSEEN: u64 = 0;
const RECORDING: u64 = 1;
const IN_FILE: u64 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Sequence {
    state: u64,
    boot: u64,
    /// How many boots there have been.
    boots: u64,
    /// The unwrapped sequence numbers of the first packet seen, and of the one that should come next.
    joined_at: u64,
    expected: u64,
    dropped: u64,
    clock_us: u64,
    numbering: Numbering,
    /// The hash of the latest schema, with bit 32 set. 0 before any.
    schema: u64,
    /// A ring of bits, set for each of the numbers before `expected` whose packet has not come.
    gaps: [u64; MAX_RECENT as usize / 64],
    /// The fingerprints of the latest packets, and how many there have been.
    recent: [u64; REMEMBERED],
    seen: u64,
}

/// How a packet relates to the earlier ones from its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Relation {
    Standalone,
    Repeat,
    /// It follows a gap of this many packets.
    After(u64),
    /// It fills a recent gap, at this unwrapped sequence number.
    Late(u64),
    /// It is the first seen of a boot.
    Start,
}

/// What a packet revealed.
pub(super) struct Followed {
    pub(super) incidents: Incidents,
    /// The rows that are absent just before it, or that it brings back if it is late.
    pub(super) hole: Option<Hole>,
    pub(super) placement: Placement,
}

impl Sequence {
    /// Whether a file that is written whole has begun and not ended.
    pub(super) fn is_in_file(&self) -> bool {
        self.state == IN_FILE
    }

    /// The hash of the latest packet's schema.
    pub(super) fn schema(&self) -> Option<u32> {
        (self.schema != 0).then_some(self.schema as u32)
    }

    pub(super) fn leave_file(&mut self) {
        self.state = UNSEEN;
    }

    /// How `packet` would relate to the earlier ones if it came next, given a reorder window of
    /// `window`.
    pub(super) fn relation(&self, packet: &Outline, window: usize) -> Relation {
        let (stamp, (sequence_mask, dropped_mask)) = (packet.header.stamp, packet.masks());
        if stamp.kind == PacketKind::Standalone {
            return Relation::Standalone;
        }
        if self.recent[..self.seen.min(REMEMBERED as u64) as usize].contains(&fingerprint(packet)) {
            return Relation::Repeat;
        }
        if (self.state, self.boot) != (state_of(packet), stamp.boot) {
            return Relation::Start;
        }
        // If a source reuses its boot id, only a counter that goes back shows that it has restarted.
        let step = |from: u64, to: u64, mask: u64| {
            Some(to.wrapping_sub(from) & mask).filter(|&step| step <= mask / 2)
        };
        if let Some(gap) = step(self.expected, stamp.sequence, sequence_mask) {
            let goes_on = step(self.dropped, stamp.dropped, dropped_mask).is_some()
                && self.numbering.allows_after(packet);
            return if goes_on { Relation::After(gap) } else { Relation::Start };
        }
        let behind = self.expected.wrapping_sub(stamp.sequence) & sequence_mask;
        let is_late = |&number: &u64| {
            let recent = if number < self.joined_at { RECENT_BEFORE_JOINING } else { RECENT };
            behind <= recent.saturating_add(window as u64).min(MAX_RECENT)
                && self.gaps[(number % MAX_RECENT / 64) as usize] >> (number % 64) & 1 != 0
                && stamp.kind != PacketKind::End
                && step(stamp.dropped, self.dropped, dropped_mask).is_some()
                && self.numbering.allows_before(packet)
        };
        self.expected.checked_sub(behind).filter(is_late).map_or(Relation::Start, Relation::Late)
    }

    /// Takes the next packet that passed its checksum.
    pub(super) fn follow(&mut self, packet: &Outline, window: usize) -> Followed {
        let (kind, relation) = (packet.header.stamp.kind, self.relation(packet, window));
        let placement = Placement::alone(packet);
        let mut found = Followed { incidents: Incidents::new(), hole: None, placement };
        match relation {
            Relation::Standalone => {}
            Relation::Repeat => {
                found.incidents.extend([Incident::Repeated]);
                return found;
            }
            Relation::After(gap) => self.advance(packet, gap, Incident::Missing, &mut found),
            Relation::Late(number) => self.fill(packet, number, &mut found),
            Relation::Start => self.start(packet, &mut found),
        }
        if relation != Relation::Standalone {
            found.placement.boot_number = self.boots - 1;
            if kind == PacketKind::End {
                // The same file may well follow again.
                (self.state, self.seen) = (UNSEEN, 0);
            }
            self.recent[(self.seen % REMEMBERED as u64) as usize] = fingerprint(packet);
            self.seen += 1;
        }
        if kind != PacketKind::End && !found.placement.is_late {
            let schema = 1 << 32 | u64::from(packet.header.schema_hash);
            if ![0, schema].contains(&core::mem::replace(&mut self.schema, schema)) {
                found.incidents.extend([Incident::SchemaChange]);
            }
        }
        found
    }

    fn start(&mut self, packet: &Outline, found: &mut Followed) {
        let (stamp, state) = (packet.header.stamp, state_of(packet));
        match self.state {
            IN_FILE => found.incidents.extend([Incident::Unfinished]),
            RECORDING if state == RECORDING => found.incidents.extend([Incident::Reboot]),
            // Only the last file's end marker can be remembered, and this file's may be identical
            // to it.
            UNSEEN => self.seen = 0,
            _ => {}
        }
        (self.state, self.boot, self.boots) = (state, stamp.boot, self.boots + 1);
        (self.expected, self.dropped, self.clock_us) = (0, 0, 0);
        self.numbering = Numbering::zeroed();
        self.joined_at = if state == RECORDING { stamp.sequence } else { 0 };
        let absent = if state == RECORDING { Incident::JoinedLate } else { Incident::Missing };
        self.advance(packet, stamp.sequence, absent, found);
        found.placement.follows_on = false;
    }

    fn advance(
        &mut self,
        packet: &Outline,
        gap: u64,
        absent: fn(u64) -> Incident,
        found: &mut Followed,
    ) {
        let (stamp, placement) = (packet.header.stamp, &mut found.placement);
        let dropped = stamp.dropped.wrapping_sub(self.dropped) & packet.masks().1;
        found.incidents.extend((gap > 0).then(|| absent(gap)));
        found.incidents.extend((dropped > 0).then_some(Incident::Dropped(dropped)));
        found.hole = self.numbering.follow(packet, (gap, dropped), placement);
        placement.sequence = self.expected.wrapping_add(gap);
        // A packet that has rows' times has already been placed by them.
        if packet.last_time_us.is_none() {
            placement.clock_us = packet.clock_after(self.clock_us);
        }
        if gap >= MAX_RECENT {
            self.gaps.fill(u64::MAX);
        } else {
            (0..gap).for_each(|step| self.mark(self.expected.wrapping_add(step), true));
        }
        self.mark(placement.sequence, false);
        self.expected = placement.sequence.wrapping_add(1);
        (self.dropped, self.clock_us) = (stamp.dropped, placement.clock_us);
    }

    fn fill(&mut self, packet: &Outline, number: u64, found: &mut Followed) {
        found.incidents.extend([Incident::Late { was_missing: number >= self.joined_at }]);
        found.hole = self.numbering.fill(packet);
        (found.placement.sequence, found.placement.is_late) = (number, true);
        if packet.last_time_us.is_none() {
            found.placement.clock_us = packet.clock_before(self.clock_us);
        }
        self.mark(number, false);
    }

    fn mark(&mut self, number: u64, is_absent: bool) {
        let word = &mut self.gaps[(number % MAX_RECENT / 64) as usize];
        *word = *word & !(1 << (number % 64)) | u64::from(is_absent) << (number % 64);
    }
}

fn state_of(packet: &Outline) -> u64 {
    if packet.is_recording() { RECORDING } else { IN_FILE }
}

/// The same numbers alone do not make a repeat: a source may reuse its boot id.
fn fingerprint(packet: &Outline) -> u64 {
    let stamp = packet.header.stamp;
    let numbers = (stamp.boot ^ stamp.boot >> 32 ^ stamp.sequence << 8) as u32;
    u64::from(numbers) << 32 | u64::from(packet.checksum)
}
