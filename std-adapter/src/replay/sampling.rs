//! The ways to choose rows, and the updating of their priorities.

use batchwire_core::adapter::NO_ROW;

use super::buffer::State;
use super::error::{ReplayError, Result};
use super::fields::{Projection, names};
use super::pages::vec_for;
use super::store::Store;
use super::{Output, ReplayBuffer};
use crate::random::{below, fraction};
use crate::schema::Schema;
use crate::{ErrorKind, FieldName};

/// How rows are sampled, and which of their fields are read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SampleOptions {
    pub(super) fields: Option<Vec<FieldName>>,
    pub(super) beta: Option<f64>,
}

impl SampleOptions {
    /// Every field, of rows that are all as likely.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the fields to read. The batch has them in the buffer's order.
    #[must_use]
    pub fn with_fields(self, fields: impl IntoIterator<Item: Into<FieldName>>) -> Self {
        Self { fields: names(fields), ..self }
    }

    /// Samples by priority, with this `beta`. See [`ReplayBuffer::sample_prioritized`].
    #[must_use]
    pub fn with_prioritized(self, beta: f64) -> Self {
        Self { beta: Some(beta), ..self }
    }
}

/// The projection of `schema` for a batch with these `options`, in which each row is an array of
/// the buffer's rows with the shape `inner`.
pub fn project_rows(
    schema: Schema<'_>,
    options: &SampleOptions,
    inner: &[usize],
) -> Result<Projection> {
    Projection::new(schema, options.fields.as_deref(), inner, None)
}

/// The rows that were drawn.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// Their ids.
    pub ids: Vec<u64>,
    /// Their importance weights, which are all 1 unless they were sampled by priority.
    pub weights: Vec<f32>,
}

impl ReplayBuffer {
    /// Samples `rows` rows uniformly, with replacement. Returns their ids.
    pub fn sample(&self, rows: usize, out: &mut (impl Output + ?Sized)) -> Result<Vec<u64>> {
        self.sample_runs(rows, 1, out)
    }

    /// Samples `runs` runs of `length` consecutive rows, and concatenates them. Returns every row's
    /// id.
    ///
    /// Unlike [a sequence](Self::sample_sequences), a run ignores streams and episodes.
    pub fn sample_runs(
        &self,
        runs: usize,
        length: usize,
        out: &mut (impl Output + ?Sized),
    ) -> Result<Vec<u64>> {
        if length == 0 {
            return Err(ErrorKind::InvalidArgument("a run must have at least one row").into());
        }
        let state = self.read();
        let (store, schema) = self.with_at_least(length, &state)?;
        let rows = runs.checked_mul(length).ok_or(ErrorKind::Overflow)?;
        let starts = store.held.end - store.held.start - (length as u64 - 1);
        draw(store, (schema, &Projection::WHOLE), (rows, 1), out, |ids| {
            for random in self.random.take(runs) {
                let start = store.held.start + below(starts, random);
                ids.extend(start..start + length as u64);
            }
        })
    }

    /// Samples `rows` rows with replacement, each in proportion to its priority to the power alpha.
    /// Returns their ids and their importance weights.
    ///
    /// A row's weight is `(min_p / p)^beta`, where `p` is its probability and `min_p` is the
    /// smallest probability that is not 0. So it is at most 1, and a `beta` of 1 fully corrects the
    /// bias.
    pub fn sample_prioritized(
        &self,
        rows: usize,
        beta: f64,
        out: &mut (impl Output + ?Sized),
    ) -> Result<(Vec<u64>, Vec<f32>)> {
        let sample = self.sample_with(rows, &SampleOptions::new().with_prioritized(beta), out)?;
        Ok((sample.ids, sample.weights))
    }

    /// Samples `rows` rows with replacement, as `options` say.
    pub fn sample_with(
        &self,
        rows: usize,
        options: &SampleOptions,
        out: &mut (impl Output + ?Sized),
    ) -> Result<Sample> {
        let state = self.read();
        let (store, schema) = self.with_at_least(1, &state)?;
        let (odds, projection) =
            (Odds::new(store, options.beta)?, project_rows(schema, options, &[])?);
        let mut weights = vec_for(rows)?;
        let ids = draw(store, (schema, &projection), (rows, 1), out, |ids| {
            ids.extend(self.random.take(rows).map(|random| odds.draw(random)));
            weights.extend(ids.iter().map(|&id| odds.weight(id)));
        })?;
        Ok(Sample { ids, weights })
    }

    /// Reads the rows with these ids, which must all be in the buffer.
    pub fn get(&self, ids: &[u64], out: &mut (impl Output + ?Sized)) -> Result<()> {
        get_with(self, ids, &SampleOptions::new(), out)
    }

    /// Reads only these `fields` of them, and decodes no other.
    pub fn get_fields(
        &self,
        ids: &[u64],
        fields: impl IntoIterator<Item: Into<FieldName>>,
        out: &mut (impl Output + ?Sized),
    ) -> Result<()> {
        get_with(self, ids, &SampleOptions::new().with_fields(fields), out)
    }

    /// Sets a priority for each id. A row with a priority of 0 is never sampled by priority. A new
    /// row gets the highest priority that any row has had, which is 1 at first.
    ///
    /// Evicted rows and [`NO_ROW`](super::NO_ROW) are ignored, and if a row is updated twice, the
    /// later update wins. After an error, no priority has changed.
    pub fn update_priorities(&self, ids: &[u64], priorities: &[f64]) -> Result<()> {
        if ids.len() != priorities.len() {
            return Err(ErrorKind::InvalidArgument("each id needs one priority").into());
        }
        let state = &mut *self.write();
        let held = state.held();
        let updates =
            || ids.iter().copied().zip(priorities.iter().copied()).filter(|&(id, _)| id != NO_ROW);
        for (id, priority) in updates() {
            self.scale(id, priority)?;
            if id >= held.end {
                return Err(ReplayError::NoSuchRow { id, held });
            }
        }
        let Some(store) = &mut state.store else { return Ok(()) };
        for (id, priority) in updates().filter(|(id, _)| held.contains(id)) {
            let scaled = self.scale(id, priority)?;
            store.priorities.set(id, scaled);
            store.priorities.refresh(id..id + 1, &held);
            state.top_priority = state.top_priority.max(scaled);
        }
        Ok(())
    }

