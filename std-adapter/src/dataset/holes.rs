//! Where a collector may have dropped rows, if its packets have no row index.
//!
//! Such a collector reports a drop in the next packet that it sends. The dropped rows came after
//! the ones that filled its queue, so the hole lies at most one queue length after the start of
//! that packet.

use std::ops::Range;

use super::found::Found;
use super::table::Stretch;

/// The ranges of rows that may contain a hole. Each runs from the start of a packet that reports a
/// drop to where the queue is known to have drained. `packets` are one boot's, in order, and start
/// at `first_row`.
pub(super) fn doubts(packets: &[Found], first_row: u64) -> Vec<Range<u64>> {
    let (mut doubts, mut start) = (Vec::new(), first_row);
    for run in packets.chunk_by(|one, next| one.may_have_hole == next.may_have_hole) {
        let end = start + run.iter().map(|packet| packet.rows).sum::<u64>();
        for same in run.chunk_by(|one, next| one.dropped == next.dropped) {
            doubts.extend(run[0].may_have_hole.then_some(start..end));
            start += same.iter().map(|packet| packet.rows).sum::<u64>();
        }
    }
    doubts
}

/// The parts of `stretches` that are outside `doubts`. Each doubt is first cut to the queue's
/// length.
pub(super) fn without(
    stretches: &[Stretch],
    doubts: &[Range<u64>],
    queue_rows: Option<usize>,
) -> Vec<Stretch> {
    let queue = queue_rows.map_or(u64::MAX, |rows| rows as u64);
    let (mut doubts, mut parts, mut sure_from) = (doubts.iter().peekable(), Vec::new(), 0);
    for Stretch { rows, tail } in stretches {
        while let Some(doubt) = doubts.next_if(|doubt| doubt.start < rows.end) {
            let before = sure_from.max(rows.start)..doubt.start;
            parts.extend((!before.is_empty()).then_some(Stretch { rows: before, tail: None }));
            sure_from = sure_from.max(doubt.end.min(doubt.start.saturating_add(queue)));
        }
        let rest = sure_from.clamp(rows.start, rows.end)..rows.end;
        if !rest.is_empty() || tail.is_some() {
            parts.push(Stretch { rows: rest, tail: *tail });
        }
    }
    parts
}
