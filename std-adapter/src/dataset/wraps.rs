//! Aligns two sources' timestamps from one clock that wraps around.
//!
//! Each source's times are unwrapped from its own first row. If the clock wrapped between those two
//! rows, the counts differ by a whole number of wraps.

use std::ops::Range;

use super::clock::{Clock, NO_TIME, Times};
use super::error::{DatasetError, Result};
use super::table::{Boot, Indexed, Table};
use crate::packet::PacketKind;

/// One boot of one source.
#[derive(Clone, Copy)]
pub(super) struct Side<'t> {
    pub(super) table: &'t Table,
    pub(super) clock: &'t Clock,
    pub(super) boot: &'t Boot,
}

/// The nanoseconds to add to the times of `other` to align them with those of `own`.
pub(super) fn shift(own: Side<'_>, other: Side<'_>) -> Result<i64> {
    let periods = [own, other].map(|side| side.clock.period(side.table, side.boot));
    let Some(period) = periods.into_iter().flatten().min().map(i128::from) else { return Ok(0) };
    let nearest = |gap: i128| (gap + period / 2).div_euclid(period) * period;
    let shift = if let Some(gap) = gap_in_file(own, other, period)? {
        nearest(gap)
    } else if let Some(gap) = gap_in_file(other, own, period)? {
        nearest(-gap)
    } else if let (Some(spans), Some(others)) = (own.span()?, other.span()?) {
        // The other source starts either less than one period before this one, or less than one
        // period after it.
        let near = nearest(spans.start - others.start);
        let lead = spans.start - (others.start + near);
        let far = near + lead.signum() * period;
        let overlaps = |by: i128| others.start + by < spans.end && spans.start < others.end + by;
        match [near, far].map(overlaps) {
            _ if lead.abs() <= period / 4 => near,
            [true, false] => near,
            [false, true] => far,
            [false, false] if spans.end <= others.start || others.end <= spans.start => 0,
            _ => {
                return Err(DatasetError::Unsuitable(format!(
                    "{:?}: the times wrap, and the two sources start over a quarter of a wrap \
                     apart, so either may have started first: join on a wider field with `time`, \
                     or with `wall_clock`",
                    other.table.path(other.boot.file)
                )));
            }
        }
    } else {
        0
    };
    Ok(crate::file::saturated(shift))
}

/// Roughly how far the times of `earlier` are ahead of those of `later`, if `later` starts among
/// the packets of `earlier` in the same recording.
fn gap_in_file(earlier: Side<'_>, later: Side<'_>, period: i128) -> Result<Option<i128>> {
    let [path, other_path] = [earlier, later].map(|side| side.table.path(side.boot.file));
    // The packets of a ring are not in the order of their offsets.
    let is_live = |it: Side<'_>| it.boot.kind == PacketKind::Recording && !it.table.options.ring;
    if path != other_path || !is_live(earlier) || !is_live(later) {
        return Ok(None);
    }
    let Some(first) = later.packets().next() else { return Ok(None) };
    let before = earlier.packets().take_while(|packet| packet.offset < first.offset).last();
    let after = earlier.packets().find(|packet| packet.offset > first.offset);
    let Some((before, after)) = before.zip(after) else { return Ok(None) };
    // A packet is sent soon after its last row. Packets that span a long time do not pin that
    // moment down well enough.
    let spans = earlier
        .span_of(before.end - 1..after.end)?
        .zip(later.span_of(later.boot.rows.start..first.end)?);
    let is_short = |span: &Range<i128>| span.end - span.start < period / 2;
    let spans = spans.filter(|(around, own)| is_short(around) && is_short(own));
    Ok(spans.map(|(around, own)| (around.start + around.end) / 2 - own.end))
}

impl<'t> Side<'t> {
    /// The boot's packets that have rows.
    fn packets(self) -> impl Iterator<Item = &'t Indexed> {
        let numbers =
            self.boot.packets.clone().filter(move |&it| !self.table.rows_of(it).is_empty());
        numbers.map(move |number| &self.table.packets[number])
    }

    fn span(self) -> Result<Option<Range<i128>>> {
        self.span_of(self.boot.rows.clone())
    }

    /// From the time of the first of `rows` to just after that of the last, if both have one.
    fn span_of(self, rows: Range<u64>) -> Result<Option<Range<i128>>> {
        let mut times = Times::new(self.table, self.clock);
        let (first, last) = (times.at(rows.start)?, times.at(rows.end - 1)?);
        Ok((first.min(last) != NO_TIME).then(|| first.into()..i128::from(last) + 1))
    }
}
