//! Calls: what a caller asks for, the check of every argument, and then the run of each method.

use std::fmt;
use std::time::Instant;

use super::build::{BuiltMethod, Model, Root};
use super::error::look_up;
use super::results::{self, Selection};
use super::space::{self, Lengths, Misfit};
use super::{Backend, Context, Executor, ExecutorError, ExecutorOptions, HostTensor, Results};
use crate::{Array, ArrayView, Batch, BatchView, BoxError, Input, Nested, Storage};

/// One call of a method. A `&str` converts to a call with no arguments, and `None` to one that is
/// skipped.
#[must_use]
pub struct Call<'a, B: Backend> {
    /// `None` if it is to be skipped.
    method: Option<&'a str>,
    args: Vec<Given<'a, B>>,
    selection: Selection<'a>,
}

enum Given<'a, B: Backend> {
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
        self.and(Given::Arrays(arg.into().0))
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

impl<B: Backend> Executor<B> {
    /// Makes the calls in order, and returns their results as one flat list.
    ///
    /// Every name and argument is checked before the first method runs.
    pub fn execute<'a>(
        &mut self,
        calls: impl IntoIterator<Item: Into<Call<'a, B>>>,
    ) -> Result<Results, ExecutorError> {
        let Model { roots, methods, batches, .. } = self.stage.model_mut()?;
        let calls = calls.into_iter().map(Into::into);
        let (mut found, mut packets) = (Vec::with_capacity(calls.size_hint().0), 0);
        for call in calls {
            let Some(name) = call.method else { continue };
            packets += call.args.iter().filter(|arg| matches!(arg, Given::Packet(_))).count();
            found.push((look_up("method", methods, name)?, call));
        }

        let (threads, limits) = (self.options.threads(), self.options.limits());
        if batches.len() < packets {
            batches.resize_with(packets, || Batch::new().with_threads(threads).with_limits(limits));
        }
        let mut batches = batches.iter_mut();
        for (entry, call) in &mut found {
            entry.check(call, &*roots[entry.root].backend, &mut batches)?;
        }

        let mut list = Vec::with_capacity(found.len());
        for (entry, call) in found {
            let started = Instant::now();
            let outcome = entry.run(call, &mut roots[entry.root], &self.options, &mut list);
            // A lifetime sum takes any number.
            _ = entry.seconds.push(started.elapsed().as_secs_f64());
            _ = entry.calls.push(1.0);
            outcome?;
        }
        Ok(Results(list))
    }
}

impl BuiltMethod {
    /// Decodes the packets among the arguments, and checks each argument against its space.
    fn check<'a, B: Backend>(
        &self,
        call: &mut Call<'a, B>,
        backend: &B,
        batches: &mut impl Iterator<Item = &'a mut Batch>,
    ) -> Result<(), ExecutorError> {
        let (method, inputs) = (&self.signature.name, &self.signature.inputs);
        let refused = |path, cause| ExecutorError::Argument { method: method.clone(), path, cause };
        if call.args.len() != inputs.len() {
            let reason = format!("it takes {inputs:?}, and is given {}", call.args.len());
            return Err(refused(String::new(), reason.into()));
        }
        let mut lengths = Lengths::default();
        for ((given, space), input) in call.args.iter_mut().zip(&self.spaces).zip(inputs) {
            let checked = self.decode(given, backend, batches).map_err(Misfit::new);
            let checked = checked.and_then(|()| match given {
                Given::Arrays(value) => space::check_arrays(value, space, &mut lengths),
                Given::Tensors(value) => space::check_tensors::<B>(value, space, &mut lengths),
                Given::Packet(_) => unreachable!("it has just been decoded"),
            });
            checked.map_err(|Misfit { mut steps, cause }| {
                steps.push(input.clone());
                steps.reverse();
                refused(steps.join("/"), cause)
            })?;
        }
        Ok(())
    }

    fn decode<'a, B: Backend>(
        &self,
        given: &mut Given<'a, B>,
        backend: &B,
        batches: &mut impl Iterator<Item = &'a mut Batch>,
    ) -> Result<(), BoxError> {
        let Given::Packet(packet) = given else { return Ok(()) };
        let packet = **packet;
        // Numbers are given their dtype on the host.
        let tensors = if self.takes_numbers { None } else { backend.decode(packet)? };
        *given = match tensors {
            Some(tensors) => Given::Tensors(tensors),
            None => {
                let batch = batches.next().expect("there is a batch for each packet");
                batch.unpack(packet)?;
                Given::Arrays(Arg::from(&*batch).0)
            }
        };
        Ok(())
    }

    fn run<B: Backend>(
        &self,
        Call { args, selection, .. }: Call<'_, B>,
        Root { body, backend, .. }: &mut Root<B>,
        options: &ExecutorOptions,
        list: &mut Vec<Nested<Array>>,
    ) -> Result<(), ExecutorError> {
        let (backend, method, names) = (&**backend, &self.signature.name, &self.signature.inputs);
        let failed = |cause| ExecutorError::Method { method: method.clone(), cause };
        backend.run(|| {
            let tensors = args.into_iter().map(|given| match given {
                Given::Arrays(value) => backend.upload(value),
                Given::Tensors(value) => value.try_map(|tensor| backend.adopt(tensor)),
                Given::Packet(_) => unreachable!("the check decodes packets"),
            });
            let args = tensors.collect::<Result<_, _>>().map_err(failed)?;
            let context = Context { backend, options, names, args, is_sample: false };
            let result = body.call(self.place, &context).map_err(failed)?;
            // Dropped now, so that a result which shares an argument's elements need not copy them.
            drop(context);
            let selected = (selection.apply(result))
                .map_err(|reason| ExecutorError::Selection { method: method.clone(), reason })?;
            results::gather(backend, selected, options.squeeze, list).map_err(failed)
        })
    }
}
