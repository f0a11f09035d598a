//! Sequences: the rows of one stream, in order, from a row that is sampled.

use batchwire_core::adapter::NO_ROW;

use super::error::{ReplayError, Result};
use super::fields::Projection;
use super::pages::vec_for;
use super::sampling::{Odds, SampleOptions, draw, project_rows};
use super::store::Store;
use super::{Output, ReplayBuffer};
use crate::random::{Random, fraction};
use crate::schema::Schema;
use crate::{ErrorKind, FieldName};

/// How sequences are drawn and made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SequenceOptions {
    across_episodes: bool,
    whole: bool,
    sample: SampleOptions,
}

impl SequenceOptions {
    /// The defaults: every field, uniform sampling, and stopping at the end of an episode.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether a sequence continues into its stream's next episode.
    #[must_use]
    pub fn with_across_episodes(self, across_episodes: bool) -> Self {
        Self { across_episodes, ..self }
    }

    /// Sets whether only rows that start a sequence of the full length are sampled.
    #[must_use]
    pub fn with_whole(self, whole: bool) -> Self {
        Self { whole, ..self }
    }

    /// As [`SampleOptions::with_fields`].
    #[must_use]
    pub fn with_fields(self, fields: impl IntoIterator<Item: Into<FieldName>>) -> Self {
        Self { sample: self.sample.with_fields(fields), ..self }
    }

    /// As [`SampleOptions::with_prioritized`], for each sequence's first row.
    #[must_use]
    pub fn with_prioritized(self, beta: f64) -> Self {
        Self { sample: self.sample.with_prioritized(beta), ..self }
    }
}

/// The projection of `schema` for a batch of sequences, in which each row is an array of the
/// buffer's rows with the shape `inner`. The last axis of `inner` runs along a sequence.
pub fn project_sequences(
    schema: Schema<'_>,
    options: &SequenceOptions,
    inner: &[usize],
) -> Result<Projection> {
    if inner.last() == Some(&0) {
        return Err(ErrorKind::InvalidArgument("a sequence's length must be at least 1").into());
    }
    project_rows(schema, &options.sample, inner)
}

/// The sequences that a batch was filled with. The first three lists have a value for each step of
/// each, one sequence after another.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sequences {
    /// The id of the step's row, or [`NO_ROW`](super::NO_ROW) after a sequence's last.
    pub ids: Vec<u64>,
    /// Whether the step has a row. If not, its fields are zeros.
    pub mask: Vec<bool>,
    /// Whether its row is the first of an episode.
    pub starts: Vec<bool>,
    /// Each sequence's importance weight, which is 1 unless it was sampled by priority.
    pub weights: Vec<f32>,
}

impl ReplayBuffer {
    /// Samples `sequences` rows with replacement, and fills `out` with the `length` rows of its
    /// stream that start at each. Every field has the shape `[sequences, length, ...]`.
    ///
    /// A sequence is cut short at the end of an episode or at its stream's newest row, and is then
    /// padded with zeros.
    pub fn sample_sequences(
        &self,
        sequences: usize,
        length: usize,
        options: &SequenceOptions,
        out: &mut (impl Output + ?Sized),
    ) -> Result<Sequences> {
        let state = self.read();
        let (store, schema) = self.with_at_least(1, &state)?;
        let walker = Walker { store, length, across_episodes: options.across_episodes };
        let odds = Odds::new(store, options.sample.beta)?;
        let whole = (options.whole && length > 1).then(|| Whole::new(walker, odds, sequences));
        let whole = whole.transpose()?;
        walker.fill((schema, options), sequences, out, |firsts, weights| {
            match whole {
                Some(whole) => whole.draw(sequences, &self.random, firsts),
                None => firsts.extend(self.random.take(sequences).map(|random| odds.draw(random))),
            }
            weights.extend(firsts.iter().map(|&id| odds.weight(id)));
        })
    }

    /// The same for the sequences that start at the rows `ids`, which must all be in the buffer.
    pub fn get_sequences(
        &self,
        ids: &[u64],
        length: usize,
        options: &SequenceOptions,
        out: &mut (impl Output + ?Sized),
    ) -> Result<Sequences> {
        let state = self.read();
        let (store, schema) = self.with_all(ids, &state)?;
        let walker = Walker { store, length, across_episodes: options.across_episodes };
        walker.fill((schema, options), ids.len(), out, |firsts, weights| {
            firsts.extend(ids);
            weights.resize(ids.len(), 1.0);
        })
    }
}

#[derive(Clone, Copy)]
struct Walker<'a> {
    store: &'a Store,
    length: usize,
    across_episodes: bool,
}

