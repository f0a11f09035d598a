//! Stats and the logger.
//!
//! No borrow or lock of theirs is held while Python's code runs or the GIL is released. So threads
//! can share them, and a `fork` never finds one locked.

mod extend;
mod logger;
mod stat;
mod value;

use std::io::{self, Write};

use batchwire::adapter;
use batchwire::stats::{Kind, LoggerError, StatsError, StatsOptions};
use pyo3::exceptions::{PyMemoryError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::logger::{Logger, append_json_line};
pub use self::stat::{Stat, Summary};
use crate::collect::collect;
use crate::errors::{DamageError, OrRaise, Raise};
use crate::value::{items_of, text_key};
use crate::{settings, shutdown, spare};

/// Every call starts with this.
#[inline]
fn enter() -> PyResult<()> {
    shutdown::guard_thread();
    spare::check()
}

/// Checks that `bytes` can be allocated, before allocations that would abort if they failed.
fn check_room(bytes: usize) -> PyResult<()> {
    adapter::check_room(bytes).or_raise()
}

fn exception(cause: StatsError, message: String) -> PyErr {
    match cause {
        StatsError::BadValue { value, .. } if value != "NaN" => PyTypeError::new_err(message),
        StatsError::OutOfMemory(_) => PyMemoryError::new_err(message),
        StatsError::BadReport(_) | StatsError::BadState(_) => DamageError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

impl Raise for StatsError {
    fn raise(self) -> PyErr {
        exception(self, self.to_string())
    }
}

impl Raise for LoggerError {
    fn raise(self) -> PyErr {
        use std::io::{Error, ErrorKind::*};
        let message = self.to_string();
        match self {
            Self::Stat { cause, .. } | Self::Report { cause, .. } => exception(cause, message),
            Self::File { cause, .. } => match cause.kind() {
                InvalidData | UnexpectedEof => DamageError::new_err(message),
                kind => Error::new(kind, message).into(),
            },
            _ => PyValueError::new_err(message),
        }
    }
}

/// A kind, with the options that were given as keywords. The library says which go with which kind.
fn options(kind: &str, keywords: Option<&Bound<'_, PyDict>>) -> PyResult<StatsOptions> {
    enter()?;
    let mut options = StatsOptions::new(kind.parse::<Kind>().or_raise()?);
    let mut keep = false;
    for (name, value) in keywords.map_or(Ok(Vec::new()), items_of)? {
        options = match text_key(&name)? {
            "window" | "coefficient" | "percentiles" if value.is_none() => options,
            "window" => options.with_window(settings::count("window", &value)?),
            "coefficient" => options.with_coefficient(value.extract()?),
            "percentiles" => {
                options.with_percentiles(&collect(value.try_iter()?.map(|item| item?.extract()))?)
            }
            "throughput" if value.is_truthy()? => options.with_throughput(),
            "throughput" => options,
            "keep" => {
                keep = value.is_truthy()?;
                options
            }
            other => return Err(PyTypeError::new_err(format!("no option is called {other:?}"))),
        };
    }
    match options.window() {
        _ if !keep => Ok(options),
        Some(window) => Ok(options.with_kept_window(window)),
        None => Err(PyValueError::new_err("keep: it needs a window")),
    }
}

/// What is pickled: the library's own state, as JSON, which later releases go on reading.
fn to_state<'py>(py: Python<'py>, value: &impl Serialize) -> PyResult<Bound<'py, PyString>> {
    struct Json(Vec<u8>);

    impl Write for Json {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.try_reserve(bytes.len())?;
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    enter()?;
    let mut json = Json(Vec::new());
    let write = || serde_json::to_writer(&mut json, value).map_err(io::Error::from);
    adapter::deserializing(write, |lack| io::Error::new(io::ErrorKind::OutOfMemory, lack))?;
    PyString::from_bytes(py, &json.0)
}

fn from_state<T: DeserializeOwned>(state: &str) -> PyResult<T> {
    enter()?;
    adapter::check_room_to_restore(state.as_bytes()).or_raise()?;
    let read = || serde_json::from_str(state).map_err(|it| DamageError::new_err(it.to_string()));
    adapter::deserializing(read, Raise::raise)
}
