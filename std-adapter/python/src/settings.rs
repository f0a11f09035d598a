//! What a caller can set: threads, limits, and how to pack.

use std::sync::atomic::{AtomicUsize, Ordering};

use batchwire::adapter::{FILTER_NAMES, LIMIT_NAMES};
use batchwire::{Axis, Level, Limit, Packer, Release};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::errors::{OrRaise, with_place, wrong_type};
use crate::value::{items_of, text_key};
use crate::{field_names, shutdown};

static THREADS: AtomicUsize = AtomicUsize::new(1);

/// Sets the maximum number of threads that one call encodes or decodes on. The default is 1, and 0
/// means one per core.
#[pyfunction]
pub fn set_num_threads(threads: &Bound<'_, PyAny>) -> PyResult<()> {
    THREADS.store(count("threads", threads)?, Ordering::Relaxed);
    Ok(())
}

pub fn threads() -> usize {
    THREADS.load(Ordering::Relaxed)
}

/// The argument called `name`, which is a whole number and not negative.
pub fn count(name: &str, value: &Bound<'_, PyAny>) -> PyResult<usize> {
    shutdown::guard_thread();
    value.extract().map_err(|error: PyErr| match error.is_instance_of::<PyTypeError>(value.py()) {
        true => with_place(value.py(), name, wrong_type("an int", value)),
        false => PyValueError::new_err(format!("{name}: {value} is negative, or too large")),
    })
}

pub fn axis(time_major: Option<bool>) -> Axis {
    if time_major == Some(true) { Axis::TimeMajor } else { Axis::Rows }
}

/// Nested values are walked by recursion, which must fit the stack of any thread.
const MAX_DEPTH: usize = 128;

/// The highest that `limit` can be set here.
fn ceiling(limit: Limit) -> usize {
    if limit == Limit::Depth { MAX_DEPTH } else { batchwire::adapter::ceiling(limit) }
}

/// Ends the message of a refusal for `limit`.
pub fn remedy(limit: Limit) -> String {
    let named = LIMIT_NAMES.iter().find(|(_, named)| *named == limit);
    named.map_or(String::new(), |(name, _)| match ceiling(limit) {
        usize::MAX => format!("; see limits=Limits({name}=...)"),
        most => format!("; see limits=Limits({name}=...), which goes up to {most}"),
    })
}

/// Limits on the sizes that input may claim. Any that you do not name keeps its default.
#[pyclass(frozen, eq, module = "batchwire")]
#[derive(Debug, PartialEq)]
pub struct Limits(batchwire::Limits);

#[pymethods]
impl Limits {
    #[new]
    #[pyo3(
        signature = (**limits),
        text_signature = "(*, decoded_bytes=..., packet_bytes=..., schema_bytes=..., fields=..., \
            rank=..., depth=..., sources=..., held_bytes=...)"
    )]
    fn new(limits: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let mut all = batchwire::Limits::DEFAULT;
        for (name, max) in limits.map_or(Ok(Vec::new()), items_of)? {
            let name = text_key(&name)?;
            let Some((_, limit)) = LIMIT_NAMES.iter().find(|(known, _)| *known == name) else {
                return Err(PyTypeError::new_err(format!("no limit is called {name:?}")));
            };
            all = all.with(*limit, count(name, &max)?.min(ceiling(*limit)));
        }
        Ok(Self(all))
    }

    /// Bytes of one packet, once decoded.
    #[getter]
    fn decoded_bytes(&self) -> usize {
        self.0.get(Limit::DecodedBytes)
    }

    /// Bytes of one packet, as stored.
    #[getter]
    fn packet_bytes(&self) -> usize {
        self.0.get(Limit::PacketBytes)
    }

    /// Bytes of one schema.
    #[getter]
    fn schema_bytes(&self) -> usize {
        self.0.get(Limit::SchemaBytes)
    }

    /// Leaves in one schema.
    #[getter]
    fn fields(&self) -> usize {
        self.0.get(Limit::Fields)
    }

    /// Dimensions of one array.
    #[getter]
    fn rank(&self) -> usize {
        self.0.get(Limit::Rank)
    }

    /// Levels of nesting.
    #[getter]
    fn depth(&self) -> usize {
        self.0.get(Limit::Depth)
    }

    /// Sources in one stream.
    #[getter]
    fn sources(&self) -> usize {
        self.0.get(Limit::Sources)
    }

    /// Bytes of packets that a reader holds until their schema comes.
    #[getter]
    fn held_bytes(&self) -> usize {
        self.0.get(Limit::HeldBytes)
    }

    fn __getnewargs_ex__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let limits = PyDict::new(py);
        LIMIT_NAMES
            .iter()
            .try_for_each(|(name, limit)| limits.set_item(name, self.0.get(*limit)))?;
        (PyTuple::empty(py), limits).into_pyobject(py)
    }

    fn __repr__(&self) -> String {
        let limits = LIMIT_NAMES.map(|(name, limit)| format!("{name}={}", self.0.get(limit)));
        format!("Limits({})", limits.join(", "))
    }
}

/// The limits that an optional argument stands for.
pub fn limits(given: Option<&Limits>) -> batchwire::Limits {
    given.map_or(batchwire::Limits::DEFAULT, |limits| limits.0)
}

/// The keywords that say how to pack.
#[derive(Clone, Copy, Default)]
pub struct Packing<'a, 'py> {
    /// The name of a filter, or a dict of them by the names of fields.
    pub filter: Option<&'a Bound<'py, PyAny>>,
    pub level: Option<&'a Bound<'py, PyAny>>,
    pub readable_by: Option<&'a Bound<'py, PyAny>>,
}

impl Packing<'_, '_> {
    /// Whether it sets only the level, which [`apply`](Self::apply) always sets anew. Its packer
    /// can then serve a later call.
    pub fn is_reusable(self) -> bool {
        self.filter.is_none() && self.readable_by.is_none()
    }

    /// `packer` with these settings, unless they contradict each other.
    pub fn apply(self, mut packer: Packer) -> PyResult<Packer> {
        let filter_named = |name: &Bound<'_, PyAny>| named("filter", FILTER_NAMES, name);
        if let Some(by_key) = self.filter.and_then(|filter| filter.cast::<PyDict>().ok()) {
            for (key, name) in items_of(by_key)?.iter() {
                packer =
                    packer.with_filter_of(field_names::name("filter", key)?, filter_named(name)?);
            }
        } else if let Some(name) = self.filter {
            packer = packer.with_filter(filter_named(name)?);
        }
        if let Some(name) = self.readable_by {
            packer = packer.with_readable_by(named("release", Release::NAMES, name)?);
        }
        let level = self.level.map(|name| named("level", Level::NAMES, name)).transpose()?;
        let packer = packer.with_level(level.unwrap_or_default());
        packer.check().or_raise().map(|()| packer)
    }
}

/// The `what` that has this `name` in `table`.
fn named<T: Copy>(what: &str, table: &[(&str, T)], name: &Bound<'_, PyAny>) -> PyResult<T> {
    let not_text = |_| wrong_type(format!("the name of a {what}"), name);
    let text: &str = name.extract().map_err(not_text)?;
    table.iter().find(|(known, _)| *known == text).map(|&(_, value)| value).ok_or_else(|| {
        let names = Vec::from_iter(table.iter().map(|&(name, _)| name)).join(", ");
        PyValueError::new_err(format!("no {what} is called {text:?}; there are: {names}"))
    })
}
