//! Streams. The package's `Reader` and `Writer` open files, and give these a function to call.

mod added;
mod file_object;
mod input;
pub mod meaning;
mod reader;
mod report;
mod writer;

use batchwire::stream::StreamError;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub use self::added::FittedClock;
pub use self::meaning::describe_stream;
pub use self::reader::PacketReader;
pub use self::report::{Report, Stamp};
pub use self::writer::PacketWriter;
use crate::errors::Raise;
use crate::settings;

impl Raise for StreamError {
    fn raise(self) -> PyErr {
        match self {
            // This re-raises any exception that a file object raised.
            Self::Io(error) => error.into(),
            Self::Data(error) => error.raise(),
            other => PyValueError::new_err(other.to_string()),
        }
    }
}

pub fn source_id(source: &Bound<'_, PyAny>) -> PyResult<u32> {
    u32::try_from(settings::count("source", source)?)
        .map_err(|_| PyValueError::new_err(format!("source: {source} does not fit in 32 bits")))
}
