//! What a scan learns from packets' headers and directories. It is kept until the rows are
//! numbered.

use std::ops::Range;

use super::table::Indexed;
use crate::packet::PacketKind;

/// One packet, or a run of consecutive packets with the same properties.
pub(super) struct Found {
    /// Their range in the index. At this stage, each entry's `end` is that packet's own row count.
    pub(super) packets: Range<usize>,
    pub(super) variant: u32,
    pub(super) rows: u64,
    /// Each field's row count, or `None` if they all equal the header's.
    pub(super) field_rows: Option<Box<[usize]>>,
    pub(super) kind: PacketKind,
    pub(super) boot_id: u64,
    pub(super) boot_number: u64,
    pub(super) sequence: u64,
    /// The index of its first row, if the packet stores one.
    pub(super) index: Option<u64>,
    /// The low bits of the source's count of dropped rows.
    pub(super) dropped: u32,
    pub(super) may_have_hole: bool,
    pub(super) is_timed: bool,
    /// Whether it starts a saved replay buffer.
    pub(super) has_settings: bool,
    /// Whether its metadata could be the per-row tags of a saved replay buffer.
    pub(super) may_have_tags: bool,
}

impl Found {
    pub(super) fn rows_of(&self, position: usize) -> usize {
        self.field_rows.as_ref().map_or(self.rows as usize, |rows| rows[position])
    }

    pub(super) fn has_data(&self) -> bool {
        self.rows > 0 || self.field_rows.is_some()
    }

    pub(super) fn has_every_field(&self) -> bool {
        self.field_rows.as_ref().map_or(self.rows > 0, |rows| !rows.contains(&0))
    }

    /// Whether the packets of a `boot` may be a saved buffer whose settings are lost.
    pub(super) fn lacks_settings(boot: &[Self]) -> bool {
        boot.iter().any(|it| it.may_have_tags) && boot.iter().all(|it| it.sequence > 0)
    }

    pub(super) fn has_boot_of(&self, other: &Self) -> bool {
        (self.kind, self.boot_number) == (other.kind, other.boot_number)
    }

    /// Whether nothing is missing between it and an earlier packet of its boot.
    pub(super) fn follows(&self, before: &Self) -> bool {
        match before.index.zip(self.index) {
            Some((first, own)) => first + before.rows == own,
            None => {
                self.kind != PacketKind::Standalone
                    && before.sequence.wrapping_add(before.packets.len() as u64) == self.sequence
            }
        }
    }

    /// Whether its directory is consistent with that of the packet `before`. Without this check, a
    /// damaged directory would go unnoticed until its packet was read, and would misnumber other
    /// packets' rows.
    pub(super) fn is_expected(&self, before: Option<&Self>, index: &[Indexed]) -> bool {
        let spare = |found: &Self, rows: &usize| rows.wrapping_sub(found.rows as usize);
        let Some(before) = before else { return self.index.is_none() && self.field_rows.is_none() };
        let rows_fit = match (&before.field_rows, &self.field_rows) {
            (Some(earlier), Some(own)) => {
                let is_alike = |(earlier, own)| spare(before, earlier) == spare(self, own);
                earlier.len() == own.len() && earlier.iter().zip(own).all(is_alike)
            }
            (earlier, own) => earlier.is_none() && own.is_none(),
        };
        rows_fit
            && (before.index.is_some(), before.is_timed) == (self.index.is_some(), self.is_timed)
            && (self.index.is_none() || self.follows(before))
            && (!self.is_timed
                || index[before.packets.end - 1].times_us[1]
                    <= index[self.packets.start].times_us[0])
    }

    /// Extends this run with the `next` packet, if that follows directly and has the same
    /// properties.
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        let traits =
            |it: &Self| (it.variant, it.dropped, it.may_have_hole, it.is_timed, it.index.is_some());
        let is_plain = |it: &Self| it.rows > 0 && it.field_rows.is_none();
        let is_next = next.sequence == self.sequence.wrapping_add(self.packets.len() as u64);
        let fits = is_next
            && next.has_boot_of(self)
            && next.follows(self)
            && is_plain(self)
            && is_plain(next)
            && traits(self) == traits(next);
        let Some(rows) = self.rows.checked_add(next.rows).filter(|_| fits) else { return false };
        (self.rows, self.packets.end) = (rows, next.packets.end);
        true
    }
}
