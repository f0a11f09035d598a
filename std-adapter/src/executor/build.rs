//! Builds components and spaces into a model that can be called.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::component::{Body, Signature};
use super::error::look_up;
use super::lifecycle::Stage;
use super::{
    Backend, Component, Context, Executor, ExecutorError, ExecutorOptions, Space, Variable, results,
};
use crate::number::{self, Number};
use crate::packable::sealed::AsBatch;
use crate::stats::{Handle, Kind};
use crate::{Array, ArrayView, Batch, BoxError, Device, Nested};

/// How long a build took.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuildTimes {
    /// From its start to its end.
    pub total: Duration,
    /// One for each component, in the order given.
    pub components: Vec<ComponentTimes>,
}

/// How long each phase of a build took for one component.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ComponentTimes {
    /// The component's.
    pub name: String,
    /// Collecting its methods, checking their names and spaces, and opening its device.
    pub collect: Duration,
    /// Creating its variables, and running each method on sample input.
    pub create: Duration,
}

pub(super) struct Model<B: Backend> {
    pub(super) roots: Vec<Root<B>>,
    pub(super) methods: BTreeMap<String, BuiltMethod>,
    pub(super) variables: Variables<B>,
    /// What packets are decoded into, kept from call to call.
    pub(super) batches: Vec<Batch>,
}

pub(super) struct Root<B: Backend> {
    pub(super) name: String,
    pub(super) device: Device,
    pub(super) body: Box<dyn Body<B>>,
    pub(super) backend: Arc<B>,
}

/// A method, and all that a call of it needs.
pub(super) struct BuiltMethod {
    pub(super) root: usize,
    /// Its index among its component's methods.
    pub(super) place: usize,
    pub(super) signature: Signature,
    pub(super) spaces: Vec<Nested<Space>>,
    /// Whether a plain number could be among its arguments.
    pub(super) takes_numbers: bool,
    pub(super) calls: Handle,
    pub(super) seconds: Handle,
}

type Spaces = BTreeMap<String, Nested<Space>>;
pub(super) type Variables<B> = BTreeMap<String, Variable<B>>;

/// What the first phase has collected from one component.
struct Collected<B: Backend> {
    root: Root<B>,
    /// Each with a sample of each argument.
    methods: Vec<(Signature, Vec<Nested<Array>>)>,
    times: ComponentTimes,
}

impl<B: Backend> Executor<B> {
    /// Checks every component's names and spaces, then creates each and runs its methods once, on
    /// zeros. After an error the executor is as it was, and can be built again.
    pub fn build(
        &mut self,
        components: impl IntoIterator<Item = Component<B>>,
        spaces: impl IntoIterator<Item = (impl Into<String>, impl Into<Nested<Space>>)>,
    ) -> Result<BuildTimes, ExecutorError> {
        match self.stage {
            Stage::New => {}
            Stage::Built(_) => return Err(ExecutorError::AlreadyBuilt),
            Stage::Terminated => return Err(ExecutorError::Terminated),
        }
        let started = Instant::now();
        let mut named = Spaces::new();
        for (name, space) in spaces {
            let space = space.into().map(|space| space.with_float(self.options.float()));
            let name = name.into();
            if named.insert(name.clone(), space).is_some() {
                return Err(used_twice("space", &name));
            }
        }

        let mut collected = Vec::new();
        for component in components {
            collected.push(self.collect(component, &named, &collected)?);
        }
        // Recreate all the components after the last sample run, since they may share variables.
        create_all(&mut collected, &named, &self.options)?;
        collected.iter_mut().try_for_each(|one| one.run_samples(&self.options))?;
        collected.iter_mut().for_each(|one| one.root.body.clear());
        let variables = create_all(&mut collected, &named, &self.options)?;

        let (roots, methods, batches) = Default::default();
        let (mut model, mut components) = (Model { roots, methods, variables, batches }, vec![]);
        for Collected { root, methods, times } in collected {
            for (place, (signature, _)) in methods.into_iter().enumerate() {
                let entry = self.entry((model.roots.len(), place), signature, &named)?;
                model.methods.insert(entry.signature.name.clone(), entry);
            }
            model.roots.push(root);
            components.push(times);
        }
        self.stage = Stage::Built(model);
        Ok(BuildTimes { total: started.elapsed(), components })
    }

    fn collect(
        &mut self,
        component: Component<B>,
        spaces: &Spaces,
        earlier: &[Collected<B>],
    ) -> Result<Collected<B>, ExecutorError> {
        let started = Instant::now();
        let Component { name, device, signatures, body } = component;
        // With no slash in it, no two components can have a variable of one name.
        if name.is_empty() || name.contains('/') {
            let reason = format!("the component name {name:?} is empty or has a slash");
            return Err(ExecutorError::definition(reason));
        }
        if earlier.iter().any(|other| other.root.name == name) {
            return Err(used_twice("component", &name));
        }
        let mut methods: Vec<(Signature, _)> = Vec::new();
        for signature in signatures {
            let mut taken = earlier.iter().flat_map(|other| &other.methods).chain(&methods);
            if taken.any(|(other, _)| other.name == signature.name) {
                return Err(used_twice("method", &signature.name));
            }
            if signature.name.is_empty() {
                return Err(ExecutorError::definition(format!("a method of {name:?} has no name")));
            }
            let samples = samples::<B>(&signature, spaces, &self.options)?;
            methods.push((signature, samples));
        }
        let device = device.unwrap_or(self.device);
        let root = Root { name: name.clone(), device, body, backend: self.open(device)? };
        let times = ComponentTimes { name, collect: started.elapsed(), create: Duration::ZERO };
        Ok(Collected { root, methods, times })
    }

