//! The arrays that rows are sampled into.

use batchwire::adapter::Uninit;
use batchwire::replay::{self, ReplayError};
use batchwire::schema::Schema;
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;

use super::{Object, ReplayBuffer};
use crate::outputs::Outputs;

impl ReplayBuffer {
    /// Has `draw` fill arrays of `rows` rows, which are those of `out` or new.
    ///
    /// They have the buffer's schema, or a `projected` one with fewer fields or more axes. Each has
    /// the bytes that `draw` expects, but `draw` may take them for more rows with fewer axes.
    pub(super) fn fill<'py, T: Send>(
        &self,
        py: Python<'py>,
        (projected, rows): (Option<Schema<'_>>, usize),
        (out, device): (Option<&Object<'py>>, Option<&Object<'py>>),
        draw: impl Fn(&replay::ReplayBuffer, &mut Uninit<'_, '_>) -> Result<T, ReplayError> + Sync,
    ) -> PyResult<(Object<'py>, T)> {
        if device.is_some() {
            return Err(PyNotImplementedError::new_err("device"));
        }
        let schema = loop {
            if let Some(schema) = projected.or(self.buffer.schema()) {
                break schema;
            }
            // Drawing from an empty buffer raises its own error, unless rows have just been added.
            let refusal = self.run(py, 0, |buffer| draw(buffer, &mut Uninit(&mut [])));
            if self.buffer.schema().is_none() {
                refusal?;
            }
        };
        let mut outputs = Outputs::new(py, schema, std::iter::repeat(rows), out)?;
        let (bytes, mut fields) = (outputs.byte_len(), outputs.bytes_mut()?);
        let drawn = self.run(py, bytes, |buffer| draw(buffer, &mut Uninit(&mut fields)))?;
        Ok((outputs.finish(py)?, drawn))
    }
}
