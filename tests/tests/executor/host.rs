//! The host backend, which copies nothing.

use std::sync::mpsc;

use batchwire::executor::{
    Call, Component, Executor, ExecutorOptions, Host, HostTensor, Method, Scope, Space, Variable,
};
use batchwire::{Array, ArrayView, BoxError, DType, Limit, Limits, Nested, pack};

use crate::suite;
use crate::suite::model::{self, Rig, assert_says};

impl Rig for Host {
    type Adder = ();

    fn adder(&self) -> Result<(), BoxError> {
        Ok(())
    }

    fn add(
        &self,
        _: &(),
        left: &HostTensor<'_>,
        right: &HostTensor<'_>,
    ) -> Result<HostTensor<'static>, BoxError> {
        let mut sums = Array::copy_of(left.view())?;
        let pairs = sums.as_mut_slice::<f32>()?.iter_mut().zip(right.as_slice::<f32>()?);
        pairs.for_each(|(sum, right)| *sum += right);
        Ok(sums.into())
    }
}

suite!(Host, directly);

#[cfg(not(feature = "candle"))]
#[test]
#[ignore = "the suite runs on candle only with `--features candle`"]
fn the_suite_runs_on_candle() {
    unreachable!("it needs the feature");
}

fn address(array: ArrayView<'_>) -> usize {
    array.bytes().as_ptr().addr()
}

#[test]
fn an_argument_is_lent_and_a_result_is_moved() {
    let (sender, addresses) = mpsc::channel();
    let twin = Method::<Host, _>::new("twin", &["x"], move |_, context| {
        let x = context.tensor("x")?.view();
        let copy = Array::copy_of(x)?;
        sender.send([address(x), address(copy.view())])?;
        Ok(Nested::dict([("twin", HostTensor::from(copy))]))
    });
    let mut executor = Executor::new(ExecutorOptions::new().with_squeeze(true)).unwrap();
    let spaces = [("x", Space::float(&[100]).with_batch_rank())];
    executor.build([Component::new("c", |_| Ok(()), [twin])], spaces).unwrap();

    let x = Array::zeros(DType::F32, &[1, 100]).unwrap();
    let results = executor.execute([Call::new("twin").arg(&x).keys(["twin"])]).unwrap();
    let twin = results[0].get("twin").unwrap().leaf().unwrap();
    assert_eq!(addresses.try_iter().last(), Some([address(x.view()), address(twin.view())]));
}

#[test]
fn a_variable_is_updated_in_place_unless_its_old_value_is_still_held() {
    let update = Method::<Host, _>::new("update", &[], |w: &mut Variable<Host>, _| {
        let double = |w: &mut [f32]| w[0] *= 2.0;
        let before = address(w.get().view());
        w.update(double)?;
        assert_eq!(address(w.get().view()), before);
        assert_says(w.update(|_: &mut [u8]| ()), r#"field "c/w": the dtype is f32"#);
        let old = w.get();
        w.update(double)?;
        Ok(Nested::tuple([old, w.get()]))
    });
    let create = |scope: &mut Scope<'_, Host>| Ok(scope.floats("w", &[1], || 1.0)?);
    let mut executor = Executor::new(ExecutorOptions::new()).unwrap();
    executor.build([Component::new("c", create, [update])], model::spaces()).unwrap();
    let results = executor.execute(["update"]).unwrap();
    assert_eq!([model::floats(&results[0]), model::floats(&results[1])], [[2.0], [4.0]]);
}

#[test]
fn packets_among_the_arguments_keep_to_the_limits() {
    let options = ExecutorOptions::new().with_limits(Limits::DEFAULT.with(Limit::DecodedBytes, 8));
    let mut executor = model::echoing::<Host>(Space::float(&[]).with_batch_rank(), options);
    let packet = pack(&ArrayView::vector(&[0f32; 3])).unwrap();
    assert_says(executor.execute([Call::new("echo").packet(&packet)]), "over the limit of 8");
}

#[test]
fn a_component_can_read_its_spaces_variables_options_and_the_fields_of_an_argument() {
    let create = |scope: &mut Scope<'_, Host>| {
        let reward = scope.space("steps")?.get("reward").and_then(Nested::leaf).unwrap();
        assert_eq!((reward.dtype(), reward.shape()), (Some(DType::F64), &[3][..]));
        let w = scope.floats("w", reward.shape(), || 0.0)?;
        assert_eq!((w.name(), w.dtype(), w.shape()), ("c/w", DType::F64, &[3][..]));
        Ok(())
    };
    let limits = Limits::DEFAULT.with(Limit::DecodedBytes, 1000);
    let reward = Method::<Host, _>::new("reward", &["steps"], move |_, context| {
        let options = context.options();
        assert_eq!((options.float(), options.threads(), options.limits()), (DType::F64, 2, limits));
        assert_says(context.field("steps", "rewards"), r#"did you mean "reward"?"#);
        Ok(Nested::Leaf(context.field("steps", "reward")?.clone()))
    });
    let options = ExecutorOptions::new().with_float(DType::F64).with_threads(2).with_limits(limits);
    let mut executor = Executor::new(options).unwrap();
    let spaces = [("steps", Nested::<Space>::dict([("reward", Space::float(&[3]))]))];
    executor.build([Component::new("c", create, [reward])], spaces).unwrap();

    let steps = Nested::<ArrayView>::dict([("reward", ArrayView::vector(&[1.0f64, 2.0, 4.0]))]);
    let result = executor.execute([Call::new("reward").arg(steps)]).unwrap().into_array().unwrap();
    assert_eq!(result.as_slice::<f64>().unwrap(), [1.0, 2.0, 4.0]);
}
