//! Moves a store's rows to a new store: to split them into different planes, to drop stale planes,
//! or to fit another budget.

use batchwire_core::adapter::{Cut, Form, Take};

use super::columns::{Columns, Given, row_bytes};
use super::error::Result;
use super::output::sealed::Fields as _;
use super::pages::vec_for;
use super::store::{Placing, Room, Store};
use crate::Batch;
use crate::schema::{Field, Schema};

/// Only rows before this are searched for frames, which bounds the time that splitting them again
/// takes.
const LAST_EXAMINED: u64 = 1 << 17;
/// The rows that are looked at each time, since a screen may be still in any one.
const EXAMINED_ROWS: u64 = 8;
/// A field is compared with up to this many others, such as `obs` with `next_obs`.
const MAX_COMPARED: usize = 8;

impl Store {
    /// Moves its rows into `new`, which is empty, and then replaces itself with that. Together they
    /// never use more than `total`, so rows that have been copied may be evicted here. After an
    /// error it is still the old store, with its sum tree out of date.
    pub(super) fn move_to(
        &mut self,
        schema: Schema<'_>,
        mut new: Self,
        room: Room,
        total: usize,
    ) -> Result<()> {
        let (mut batch, empty) = (Batch::new(), new.held.clone());
        // Room for the next row, and for a longer list of pages.
        let ahead = new.lone_row_bytes().saturating_add(new.budget.max_bytes / 64);
        new.start_planes_at(self.rows.planes.end);
        for id in self.held.clone() {
            self.read(schema, id, &mut batch)?;
            let (columns, tag) =
                (Columns::check(schema, batch.view(), Given::Rows, false)?, self.tag(id));
            while self.held.start < id
                && (self.nbytes() + new.nbytes()).saturating_add(ahead) > total
            {
                self.evict();
                self.shed();
            }
            let bytes = new.budget.when_adding.min(total - self.nbytes());
            new.add((&columns, 0), &tag, Room { bytes, ..room }, &mut Placing::Appended(None))?;
        }
        new.refresh_priorities(&empty);
        *self = new;
        Ok(())
    }

    fn read(&self, schema: Schema<'_>, id: u64, batch: &mut Batch) -> crate::Result<()> {
        let plan = || self.rows.plan(schema, std::iter::once([id; 2]), |_| Take::First, &[]);
        batch.fill((schema, 1), &self.scratch, plan)
    }

    /// Moves to a store with these `cuts` and the same budget. The oldest rows are evicted until the
    /// two have room side by side, unless the budget is too small for that in any case.
    fn rebuild(&mut self, schema: Schema<'_>, cuts: &[Cut], room: Room) -> Result<()> {
        let max_bytes = self.budget.max_bytes;
        let total = max_bytes
            .saturating_sub(row_bytes(schema).saturating_add(2 * schema.bytes().len() + 4096));
        if !self.leave_room(self.lone_row_bytes(), total) {
            return Ok(());
        }
        let new = Self::with_cuts(schema, cuts.iter().copied(), max_bytes, self.held.start)?;
        let (held, needed) = (self.held.clone(), new.lone_row_bytes());
        if !new.rows.layout.cuts().eq(cuts.iter().copied()) || !self.leave_room(needed, total) {
            return Ok(());
        } else if self.held == held {
            return self.move_to(schema, new, room, total);
        }
        drop(new);
        self.rebuild(schema, cuts, room)
    }

    /// Evicts rows until `needed` bytes of `total` are free, and returns whether they are.
    fn leave_room(&mut self, needed: usize, total: usize) -> bool {
        let is_possible = self.lone_row_bytes().saturating_add(needed) <= total;
        self.shed();
        while is_possible && self.len() > 1 && self.nbytes() + needed > total {
            self.evict();
            self.shed();
        }
        self.nbytes().saturating_add(needed) <= total
    }

    fn cuts(&self) -> crate::Result<Vec<Cut>> {
        let mut cuts = vec_for(self.rows.layout.fields.len())?;
        cuts.extend(self.rows.layout.cuts());
        Ok(cuts)
    }