impl Walker<'_> {
    fn after(self, id: u64) -> Option<u64> {
        self.store.streams.mark(id, &self.store.held).after(id, self.across_episodes)
    }

    /// The rows of the sequence that starts at the row `id`.
    fn count(self, id: u64) -> usize {
        std::iter::successors(Some(id), |&id| self.after(id)).take(self.length).count()
    }

    /// `select` lists the ids and the weights of the first rows.
    fn fill(
        self,
        (schema, options): (Schema<'_>, &SequenceOptions),
        sequences: usize,
        out: &mut (impl Output + ?Sized),
        select: impl FnOnce(&mut Vec<u64>, &mut Vec<f32>),
    ) -> Result<Sequences> {
        let Self { store, length, .. } = self;
        let projection = project_sequences(schema, options, &[length])?;
        let steps = sequences.checked_mul(length).ok_or(ErrorKind::Overflow)?;
        let (mut mask, mut starts) = (vec_for(steps)?, vec_for(steps)?);
        let (mut firsts, mut weights) = (vec_for(sequences)?, vec_for(sequences)?);
        let ids = draw(store, (schema, &projection), (sequences, length), out, |ids| {
            select(&mut firsts, &mut weights);
            ids.resize(steps, NO_ROW);
            ids.iter_mut().step_by(length).zip(&firsts).for_each(|(id, first)| *id = *first);
            // A step of every sequence at a time, so that their cache misses overlap.
            for step in (1..length).take_while(|_| sequences > 0) {
                for at in (step..steps).step_by(length) {
                    if ids[at - 1] != NO_ROW {
                        ids[at] = self.after(ids[at - 1]).unwrap_or(NO_ROW);
                    }
                }
            }
        })?;
        mask.extend(ids.iter().map(|&id| id != NO_ROW));
        starts.extend(
            ids.iter().map(|&id| id != NO_ROW && store.streams.mark(id, &store.held).starts),
        );
        Ok(Sequences { ids, mask, starts, weights })
    }
}

/// Samples only rows that start a full-length sequence, with their relative probabilities
/// unchanged.
///
/// It uses rejection sampling, which is fast unless few rows qualify. Once that has wasted as many
/// steps as there are rows, it scans all the rows instead.
struct Whole<'a> {
    walker: Walker<'a>,
    odds: Odds<'a>,
    /// For each stream, the rows that follow the current one without a break.
    runs: Vec<usize>,
    /// A point in the sum of the odds, and the sequence that starts at the row there.
    targets: Vec<(f64, usize)>,
    /// The sum of the odds of the qualifying rows, once they have been scanned.
    sum: Option<f64>,
}

impl<'a> Whole<'a> {
    /// It is an error if no row qualifies, and that does not advance the random generator.
    fn new(walker: Walker<'a>, odds: Odds<'a>, sequences: usize) -> Result<Self> {
        let (runs, targets) = (vec_for(walker.store.streams.slots())?, vec_for(sequences)?);
        let mut whole = Self { walker, odds, runs, targets, sum: None };
        if whole.try_draws(&Random::new(0), &mut walker.store.len()).is_none() && whole.sum() == 0.0
        {
            return Err(ReplayError::NoWholeSequence { length: walker.length });
        }
        Ok(whole)
    }

    fn try_draws(&self, random: &Random, patience: &mut u64) -> Option<u64> {
        /// A draw is a cache miss or several, and takes about as long as going through this many rows.
        const DRAW: u64 = 16;
        while *patience > 0 {
            let id = self.odds.draw(random.take(1).next()?);
            match self.walker.count(id) {
                count if count == self.walker.length => return Some(id),
                count => *patience = patience.saturating_sub(DRAW + count as u64),
            }
        }
        None
    }

    fn sum(&mut self) -> f64 {
        let sum = self
            .sum
            .unwrap_or_else(|| starts(self.walker, self.odds, &mut self.runs).map(|it| it.1).sum());
        *self.sum.insert(sum)
    }

    fn draw(mut self, sequences: usize, random: &Random, firsts: &mut Vec<u64>) {
        let mut patience = if self.sum.is_some() { 0 } else { self.walker.store.len() };
        firsts.extend((0..sequences).map_while(|_| self.try_draws(random, &mut patience)));
        if firsts.len() == sequences {
            return;
        }
        let (sum, left) = (self.sum(), firsts.len()..sequences);
        self.targets.extend(random.take(left.len()).map(|random| fraction(random) * sum).zip(left));
        self.targets.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        firsts.resize(sequences, NO_ROW);
        let mut rows = starts(self.walker, self.odds, &mut self.runs);
        let (mut id, mut passed) = (NO_ROW, 0.0);
        for (target, sequence) in self.targets {
            // However the sum was rounded, this stops at a row that qualifies.
            while passed <= target
                && let Some((next, odds)) = rows.next()
            {
                (id, passed) = (next, passed + odds);
            }
            firsts[sequence] = id;
        }
    }
}

/// The sum of the scaled priorities of the rows that start a full-length sequence, or their count
/// if `prioritized` is false. It scans every row.
pub fn whole_priority_total(
    buffer: &ReplayBuffer,
    (length, across_episodes): (usize, bool),
    prioritized: bool,
) -> Result<f64> {
    let state = buffer.read();
    let store = state.store.as_deref().filter(|store| store.len() > 0);
    // There are no odds if every priority is 0.
    let odds = store.and_then(|store| Odds::new(store, prioritized.then_some(0.0)).ok());
    let Some((store, odds)) = store.zip(odds) else { return Ok(0.0) };
    let (walker, mut runs) =
        (Walker { store, length, across_episodes }, vec_for(store.streams.slots())?);
    Ok(starts(walker, odds, &mut runs).fold(0.0, |sum, (_, odds)| sum + odds))
}

/// The rows that start a whole sequence and can be drawn, newest first, with their odds.
fn starts<'a>(
    walker: Walker<'a>,
    odds: Odds<'a>,
    runs: &'a mut Vec<usize>,
) -> impl Iterator<Item = (u64, f64)> {
    let Store { streams, held, .. } = walker.store;
    runs.resize(streams.slots(), 0);
    held.clone().rev().filter_map(move |id| {
        let mark = streams.mark(id, held);
        let run = &mut runs[mark.slot as usize];
        *run = 1 + mark.after(id, walker.across_episodes).map_or(0, |_| *run);
        (*run >= walker.length).then(|| (id, odds.of(id))).filter(|&(_, odds)| odds > 0.0)
    })
}
