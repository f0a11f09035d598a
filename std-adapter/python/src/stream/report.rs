//! The reports, stamps and other facts that a reader returns besides its batches.

use batchwire::{packet, stream};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

/// Declares a class of numbers to read, copied from the library's struct of the same name.
macro_rules! numbers {
    ($(#[$doc:meta])* $module:ident::$name:ident { $($field:ident)* } $($methods:tt)*) => {
        $(#[$doc])*
        #[pyclass(frozen, eq, module = "batchwire")]
        #[derive(Debug)]
        pub struct $name(pub(super) $module::$name);

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                $(self.0.$field == other.0.$field)&&*
            }
        }

        #[pymethods]
        impl $name {
            $(#[getter]
            fn $field(&self) -> u64 {
                self.0.$field.into()
            })*

            /// By name, so that a later release can add numbers and still read old pickles.
            fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
                crate::shutdown::guard_thread();
                let numbers = PyDict::new(py);
                $(numbers.set_item(stringify!($field), self.0.$field)?;)*
                (py.get_type::<Self>().getattr("_of")?, (numbers,)).into_pyobject(py)
            }

            /// Stored pickles call this, so its name is kept for good.
            #[classmethod]
            fn _of(_kind: &Bound<'_, PyType>, numbers: &Bound<'_, PyDict>) -> PyResult<Self> {
                let mut all = $module::$name::default();
                $(if let Some(number) = numbers.get_item(stringify!($field))? {
                    all.$field = number.extract()?;
                })*
                Ok(Self(all))
            }

            fn __repr__(&self) -> String {
                let fields = [$(format!("{}={}", stringify!($field), self.0.$field)),*];
                format!("{}({})", stringify!($name), fields.join(", "))
            }

            $($methods)*
        }
    };
}

numbers! {
    /// The totals of a stream, or of one source in it.
    stream::Report {
        packets rows bytes_skipped damaged missing before_joining repeated rows_dropped reboots
        schema_changes before_schema unreadable unfinished late rows_lost padding_bytes
    }

    /// Whether nothing is known to have been lost or damaged, on the link or at the source.
    #[getter]
    fn lossless(&self) -> bool {
        self.0.is_lossless()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

numbers! {
    /// Where a packet comes from, and when: `time_us` is on the source's clock.
    packet::Stamp { source boot sequence time_us dropped }
}

impl From<stream::Report> for Report {
    fn from(report: stream::Report) -> Self {
        Self(report)
    }
}
