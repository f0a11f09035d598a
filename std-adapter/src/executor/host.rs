//! The backend whose tensors are the library's own arrays.

use std::sync::Arc;

use super::{Backend, ExecutorOptions, Variable};
use crate::{Array, ArrayView, BoxError, DType, Device, Element, Nested, Result};

/// The backend for methods in plain Rust. Arguments are borrowed, and results are moved.
#[derive(Debug)]
#[non_exhaustive]
pub struct Host;

/// An array on the host that is borrowed, or else shared by its clones. It is made with `From`.
#[derive(Clone, Debug)]
pub struct HostTensor<'a>(Held<'a>);

#[derive(Clone, Debug)]
enum Held<'a> {
    /// Boxed, since a view is some 300 bytes and a call moves each tensor many times.
    Borrowed(Box<ArrayView<'a>>),
    Shared(Arc<Array>),
}

impl HostTensor<'_> {
    /// Its dtype, shape and elements.
    #[inline]
    pub fn view(&self) -> ArrayView<'_> {
        match &self.0 {
            Held::Borrowed(view) => **view,
            Held::Shared(array) => array.view(),
        }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        match &self.0 {
            Held::Borrowed(view) => view.dtype(),
            Held::Shared(array) => array.dtype(),
        }
    }

    /// The dimensions.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        match &self.0 {
            Held::Borrowed(view) => view.shape(),
            Held::Shared(array) => array.shape(),
        }
    }

    /// The elements. `T` must be its own dtype.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.view().as_slice()
    }

    /// The array, which is first copied if anything else can see it.
    fn make_mut(&mut self) -> Result<&mut Array> {
        if !matches!(&self.0, Held::Shared(array) if Arc::strong_count(array) == 1) {
            *self = Array::copy_of(self.view())?.into();
        }
        match &mut self.0 {
            Held::Shared(array) => Ok(Arc::get_mut(array).expect("it has just one holder")),
            Held::Borrowed(_) => unreachable!("it has just been copied"),
        }
    }
}

impl<'a> From<ArrayView<'a>> for HostTensor<'a> {
    #[inline]
    fn from(view: ArrayView<'a>) -> Self {
        Self(Held::Borrowed(Box::new(view)))
    }
}

impl From<Array> for HostTensor<'_> {
    fn from(array: Array) -> Self {
        Self(Held::Shared(Arc::new(array)))
    }
}

impl Variable<Host> {
    /// Changes its elements in place. `change` must not use this variable, or it deadlocks.
    ///
    /// A tensor from an earlier [`get`](Self::get) keeps the old ones, at the cost of a copy.
    pub fn update<T: Element, R>(&self, change: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let mut value = self.lock();
        let elements = value.make_mut().and_then(Array::as_mut_slice);
        elements.map(change).map_err(|error| error.in_field(self.name()))
    }
}

impl Backend for Host {
    type Tensor<'a> = HostTensor<'a>;

    fn devices() -> Result<Vec<Device>, BoxError> {
        Ok(vec![Device::Host])
    }

    fn open(_: Device, _: &ExecutorOptions) -> Result<Self, BoxError> {
        Ok(Self)
    }

    fn describe<'t>(tensor: &'t HostTensor<'_>) -> Result<(DType, &'t [usize]), BoxError> {
        Ok((tensor.dtype(), tensor.shape()))
    }

    fn upload<'a>(
        &self,
        value: Nested<HostTensor<'a>>,
    ) -> Result<Nested<Self::Tensor<'a>>, BoxError> {
        Ok(value)
    }

    fn adopt<'a>(&self, tensor: HostTensor<'static>) -> Result<Self::Tensor<'a>, BoxError> {
        Ok(tensor)
    }

    fn download(&self, tensor: HostTensor<'_>) -> Result<Array, BoxError> {
        Ok(match tensor.0 {
            Held::Borrowed(view) => Array::copy_of(*view)?,
            Held::Shared(array) => {
                Arc::try_unwrap(array).or_else(|shared| Array::copy_of(shared.view()))?
            }
        })
    }

    fn keep(
        &self,
        value: HostTensor<'_>,
        _: Option<&HostTensor<'static>>,
    ) -> Result<HostTensor<'static>, BoxError> {
        Ok(match value.0 {
            Held::Borrowed(view) => Array::copy_of(*view)?.into(),
            Held::Shared(array) => HostTensor(Held::Shared(array)),
        })
    }
}
