//! Keyword arguments, as the library's options.

use std::ops::RangeInclusive;

use batchwire::replay::{AddOptions, SampleOptions, SequenceOptions, TransitionOptions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyRange, PyRangeMethods, PyTuple};

use super::vectors::{self, Shaped};
use super::{Object, ReplayBuffer};
use crate::field_names::{name, names};
use crate::settings::count;
use crate::shutdown;

type Given<'a, 'py> = Option<&'a Object<'py>>;

/// The `streams`, `ends` and `priorities` of new rows. Each is a vector, or one value for all.
pub struct Tags {
    streams: Option<Shaped<u64>>,
    ends: Option<Shaped<bool>>,
    priorities: Option<Shaped<f64>>,
}

impl Tags {
    pub fn new([streams, ends, priorities]: [Given<'_, '_>; 3]) -> PyResult<Self> {
        Ok(Self {
            streams: streams.map(vectors::streams).transpose()?,
            ends: ends.map(vectors::ends).transpose()?,
            priorities: priorities.map(vectors::priorities).transpose()?,
        })
    }

    pub fn options(&self) -> AddOptions<'_> {
        let options = match &self.streams {
            None => AddOptions::new(),
            Some(one) if one.shape.is_empty() => AddOptions::new().with_stream(one.elements[0]),
            Some(each) => AddOptions::new().with_streams(&each.elements),
        };
        let options = match &self.ends {
            None => options,
            Some(one) if one.shape.is_empty() => options.with_end(one.elements[0]),
            Some(each) => options.with_ends(&each.elements),
        };
        match &self.priorities {
            None => options,
            Some(one) if one.shape.is_empty() => options.with_priority(one.elements[0]),
            Some(each) => options.with_priorities(&each.elements),
        }
    }
}

/// An int, a `range`, or a pair of the minimum and the maximum.
fn steps(value: &Object<'_>) -> PyResult<RangeInclusive<usize>> {
    shutdown::guard_thread();
    if let Ok(range) = value.cast::<PyRange>() {
        if range.step()? != 1 {
            return Err(PyValueError::new_err("n_step: a range must go up by 1"));
        }
        return Ok(range.start()?.max(0) as usize..=range.stop()?.max(1) as usize - 1);
    }
    match value.cast::<PyTuple>().map(Vec::from_iter).as_deref() {
        Ok([least, most]) => Ok(count("n_step", least)?..=count("n_step", most)?),
        _ => count("n_step", value).map(|steps| steps..=steps),
    }
}

impl ReplayBuffer {
    pub(super) fn sample_options(
        &self,
        fields: Given<'_, '_>,
        beta: Option<f64>,
    ) -> PyResult<SampleOptions> {
        let mut options = SampleOptions::new();
        if let Some(beta) = beta {
            options = options.with_prioritized(beta);
        }
        if let Some(fields) = names("fields", fields, self.buffer.schema())? {
            options = options.with_fields(fields);
        }
        Ok(options)
    }

    pub(super) fn transition_options(
        &self,
        [n_step, reward, from_last, fields]: [Given<'_, '_>; 4],
        gamma: f64,
        beta: Option<f64>,
    ) -> PyResult<TransitionOptions> {
        let mut options = TransitionOptions::new().with_gamma(gamma);
        if let Some(beta) = beta {
            options = options.with_prioritized(beta);
        }
        if let Some(n_step) = n_step {
            options = options.with_n_step_range(steps(n_step)?);
        }
        if let Some(reward) = reward {
            options = options.with_reward(name("reward", reward)?);
        }
        if let Some(from_last) = names("from_last", from_last, self.buffer.schema())? {
            options = options.with_from_last(from_last);
        }
        if let Some(fields) = names("fields", fields, self.buffer.schema())? {
            options = options.with_fields(fields);
        }
        Ok(options)
    }

    pub(super) fn sequence_options(
        &self,
        fields: Given<'_, '_>,
        across_episodes: bool,
        beta: Option<f64>,
    ) -> PyResult<SequenceOptions> {
        let mut options = SequenceOptions::new().with_across_episodes(across_episodes);
        if let Some(beta) = beta {
            options = options.with_prioritized(beta);
        }
        if let Some(fields) = names("fields", fields, self.buffer.schema())? {
            options = options.with_fields(fields);
        }
        Ok(options)
    }
}
