//! Two small components that any backend can run.

use batchwire::executor::{
    Backend, Call, Component, Context, Executor, ExecutorOptions, HostTensor, Method, Output,
    Scope, Space, Variable,
};
use batchwire::{Array, ArrayView, BoxError, DType, Nested};

/// The one computation that the tests need of a backend.
pub trait Rig: Backend {
    type Adder: Send + 'static;

    fn adder(&self) -> Result<Self::Adder, BoxError>;

    /// The sum of two tensors of `f32` of one shape.
    fn add(
        &self,
        adder: &Self::Adder,
        left: &Self::Tensor<'_>,
        right: &Self::Tensor<'_>,
    ) -> Result<Self::Tensor<'static>, BoxError>;
}

pub const START: [f32; 3] = [1.0, 2.0, 3.0];

struct Counter<B: Rig> {
    total: Variable<B>,
    adder: B::Adder,
}

/// `bump(row)` adds to the variable `counter/total`, and `total()` reads it.
pub fn counter<B: Rig>() -> Component<B> {
    fn create<B: Rig>(scope: &mut Scope<'_, B>) -> Result<Counter<B>, BoxError> {
        scope.variable("pixels", ArrayView::new(&[7u8, 8], &[1, 2])?)?;
        scope.variable("unused", ArrayView::new::<f64>(&[], &[0, 4])?)?;
        let total = scope.variable("total", ArrayView::vector(&START))?;
        Ok(Counter { total, adder: scope.backend().adder()? })
    }
    fn total<'a, B: Rig>(counter: &mut Counter<B>, context: &Context<'a, B>) -> Output<'a, B> {
        Ok(Nested::Leaf(context.backend().adopt(counter.total.get())?))
    }
    fn bump<'a, B: Rig>(counter: &mut Counter<B>, context: &Context<'a, B>) -> Output<'a, B> {
        let (old, row) = (counter.total.get(), context.tensor("row")?);
        counter.total.set(context.backend().add(&counter.adder, &old, row)?)?;
        total(counter, context)
    }
    let methods = [Method::new("bump", &["row"], bump), Method::new("total", &[], total)];
    Component::new("counter", create, methods)
}

/// A method that gives back its inputs: one as it is, and several as a tuple.
pub fn echo<B: Backend>(name: &str, inputs: &'static [&'static str]) -> Method<B, ()> {
    Method::new(name, inputs, move |_, context| {
        let mut all = inputs.iter().map(|input| context.input(input).unwrap().clone());
        Ok(if inputs.len() == 1 { all.next().unwrap() } else { Nested::Tuple(all.collect()) })
    })
}

/// Methods that echo.
pub fn mirror<B: Backend>() -> Component<B> {
    let methods = [
        echo("echo_row", &["row"]),
        echo("echo_steps", &["steps"]),
        echo("echo_three", &["rate", "count", "row"]),
        echo("echo_nothing", &[]),
    ];
    Component::new("mirror", |_| Ok(()), methods)
}

pub fn spaces() -> Vec<(&'static str, Nested<Space>)> {
    let rows = |dtype, shape| Space::new(dtype, shape).with_batch_rank();
    let steps = Nested::dict([
        ("obs", Nested::tuple([rows(DType::U8, &[2]), rows(DType::F32, &[])])),
        ("action", rows(DType::I64, &[]).into()),
    ]);
    vec![
        ("row", Space::new(DType::F32, &[3]).into()),
        ("rate", Space::float(&[]).into()),
        ("count", Space::new(DType::I32, &[]).into()),
        ("steps", steps),
    ]
}

pub fn built<B: Rig>(options: ExecutorOptions) -> Executor<B> {
    let mut executor = Executor::new(options).unwrap();
    executor.build([counter(), mirror()], spaces()).unwrap();
    executor
}

/// An executor whose method `echo` takes one input, `x`.
pub fn echoing<B: Backend>(
    space: impl Into<Nested<Space>>,
    options: ExecutorOptions,
) -> Executor<B> {
    let mut executor = Executor::new(options).unwrap();
    let component = Component::new("mirror", |_| Ok(()), [echo("echo", &["x"])]);
    executor.build([component], [("x", space)]).unwrap();
    executor
}

/// Adds 10, 20 and 30.
pub fn bump<B: Backend>() -> Call<'static, B> {
    Call::new("bump").arg(ArrayView::vector(&[10.0f32, 20.0, 30.0]))
}

pub fn total<B: Backend>(executor: &mut Executor<B>) -> Vec<f32> {
    floats(&executor.execute(["total"]).unwrap().into_single().unwrap())
}

pub fn floats(result: &Nested<Array>) -> Vec<f32> {
    result.leaf().unwrap().as_slice().unwrap().to_vec()
}

/// The backend's own tensors of `value`.
pub fn tensors<B: Backend>(
    executor: &Executor<B>,
    value: &Nested<ArrayView<'_>>,
) -> Nested<B::Tensor<'static>> {
    let owned = value.map(|&array| HostTensor::from(Array::copy_of(array).unwrap()));
    executor.backend().unwrap().upload(owned).unwrap()
}

#[track_caller]
pub fn assert_says<T>(outcome: Result<T, impl ToString>, words: &str) {
    let message = outcome.err().expect("an error").to_string();
    assert!(message.contains(words), "{message}");
}
