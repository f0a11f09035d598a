//! The columns that a reader adds to its batches on request, and the clocks behind them.

use batchwire::adapter::{Added, reserve};
use batchwire::packet::Packet;
use batchwire::stream::{self, Clocks};
use batchwire::{Limit, Limits};
use numpy::PyArray1;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// The values of the added columns of one batch.
#[derive(Debug)]
pub struct Columns(Vec<(Added, Vec<i64>)>);

pub fn named(names: &[String]) -> PyResult<Vec<Added>> {
    let known = Added::ALL.map(Added::name);
    match names.iter().find(|name| Added::named(name).is_none()) {
        Some(name) => Err(PyValueError::new_err(format!("add: {name:?} is not one of {known:?}"))),
        None => Ok(Added::ALL.into_iter().filter(|it| names.contains(&it.name().into())).collect()),
    }
}

impl Columns {
    pub fn new(added: &[Added]) -> Self {
        Self(added.iter().map(|&added| (added, Vec::new())).collect())
    }

    pub fn extend(
        &mut self,
        packet: &Packet<'_>,
        clocks: &Clocks,
        limits: &Limits,
    ) -> batchwire::Result<()> {
        let rows = packet.rows();
        for (added, values) in &mut self.0 {
            // Rows with no elements cost a packet nothing, so it may have any number.
            limits.check(Limit::DecodedBytes, (rows as u64).saturating_mul(8))?;
            reserve(values, rows)?;
            values.extend(added.values(packet, clocks).take(rows));
        }
        Ok(())
    }

    /// Each column that lacks values, and how many.
    pub fn unknown(&self) -> impl Iterator<Item = (Added, u64)> {
        let count = |(added, values): &(Added, Vec<i64>)| {
            (*added, values.iter().filter(|&&value| value == added.unknown()).count() as u64)
        };
        self.0.iter().map(count).filter(|&(_, rows)| rows > 0)
    }

    pub fn add_to(self, batch: &Bound<'_, PyAny>) -> PyResult<()> {
        for (added, values) in self.0 {
            let name = added.name();
            let dict = batch.cast::<PyDict>().map_err(|_| {
                PyTypeError::new_err(format!("add: {name} needs batches that are dicts"))
            })?;
            if dict.contains(name)? {
                return Err(PyValueError::new_err(format!("add: the stream has a field {name:?}")));
            }
            let mut array = PyArray1::from_vec(batch.py(), values).into_any();
            if added.time().is_some() {
                array = array.call_method1("view", ("datetime64[us]",))?;
            }
            dict.set_item(name, array)?;
        }
        Ok(())
    }
}

/// Converts times on one boot's clock to the wall clock.
#[pyclass(frozen, module = "batchwire")]
#[derive(Debug)]
pub struct FittedClock(pub(super) stream::FittedClock);

#[pymethods]
impl FittedClock {
    /// The microseconds since 1970, in UTC, at which the source's clock read `clock_us`.
    fn wall_time_us(&self, clock_us: u64) -> i64 {
        self.0.wall_time_us(clock_us)
    }

    /// By how many parts in a million the source's clock runs fast, on average.
    #[getter]
    fn drift_ppm(&self) -> f64 {
        self.0.drift_ppm()
    }

    /// How many arrivals were noted.
    #[getter]
    fn arrivals(&self) -> u64 {
        self.0.arrivals()
    }

    fn __repr__(&self) -> String {
        format!("FittedClock(drift_ppm={:.3}, arrivals={})", self.drift_ppm(), self.arrivals())
    }
}
