//! Makes calls: every argument is checked, and then each method runs.

use std::time::Instant;

use super::build::{Entry, Model, Root};
use super::call::Given;
use super::conform::{self, Misfit};
use super::error::look_up;
use super::space::Lengths;
use super::{
    Arg, Backend, Call, Context, Executor, ExecutorError, ExecutorOptions, Results, results,
};
use crate::{Array, Batch, BoxError, Nested};

impl<B: Backend> Executor<B> {
    /// Makes the calls in order, and gives their results as one flat list.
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

impl Entry {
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
                Given::Arrays(value) => conform::arrays(value, space, &mut lengths),
                Given::Tensors(value) => conform::tensors::<B>(value, space, &mut lengths),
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
                Arg::from(&*batch).into_given()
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
