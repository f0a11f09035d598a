//! A named tensor that a component and its executor share.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::space::check_dtype;
use super::{Backend, BoxError, ExecutorError};
use crate::{ArrayView, DType, Nested};

/// A named tensor that outlasts a call, and is part of a checkpoint. Clones are the same variable.
pub struct Variable<B: Backend>(Arc<Shared<B>>);

struct Shared<B: Backend> {
    name: String,
    /// That of its tensor, which may not be that of the array that it started as.
    dtype: DType,
    shape: Vec<usize>,
    value: Mutex<B::Tensor<'static>>,
}

impl<B: Backend> Variable<B> {
    pub(super) fn new(
        backend: &B,
        name: String,
        value: ArrayView<'_>,
    ) -> Result<Self, ExecutorError> {
        let start = || {
            let tensor = B::keep(upload(backend, value)?, None)?;
            Ok::<_, BoxError>((B::describe(&tensor)?.0, tensor))
        };
        let (dtype, tensor) = start().map_err(|cause| ExecutorError::variable(&name, cause))?;
        let shape = value.shape().into();
        Ok(Self(Arc::new(Shared { name, dtype, shape, value: Mutex::new(tensor) })))
    }

    /// `COMPONENT/NAME`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The dimensions.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// Its value, with no copy. Ask again in each call, since the executor may have set it.
    pub fn get(&self) -> B::Tensor<'static> {
        self.lock().clone()
    }

    /// Gives it a new value, of the same dtype and shape.
    pub fn set(&self, value: B::Tensor<'_>) -> Result<(), ExecutorError> {
        let failed = |cause| ExecutorError::variable(self.name(), cause);
        let (dtype, shape) = B::describe(&value).map_err(failed)?;
        self.check(dtype, shape)?;
        let mut held = self.lock();
        *held = B::keep(value, Some(&held)).map_err(failed)?;
        Ok(())
    }

    /// Refuses a value that would not fit.
    pub(super) fn check(&self, dtype: DType, shape: &[usize]) -> Result<(), ExecutorError> {
        let refused = |reason: String| ExecutorError::variable(self.name(), reason);
        check_dtype(self.dtype(), B::tensor_dtype(dtype).unwrap_or(dtype)).map_err(refused)?;
        if shape != self.shape() {
            return Err(refused(format!("the shape is {shape:?}, expected {:?}", self.shape())));
        }
        Ok(())
    }

    /// A panic under the lock leaves a tensor of the right dtype and shape.
    pub(super) fn lock(&self) -> MutexGuard<'_, B::Tensor<'static>> {
        self.0.value.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Uploads one array.
pub(super) fn upload<'a, B: Backend>(
    backend: &B,
    array: ArrayView<'a>,
) -> Result<B::Tensor<'a>, BoxError> {
    match backend.upload(Nested::Leaf(array.into()))? {
        Nested::Leaf(tensor) => Ok(tensor),
        _ => Err("the backend's upload changed the nesting".into()),
    }
}

impl<B: Backend> Clone for Variable<B> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<B: Backend> fmt::Debug for Variable<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Variable({:?}: {}{:?})", self.name(), self.dtype(), self.shape())
    }
}
