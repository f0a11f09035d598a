//! What a caller asks for: a method, its arguments, and the parts of its result.

use std::fmt;

use super::results::Selection;
use super::{Backend, HostTensor};
use crate::{Array, ArrayView, Batch, BatchView, Input, Nested, Storage};

/// One call of a method. A `&str` converts to a call with no arguments, and `None` to one that is
/// skipped.
#[must_use]
pub struct Call<'a, B: Backend> {
    /// `None` if it is to be skipped.
    pub(super) method: Option<&'a str>,
    pub(super) args: Vec<Given<'a, B>>,
    pub(super) selection: Selection<'a>,
}

pub(super) enum Given<'a, B: Backend> {
    Arrays(Nested<HostTensor<'a>>),
    Packet(Box<Input<'a>>),
    Tensors(Nested<B::Tensor<'static>>),
}

impl<'a, B: Backend> Call<'a, B> {
    /// A call of the method of this name, for its whole result.
    pub fn new(method: &'a str) -> Self {
        Self { method: Some(method), args: Vec::new(), selection: Selection::All }
    }

    /// Adds the next argument: a number, an array, a batch or a nested value.
    pub fn arg(self, arg: impl Into<Arg<'a>>) -> Self {
        self.and(arg.into().into_given())
    }

    /// Adds the next argument: what a packet holds.
    pub fn packet(self, packet: impl Into<Input<'a>>) -> Self {
        self.and(Given::Packet(Box::new(packet.into())))
    }

    /// Adds the next argument: tensors that the backend has already, which are not copied.
    pub fn tensors(self, tensors: impl Into<Nested<B::Tensor<'static>>>) -> Self {
        self.and(Given::Tensors(tensors.into()))
    }

    fn and(mut self, given: Given<'a, B>) -> Self {
        self.args.push(given);
        self
    }

    /// Asks for just these items of a tuple result, in this order. Any other result is item 0.
    pub fn indices(self, indices: impl IntoIterator<Item = usize>) -> Self {
        Self { selection: Selection::Indices(indices.into_iter().collect()), ..self }
    }

    /// Asks for a dict of just these entries of a dict result, in this order.
    pub fn keys(self, keys: impl IntoIterator<Item = &'a str>) -> Self {
        Self { selection: Selection::Keys(keys.into_iter().collect()), ..self }
    }
}

impl<'a, B: Backend> From<&'a str> for Call<'a, B> {
    fn from(method: &'a str) -> Self {
        Self::new(method)
    }
}

impl<B: Backend, C: Into<Self>> From<Option<C>> for Call<'_, B> {
    fn from(call: Option<C>) -> Self {
        call.map_or(Self { method: None, ..Self::new("") }, Into::into)
    }
}

impl<B: Backend> fmt::Debug for Call<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Call").field("method", &self.method))
            .field("args", &self.args.len())
            .field("selection", &self.selection)
            .finish()
    }
}

/// An argument on the host. Each converts with `From`, so there is seldom a need to name this type.
///
/// A plain number takes its space's dtype if it fits. An array must have that dtype.
#[derive(Debug)]
pub struct Arg<'a>(Nested<HostTensor<'a>>);

impl<'a> Arg<'a> {
    pub(super) fn into_given<B: Backend>(self) -> Given<'a, B> {
        Given::Arrays(self.0)
    }
}

impl<'a> From<ArrayView<'a>> for Arg<'a> {
    #[inline]
    fn from(array: ArrayView<'a>) -> Self {
        Self(Nested::Leaf(array.into()))
    }
}

impl<'a, S: Storage> From<&'a batchwire_core::Array<S>> for Arg<'a> {
    fn from(array: &'a batchwire_core::Array<S>) -> Self {
        array.view().into()
    }
}

impl<'a> From<&Nested<ArrayView<'a>>> for Arg<'a> {
    fn from(value: &Nested<ArrayView<'a>>) -> Self {
        Self(value.map(|&array| array.into()))
    }
}

impl<'a> From<Nested<ArrayView<'a>>> for Arg<'a> {
    fn from(value: Nested<ArrayView<'a>>) -> Self {
        Self::from(&value)
    }
}

/// For one call's result to be another's argument.
impl<'a> From<&'a Nested<Array>> for Arg<'a> {
    fn from(value: &'a Nested<Array>) -> Self {
        Self(value.map(|array| array.view().into()))
    }
}

impl<'a> From<BatchView<'a>> for Arg<'a> {
    fn from(batch: BatchView<'a>) -> Self {
        let arrays = batch.arrays().map(|(_, array)| array.into());
        Self(Nested::of_schema(batch.schema(), arrays))
    }
}

impl<'a, S: Storage> From<&'a Batch<S>> for Arg<'a> {
    fn from(batch: &'a Batch<S>) -> Self {
        batch.view().into()
    }
}

macro_rules! numbers {
    ($($rust:ty),*) => {$(
        impl From<$rust> for Arg<'_> {
            fn from(number: $rust) -> Self {
                let array = Array::copy_of(ArrayView::number(&number));
                Self(Nested::Leaf(array.expect("memory for one number").into()))
            }
        }
    )*};
}

numbers!(bool, u8, u16, u32, u64, i8, i16, i32, i64, f32, f64);

impl From<usize> for Arg<'_> {
    fn from(number: usize) -> Self {
        Self::from(number as u64)
    }
}
