//! N-step transitions: a first row, the discounted sum of the rewards, and a last row.

use std::ops::RangeInclusive;

use batchwire_core::adapter::Take;

use super::error::{ReplayError, Result};
use super::fields::{Projection, names, require};
use super::pages::vec_for;
use super::sampling::{Odds, SampleOptions};
use super::store::Store;
use super::{Output, ReplayBuffer};
use crate::number::{self, Number};
use crate::random::below;
use crate::schema::{Field, Schema};
use crate::{DType, ErrorKind, FieldName, heap};

/// How transitions are drawn and made.
#[derive(Clone, Debug, PartialEq)]
pub struct TransitionOptions {
    n_step: RangeInclusive<usize>,
    gamma: f64,
    reward: FieldName,
    from_last: Option<Vec<FieldName>>,
    sample: SampleOptions,
}

impl TransitionOptions {
    /// One step, a gamma of 0.99, the reward in `"reward"`, every field, and uniform sampling.
    pub fn new() -> Self {
        let reward = "reward".into();
        Self { n_step: 1..=1, gamma: 0.99, reward, from_last: None, sample: SampleOptions::new() }
    }

    /// Sets the maximum number of steps in a transition. For more than one, set
    /// [`with_from_last`](Self::with_from_last) too.
    #[must_use]
    pub fn with_n_step(self, steps: usize) -> Self {
        self.with_n_step_range(steps..=steps)
    }

    /// Samples that number uniformly from `steps`, for each transition.
    #[must_use]
    pub fn with_n_step_range(self, steps: RangeInclusive<usize>) -> Self {
        Self { n_step: steps, ..self }
    }

    /// Sets the discount of one step, from 0 to 1.
    #[must_use]
    pub fn with_gamma(self, gamma: f64) -> Self {
        Self { gamma, ..self }
    }

    /// Sets the field that is summed. It has one number in each row. Integers are summed as `f32`.
    #[must_use]
    pub fn with_reward(self, reward: impl Into<FieldName>) -> Self {
        Self { reward: reward.into(), ..self }
    }

    /// Sets the fields that come from a transition's last row, such as `next_obs` and `terminated`.
    /// The others come from its first.
    #[must_use]
    pub fn with_from_last(self, fields: impl IntoIterator<Item: Into<FieldName>>) -> Self {
        Self { from_last: names(fields), ..self }
    }

    /// As [`SampleOptions::with_fields`].
    #[must_use]
    pub fn with_fields(self, fields: impl IntoIterator<Item: Into<FieldName>>) -> Self {
        Self { sample: self.sample.with_fields(fields), ..self }
    }

    /// As [`SampleOptions::with_prioritized`], for each transition's first row.
    #[must_use]
    pub fn with_prioritized(self, beta: f64) -> Self {
        Self { sample: self.sample.with_prioritized(beta), ..self }
    }

    fn check(&self) -> Result<(), ErrorKind> {
        let fault = if self.n_step.is_empty() || *self.n_step.start() == 0 {
            "n_step must be at least 1, or a range of such numbers that is not empty"
        } else if !(0.0..=1.0).contains(&self.gamma) {
            "gamma must be from 0 to 1"
        } else if *self.n_step.end() > 1 && self.from_last.is_none() {
            "with more than one step, from_last must name the fields that come from the last row, \
             such as next_obs and terminated"
        } else {
            return Ok(());
        };
        Err(ErrorKind::InvalidArgument(fault))
    }

    /// The reward's field, and its position.
    fn reward<'a>(&self, schema: Schema<'a>) -> Result<(usize, Field<'a>)> {
        let reward = require(&self.reward, schema, "reward")?;
        let mut found = schema.fields().enumerate().filter(|(_, it)| reward.covers(it.path()));
        match (found.next(), found.next()) {
            (Some((position, field)), None)
                if field.row_bytes() == field.dtype().size()
                    && field.dtype() != DType::Bool
                    && field.time().is_none() =>
            {
                Ok((position, field))
            }
            _ => Err(ReplayError::BadReward { name: self.reward.to_string() }),
        }
    }
}

impl Default for TransitionOptions {
    fn default() -> Self {
        Self::new()
    }
}

fn dtype_of_sums(reward: &Field<'_>) -> DType {
    if reward.dtype().is_float() { reward.dtype() } else { DType::F32 }
}

/// The projection of `schema` for a batch of transitions, in which each row is an array of
/// transitions with the shape `inner`.
pub fn project_transitions(
    schema: Schema<'_>,
    options: &TransitionOptions,
    inner: &[usize],
) -> Result<Projection> {
    options.check()?;
    let (position, reward) = options.reward(schema)?;
    let retyped = Some((position, dtype_of_sums(&reward))).filter(|_| !reward.dtype().is_float());
    let mut projection = Projection::new(schema, options.sample.fields.as_deref(), inner, retyped)?;
    for name in options.from_last.iter().flatten() {
        let named = require(name, schema, "from_last")?;
        if named.leaf() == Some(reward.path()) {
            return Err(
                ErrorKind::InvalidArgument("from_last names the reward, which is summed").into()
            );
        }
        for (field, _) in schema.fields().enumerate().filter(|(_, it)| named.covers(it.path())) {
            projection.set(schema, field, Take::Last)?;
        }
    }
    projection.set(schema, position, Take::Given)?;
    Ok(projection)
}