    /// Reseeds the random generator from its current state and `number`.
    ///
    /// Forked or loaded copies of a buffer sample the same rows, until each branches with its own
    /// number.
    pub fn branch(&self, number: u64) {
        let _no_draws = self.write();
        self.random.branch(number);
    }

    /// The `priority` of the row `id` to the power alpha. It is 0 only for a priority of 0.
    pub(super) fn scale(&self, id: u64, priority: f64) -> Result<f32> {
        let scaled = (priority.powf(self.options.alpha) as f32).max(f32::MIN_POSITIVE);
        if !(0.0..f64::INFINITY).contains(&priority) || scaled.is_infinite() {
            return Err(ReplayError::BadPriority { id, priority });
        }
        Ok(if priority == 0.0 { 0.0 } else { scaled })
    }

    pub(super) fn with_at_least<'a>(
        &'a self,
        needed: usize,
        state: &'a State,
    ) -> Result<(&'a Store, Schema<'a>)> {
        let held = (state.held().end - state.held().start) as usize;
        let found = state.store.as_deref().zip(self.schema()).filter(|_| held >= needed);
        found.ok_or(ReplayError::TooFewRows { needed, held })
    }

    /// The store and the schema, if it holds every one of `ids`.
    pub(super) fn with_all<'a>(
        &'a self,
        ids: &[u64],
        state: &'a State,
    ) -> Result<(&'a Store, Schema<'a>)> {
        let held = state.held();
        match ids.iter().find(|id| !held.contains(id)) {
            Some(&id) => Err(ReplayError::NoSuchRow { id, held }),
            None => self.with_at_least(usize::from(self.schema().is_none()), state),
        }
    }
}

/// [`ReplayBuffer::get`], of the fields that `options` name.
pub fn get_with(
    buffer: &ReplayBuffer,
    ids: &[u64],
    options: &SampleOptions,
    out: &mut (impl Output + ?Sized),
) -> Result<()> {
    let state = buffer.read();
    let (store, schema) = buffer.with_all(ids, &state)?;
    let projection = project_rows(schema, options, &[])?;
    let schema = projection.schema().unwrap_or(schema);
    let (ids, rows) = (ids.iter().map(|&id| [id; 2]), ids.len());
    let plan = || store.rows.plan(schema, ids, |field| projection.take(field), &[]);
    Ok(out.fill((schema, rows), &store.scratch, plan)?)
}

/// The probability of sampling each row of a store that is not empty.
#[derive(Clone, Copy)]
pub(super) struct Odds<'a> {
    store: &'a Store,
    /// Beta, the sum of the scaled priorities, and the smallest of them that is not 0.
    by_priority: Option<(f64, f64, f64)>,
}

impl<'a> Odds<'a> {
    /// By priority if there is a `beta`, and else uniform.
    pub(super) fn new(store: &'a Store, beta: Option<f64>) -> Result<Self> {
        let Some(beta) = beta else { return Ok(Self { store, by_priority: None }) };
        if !(0.0..f64::INFINITY).contains(&beta) {
            return Err(ErrorKind::InvalidArgument("beta must be finite, and 0 or more").into());
        }
        let (sum, least) = store.priorities.sum_and_min(&store.held);
        if sum == 0.0 {
            return Err(ErrorKind::InvalidArgument("every row has a priority of 0").into());
        }
        Ok(Self { store, by_priority: Some((beta, sum, least)) })
    }

    pub(super) fn draw(self, random: u64) -> u64 {
        let Store { priorities, held, .. } = self.store;
        match self.by_priority {
            Some((_, sum, _)) => priorities.find(fraction(random) * sum, held),
            None => held.start + below(held.end - held.start, random),
        }
    }

    /// The unnormalised probability of the row `id`.
    pub(super) fn of(self, id: u64) -> f64 {
        self.by_priority.map_or(1.0, |_| self.store.priorities.get(id).into())
    }

    pub(super) fn weight(self, id: u64) -> f32 {
        self.by_priority.map_or(1.0, |(beta, _, least)| (least / self.of(id)).powf(beta) as f32)
    }
}

/// Fills `out` with `rows` rows of a projection of `schema`. Each is made of `length` of the
/// buffer's rows, whose ids `select` lists. Returns those ids. Every sampler is such a `select`,
/// run under the read guard that `store` is borrowed from.
pub(super) fn draw(
    store: &Store,
    (schema, projection): (Schema<'_>, &Projection),
    (rows, length): (usize, usize),
    out: &mut (impl Output + ?Sized),
    select: impl FnOnce(&mut Vec<u64>),
) -> Result<Vec<u64>> {
    let mut ids = vec_for(rows.checked_mul(length).ok_or(ErrorKind::Overflow)?)?;
    let (drawn, schema) = (&mut ids, projection.schema().unwrap_or(schema));
    out.fill((schema, rows), &store.scratch, move || {
        let drawn = drawn;
        select(drawn);
        let ids = Vec::as_slice(drawn).iter().map(|&id| [id; 2]);
        store.rows.plan(schema, ids, |field| projection.take(field), &[])
    })?;
    Ok(ids)
}
