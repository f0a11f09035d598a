//! The ways to choose rows, and the updating of their priorities.

use super::buffer::State;
use super::error::{ReplayError, Result};
use super::pages::vec_for;
use super::random::{below, fraction};
use super::store::Store;
use super::{Output, ReplayBuffer};
use crate::ErrorKind;
use crate::schema::Schema;

impl ReplayBuffer {
    /// Draws `rows` rows, each as likely as any other and with replacement. Returns their ids.
    pub fn sample(&self, rows: usize, out: &mut (impl Output + ?Sized)) -> Result<Vec<u64>> {
        self.sample_runs(rows, 1, out)
    }

    /// Draws `runs` runs of `length` consecutive rows, and lays them end to end. Returns every row's id.
    ///
    /// The buffer knows nothing of episodes, so a run may cross the end of one.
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
        draw(store, (schema, rows), out, |ids| {
            for random in self.random.take(runs) {
                let start = store.held.start + below(starts, random);
                ids.extend(start..start + length as u64);
            }
        })
    }

    /// Draws `rows` rows with replacement, each in proportion to its priority to the power alpha.
    /// Returns their ids and their importance weights.
    ///
    /// A weight is the least chance that any row has, other than none, over this row's, to the
    /// power `beta`. So it is at most 1, and a `beta` of 1 undoes the bias in full.
    pub fn sample_prioritized(
        &self,
        rows: usize,
        beta: f64,
        out: &mut (impl Output + ?Sized),
    ) -> Result<(Vec<u64>, Vec<f32>)> {
        if !(0.0..f64::INFINITY).contains(&beta) {
            return Err(ErrorKind::InvalidArgument("beta must be finite, and 0 or more").into());
        }
        let state = self.read();
        let (store, schema) = self.with_at_least(1, &state)?;
        let (sum, least) = store.priorities.sum_and_least(&store.held);
        if sum == 0.0 {
            return Err(ErrorKind::InvalidArgument("every row has a priority of 0").into());
        }
        let mut weights = vec_for(rows)?;
        let ids = draw(store, (schema, rows), out, |ids| {
            for random in self.random.take(rows) {
                let id = store.priorities.find(fraction(random) * sum, &store.held);
                ids.push(id);
                weights.push((least / f64::from(store.priorities.get(id))).powf(beta) as f32);
            }
        })?;
        Ok((ids, weights))
    }

    /// Reads the rows with these ids, all of which it must hold.
    pub fn get(&self, ids: &[u64], out: &mut (impl Output + ?Sized)) -> Result<()> {
        let state = self.read();
        let held = state.held();
        if let Some(&id) = ids.iter().find(|id| !held.contains(id)) {
            return Err(ReplayError::NoSuchRow { id, held });
        }
        let (store, schema) = self.with_at_least(1, &state)?;
        let plan = || store.rows.plan(schema, ids.iter().copied(), |_| true);
        Ok(out.fill((schema, ids.len()), &store.scratch, plan)?)
    }

    /// Sets a priority for each id. A row with a priority of 0 is not drawn by priority. A new row
    /// has the highest that any has had, which is 1 at first.
    ///
    /// Evicted rows are ignored, and of two updates for one row the later counts. After an
    /// error, no priority has changed.
    pub fn update_priorities(&self, ids: &[u64], priorities: &[f64]) -> Result<()> {
        if ids.len() != priorities.len() {
            return Err(ErrorKind::InvalidArgument("each id needs one priority").into());
        }
        let state = &mut *self.write();
        let held = state.held();
        let updates = || ids.iter().copied().zip(priorities.iter().copied());
        for (id, priority) in updates() {
            if !(0.0..f64::INFINITY).contains(&priority) || self.scale(priority).is_infinite() {
                return Err(ReplayError::BadPriority { id, priority });
            } else if id >= held.end {
                return Err(ReplayError::NoSuchRow { id, held });
            }
        }
        let Some(store) = &mut state.store else { return Ok(()) };
        for (id, priority) in updates().filter(|(id, _)| held.contains(id)) {
            let scaled = self.scale(priority);
            store.priorities.set(id, scaled);
            store.priorities.refresh(id..id + 1, &held);
            state.top_priority = state.top_priority.max(scaled);
        }
        Ok(())
    }

    /// Moves to a sequence of draws that depends on the present one and on `number`.
    ///
    /// Copies of a buffer, forked or loaded, draw the same rows until each is given its own number.
    pub fn branch(&self, number: u64) {
        let _no_draws = self.write();
        self.random.branch(number);
    }

    /// A priority to the power alpha. It is 0 only for a priority of 0.
    fn scale(&self, priority: f64) -> f32 {
        if priority == 0.0 {
            return 0.0;
        }
        (priority.powf(self.options.alpha) as f32).max(f32::MIN_POSITIVE)
    }

    fn with_at_least<'a>(
        &'a self,
        needed: usize,
        state: &'a State,
    ) -> Result<(&'a Store, Schema<'a>)> {
        let held = (state.held().end - state.held().start) as usize;
        let found = state.store.as_deref().zip(self.schema()).filter(|_| held >= needed);
        found.ok_or(ReplayError::TooFewRows { needed, held })
    }
}

/// Fills `out` with the `rows` rows whose ids `select` lists, and returns those. A sampler is such a
/// `select`, under the read guard that `store` is borrowed from.
fn draw(
    store: &Store,
    (schema, rows): (Schema<'_>, usize),
    out: &mut (impl Output + ?Sized),
    select: impl FnOnce(&mut Vec<u64>),
) -> Result<Vec<u64>> {
    let mut ids = vec_for(rows)?;
    let drawn = &mut ids;
    out.fill((schema, rows), &store.scratch, move || {
        let drawn = drawn;
        select(drawn);
        store.rows.plan(schema, Vec::as_slice(drawn).iter().copied(), |_| true)
    })?;
    Ok(ids)
}
