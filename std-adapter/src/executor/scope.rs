//! What a component's constructor is given.

use std::fmt;
use std::sync::Arc;

use super::build::{Spaces, Variables};
use super::error::look_up;
use super::{Backend, ExecutorError, ExecutorOptions, Space, Variable, number};
use crate::{Array, ArrayView, Nested};

/// Makes a component's variables, each named `COMPONENT/NAME`.
pub struct Scope<'a, B: Backend> {
    pub(super) component: &'a str,
    pub(super) backend: &'a Arc<B>,
    pub(super) options: &'a ExecutorOptions,
    pub(super) spaces: &'a Spaces,
    /// Those of the components before this one too.
    pub(super) variables: &'a mut Variables<B>,
}

impl<'a, B: Backend> Scope<'a, B> {
    /// A variable that starts as a copy of `value`, whose dtype and shape it keeps for good.
    pub fn variable(
        &mut self,
        name: &str,
        value: ArrayView<'_>,
    ) -> Result<Variable<B>, ExecutorError> {
        let name = self.full_name(name);
        if self.variables.contains_key(&name) {
            return Err(ExecutorError::variable(&name, "the name is used twice"));
        }
        let variable = Variable::new(self.backend, name.clone(), value)?;
        self.variables.insert(name, variable.clone());
        Ok(variable)
    }

    /// A variable of the executor's float type. `next` gives its elements, in row-major order.
    pub fn floats(
        &mut self,
        name: &str,
        shape: &[usize],
        mut next: impl FnMut() -> f64,
    ) -> Result<Variable<B>, ExecutorError> {
        let float = self.options.float();
        let mut array = Array::zeros(float, shape)
            .map_err(|error| ExecutorError::variable(&self.full_name(name), error))?;
        for element in array.bytes_mut().chunks_mut(float.size()) {
            number::write_float(next(), float, element);
        }
        self.variable(name, array.view())
    }

    /// A variable of a component that the build was given before this one, by its full name.
    pub fn shared(&self, name: &str) -> Result<Variable<B>, ExecutorError> {
        look_up("variable", self.variables, name).cloned()
    }

    fn full_name(&self, name: &str) -> String {
        format!("{}/{name}", self.component)
    }

    /// One of the spaces that the build was given, to size variables by.
    pub fn space(&self, name: &str) -> Result<&'a Nested<Space>, ExecutorError> {
        look_up("space", self.spaces, name)
    }

    /// The backend, open on the component's device.
    pub fn backend(&self) -> &'a B {
        self.backend
    }

    /// The executor's settings.
    pub fn options(&self) -> &'a ExecutorOptions {
        self.options
    }
}

impl<B: Backend> fmt::Debug for Scope<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("variables", &self.variables).finish_non_exhaustive()
    }
}
