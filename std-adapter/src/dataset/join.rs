//! Time-based joins of other sources to a dataset's rows or windows.
//!
//! Matches are looked up as rows are read, and are not stored, so a join needs no memory per row.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::Dataset;
use super::clock::{Clock, NO_TIME, Times};
use super::columns::{LIFTED, reshaped};
use super::error::{DatasetError, Result};
use super::plan::Selection;
use super::select::Span;
use super::table::{Boot, Table};
use super::view::Piece;
use super::wraps::{self, Side};
use crate::owned_schema::OwnedSchema;
use crate::schema::{Epoch, FieldSpec, Leaf, Schema, Segment};
use crate::{DType, ErrorKind, heap};

/// How a join matches another source's rows to each row or window of a dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Join(Take);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Take {
    Latest(Option<Duration>),
    Samples,
}

impl Join {
    /// An as-of join: the other source's latest row at the time of each row, or of each window's
    /// last row.
    ///
    /// The match is invalid if there is no such row, or if a newer one may have been lost.
    pub fn latest() -> Self {
        Self(Take::Latest(None))
    }

    /// Like [`latest`](Self::latest), but the match is valid if it is no older than `max_age`, even
    /// if later rows were lost.
    pub fn latest_within(max_age: Duration) -> Self {
        Self(Take::Latest(Some(max_age)))
    }

    /// All the other source's rows from the start of each row or window up to the time of the next
    /// row.
    ///
    /// They lie along a new axis, zero-padded to the largest count. The match is valid if there is
    /// at least one, and the other source was recorded without a hole over that whole time.
    pub fn samples() -> Self {
        Self(Take::Samples)
    }
}

/// Another source, as part of a dataset.
pub(super) struct Joined {
    pub(super) other: Arc<Table>,
    take: Take,
    /// The length of the axis of samples.
    room: usize,
    /// Whether it was joined to windows. If not, each row of a window has its own match.
    is_per_window: bool,
    pub(super) first_field: usize,
    /// Whether both sources' sampling times are used, whatever fields they have.
    uses_packets: bool,
    /// One for each boot of the dataset.
    scopes: Vec<Scope>,
    /// The hole-free runs of rows in the dataset, and in the other source.
    unbroken: [Vec<Range<u64>>; 2],
}

/// The other source's rows that share a clock with one boot of the dataset.
#[derive(Clone, Default, PartialEq)]
struct Scope {
    rows: Range<u64>,
    /// The nanoseconds by which their times lag the boot's, because of wraparounds that they
    /// missed.
    shift: i64,
}

impl Dataset {
    /// Returns a dataset with the same rows or windows, plus the matching rows of `other` under the
    /// key `name`. `how` says which rows match.
    ///
    /// The bool field `{name}_valid` is false where there is no valid match. With
    /// [`Join::samples`], `{name}_mask` marks the samples that are present. Missing values are
    /// zero.
    pub fn join(&self, name: &str, other: &Self, how: Join) -> Result<Self> {
        if other.is_windows || !other.joins.is_empty() || other.len() != other.table.len() {
            let why = "a dataset that is joined to another must be as it was opened";
            return Err(ErrorKind::InvalidArgument(why).into());
        }
        other.table.check_even()?;
        let unbroken = |table: &Table| table.unbroken(None).into_iter().map(|it| it.rows).collect();
        let mut joined = Joined {
            other: Arc::clone(&other.table),
            take: how.0,
            room: 1,
            is_per_window: self.is_windows,
            first_field: self.schema().field_count(),
            uses_packets: self.table.has_sampling_times() && other.table.has_sampling_times(),
            scopes: Vec::new(),
            unbroken: [unbroken(&self.table), unbroken(&other.table)],
        };
        joined.scopes = joined.find_scopes(&self.table)?;
        if how.0 == Take::Samples {
            joined.room = joined.most_samples(self)?;
        }
        let mut data = Self { schema: joined.schema(self.schema(), name)?.into(), ..self.clone() };
        data.joins.push(joined.into());
        Ok(data)
    }
}

