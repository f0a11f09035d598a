//! A part of a model: some state, and named methods on it.

use std::fmt;

use super::{Backend, Context, Scope};
use crate::{BoxError, Device, Nested};

/// What a method returns: tensors in dicts and tuples. An empty tuple adds nothing to the results.
pub type Output<'a, B> = Result<Nested<<B as Backend>::Tensor<'a>>, BoxError>;

type Run<B, S> = Box<dyn for<'a> Fn(&mut S, &Context<'a, B>) -> Output<'a, B> + Send>;

/// A named function of a component's state `S` and of some inputs.
pub struct Method<B: Backend, S> {
    signature: Signature,
    run: Run<B, S>,
}

#[derive(Debug)]
pub(super) struct Signature {
    pub(super) name: String,
    pub(super) inputs: Vec<String>,
}

impl<B: Backend, S> Method<B, S> {
    /// `inputs` names the space of each argument, in order.
    pub fn new(
        name: impl Into<String>,
        inputs: &[&str],
        run: impl for<'a> Fn(&mut S, &Context<'a, B>) -> Output<'a, B> + Send + 'static,
    ) -> Self {
        let inputs = inputs.iter().map(|&input| input.into()).collect();
        Self { signature: Signature { name: name.into(), inputs }, run: Box::new(run) }
    }
}

impl<B: Backend, S> fmt::Debug for Method<B, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.signature.fmt(f)
    }
}

/// A root of a model: a constructor of its state, and the methods that callers can name.
///
/// Its parts, such as layers, are plain values in that state.
pub struct Component<B: Backend> {
    pub(super) name: String,
    pub(super) device: Option<Device>,
    pub(super) signatures: Vec<Signature>,
    pub(super) body: Box<dyn Body<B>>,
}

impl<B: Backend> Component<B> {
    /// `create` makes the state and its variables. The build calls it twice, and throws the first
    /// state away after the sample runs, so that they leave no trace even in an optimiser.
    pub fn new<S: Send + 'static>(
        name: impl Into<String>,
        create: impl Fn(&mut Scope<'_, B>) -> Result<S, BoxError> + Send + 'static,
        methods: impl IntoIterator<Item = Method<B, S>>,
    ) -> Self {
        let (signatures, runs) =
            methods.into_iter().map(|method| (method.signature, method.run)).unzip();
        let body = Box::new(Typed { create, runs, state: None });
        Self { name: name.into(), device: None, signatures, body }
    }

    /// Puts its variables and its methods' arguments on a device other than the executor's.
    #[must_use]
    pub fn with_device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }
}

impl<B: Backend> fmt::Debug for Component<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Component").field("name", &self.name))
            .field("device", &self.device)
            .field("methods", &self.signatures)
            .finish()
    }
}

/// A component's code, with the type of its state erased.
pub(super) trait Body<B: Backend>: Send {
    /// Drops the state.
    fn clear(&mut self);

    fn create(&mut self, scope: &mut Scope<'_, B>) -> Result<(), BoxError>;

    fn call<'a>(&mut self, method: usize, context: &Context<'a, B>) -> Output<'a, B>;
}

struct Typed<B: Backend, S, C> {
    create: C,
    runs: Vec<Run<B, S>>,
    state: Option<S>,
}

impl<B: Backend, S: Send, C> Body<B> for Typed<B, S, C>
where
    C: Fn(&mut Scope<'_, B>) -> Result<S, BoxError> + Send,
{
    fn clear(&mut self) {
        self.state = None;
    }

    fn create(&mut self, scope: &mut Scope<'_, B>) -> Result<(), BoxError> {
        self.state = Some((self.create)(scope)?);
        Ok(())
    }

    fn call<'a>(&mut self, method: usize, context: &Context<'a, B>) -> Output<'a, B> {
        self.runs[method](self.state.as_mut().expect("the build creates the state"), context)
    }
}
