//! What a method is given.

use std::fmt;

use super::space::in_words;
use super::{Backend, ExecutorError, ExecutorOptions};
use crate::Nested;

/// A method's arguments, which fit their spaces and are on its component's device.
pub struct Context<'a, B: Backend> {
    pub(super) backend: &'a B,
    pub(super) options: &'a ExecutorOptions,
    pub(super) names: &'a [String],
    pub(super) args: Vec<Nested<B::Tensor<'a>>>,
    pub(super) is_sample: bool,
}

impl<'a, B: Backend> Context<'a, B> {
    /// The argument whose space has this name. Its dicts are in the space's order.
    pub fn input(&self, name: &str) -> Result<&Nested<B::Tensor<'a>>, ExecutorError> {
        let place = self.names.iter().position(|own| own == name);
        let known = self.names.iter().map(String::as_str);
        Ok(&self.args[place.ok_or_else(|| ExecutorError::unknown("input", name, known))?])
    }

    /// An argument that is one tensor.
    pub fn tensor(&self, name: &str) -> Result<&B::Tensor<'a>, ExecutorError> {
        leaf(name, self.input(name)?)
    }

    /// One tensor of an argument that is a dict, such as a batch.
    pub fn field(&self, name: &str, key: &str) -> Result<&B::Tensor<'a>, ExecutorError> {
        match self.input(name)? {
            dict @ Nested::Dict(items) => {
                let known = items.iter().map(|(key, _)| key.as_str());
                leaf(key, dict.get(key).ok_or_else(|| ExecutorError::unknown("field", key, known))?)
            }
            other => Err(mistaken(name, other, "a dict")),
        }
    }

    /// The backend, open on the component's device.
    pub fn backend(&self) -> &'a B {
        self.backend
    }

    /// The executor's settings, such as how many threads the method may use.
    pub fn options(&self) -> &'a ExecutorOptions {
        self.options
    }

    /// Whether this is the build's run on zeros. A method with effects beyond its own state, such
    /// as writing a file, should then leave them out.
    pub fn is_sample(&self) -> bool {
        self.is_sample
    }
}

fn leaf<'v, T>(name: &str, value: &'v Nested<T>) -> Result<&'v T, ExecutorError> {
    value.leaf().ok_or_else(|| mistaken(name, value, "an array"))
}

fn mistaken<T>(name: &str, value: &Nested<T>, wanted: &str) -> ExecutorError {
    ExecutorError::definition(format_args!("{name:?} is {}, not {wanted}", in_words(value)))
}

impl<B: Backend> fmt::Debug for Context<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("inputs", &self.names).finish_non_exhaustive()
    }
}
