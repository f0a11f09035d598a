//! One pass over a dataset, in batches.

use std::fmt;

use super::error::Result;
use super::order::{Round, Share};
use super::shuffle_buffer::ShuffleBuffer;
use super::{Dataset, EpochOptions, EpochPosition};
use crate::heap;
use crate::replay::Output;

/// The batches of one epoch, for one worker of one rank. [`Dataset::batches`] returns it.
///
/// An error does not advance it, so the next read retries the same batch.
pub struct Batches {
    data: Dataset,
    share: Share,
    buffer: ShuffleBuffer,
    round: Option<Round>,
    /// The index of the next batch among this worker's batches.
    next: u64,
    /// That batch's slots, without the lost ones. `None` until they have been looked up.
    slots: Option<Vec<usize>>,
    /// Whether to skip a batch whose rows are all lost. With ranks or workers it is returned empty
    /// instead, so that they stay in step.
    skips: bool,
    /// The number of batches up to and including the last one read, counted over all workers.
    used: u64,
    lost: u64,
}

impl Dataset {
    /// Starts an epoch in batches of `size` rows. The last one or two batches may be smaller.
    ///
    /// Across all ranks and workers, each row appears exactly once. The order depends only on the
    /// files and the options.
    pub fn batches(&self, size: usize, options: &EpochOptions) -> Result<Batches> {
        self.table.check_even()?;
        let share = Share::new(self, size, options)?;
        Ok(Batches {
            data: self.clone(),
            buffer: ShuffleBuffer::new(self),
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
            // With an in-memory store, a round is a single range of ids.
            let first = round.ids.first().map_or(0, |ids| ids.start);
            let ids = slots.iter().map(|&slot| first + slot as u64);
            self.data.read(ids.map(|id| id..id + 1), slots.len(), out)?;
        } else {
            self.buffer.gather(&self.data, slots, out)?;
        }
        self.advance();
        Ok(true)
    }

    /// The number of rows in the next batch, or `None` at the end of the epoch. It is for callers
    /// that allocate the batch themselves.
    #[doc(hidden)]
    pub fn next_rows(&mut self) -> Result<Option<usize>> {
        while self.slots.is_none() && self.next < self.share.count() {
            self.round.take_if(|round| !round.batches.contains(&self.next));
            let round = match &mut self.round {
                Some(round) => round,
                none => {
                    let round = self.share.round_of(self.next)?;
                    if !self.data.is_in_store() {
                        self.buffer.load(&self.data, &round.ids)?;
                    }
                    none.insert(round)
                }
            };
            let (all, mut slots) = (self.share.slots(round, self.next), Vec::new());
            heap::reserve(&mut slots, all.len())?;
            slots.extend_from_slice(all);
            if !self.buffer.has_all() {
                slots.retain(|&slot| self.buffer.has(slot));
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

    /// The number of batches that this rank has in the whole epoch.
    pub fn total_batches(&self) -> u64 {
        self.share.total()
    }

    /// The position after the last batch that was read. Pass it to
    /// [`with_start`](EpochOptions::with_start) to resume. With several workers, it also counts the
    /// other workers' batches that come earlier in round-robin order.
    pub fn position(&self) -> EpochPosition {
        self.position_after(self.used)
    }

    /// The position after `batches` more batches than at the start have been consumed, counted
    /// round-robin over all the rank's workers. Use it when workers prefetch.
    pub fn position_after(&self, batches: u64) -> EpochPosition {
        self.share.deal.position_after(batches)
    }

    /// The number of rows that salvage mode has left out of batches so far, because their files
    /// changed after the dataset was opened.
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