/// The run of `runs` that has `row`.
fn run_of(runs: &[Range<u64>], row: u64) -> Option<&Range<u64>> {
    runs.get(runs.partition_point(|run| run.end <= row)).filter(|run| run.contains(&row))
}

impl Joined {
    pub(super) fn first_field_per_window(&self) -> Option<usize> {
        self.is_per_window.then_some(self.first_field)
    }

    fn clock<'t>(&self, table: &'t Table) -> Result<&'t Clock> {
        if self.uses_packets { table.packet_clock() } else { table.clock() }
    }

    fn lookup<'t>(&'t self, table: &'t Table) -> Result<Lookup<'t>> {
        let own = Times::new(table, self.clock(table)?);
        Ok(Lookup {
            joined: self,
            table,
            own,
            other: Times::new(&self.other, self.clock(&self.other)?),
        })
    }

    fn find_scopes(&self, table: &Table) -> Result<Vec<Scope>> {
        let (other, clock) = (&*self.other, self.clock(&self.other)?);
        let (own_clock, everywhere) =
            (self.clock(table)?, |rows| vec![Scope { rows, shift: 0 }; table.boots.len()]);
        let scope = |(boot, paired): (&Boot, Option<&Boot>)| {
            let Some(paired) = paired else { return Ok(Scope::default()) };
            let own = Side { table, clock: own_clock, boot };
            let shift = wraps::shift(own, Side { table: other, clock, boot: paired })?;
            Ok(Scope { rows: paired.rows.clone(), shift })
        };
        let scopes = match [own_clock, clock].map(|clock| clock.time.epoch()) {
            _ if other.len() == 0 || table.len() == 0 => return Ok(everywhere(0..0)),
            _ if own_clock.has_unit() != clock.has_unit() => {
                let why = "one dataset's times are integers with no unit, which cannot be compared \
                           with the other's: mark that field as time";
                return Err(DatasetError::Unsuitable(why.into()));
            }
            [Epoch::Elapsed, Epoch::Elapsed] => table
                .boots
                .iter()
                .zip(pair_boots(table, other)?)
                .map(scope)
                .collect::<Result<_>>()?,
            [own, others] if own == others => everywhere(0..other.len()),
            [own, others] => {
                let why =
                    format!("the datasets' times have different epochs: {own:?} and {others:?}");
                return Err(DatasetError::Unsuitable(why));
            }
        };
        let mut distinct = scopes.chunk_by(|one, next| one == next);
        match distinct.find_map(|same| clock.disorder(&same[0].rows)) {
            None => Ok(scopes),
            Some(row) => Err(DatasetError::Unsuitable(format!(
                "{:?}: the times of a dataset that is joined must be in order, and go back or \
                 are missing at or soon after its row {row}",
                other.path(other.boots[other.boot_of(row)].file)
            ))),
        }
    }

    fn most_samples(&self, data: &Dataset) -> Result<usize> {
        let (mut lookup, items, mut most) = (self.lookup(&data.table)?, &data.items, 0);
        for run in items.all() {
            for start in (0..run.count).map(|item| run.first + item * items.stride) {
                let (rows, _) =
                    lookup.find(items.row(start), items.row(start + items.length - 1))?;
                most = most.max(rows.end - rows.start);
            }
        }
        Ok(usize::try_from(most).map_err(|_| ErrorKind::Overflow)?)
    }

    /// The joined schema: `own`, then the other source's fields under `name`, then the mask and the
    /// validity flag.
    fn schema(&self, own: Schema<'_>, name: &str) -> Result<OwnedSchema> {
        let [mask, valid] = ["mask", "valid"].map(|mark| format!("{name}_{mark}"));
        let keys = [name, &mask, &valid].map(Segment::Key);
        for (path, _) in own.leaves() {
            match path.segments().next() {
                Some(key) if keys.contains(&key) => {
                    let why = format!("the dataset has a field {:?} already", key.to_string());
                    return Err(DatasetError::Unsuitable(why));
                }
                Some(Segment::Key(_)) => {}
                _ => {
                    return Err(
                        ErrorKind::InvalidArgument("only named fields can be joined to").into()
                    );
                }
            }
        }
        let axis = if self.take == Take::Samples { &[self.room][..] } else { &[] };
        let parts = [(own, &[][..], &[][..]), (self.other.columns.schema.get(), &keys[..1], axis)];
        Ok(OwnedSchema::build(&LIFTED, |builder| {
            for (schema, prefix, axis) in parts {
                for (path, leaf) in schema.leaves() {
                    let steps = Vec::from_iter(prefix.iter().copied().chain(path.segments()));
                    let mut shape = axis.to_vec();
                    if let Leaf::Field(field) = leaf {
                        shape.extend(field.row_shape().iter());
                    }
                    builder.push(reshaped(&steps, leaf, &shape));
                }
            }
            if self.take == Take::Samples {
                builder.push(FieldSpec::new(&mask, DType::Bool, axis));
            }
            builder.push(FieldSpec::new(&valid, DType::Bool, &[]));
            Ok(())
        })?)
    }

    /// Adds the joined fields for `pieces` of `data`, whose rows are `spans`.
    pub(super) fn select(
        &self,
        data: &Dataset,
        (pieces, spans): (&[Piece], &[Span]),
        selection: &mut Selection,
    ) -> Result<()> {
        let (mut lookup, items, mut found) = (self.lookup(&data.table)?, &data.items, Vec::new());
        let mut find = |first, last, slot: usize| -> Result<()> {
            heap::reserve(&mut found, 1)?;
            found.push((slot, lookup.find(first, last)?));
            Ok(())
        };
        if self.is_per_window {
            for Piece { run, slot, .. } in pieces {
                for (item, slot) in (0..run.count).zip(*slot..) {
                    let start = run.first + item * items.stride;
                    find(items.row(start), items.row(start + items.length - 1), slot)?;
                }
            }
        } else {
            for Span { rows, to } in spans {
                rows.clone().zip(*to..).try_for_each(|(row, slot)| find(row, row, slot))?;
            }
        }
        // Clamp the count, because the files may have changed since the samples were counted, and
        // places must never overlap.
        let count = |rows: &Range<u64>| ((rows.end - rows.start) as usize).min(self.room);
        let spans = Vec::from_iter(found.iter().map(|(slot, (rows, _))| Span {
            rows: rows.start..rows.start + count(rows) as u64,
            to: slot * self.room,
        }));
        self.other.select(&spans, self.first_field, selection)?;

        let mut field = self.first_field;
        for size in self.other.columns.all.iter().map(|column| column.row_bytes) {
            for Span { rows, to } in &spans {
                let (spare, end) = (self.room - count(rows), to + count(rows));
                selection.push_plain(&[0], spare * size, (field, end * size))?;
            }
            field += 1;
        }
        if self.take == Take::Samples {
            for Span { rows, to } in &spans {
                selection.push_plain(&[1], count(rows), (field, *to))?;
                selection.push_plain(&[0], self.room - count(rows), (field, to + count(rows)))?;
            }
            field += 1;
        }
        (found.iter()).try_for_each(|(slot, (_, valid))| {
            selection.push_plain(&[u8::from(*valid)], 1, (field, *slot))
        })
    }
}

