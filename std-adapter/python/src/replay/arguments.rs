//! Keyword arguments, as the library's options.

use std::ops::RangeInclusive;

use batchwire::replay::{AddOptions, FieldName, SampleOptions, SequenceOptions, TransitionOptions};
use batchwire::schema::{Schema, Segment};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyRange, PyRangeMethods, PyString, PyTuple};

use super::vectors::{self, Shaped};
use super::{Object, ReplayBuffer};
use crate::collect::collect;
use crate::errors::{with_place, wrong_type};
use crate::settings::count;
use crate::shutdown;
use crate::value::text_key;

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

fn segment<'a>(step: &'a Object<'_>) -> PyResult<Segment<'a>> {
    match step.is_instance_of::<PyInt>() {
        true => count("a position", step).map(Segment::Index),
        false => text_key(step).map(Segment::Key),
    }
}

/// A key, or a tuple of the keys and positions that lead into nested values.
pub fn name(argument: &str, value: &Object<'_>) -> PyResult<FieldName> {
    let name = match value.cast::<PyTuple>() {
        Ok(steps) => Vec::from_iter(steps).iter().map(segment).collect(),
        Err(_) => segment(value).map(|step| [step].into()),
    };
    name.map_err(|error| with_place(value.py(), argument, error))
}

/// Several of those, or one key. A tuple that is also a path of the `schema` is refused.
pub fn names(
    argument: &str,
    value: Given<'_, '_>,
    schema: Option<Schema<'_>>,
) -> PyResult<Option<Vec<FieldName>>> {
    shutdown::guard_thread();
    let Some(value) = value else { return Ok(None) };
    if value.is_instance_of::<PyString>() {
        return Ok(Some(vec![name(argument, value)?]));
    }
    if let Ok(steps) = value.cast::<PyTuple>().map(Vec::from_iter)
        && let Ok(path @ [_, _, ..]) =
            steps.iter().map(segment).collect::<PyResult<Vec<_>>>().as_deref()
        && schema
            .iter()
            .flat_map(Schema::fields)
            .any(|field| field.path().segments().take(path.len()).eq(path.iter().copied()))
    {
        let advice = format!("write [{value}] for one, or a list of keys for several");
        return Err(PyValueError::new_err(format!(
            "{argument}: {value} may be one nested name; {advice}"
        )));
    }
    let refused = |_| with_place(value.py(), argument, wrong_type("a list of names", value));
    collect(value.try_iter().map_err(refused)?.map(|each| name(argument, &each?))).map(Some)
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
        let options = beta.into_iter().fold(SampleOptions::new(), SampleOptions::with_prioritized);
        Ok(names("fields", fields, self.buffer.schema())?
            .into_iter()
            .fold(options, SampleOptions::with_fields))
    }

    pub(super) fn transition_options(
        &self,
        [n_step, reward, from_last, fields]: [Given<'_, '_>; 4],
        gamma: f64,
        beta: Option<f64>,
    ) -> PyResult<TransitionOptions> {
        type Options = TransitionOptions;
        let options =
            beta.into_iter().fold(Options::new().with_gamma(gamma), Options::with_prioritized);
        let options =
            n_step.map(steps).transpose()?.into_iter().fold(options, Options::with_n_step_range);
        let reward = reward.map(|reward| name("reward", reward)).transpose()?;
        let options = reward.into_iter().fold(options, Options::with_reward);
        let options = names("from_last", from_last, self.buffer.schema())?
            .into_iter()
            .fold(options, Options::with_from_last);
        Ok(names("fields", fields, self.buffer.schema())?
            .into_iter()
            .fold(options, Options::with_fields))
    }

    pub(super) fn sequence_options(
        &self,
        fields: Given<'_, '_>,
        across_episodes: bool,
        beta: Option<f64>,
    ) -> PyResult<SequenceOptions> {
        let options = SequenceOptions::new().with_across_episodes(across_episodes);
        let options = beta.into_iter().fold(options, SequenceOptions::with_prioritized);
        Ok(names("fields", fields, self.buffer.schema())?
            .into_iter()
            .fold(options, SequenceOptions::with_fields))
    }
}
