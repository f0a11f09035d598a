//! Follows one source from packet to packet: gaps, repeats, reboots, dropped rows.

use bytemuck::{Pod, Zeroable};

use super::Incident;
use crate::packet::PacketKind;
use crate::packet::header::Header;

/// How many packets back a repeat is recognised.
const REMEMBERED: usize = 32;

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
    /// The sequence number that should come next.
    expected: u64,
    dropped: u64,
    /// The hash of the latest schema, with bit 32 set. 0 before any.
    schema: u64,
    /// The fingerprints of the latest packets, and how many there have been.
    recent: [u64; REMEMBERED],
    seen: u64,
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

    /// Takes the next packet that passed its `checksum`.
    pub(super) fn follow(&mut self, header: &Header, checksum: u32) -> Incidents {
        let mut incidents = Incidents::new();
        let mut note = |incident| incidents.extend([incident]);
        let stamp = header.stamp;
        if stamp.kind != PacketKind::Standalone {
            // The same numbers alone do not make a repeat: a source may reuse its boot id.
            let numbers = (stamp.boot ^ stamp.boot >> 32 ^ stamp.sequence << 8) as u32;
            let fingerprint = u64::from(numbers) << 32 | u64::from(checksum);
            if self.recent[..self.seen.min(REMEMBERED as u64) as usize].contains(&fingerprint) {
                note(Incident::Repeated);
                return incidents;
            }
            if self.state == UNSEEN {
                // At most the last file's end mark is remembered, and this file may end alike.
                self.seen = 0;
            }
            self.advance(header, &mut note);
            if stamp.kind == PacketKind::End {
                // The same file may well follow again.
                (self.state, self.seen) = (UNSEEN, 0);
            }
            self.recent[(self.seen % REMEMBERED as u64) as usize] = fingerprint;
            self.seen += 1;
        }
        if stamp.kind != PacketKind::End {
            let schema = 1 << 32 | u64::from(header.schema_hash);
            if ![0, schema].contains(&core::mem::replace(&mut self.schema, schema)) {
                note(Incident::SchemaChange);
            }
        }
        incidents
    }

    fn advance(&mut self, header: &Header, note: &mut impl FnMut(Incident)) {
        let stamp = header.stamp;
        let state = if stamp.kind == PacketKind::Recording { RECORDING } else { IN_FILE };
        // A narrow header has only the low bits of each counter.
        let (sequence_mask, dropped_mask) = match header.wide {
            true => (u64::MAX, u64::MAX),
            false => ((1 << 24) - 1, (1 << 32) - 1),
        };
        let gap = stamp.sequence.wrapping_sub(self.expected) & sequence_mask;
        let more_dropped = stamp.dropped.wrapping_sub(self.dropped) & dropped_mask;
        // If a source reuses its boot id, only a counter that goes back shows that it has restarted.
        let forwards = gap <= sequence_mask / 2 && more_dropped <= dropped_mask / 2;
        let goes_on = self.state == state && self.boot == stamp.boot && forwards;
        if !goes_on {
            match self.state {
                IN_FILE => note(Incident::Unfinished),
                RECORDING if state == RECORDING => note(Incident::Reboot),
                _ => {}
            }
            self.dropped = 0;
        }
        match (if goes_on { gap } else { stamp.sequence }, goes_on || state == IN_FILE) {
            (0, _) => {}
            (packets, true) => note(Incident::Missing(packets)),
            (packets, false) => note(Incident::JoinedLate(packets)),
        }
        match stamp.dropped.wrapping_sub(self.dropped) & dropped_mask {
            0 => {}
            rows => note(Incident::Dropped(rows)),
        }
        (self.state, self.boot, self.dropped) = (state, stamp.boot, stamp.dropped);
        self.expected = stamp.sequence.wrapping_add(1);
    }
}
