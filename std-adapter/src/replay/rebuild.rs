//! Moves a store's rows to a new one: to cut them anew, to leave stale planes behind, or to fit
//! another budget.

use batchwire_core::adapter::{Cut, Form, Take};

use super::columns::{Columns, Given, row_bytes};
use super::error::Result;
use super::output::sealed::Fields as _;
use super::pages::vec_for;
use super::store::{Placing, Room, Store};
use crate::Batch;
use crate::schema::Schema;

/// Frames are looked for in no later row, which bounds the time that cutting anew takes.
const LAST_EXAMINED: u64 = 1 << 14;
/// A field is compared with up to this many others, such as `obs` with `next_obs`.
const MOST_COMPARED: usize = 8;

impl Store {
    /// Becomes `new`, which is empty, with its own rows in it. The two never take more than `total`
    /// together: if need be, rows that have been copied are evicted here. After an error it is still
    /// the old one, with its sum tree out of date.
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

    /// Moves to a store with these `cuts` and the same budget, if the two have room side by side.
    fn rebuild(&mut self, schema: Schema<'_>, cuts: &[Cut], room: Room) -> Result<()> {
        let max_bytes = self.budget.max_bytes;
        let total = max_bytes
            .saturating_sub(row_bytes(schema).saturating_add(2 * schema.bytes().len() + 4096));
        self.shed();
        if self.nbytes().saturating_add(self.lone_row_bytes()) > total {
            return Ok(());
        }
        let new = Self::with_cuts(schema, cuts.iter().copied(), max_bytes, self.held.start)?;
        let needed = new.lone_row_bytes();
        if new.rows.layout.planes == 0 || self.nbytes().saturating_add(needed) > total {
            return Ok(());
        }
        self.move_to(schema, new, room, total)
    }

    fn cuts(&self) -> crate::Result<Vec<Cut>> {
        let mut cuts = vec_for(self.rows.layout.fields.len())?;
        cuts.extend(self.rows.layout.cuts());
        Ok(cuts)
    }

    /// Rebuilds it if updates have left most of its planes stale.
    ///
    /// Planes are freed only from the oldest on. So without this, updating the same rows again and
    /// again would fill any budget, and then evict them all.
    pub(super) fn drop_stale_planes(&mut self, schema: Schema<'_>, room: Room) -> Result<()> {
        let (least, held) = ((self.budget.max_bytes / 16).min(1 << 20), self.extent(room).held);
        if self.stale <= (held / 2).max(least as u64) {
            return Ok(());
        }
        // Some of what was written may have been evicted since.
        let mut needed = 0;
        self.shed();
        self.tally(|_, _, bytes| needed += bytes as u64)?;
        self.stale = held / 4;
        if needed < held / 2 { self.rebuild(schema, &self.cuts()?, room) } else { Ok(()) }
    }

    /// Now and then, looks for frames in the fields whose shapes show none, and cuts them anew if
    /// there are. Rows are being added `together` at a time.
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
        let class_of = |field: usize| match layout.fields[field] {
            (128.., Form::Planes { class, count: 1 }) => Some(class),
            _ => None,
        };
        let (fields, rows) = (0..layout.fields.len(), row_bytes(schema).saturating_mul(2));
        // No row is to be evicted for this.
        let is_roomy = self.nbytes().saturating_add(rows) <= self.budget.when_adding / 3;
        if !is_roomy || fields.clone().all(|field| class_of(field).is_none()) {
            return Ok(());
        }
        let (newest, mut earlier, mut later) = (self.held.end - 1, Batch::new(), Batch::new());
        self.read(schema, newest, &mut later)?;
        let mut cuts = self.cuts()?;
        // The step before is in the row itself, or in the last row of its environment.
        let distances = [0, 1, together as u64, self.streams.count() as u64];
        for (number, &back) in distances.iter().enumerate() {
            if back >= self.len() || distances[..number].contains(&back) {
                continue;
            }
            self.read(schema, newest - back, &mut earlier)?;
            for (position, (field, array)) in later.view().arrays().enumerate() {
                let Some(class) = class_of(position).filter(|_| cuts[position] == Cut::Planes(1))
                else {
                    continue;
                };
                let is_alike = |&(other, _): &(usize, _)| class_of(other) == Some(class);
                let others =
                    earlier.view().arrays().enumerate().filter(is_alike).take(MOST_COMPARED);
                let found = others.into_iter().find_map(|(other, (its_field, its))| {
                    let cut = Cut::between(&field, its.bytes(), array.bytes());
                    cut.filter(|cut| cut.fits(&its_field)).zip(Some(other))
                });
                if let Some((cut, other)) = found {
                    (cuts[position], cuts[other]) = (cut, cut);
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
