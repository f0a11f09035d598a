//! One pass over a dataset, in batches.

use std::fmt;

use super::error::Result;
use super::order::{Round, Share};
use super::pool::Pool;
use super::{Dataset, EpochOptions};
use crate::heap;
use crate::replay::Output;

/// The batches of one epoch, for one worker of one rank. [`Dataset::batches`] makes it.
///
/// After an error it is where it was, so reading again tries the same batch.
pub struct Batches {
    data: Dataset,
    share: Share,
    pool: Pool,
    round: Option<Round>,
    /// The number of the worker's next batch.
    next: u64,
    /// The slots of that batch, if they have been found, less those that are lost.
    slots: Option<Vec<usize>>,
    /// Whether a batch whose rows are all lost is passed over. Ranks must keep in step.
    skips: bool,
    position: u64,
    lost: u64,
}

impl Dataset {
    /// An epoch in batches of `size` rows, of which the last one or two may be smaller.
    ///
    /// Over all ranks and workers it has each row exactly once. Its order follows from the files
    /// and the options alone.
    pub fn batches(&self, size: usize, options: &EpochOptions) -> Result<Batches> {
        self.table.check_even()?;
        let share = Share::new(self, size, options)?;
        Ok(Batches {
            data: self.clone(),
            pool: Pool::new(self),
            round: None,
            next: share.done,
            slots: None,
            skips: options.world_size == 1,
            position: options.start,
            lost: 0,
            share,
        })
    }
}

impl Batches {
    /// Fills `out` with the next batch, or returns `false` at the end of the epoch.
    pub fn read(&mut self, out: &mut (impl Output + ?Sized)) -> Result<bool> {
        self.next_rows()?;
        let Some((slots, round)) = self.slots.as_ref().zip(self.round.as_ref()) else {
            return Ok(false);
        };
        if self.data.is_in_store() {
            // Such a round is one range of ids.
            let first = round.ids.first().map_or(0, |ids| ids.start);
            let ids = slots.iter().map(|&slot| first + slot as u64);
            self.data.read(ids.map(|id| id..id + 1), slots.len(), out)?;
        } else {
            self.pool.gather(&self.data, slots, out)?;
        }
        self.advance();
        Ok(true)
    }

    /// The rows of the next batch, or `None` at the end. It is for those who find its memory.
    pub fn next_rows(&mut self) -> Result<Option<usize>> {
        while self.slots.is_none() && self.next < self.share.count() {
            self.round.take_if(|round| !round.batches.contains(&self.next));
            let round = match &mut self.round {
                Some(round) => round,
                none => {
                    let round = self.share.round_of(self.next)?;
                    if !self.data.is_in_store() {
                        self.pool.load(&self.data, &round.ids)?;
                    }
                    none.insert(round)
                }
            };
            let (all, mut slots) = (self.share.slots(round, self.next), Vec::new());
            heap::reserve(&mut slots, all.len())?;
            slots.extend_from_slice(all);
            if !self.pool.has_all() {
                slots.retain(|&slot| self.pool.has(slot));
            }
            self.lost += (all.len() - slots.len()) as u64;
            match slots.is_empty() && self.skips {
                true => self.advance(),
                false => self.slots = Some(slots),
            }
        }
        Ok(self.slots.as_ref().map(Vec::len))
    }

    fn advance(&mut self) {
        self.position = self.share.number_in_rank(self.next) + 1;
        (self.next, self.slots) = (self.next + 1, None);
    }

    /// The batches that the rank has in the whole epoch.
    pub fn total(&self) -> u64 {
        self.share.total()
    }

    /// The rank's batches up to the latest that was read: what
    /// [`with_start`](EpochOptions::with_start) takes to resume after it.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The rows that salvage has left out of batches so far, since their files were changed after
    /// the dataset was opened.
    pub fn lost(&self) -> u64 {
        self.lost
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Batches").field("position", &self.position).field("total", &self.total()))
            .finish_non_exhaustive()
    }
}
