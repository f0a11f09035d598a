//! One stat. The package's `stats.py` has a subclass for each kind.

use batchwire::adapter::{stat_result_bytes, try_clone_summary};
use batchwire::stats::{self, Kind, Value};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::extend::extend;
use super::value::{check_room_for_result, elements, pushed, to_python};
use super::{enter, from_state, options, to_state};
use crate::collect::collect;
use crate::errors::{OrRaise, wrong_type};

/// A stat of the kind that is named. Each kind has a subclass.
#[pyclass(subclass, module = "batchwire.stats")]
#[derive(Debug)]
pub struct Stat(pub(super) stats::Stat);

impl Stat {
    /// What `read` returns, as an object that is made after the borrow has ended.
    fn give<'py>(
        this: &Bound<'py, Self>,
        read: impl FnOnce(&mut stats::Stat) -> Value,
    ) -> PyResult<Bound<'py, PyAny>> {
        enter()?;
        check_room_for_result(stat_result_bytes(&this.try_borrow()?.0))?;
        let value = read(&mut this.try_borrow_mut()?.0);
        to_python(this.py(), &value)
    }
}

#[pymethods]
impl Stat {
    #[new]
    #[pyo3(signature = (kind, **options))]
    fn new(kind: &str, options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        // A root ships the same summaries as a worker, and also keeps its lifetime sum across a
        // reduce.
        Ok(Self(stats::Stat::new(self::options(kind, options)?).or_raise()?.into_root()))
    }

    /// Adds a number or a bool, or each element of an array or a tensor. The item kinds also take text.
    fn push(this: &Bound<'_, Self>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        enter()?;
        let is_one_item = this.try_borrow()?.0.options().kind() == Kind::Item;
        if !is_one_item && let Some(values) = elements(value)? {
            return extend(this, &values);
        }
        let value = pushed(value)?;
        this.try_borrow_mut()?.0.push(value).or_raise()
    }

    /// Adds the values in order, or each element of an array: all of them, or on an error none.
    fn extend(this: &Bound<'_, Self>, values: &Bound<'_, PyAny>) -> PyResult<()> {
        enter()?;
        let has_several_axes = values.getattr_opt("ndim")?.map_or(Ok(false), |rank| rank.gt(1))?;
        let flat = if has_several_axes { elements(values)? } else { None };
        extend(this, flat.as_ref().unwrap_or(values))
    }

    /// The value, or None if there is none.
    fn peek<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Self::give(this, |stat| stat.peek())
    }

    /// The value of the latest merge alone, which a reduce does not clear.
    fn peek_latest<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Self::give(this, |stat| stat.peek_latest())
    }

    /// Returns the value and clears. A moving average, a lifetime sum and a kept window are not
    /// cleared.
    fn reduce<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Self::give(this, stats::Stat::reduce)
    }

    /// Reduces, and returns a summary for a parent to merge.
    fn ship(this: &Bound<'_, Self>) -> PyResult<Summary> {
        enter()?;
        this.try_borrow_mut()?.0.ship().map(Summary).or_raise()
    }

    /// Adds summaries, or what other stats would ship, all or none. Those stats are not changed.
    fn merge(this: &Bound<'_, Self>, parts: &Bound<'_, PyAny>) -> PyResult<()> {
        enter()?;
        let summarise = |part: Bound<'_, PyAny>| match (part.cast::<Summary>(), part.cast::<Self>())
        {
            (Ok(summary), _) => try_clone_summary(&summary.get().0).or_raise(),
            (_, Ok(stat)) => stat.try_borrow()?.0.summary().or_raise(),
            _ => Err(wrong_type("a stat or a summary", &part)),
        };
        let parts = collect(parts.try_iter()?.map(|part| summarise(part?)))?;
        this.try_borrow_mut()?.0.merge(&parts).or_raise()
    }

    /// A sum's value, or a lifetime sum's growth, per second since the last reduce.
    fn throughput(&self) -> Option<f64> {
        self.0.throughput()
    }

    /// A lifetime sum's growth per second since it was made or unpickled.
    fn throughput_since_restore(&self) -> Option<f64> {
        self.0.throughput_since_restore()
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __repr__(&self) -> PyResult<String> {
        enter()?;
        Ok(self.0.to_string())
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        let state = to_state(this.py(), &this.try_borrow()?.0)?;
        let kind = this.try_borrow()?.0.options().kind().name();
        let arguments = this.is_exact_instance_of::<Self>().then_some(kind);
        (this.get_type(), PyTuple::new(this.py(), arguments)?, state).into_pyobject(this.py())
    }

    fn __setstate__(&mut self, state: &str) -> PyResult<()> {
        let restored: stats::Stat = from_state(state)?;
        let (expected, found) = (self.0.options().kind(), restored.options().kind());
        if expected != found {
            let reason = format!("the kind is {found} and should be {expected}");
            return Err(PyValueError::new_err(reason));
        }
        self.0 = restored;
        Ok(())
    }
}

/// What `Stat.ship` returns and `Stat.merge` takes. Pickle it to send it.
#[pyclass(frozen, module = "batchwire.stats")]
#[derive(Debug)]
pub struct Summary(stats::Summary);

#[pymethods]
impl Summary {
    #[new]
    fn new(state: &str) -> PyResult<Self> {
        from_state(state).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        (this.get_type(), (to_state(this.py(), &this.get().0)?,)).into_pyobject(this.py())
    }
}