    /// Now and then, rebuilds it before an update of the fields that `columns` have.
    ///
    /// Planes are freed only in age order, so updates alone would fill any budget and then evict
    /// every row. To prevent that, a field that does not compress, such as a recurrent state,
    /// becomes plain, and is updated in place from then on. And once a quarter of the planes are
    /// stale, a rebuild drops them.
    pub(super) fn prepare_for_update(
        &mut self,
        (schema, columns): (Schema<'_>, &Columns<'_>),
        room: Room,
    ) -> Result<()> {
        let (least, held) =
            ((self.budget.max_bytes as u64 / 16).min(1 << 20), self.extent(room).held);
        if self.examined.is_some_and(|then| self.updated - then <= least.max(held / 16)) {
            return Ok(());
        }
        self.shed();
        let (layout, mut cuts) = (&self.rows.layout, self.cuts()?);
        let class_of = |field: usize| match layout.fields[field].1 {
            Form::Planes { class, .. } | Form::Channels { class, .. } => Some(class),
            Form::Plain { .. } => None,
        };
        // Fields of one class share planes, so only all of them together show what planes save.
        let (mut kept, mut raw) = (vec_for(layout.classes.len())?, vec_for(layout.classes.len())?);
        [&mut kept, &mut raw].into_iter().for_each(|sums| sums.resize(layout.classes.len(), 0u64));
        self.tally(|field, _, bytes| {
            if let Some(class) = class_of(field) {
                kept[class] += bytes as u64;
                raw[class] += layout.classes[class].len as u64;
            }
        })?;
        for (field, cut) in cuts.iter_mut().enumerate() {
            let is_updated = columns.get(field, 0, layout.fields[field].0).is_some();
            if is_updated && class_of(field).is_some_and(|it| kept[it] >= raw[it] - raw[it] / 8) {
                *cut = Cut::Plain;
            }
        }
        // Evicted rows' planes are not needed either. A loaded buffer does not know what was updated.
        let may_be_stale = self.examined.map_or(held, |_| self.updated) > least.max(held / 4);
        let is_stale = may_be_stale && kept.iter().sum::<u64>() < held - held / 4;
        if is_stale || !layout.cuts().eq(cuts.iter().copied()) {
            self.rebuild(schema, &cuts, room)?;
        }
        self.examined = Some(self.updated);
        Ok(())
    }

    /// Occasionally searches the data for frames, and splits fields again if it finds any. It looks
    /// in fields whose shapes show no frames, or show colour images that may really be stacks of
    /// grey frames. `together` is the number of rows that are added at a time.
    pub(super) fn find_frames(
        &mut self,
        schema: Schema<'_>,
        together: usize,
        room: Room,
    ) -> Result<()> {
        let added = self.held.end - self.rows.origin;
        if !added.is_power_of_two() || added > LAST_EXAMINED || self.held.is_empty() {
            return Ok(());
        }
        let layout = &self.rows.layout;
        // The class of each field whose cut is in doubt.
        let doubts = || {
            schema.fields().zip(&layout.fields).map(|(field, &(row_bytes, form))| match form {
                Form::Planes { class, count: 1 } if row_bytes >= 128 => Some(class),
                Form::Planes { class, count } => {
                    (Cut::into_colour_images(&field) == Some(Cut::Planes(count))).then_some(class)
                }
                _ => None,
            })
        };
        let rows = row_bytes(schema).saturating_mul(2);
        // This must not evict any row.
        let is_roomy = self.nbytes().saturating_add(rows) <= self.budget.when_adding / 3;
        if !is_roomy || doubts().all(|class| class.is_none()) {
            return Ok(());
        }
        let mut classes = vec_for(layout.fields.len())?;
        classes.extend(doubts());
        let mut is_settled = vec_for(classes.len())?;
        is_settled.resize(classes.len(), false);
        let (mut earlier, mut later, mut cuts) = (Batch::new(), Batch::new(), self.cuts()?);
        // The next step is in the row itself, or in the next row of its environment.
        let pairs =
            self.held.clone().step_by(self.len().div_ceil(EXAMINED_ROWS) as usize).flat_map(|id| {
                let next = self.streams.mark(id, &self.held).after(id, false).unwrap_or(id + 1);
                [id, next, id + together as u64].map(|next| [id, next])
            });
        for [first, second] in pairs.filter(|[_, second]| self.held.contains(second)) {
            self.read(schema, first, &mut earlier)?;
            self.read(schema, second, &mut later)?;
            for (position, (field, array)) in later.view().arrays().enumerate() {
                let Some(class) = classes[position].filter(|_| !is_settled[position]) else {
                    continue;
                };
                let is_alike = |(other, (its_field, _)): &(usize, (Field<'_>, _))| {
                    classes[*other] == Some(class) && its_field.row_bytes() == field.row_bytes()
                };
                let others =
                    earlier.view().arrays().enumerate().filter(is_alike).take(MAX_COMPARED);
                let found = others.into_iter().find_map(|(other, (its_field, its))| {
                    let cut = Cut::between(&field, its.bytes(), array.bytes());
                    cut.filter(|cut| cut.fits(&its_field)).zip(Some(other))
                });
                if let Some((cut, other)) = found {
                    (cuts[position], cuts[other]) = (cut, cut);
                    (is_settled[position], is_settled[other]) = (true, true);
                }
            }
        }
        drop((earlier, later));
        if layout.cuts().eq(cuts.iter().copied()) {
            Ok(())
        } else {
            self.rebuild(schema, &cuts, room)
        }
    }
}