    fn entry(
        &self,
        (root, place): (usize, usize),
        signature: Signature,
        spaces: &Spaces,
    ) -> Result<BuiltMethod, ExecutorError> {
        let sum = |what| self.logger.handle(["executor", &signature.name, what], Kind::LifetimeSum);
        let calls = sum("calls").map_err(ExecutorError::definition)?;
        let seconds = sum("seconds").map_err(ExecutorError::definition)?;
        let spaces: Vec<_> = signature.inputs.iter().map(|input| spaces[input].clone()).collect();
        let mut takes_numbers = false;
        for space in &spaces {
            space.map(|space| takes_numbers |= space.is_scalar());
        }
        Ok(BuiltMethod { root, place, signature, spaces, takes_numbers, calls, seconds })
    }
}

/// Checks the spaces of a method's inputs, by the data model's rules, and returns zeros for each.
fn samples<B: Backend>(
    Signature { name, inputs }: &Signature,
    spaces: &Spaces,
    options: &ExecutorOptions,
) -> Result<Vec<Nested<Array>>, ExecutorError> {
    let sample = |place: usize, input: &String| -> Result<_, BoxError> {
        if inputs[..place].contains(input) {
            return Err("it is named twice".into());
        }
        let space = look_up("space", spaces, input)?;
        let sample = space.clone().try_map(|space| space.sample(&options.limits()))?;
        let lacking = sample.map(Array::view).as_batch(&options.limits(), |batch| {
            let mut fields = batch.schema().fields();
            let lacking = fields.find(|field| B::tensor_dtype(field.dtype()).is_none());
            Ok(lacking.map(|field| (field.dtype(), field.path().to_string())))
        })?;
        match lacking {
            Some((dtype, path)) if path.is_empty() => Err(format!("the backend has no {dtype}"))?,
            Some((dtype, path)) => Err(format!("field {path:?}: the backend has no {dtype}"))?,
            None => Ok(sample),
        }
    };
    let named = |(place, input)| {
        let refused = |cause| format!("method {name:?}: input {input:?}: {cause}");
        sample(place, input).map_err(|cause| ExecutorError::definition(refused(cause)))
    };
    inputs.iter().enumerate().map(named).collect()
}

/// Makes each component's state, in order, and returns all their variables.
fn create_all<B: Backend>(
    collected: &mut [Collected<B>],
    spaces: &Spaces,
    options: &ExecutorOptions,
) -> Result<Variables<B>, ExecutorError> {
    let mut variables = Variables::new();
    for Collected { root: Root { name, body, backend, .. }, times, .. } in collected {
        let (started, component, variables) = (Instant::now(), name.as_str(), &mut variables);
        let mut scope = Scope { component, backend, options, spaces, variables };
        let failed = |cause| ExecutorError::Create { component: component.into(), cause };
        backend.run(|| body.create(&mut scope)).map_err(failed)?;
        times.create += started.elapsed();
    }
    Ok(variables)
}

impl<B: Backend> Collected<B> {
    fn run_samples(&mut self, options: &ExecutorOptions) -> Result<(), ExecutorError> {
        let (started, body, backend) = (Instant::now(), &mut self.root.body, &*self.root.backend);
        for (place, (Signature { name, inputs }, samples)) in self.methods.iter().enumerate() {
            let run = || {
                let args = samples.iter().map(|sample| sample.map(|zeros| zeros.view().into()));
                let args = args.map(|value| backend.upload(value)).collect::<Result<_, _>>()?;
                let context = Context { backend, options, names: inputs, args, is_sample: true };
                results::gather(backend, body.call(place, &context)?, false, &mut Vec::new())
            };
            backend.run(run).map_err(|cause| {
                let cause = format!("on the build's sample input: {cause}").into();
                ExecutorError::Method { method: name.clone(), cause }
            })?;
        }
        self.times.create += started.elapsed();
        Ok(())
    }
}

fn used_twice(what: &str, name: &str) -> ExecutorError {
    ExecutorError::definition(format_args!("the {what} name {name:?} is used twice"))
}

/// Makes a component's variables, each named `COMPONENT/NAME`.
pub struct Scope<'a, B: Backend> {
    component: &'a str,
    backend: &'a Arc<B>,
    options: &'a ExecutorOptions,
    spaces: &'a Spaces,
    /// All variables so far, including those of earlier components.
    variables: &'a mut Variables<B>,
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

    /// A variable of the executor's float type. `next` returns its elements, in row-major order.
    pub fn floats(
        &mut self,
        name: &str,
        shape: &[usize],
        mut next: impl FnMut() -> f64,
    ) -> Result<Variable<B>, ExecutorError> {
        let float = self.options.float();
        let mut array = Array::zeros(float, shape)
            .map_err(|error| ExecutorError::variable(&self.full_name(name), error))?;
        let write = number::writer(float);
        for element in array.bytes_mut().chunks_mut(float.size()) {
            // A value that is too large for the dtype becomes infinite.
            write(Number::Float(next()), element);
        }
        self.variable(name, array.view())
    }

    /// A variable of an earlier component, by its full name.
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
