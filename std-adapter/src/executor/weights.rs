//! Reads and sets a model's variables from the host.

use super::conform::in_words;
use super::error::look_up;
use super::{Backend, Executor, ExecutorError};
use crate::{Array, ArrayView, Nested};

impl<B: Backend> Executor<B> {
    /// The names of the variables, sorted.
    pub fn variable_names(&self) -> Result<Vec<&str>, ExecutorError> {
        Ok(self.stage.model()?.variables.keys().map(String::as_str).collect())
    }

    /// A copy of one variable.
    pub fn variable(&self, name: &str) -> Result<Array, ExecutorError> {
        look_up("variable", &self.stage.model()?.variables, name)?.read()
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
            let variable = look_up("variable", &model.variables, name)?;
            let no_array = || format!("it is {}, expected an array", in_words(value));
            let array = value.leaf().ok_or_else(|| ExecutorError::variable(name, no_array()))?;
            uploaded.push((variable, variable.prepare(*array)?));
        }
        uploaded.into_iter().try_for_each(|(variable, tensor)| variable.set(tensor))
    }
}
