//! Named tensors that a component and its executor share, and how the host reads and sets them.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::error::look_up;
use super::space::{check_dtype, in_words};
use super::{Backend, Executor, ExecutorError};
use crate::{Array, ArrayView, BoxError, DType, Nested};

/// A named tensor that outlasts a call, and is part of a checkpoint. Clones are the same variable.
pub struct Variable<B: Backend>(Arc<Shared<B>>);

struct Shared<B: Backend> {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    value: Mutex<B::Tensor<'static>>,
    /// Last, so that the tensor is dropped while its device is open.
    backend: Arc<B>,
}

impl<B: Backend> Variable<B> {
    pub(super) fn new(
        backend: &Arc<B>,
        name: String,
        value: ArrayView<'_>,
    ) -> Result<Self, ExecutorError> {
        let tensor = kept(&**backend, value).map_err(|cause| ExecutorError::variable(&name, cause));
        let (dtype, shape, backend) = (value.dtype(), value.shape().into(), Arc::clone(backend));
        Ok(Self(Arc::new(Shared { name, dtype, shape, value: Mutex::new(tensor?), backend })))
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

    /// Its value, with no copy. Call this again in each method call, since the executor may have
    /// set it.
    ///
    /// On candle this is the variable itself, which a later [`set`](Self::set) changes. To keep the
    /// old value there, take `get().copy()?.detach()`.
    pub fn get(&self) -> B::Tensor<'static> {
        self.lock().clone()
    }

    /// Sets its value, which must have the same dtype and shape. Changing one of the two later does
    /// not affect the other.
    pub fn set(&self, value: B::Tensor<'_>) -> Result<(), ExecutorError> {
        let set = || {
            let (dtype, shape) = B::describe(&value)?;
            check_dtype(B::tensor_dtype(self.dtype()).unwrap_or(self.dtype()), dtype)?;
            self.check_shape(shape)?;
            let mut held = self.lock();
            *held = self.0.backend.keep(value, Some(&held))?;
            Ok::<_, BoxError>(())
        };
        set().map_err(|cause| ExecutorError::variable(self.name(), cause))
    }

    /// Refuses an array that would not fit.
    pub(super) fn check(&self, dtype: DType, shape: &[usize]) -> Result<(), ExecutorError> {
        let checked = check_dtype(self.dtype(), dtype).and_then(|()| self.check_shape(shape));
        checked.map_err(|reason| ExecutorError::variable(self.name(), reason))
    }

    fn check_shape(&self, shape: &[usize]) -> Result<(), String> {
        if shape == self.shape() {
            return Ok(());
        }
        Err(format!("the shape is {shape:?}, expected {:?}", self.shape()))
    }

    /// Uploads `array` as a tensor that can then be assigned without allocating.
    fn prepare(&self, array: ArrayView<'_>) -> Result<B::Tensor<'static>, ExecutorError> {
        self.check(array.dtype(), array.shape())?;
        kept(&*self.0.backend, array).map_err(|cause| ExecutorError::variable(self.name(), cause))
    }

    /// A copy on the host, of its own dtype whatever that of its tensor.
    pub(super) fn read(&self) -> Result<Array, ExecutorError> {
        let backend = &self.0.backend;
        let read = || {
            let mut array = backend.download(self.get())?;
            if self.dtype() == DType::Bool && array.dtype() == DType::U8 {
                array.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
                let bools = ArrayView::from_bytes(DType::Bool, self.shape(), array.view().bytes())?;
                array = Array::copy_of(bools)?;
            }
            Ok::<_, BoxError>(array)
        };
        backend.run(read).map_err(|cause| ExecutorError::variable(self.name(), cause))
    }

    /// A panic under the lock leaves a tensor of the right dtype and shape.
    pub(super) fn lock(&self) -> MutexGuard<'_, B::Tensor<'static>> {
        self.0.value.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Uploads an array, for a variable to hold.
fn kept<B: Backend>(backend: &B, array: ArrayView<'_>) -> Result<B::Tensor<'static>, BoxError> {
    if array.dtype() == DType::Bool && array.bytes().iter().any(|&byte| byte > 1) {
        return Err("a bool is neither 0 nor 1".into());
    }
    match backend.upload(Nested::Leaf(array.into()))? {
        Nested::Leaf(tensor) => backend.keep(tensor, None),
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