/// The transitions that a batch was filled with. Each list has one value per transition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Transitions {
    /// The id of its first row, which is the one that has its priority.
    pub ids: Vec<u64>,
    /// The id of its last row.
    pub last_ids: Vec<u64>,
    /// The steps that it took: fewer than were asked for at an episode's end or a stream's newest row.
    pub steps: Vec<u64>,
    /// Gamma to the power of those steps.
    pub discount: Vec<f32>,
    /// Its importance weight, which is 1 unless it was sampled by priority.
    pub weights: Vec<f32>,
}

impl ReplayBuffer {
    /// Samples `rows` rows with replacement, and fills `out` with the transition that each starts.
    ///
    /// A transition continues through the next rows of its stream, and stops early at the end of an
    /// episode or at the stream's newest row. Its reward is the discounted sum of theirs.
    pub fn sample_transitions(
        &self,
        rows: usize,
        options: &TransitionOptions,
        out: &mut (impl Output + ?Sized),
    ) -> Result<Transitions> {
        let state = self.read();
        let (store, schema) = self.with_at_least(1, &state)?;
        let odds = Odds::new(store, options.sample.beta)?;
        self.fill_transitions((store, schema), rows, options, out, |found| {
            found.ids.extend(self.random.take(rows).map(|random| odds.draw(random)));
            found.weights.extend(found.ids.iter().map(|&id| odds.weight(id)));
        })
    }

    /// The same for the transitions that start at the rows `ids`, which must all be in the buffer.
    pub fn get_transitions(
        &self,
        ids: &[u64],
        options: &TransitionOptions,
        out: &mut (impl Output + ?Sized),
    ) -> Result<Transitions> {
        let state = self.read();
        self.fill_transitions(self.with_all(ids, &state)?, ids.len(), options, out, |found| {
            found.ids.extend(ids);
            found.weights.resize(ids.len(), 1.0);
        })
    }

    /// `select` lists the ids and the weights of the first rows.
    fn fill_transitions(
        &self,
        (store, schema): (&Store, Schema<'_>),
        rows: usize,
        options: &TransitionOptions,
        out: &mut (impl Output + ?Sized),
        select: impl FnOnce(&mut Transitions),
    ) -> Result<Transitions> {
        let (projection, reward) =
            (project_transitions(schema, options, &[])?, options.reward(schema)?);
        let mut transitions = Transitions {
            ids: vec_for(rows)?,
            last_ids: vec_for(rows)?,
            steps: vec_for(rows)?,
            discount: vec_for(rows)?,
            weights: vec_for(rows)?,
        };
        let (dtype, mut walks) = (dtype_of_sums(&reward.1), vec_for(rows)?);
        let mut sums = heap::zeroed(rows * dtype.size())?;
        let (found, sums, projection) = (&mut transitions, &mut sums[..], &projection);
        let schema = projection.schema().unwrap_or(schema);
        out.fill((schema, rows), &store.scratch, move || {
            let (found, sums) = (found, sums);
            select(found);
            let (least, more) =
                (*options.n_step.start(), options.n_step.end() - options.n_step.start());
            let mut randoms = self.random.take(if more > 0 { rows } else { 0 });
            let mut most =
                || least as u64 + randoms.next().map_or(0, |it| below(more as u64 + 1, it));
            walks.extend(found.ids.iter().map(|&id| Walk::new(id, most())));
            walk(store, reward, options.gamma, &mut walks);

            let write = number::writer(dtype);
            for (walk, sum) in walks.iter().zip(sums.chunks_mut(dtype.size())) {
                // A sum that overflows is infinite, as it would be in that dtype.
                write(Number::Float(walk.sum), sum);
                found.last_ids.push(walk.id);
                found.steps.push(walk.steps);
                found.discount.push(walk.discount as f32);
            }
            let (found, sums): (&Transitions, &[u8]) = (found, sums);
            let ids = found.ids.iter().zip(&found.last_ids).map(|(&first, &last)| [first, last]);
            store.rows.plan(schema, ids, |field| projection.take(field), sums)
        })?;
        Ok(transitions)
    }
}

/// A transition that is being made.
struct Walk {
    /// The row that it takes next, or when it is done, took last.
    id: u64,
    steps: u64,
    most: u64,
    sum: f64,
    discount: f64,
}

impl Walk {
    fn new(id: u64, most: u64) -> Self {
        // Adding to -0 changes no number, not even -0.
        Self { id, steps: 0, most, sum: -0.0, discount: 1.0 }
    }
}

/// Takes every walk one step at a time, so that their cache misses overlap.
fn walk(store: &Store, (position, reward): (usize, Field<'_>), gamma: f64, walks: &mut [Walk]) {
    let (read, mut bytes, mut goes_on) = (number::reader(reward.dtype()), [0; 8], true);
    walks.iter().for_each(|walk| store.prefetch(walk.id));
    while std::mem::take(&mut goes_on) {
        for walk in walks.iter_mut().filter(|walk| walk.steps < walk.most) {
            let reward =
                store.rows.plain(walk.id, position, &mut bytes).expect("a number is plain");
            walk.sum += walk.discount * read(reward).to_f64();
            (walk.discount, walk.steps) = (walk.discount * gamma, walk.steps + 1);
            if walk.steps < walk.most {
                match store.streams.mark(walk.id, &store.held).after(walk.id, false) {
                    Some(next) => {
                        store.prefetch(next);
                        (walk.id, goes_on) = (next, true);
                    }
                    None => walk.most = walk.steps,
                }
            }
        }
    }
}