/// For each boot of `table`, the boot of `other` that has the same clock.
///
/// Sources in one file are paired by boot id. If the ids do not decide it, as when each collector
/// has its own or the files differ, boots are paired in order, and both sources must have the same
/// number of them.
fn pair_boots<'t>(table: &Table, other: &'t Table) -> Result<Vec<Option<&'t Boot>>> {
    let with_rows = |boot: &&Boot| !boot.rows.is_empty();
    let shares_files =
        table.files.iter().any(|own| other.files.iter().any(|it| it.path == own.path));
    let mut paired = vec![None; table.boots.len()];
    let numbered =
        Vec::from_iter(table.boots.iter().enumerate().filter(|(_, boot)| with_rows(boot)));
    for own in numbered.chunk_by(|one, next| !shares_files || one.1.file == next.1.file) {
        let path = table.path(own[0].1.file);
        let is_beside = |boot: &&Boot| !shares_files || other.path(boot.file) == path;
        let others = Vec::from_iter(other.boots.iter().filter(with_rows).filter(is_beside));
        let sorted_ids = |mut ids: Vec<(u64, usize)>| {
            ids.sort_unstable();
            Some(ids).filter(|ids| ids.windows(2).all(|pair| pair[0].0 != pair[1].0))
        };
        let ids = sorted_ids(own.iter().map(|(number, boot)| (boot.id, *number)).collect())
            .zip(sorted_ids(others.iter().map(|boot| boot.id).zip(0..).collect()));
        let by_id = Vec::from_iter(ids.iter().flat_map(|(own, others)| {
            own.iter().filter_map(|(id, number)| {
                Some((*number, others[others.binary_search_by_key(id, |it| it.0).ok()?].1))
            })
        }));
        let pairs = match by_id {
            pairs if !pairs.is_empty() || others.is_empty() => pairs,
            _ if own.len() == others.len() => own.iter().map(|it| it.0).zip(0..).collect(),
            _ => {
                return Err(DatasetError::Unsuitable(format!(
                    "{path:?}: one source has {} boots and the other {}, and their boot ids do not \
                     say which have the same clock; each writer counts as a boot, and only dates \
                     are joined across boots",
                    own.len(),
                    others.len()
                )));
            }
        };
        pairs.into_iter().for_each(|(number, at)| paired[number] = Some(others[at]));
    }
    Ok(paired)
}

