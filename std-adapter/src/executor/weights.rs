//! Reads and sets a model's variables from the host.

use super::build::Model;
use super::conform::in_words;
use super::variable::upload;
use super::{Backend, Executor, ExecutorError, Variable};
use crate::{Array, ArrayView, Nested};

impl<B: Backend> Executor<B> {
    /// The names of the variables, sorted.
    pub fn variable_names(&self) -> Result<Vec<&str>, ExecutorError> {
        Ok(self.stage.model()?.variables.keys().map(String::as_str).collect())
    }

    /// A copy of one variable.
    pub fn variable(&self, name: &str) -> Result<Array, ExecutorError> {
        let (backend, variable) = self.stage.model()?.variable(name)?;
        let read = backend.run(|| backend.download(variable.get()));
        read.map_err(|cause| ExecutorError::variable(name, cause))
    }

    /// A copy of each of these variables, in this order.
    pub fn variable_list(
        &self,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Vec<Array>, ExecutorError> {
        self.stage.model()?;
        names.into_iter().map(|name| self.variable(name.as_ref())).collect()
    }

    /// A dict of these variables under their names, which another executor's
    /// [`set_variables`](Self::set_variables) takes, directly or through a packet.
    pub fn variable_map(
        &self,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Nested<Array>, ExecutorError> {
        self.stage.model()?;
        let entry = |name: &str| Ok((name.to_owned(), Nested::Leaf(self.variable(name)?)));
        let entries = names.into_iter().map(|name| entry(name.as_ref()));
        entries.collect::<Result<_, _>>().map(Nested::Dict)
    }

    /// Sets the variables that a dict names, and leaves the others. If a name is unknown or a value
    /// does not fit, none is set.
    pub fn set_variables(&mut self, values: &Nested<ArrayView<'_>>) -> Result<(), ExecutorError> {
        let model = self.stage.model()?;
        let Nested::Dict(values) = values else {
            let reason = format!("variables are set from a dict, not from {}", in_words(values));
            return Err(ExecutorError::definition(reason));
        };
        // All are uploaded first, since a device can run out of memory.
        let mut uploaded = Vec::with_capacity(values.len());
        for (name, value) in values {
            let (backend, variable) = model.variable(name)?;
            let failed = |cause| ExecutorError::variable(name, cause);
            let no_array =
                || failed(format!("it is {}, expected an array", in_words(value)).into());
            let array = value.leaf().ok_or_else(no_array)?;
            variable.check(array.dtype(), array.shape())?;
            let tensor = upload(backend, *array).and_then(|tensor| B::keep(tensor, None));
            uploaded.push((backend, variable, tensor.map_err(failed)?));
        }
        (uploaded.into_iter())
            .try_for_each(|(backend, variable, tensor)| backend.run(|| variable.set(tensor)))
    }
}

impl<B: Backend> Model<B> {
    /// A variable, and the backend of its device.
    pub(super) fn variable(&self, name: &str) -> Result<(&B, &Variable<B>), ExecutorError> {
        let known = self.variables.keys().map(String::as_str);
        let unknown = || ExecutorError::unknown("variable", name, known);
        let (root, variable) = self.variables.get(name).ok_or_else(unknown)?;
        Ok((&self.roots[*root].backend, variable))
    }
}
