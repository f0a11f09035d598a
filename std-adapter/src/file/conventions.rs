//! The two conventions of `docs/format.md`: flattened rows, and 0-d values that repeat.
//!
//! A field is flattened when one row of it is too large for a packet. It becomes a dict of two
//! fields. The first counts its rows, has no elements, and has the row shape in its key. The second
//! is its elements as a vector, which may be cut anywhere. So a reader that knows nothing of this
//! gets every bit, in a value that it cannot mistake for the original array.

use super::Column;
use crate::adapter::Join;
use crate::packet::{Packet, Stamp};
use crate::schema::{Field, FieldKind, Path, Schema, Segment};
use crate::stream::Mode;
use crate::{ErrorKind, Result, Shape};

const ROWS: &str = "flattened rows of shape ";
const ELEMENTS: &str = "flattened elements";
/// Starts the metadata of a packet whose 0-d values are those of the packets before it, carried
/// along because every packet has every field. The count of those packets follows, in decimal.
pub(super) const REPEAT: &str = "0-d values repeat ";

/// Whether the 0-d values of `packet` repeat those of the `last` packet that was used.
pub(super) fn repeats(packet: &Packet<'_>, last: Option<Stamp>) -> bool {
    let digits = packet.metadata().and_then(|text| text.strip_prefix(REPEAT.as_bytes()));
    let count = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    let stamp = packet.stamp();
    count.zip(last).is_some_and(|(count, last)| {
        (stamp.source, stamp.boot) == (last.source, last.boot)
            && (1..=count).contains(&stamp.sequence.wrapping_sub(last.sequence))
    })
}

/// The keys of the two fields that represent a flattened one.
pub(super) fn keys(row_shape: &[usize]) -> [String; 2] {
    [format!("{ROWS}{row_shape:?}"), ELEMENTS.into()]
}

/// The flattened fields of `schema`, each with the position of its count. Its elements are the next.
pub(crate) fn flattened(schema: Schema<'_>) -> impl Iterator<Item = (usize, Column)> {
    let neighbours = schema.fields().zip(schema.fields().skip(1)).enumerate();
    neighbours.filter_map(|(at, (count, elements))| Some((at, restore(&count, &elements)?)))
}

fn restore(count: &Field<'_>, elements: &Field<'_>) -> Option<Column> {
    let fits = *count.row_shape() == [0] && elements.row_shape().is_empty();
    if !fits || count.kind() != FieldKind::Rows || elements.kind() != FieldKind::Rows {
        return None;
    }
    let keys = |field: &Field<'_>| -> Option<Vec<String>> {
        let key = |segment| if let Segment::Key(key) = segment { Some(key.into()) } else { None };
        field.path().segments().map(key).collect()
    };
    let (mut path, mut other) = (keys(count)?, keys(elements)?);
    let row_shape: Vec<usize> = serde_json::from_str(path.pop()?.strip_prefix(ROWS)?).ok()?;
    let is_pair = other.pop()? == ELEMENTS && other == path && row_shape.len() < Shape::MAX_RANK;
    is_pair.then(|| Column { path, row_shape, ..Column::of(elements) })
}

/// The path and the true shape of each array of `join` that is to take the place of its dict.
pub fn reshapes(join: &Join<'_>) -> Vec<(Vec<String>, Vec<usize>)> {
    let schema = join.outline().0;
    let reshape = |(position, Column { path, row_shape, .. })| {
        let keys = keys(&row_shape);
        let children = schema.leaves().filter_map(|(leaf, _)| step_below(&path, leaf));
        let is_alone = children.eq(keys.iter().map(|key| Segment::Key(key)));
        let shape = [&[join.outline().1.nth(position)?], &row_shape[..]].concat();
        is_alone.then(|| ([&path[..], &keys[1..]].concat(), shape))
    };
    flattened(schema).filter_map(reshape).collect()
}

fn step_below<'a>(dict: &[String], leaf: Path<'a>) -> Option<Segment<'a>> {
    let mut steps = leaf.segments();
    dict.iter().all(|key| steps.next() == Some(Segment::Key(key))).then(|| steps.next())?
}

/// Follows one source's packets. A flattened row is spread over a run of them, which counts only if
/// it is whole. Any other packet is a run of one.
#[derive(Debug, Default)]
pub(crate) struct Runs {
    /// The flattened fields, each with the bytes that the open run has yet to supply.
    fields: Vec<((usize, Column), u64)>,
    /// The latest packet of the open run, if there is one.
    open: Option<Stamp>,
    /// The last packet of the latest whole run.
    whole: Option<Stamp>,
}

/// Where a packet stands in its run.
pub(super) struct InRun {
    /// It does not continue a run, so any run that was still open is incomplete.
    pub(super) starts: bool,
    /// It completes the run.
    pub(super) ends: bool,
    /// Its 0-d values came with an earlier packet, of this run or a whole one.
    pub(super) repeats: bool,
}

impl Runs {
    /// Says that the packets from now on have `schema`.
    pub(crate) fn expect(&mut self, schema: Schema<'_>) {
        (self.fields, self.open) = (flattened(schema).map(|field| (field, 0)).collect(), None);
    }

    pub(super) fn follow(&mut self, packet: &Packet<'_>) -> InRun {
        let (stamp, mut stored) = (packet.stamp(), packet.fields().enumerate());
        let repeats = repeats(packet, self.continued_by(stamp).or(self.whole));
        let rows_of = |position| stored.find(|(at, _)| *at == position).map_or(0, |it| it.1.rows());
        let (starts, ends) = self.follow_rows(stamp, rows_of);
        InRun { starts, ends, repeats }
    }

    /// The latest packet of the open run, if one with `stamp` is its next.
    fn continued_by(&self, stamp: Stamp) -> Option<Stamp> {
        let before = (stamp.boot, stamp.sequence.wrapping_sub(1));
        self.open.filter(|open| (open.boot, open.sequence) == before)
    }

    /// Whether a packet starts a run, and whether it completes one. `rows_of` is called with each
    /// field's position, in order, and returns its rows.
    pub(crate) fn follow_rows(
        &mut self,
        stamp: Stamp,
        mut rows_of: impl FnMut(usize) -> usize,
    ) -> (bool, bool) {
        let (starts, mut ends) = (self.continued_by(stamp).is_none(), true);
        self.open = None;
        for ((position, column), due) in &mut self.fields {
            let started = (column.row_bytes() as u64).saturating_mul(rows_of(*position) as u64);
            let given = (column.dtype.size() as u64).saturating_mul(rows_of(*position + 1) as u64);
            let owed = started.saturating_add(if starts { 0 } else { *due }).checked_sub(given);
            // It has elements of a row whose start is lost.
            let Some(owed) = owed else { return (starts, false) };
            (*due, ends) = (owed, ends && owed == 0);
        }
        *(if ends { &mut self.whole } else { &mut self.open }) = Some(stamp);
        (starts, ends)
    }
}

/// Reports `packets` packets that belong to no complete run: as an error, or in salvage mode as a
/// warning.
pub(crate) fn left_out(packets: usize, mode: Mode) -> Result<Option<String>> {
    if packets > 0 && mode == Mode::Strict {
        return Err(ErrorKind::Corrupt("a row that is spread over packets is not whole").into());
    }
    let warning = || format!("{packets} good packets are left out: the rest of their row is lost");
    Ok((packets > 0).then(warning))
}
