//! Which batches of an epoch are left, and which worker reads each.
//!
//! A batch has the same rows whichever worker reads it. So a position just lists the remaining
//! batches, and any number of workers can divide them up.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::error::{DatasetError, Result};
use super::items::extend;

/// A rank's progress through an epoch. [`Batches::position`](super::Batches::position) returns it,
/// serde saves it, and [`with_start`](super::EpochOptions::with_start) resumes from it.
///
/// It is valid for any number of workers, and for every rank that has consumed the same number of
/// batches with the same number of workers. Resuming with different rows or settings is an error
/// that names the difference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochPosition {
    #[serde(flatten)]
    settings: Settings,
    batches: u64,
    /// The numbers of the remaining batches, as sorted half-open ranges.
    remaining: Vec<[u64; 2]>,
}

/// Everything that determines the rows in each of a rank's batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) epoch: u64,
    pub(super) batch_size: u64,
    pub(super) shuffle: bool,
    pub(super) seed: u64,
    pub(super) world_size: u64,
    pub(super) drop_last: bool,
    /// A checksum of the files, and of which of their rows or windows are in the dataset.
    pub(super) rows_checksum: u32,
    /// A checksum of the chunks and the rounds.
    pub(super) order_checksum: u32,
}

impl EpochPosition {
    /// The number of its epoch.
    pub fn epoch(&self) -> u64 {
        self.settings.epoch
    }

    /// How many of the rank's batches have been used.
    pub fn batches(&self) -> u64 {
        self.batches
    }

    /// Checks that it was saved with these `settings`, and returns which of the `total` batches
    /// remain.
    fn check(&self, settings: &Settings, total: u64) -> Result<Vec<Range<u64>>> {
        let named = |it: &Settings| {
            [
                ("world_size", it.world_size.to_string()),
                ("batch_size", it.batch_size.to_string()),
                ("shuffle", it.shuffle.to_string()),
                ("seed", it.seed.to_string()),
                ("epoch", it.epoch.to_string()),
                ("drop_last", it.drop_last.to_string()),
            ]
        };
        let remaining = Vec::from_iter(self.remaining.iter().map(|&[start, end]| start..end));
        let is_sound = self.remaining.as_flattened().iter().chain([&total]).is_sorted()
            && self.batches == total - count(&remaining);
        let mut pairs = named(&self.settings).into_iter().zip(named(settings));
        let fault = if let Some(((name, saved), (_, own))) = pairs.find(|(a, b)| a != b) {
            format!("was saved with {name} {saved}, so it cannot resume with {name} {own}")
        } else if self.settings.rows_checksum != settings.rows_checksum {
            "was saved for other rows: the files, the source, the subset or the windows differ"
                .into()
        } else if self.settings.order_checksum != settings.order_checksum {
            "was saved for another order: buffer_bytes, in_memory, the fields or the joins \
             differ"
                .into()
        } else if !is_sound {
            "has been changed since it was saved".into()
        } else {
            return Ok(remaining);
        };
        Err(DatasetError::Unsuitable(format!("start: the position {fault}")))
    }
}

/// The batches that are left of a rank's epoch, dealt to its workers.
///
/// The workers' batches are consumed round-robin, starting with worker 0. A batch's **place** is
/// its index among the remaining batches.
pub(super) struct Deal {
    settings: Settings,
    total: u64,
    /// The number of batches that had been consumed before this deal.
    used: u64,
    remaining: Vec<Range<u64>>,
    worker: u64,
    workers: u64,
    /// Whether each worker gets one contiguous run of places, so that it decodes few rounds.
    /// Otherwise the places are dealt round-robin.
    in_runs: bool,
}

impl Deal {
    pub(super) fn new(
        (settings, total): (Settings, u64),
        start: Option<&EpochPosition>,
        (worker, workers): (usize, usize),
        in_runs: bool,
    ) -> Result<Self> {
        let remaining = start.map(|start| start.check(&settings, total)).transpose()?;
        let remaining = remaining.unwrap_or_else(|| Vec::from_iter(Some(0..total)));
        let (used, worker, workers) = (total - count(&remaining), worker as u64, workers as u64);
        Ok(Self { settings, total, used, remaining, worker, workers, in_runs })
    }

    /// The number of batches that the worker has.
    pub(super) fn count(&self) -> u64 {
        (self.total - self.used).saturating_sub(self.worker).div_ceil(self.workers)
    }

    /// The number of batches, over all workers, that are consumed before this worker's batch
    /// `index`.
    pub(super) fn turn(&self, index: u64) -> u64 {
        index * self.workers + self.worker
    }

    /// The epoch-wide number of this worker's batch `index`.
    pub(super) fn number(&self, index: u64) -> u64 {
        let mut place = self.turn(index);
        if self.in_runs {
            place =
                self.in_runs_before((self.used + self.worker) % self.workers, self.total) + index;
        }
        self.numbers(place..place + 1).next().map_or(self.total, |numbers| numbers.start)
    }

    /// The position once `more` of the workers' batches have been used.
    pub(super) fn position_after(&self, more: u64) -> EpochPosition {
        let (batches, mut left) = (self.used.saturating_add(more).min(self.total), Vec::new());
        let mut keep = |places| self.numbers(places).for_each(|numbers| extend(&mut left, numbers));
        if self.in_runs {
            for run in 0..self.workers.min(self.total) {
                let taken =
                    self.in_runs_before(run + 1, batches) - self.in_runs_before(run, batches);
                keep(
                    self.in_runs_before(run, self.total) + taken
                        ..self.in_runs_before(run + 1, self.total),
                );
            }
        } else {
            keep(batches - self.used..self.total - self.used);
        }
        let remaining = left.into_iter().map(|numbers| [numbers.start, numbers.end]).collect();
        EpochPosition { settings: self.settings, batches, remaining }
    }

    /// The number of batches that the runs before `run` have supplied in this deal, once the rank
    /// has consumed `batches`.
    ///
    /// The round-robin is counted from the start of the epoch, not of this deal, so that resuming
    /// with the same number of workers keeps the original order.
    fn in_runs_before(&self, run: u64, batches: u64) -> u64 {
        let given = |batches: u64| batches / self.workers * run + run.min(batches % self.workers);
        given(batches) - given(self.used)
    }

    /// The numbers of the batches at `places`.
    fn numbers(&self, places: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let mut before = 0;
        self.remaining.iter().filter_map(move |numbers| {
            let (first, len) = (before, numbers.end - numbers.start);
            before += len;
            let at = |place: u64| numbers.start + place.saturating_sub(first).min(len);
            Some(at(places.start)..at(places.end)).filter(|numbers| !numbers.is_empty())
        })
    }
}

fn count(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}
