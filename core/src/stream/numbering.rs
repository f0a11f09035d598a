//! Numbers the rows of one boot: by what its packets state, or else by counting, where that is safe.

use bytemuck::{Pod, Zeroable};

use super::placement::Outline;
use super::{Hole, Placement};

/// All zeros are the state before a boot's first packet.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Numbering {
    /// The index after the newest packet's rows, unless `is_adrift`.
    next_index: u64,
    /// The rows of the packets that have come, and the most in one.
    rows: u64,
    max_rows: u64,
    /// The packets before the newest that have not come.
    absent: u64,
    /// The rows dropped, unwrapped.
    dropped: u64,
    // The rest are flags.
    is_adrift: u32,
    /// A hole that has been counted may lie among the rows that are yet to come.
    hole_is_ahead: u16,
    /// It may lie in the newest packet, or right after it.
    was_in_doubt: u16,
}

impl Numbering {
    /// Whether the rows of `packet` can follow those seen so far.
    pub(super) fn allows_after(&self, packet: &Outline) -> bool {
        self.next().zip(packet.first_index).is_none_or(|(next, first)| first >= next)
    }

    /// Whether the rows of `packet` can precede the last one seen so far.
    pub(super) fn allows_before(&self, packet: &Outline) -> bool {
        let indices = self.next().zip(packet.first_index);
        indices.is_none_or(|(next, first)| first + packet.header.rows <= next)
    }

    fn next(&self) -> Option<u64> {
        (self.is_adrift == 0).then_some(self.next_index)
    }

    /// Places the boot's newest packet, which shows that `absent` more packets have not come and
    /// that `dropped` more rows were dropped. Returns the hole before it, if that is known.
    pub(super) fn follow(
        &mut self,
        packet: &Outline,
        (absent, dropped): (u64, u64),
        placement: &mut Placement,
    ) -> Option<Hole> {
        let (rows, next) = (packet.header.rows, self.next());
        self.absent = self.absent.saturating_add(absent);
        self.dropped = self.dropped.saturating_add(dropped);
        if let Some(first) = packet.first_index {
            (placement.follows_on, placement.may_have_hole) = (next == Some(first), false);
            self.hole_is_ahead = 0;
        } else {
            // A source that stores no index counts a drop at once, while the rows before the hole
            // are still queued. Only a later packet that is not full shows that the queue has
            // drained.
            let in_doubt = self.hole_is_ahead != 0 || dropped > 0;
            let has_emptied = dropped == 0 && rows < self.max_rows;
            self.hole_is_ahead = u16::from(in_doubt && !has_emptied);
            placement.may_have_hole = in_doubt;
            placement.follows_on = absent == 0 && !in_doubt && self.was_in_doubt == 0;
            let counted = self.rows.checked_add(self.dropped);
            placement.first_index = counted.filter(|_| self.absent == 0 && !in_doubt);
        }
        let end = placement.first_index.and_then(|first| first.checked_add(rows));
        placement.first_index = end.and(placement.first_index);
        (self.next_index, self.is_adrift) = (end.unwrap_or(0), u32::from(end.is_none()));
        self.was_in_doubt = placement.may_have_hole.into();
        self.count(rows);
        let (first_index, end) = next.zip(packet.first_index)?;
        let rows = end.checked_sub(first_index).filter(|&rows| rows > 0)?;
        Some(Hole { first_index, rows, dropped: dropped.min(rows) })
    }

    /// Takes a late packet. Returns the rows that it brings back, if it states their index.
    pub(super) fn fill(&mut self, packet: &Outline) -> Option<Hole> {
        let rows = packet.header.rows;
        self.absent = self.absent.saturating_sub(1);
        self.count(rows);
        Some(Hole { first_index: packet.first_index.filter(|_| rows > 0)?, rows, dropped: 0 })
    }

    fn count(&mut self, rows: u64) {
        (self.rows, self.max_rows) = (self.rows.saturating_add(rows), self.max_rows.max(rows));
    }
}
