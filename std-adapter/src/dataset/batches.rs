//! One pass over a dataset, in batches.

use std::fmt;

use super::error::Result;
use super::order::{Round, Share};
use super::pool::Pool;
use super::{Dataset, EpochOptions, EpochPosition};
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
    /// Whether a batch whose rows are all lost is passed over. Ranks and workers keep in step.
    skips: bool,
    /// The batches of all the workers, from the start up to the latest that was read.
    used: u64,
    lost: u64,
}

impl Dataset {
    /// An epoch in batches of `size` rows, of which one or two may be smaller.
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
            next: 0,
            slots: None,
            skips: options.world_size == 1 && options.worker.is_none(),
            used: 0,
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
    #[doc(hidden)]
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
        self.used = self.share.deal.turn(self.next) + 1;
        (self.next, self.slots) = (self.next + 1, None);
    }

    /// The batches that the rank has in the whole epoch.
    pub fn total_batches(&self) -> u64 {
        self.share.total()
    }

    /// What [`with_start`](EpochOptions::with_start) takes to resume after the latest batch that
    /// was read. With workers, it counts the others' batches whose turns came before that one.
    pub fn position(&self) -> EpochPosition {
        self.position_after(self.used)
    }

    /// The position once this many more batches than at the start have been used, of all the rank's
    /// workers in turns. It is for a loop whose workers read ahead.
    pub fn position_after(&self, batches: u64) -> EpochPosition {
        self.share.deal.position_after(batches)
    }

    /// The rows that salvage has left out of batches so far, since their files were changed after
    /// the dataset was opened.
    pub fn rows_lost(&self) -> u64 {
        self.lost
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Batches").field("used", &self.used).field("total", &self.total_batches()))
            .finish_non_exhaustive()
    }
}