/// Finds the other source's rows that match a table's rows.
struct Lookup<'t> {
    joined: &'t Joined,
    table: &'t Table,
    own: Times<'t>,
    other: Times<'t>,
}

impl Lookup<'_> {
    /// The rows that match the window from row `first` to row `last`, and whether the match is
    /// valid.
    fn find(&mut self, first: u64, last: u64) -> Result<(Range<u64>, bool)> {
        let Joined { take, scopes, unbroken: [own_runs, other_runs], .. } = self.joined;
        let Scope { rows: scope, shift } = &scopes[self.table.boot_of(last)];
        let as_others =
            |time: i64| if time == NO_TIME { time } else { time.saturating_sub(*shift) };
        let time = as_others(self.own.at(last)?);
        if time == NO_TIME {
            return Ok((0..0, false));
        }
        let is_followed = |row: u64| run_of(other_runs, row).is_some_and(|run| row + 1 < run.end);
        if let Take::Latest(max_age) = take {
            let end = self.other.first_from(scope, time.saturating_add(1))?;
            if end == scope.start {
                return Ok((0..0, false));
            }
            let age = Duration::from_nanos(time.abs_diff(self.other.at(end - 1)?));
            let is_valid = max_age.map_or_else(
                || age.is_zero() || end == scope.end || is_followed(end - 1),
                |max_age| age <= max_age,
            );
            return Ok((if is_valid { end - 1..end } else { 0..0 }, is_valid));
        }
        let [start_time, end_time] =
            [self.own.at(first)?, until(&mut self.own, own_runs, last)?].map(as_others);
        if start_time == NO_TIME {
            return Ok((0..0, false));
        }
        let start = self.other.first_from(scope, start_time)?;
        let end = self.other.first_from(scope, end_time)?.max(start);
        let Some(run) = run_of(other_runs, start).filter(|run| start < end && end <= run.end)
        else {
            return Ok((start..end, false));
        };
        // At either end of a run, a sample is missing if there was time for one.
        let first_time = self.other.at(start)?;
        let period = until(&mut self.other, other_runs, start)?.saturating_sub(first_time);
        let has_start = start > run.start || first_time.saturating_sub(period) < start_time;
        let has_end = until(&mut self.other, other_runs, end - 1)? >= end_time;
        Ok((start..end, has_start && has_end))
    }
}

/// The time of the row after `row`. At the end of a run, it is extrapolated by one step.
fn until(times: &mut Times<'_>, runs: &[Range<u64>], row: u64) -> Result<i64> {
    let run = run_of(runs, row).cloned().unwrap_or(row..row + 1);
    if row + 1 < run.end {
        return times.at(row + 1);
    }
    let time = times.at(row)?;
    let before = if row > run.start { times.at(row - 1)? } else { NO_TIME };
    let step = if before == NO_TIME { 0 } else { time.saturating_sub(before) };
    Ok(time.saturating_add(step.max(1)))
}
