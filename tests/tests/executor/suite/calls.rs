//! Calls, selections and results.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use batchwire::executor::{Call, Component, Executor, ExecutorOptions, Method, Results, Space};
use batchwire::stats::{Logger, Value};
use batchwire::{Array, ArrayView, DType, Nested};

use super::model::{self, Rig, START, assert_says, bump, echoing, floats};

fn three<B: Rig>() -> Call<'static, B> {
    Call::new("echo_three").arg(0.5).arg(7).arg(ArrayView::vector(&START))
}

fn steps() -> Nested<ArrayView<'static>> {
    let obs = [ArrayView::new(&[1u8, 2], &[1, 2]).unwrap(), ArrayView::vector(&[0.5f32])];
    Nested::dict([("obs", Nested::tuple(obs)), ("action", ArrayView::vector(&[4i64]).into())])
}

fn views(results: &Results) -> Vec<Nested<ArrayView<'_>>> {
    results.iter().map(|result| result.map(Array::view)).collect()
}

fn dtypes(results: &Results) -> Vec<DType> {
    results.iter().map(|result| result.leaf().unwrap().dtype()).collect()
}

pub fn results_come_in_the_order_asked_as_one_flat_list<B: Rig>() {
    let mut executor = model::built::<B>(ExecutorOptions::new());
    let named = |name: &'static str| Some(Call::from(name));
    let calls = [named("total"), None, Some(bump()), named("echo_nothing"), Some(three()), None];
    let results = executor.execute(calls).unwrap();
    assert_eq!(dtypes(&results), [DType::F32, DType::F32, DType::F32, DType::I32, DType::F32]);
    // The first is not changed by the call after it.
    assert_eq!([floats(&results[0]), floats(&results[1])], [START, [11.0, 22.0, 33.0]]);
    assert_eq!(floats(&results[2]), [0.5]);
    assert_says(results.into_single(), "gave 5 results");

    assert!(executor.execute([None::<&str>]).unwrap().is_empty());
    assert_says(
        executor.execute([Call::new("echo_steps").arg(steps())]).unwrap().into_array(),
        "dict",
    );
}

pub fn indices_and_keys_select_in_the_order_asked<B: Rig>() {
    let mut executor = model::built::<B>(ExecutorOptions::new());
    let results = executor.execute([three().indices([2, 1, 2]), bump().indices([0])]).unwrap();
    assert_eq!(dtypes(&results), [DType::F32, DType::I32, DType::F32, DType::F32]);
    assert_eq!([floats(&results[0]), floats(&results[2])], [START, START]);

    let echo = || Call::new("echo_steps").arg(steps());
    let results = executor.execute([echo().keys(["action", "obs"]), echo().keys(["obs"])]).unwrap();
    let entry = |key| (key, steps().get(key).unwrap().clone());
    let expected = [Nested::dict([entry("action"), entry("obs")]), Nested::dict([entry("obs")])];
    assert_eq!(views(&results), expected);
}

pub fn none_entries_are_dropped_and_every_other_leaf_is_kept<B: Rig>() {
    fn value<T: Clone>(leaf: T, gaps: &[&str]) -> Nested<T> {
        let with_gaps = |mut items: Vec<(String, Nested<T>)>| {
            items.extend(gaps.iter().map(|&key| (key.into(), Nested::None)));
            Nested::Dict(items)
        };
        let tuple = Nested::Tuple(vec![Nested::None, with_gaps(vec![]), Nested::Tuple(vec![])]);
        let inner = with_gaps(vec![("empty".into(), leaf.into())]);
        with_gaps(vec![("tuple".into(), tuple), ("inner".into(), inner)])
    }
    let empty = ArrayView::new::<f32>(&[], &[0, 2]).unwrap();
    let space = value(Space::float(&[2]).with_batch_rank(), &["gap"]);
    let mut executor = echoing::<B>(space, ExecutorOptions::new());
    let results = executor.execute([Call::new("echo").arg(value(empty, &["gap"]))]).unwrap();
    assert_eq!(views(&results), [value(empty, &[])]);

    // A result that is none keeps its place, however it is called.
    let mut executor = echoing::<B>(Nested::None, ExecutorOptions::new());
    let none = || Call::new("echo").arg(Nested::<ArrayView<'_>>::None);
    let results = executor.execute([none(), none().indices([0])]).unwrap();
    assert_eq!(views(&results), [Nested::None, Nested::None]);
}

pub fn results_lose_dimensions_of_size_one_only_on_request<B: Rig>() {
    let shapes = |options| {
        let mut executor = model::built::<B>(options);
        let results = executor.execute([Call::new("echo_steps").arg(steps())]).unwrap();
        let mut shapes = Vec::new();
        results[0].map(|array| shapes.push(array.shape().to_vec()));
        assert_eq!(executor.variable("counter/pixels").unwrap().shape(), [1, 2]);
        shapes
    };
    assert_eq!(shapes(ExecutorOptions::new()), [vec![1, 2], vec![1], vec![1]]);
    assert_eq!(shapes(ExecutorOptions::new().with_squeeze(true)), [vec![2], vec![], vec![]]);
}

pub fn a_refused_call_names_its_cause_and_the_executor_goes_on<B: Rig>() {
    let mut executor = model::built::<B>(ExecutorOptions::new());
    let echo = || Call::new("echo_steps").arg(steps());
    for (call, words) in [
        (Call::new("totla"), r#"there is no method "totla"; did you mean "total"?"#),
        (Call::new("echo"), r#""echo_nothing" or "echo_row" or "echo_steps"?"#),
        (Call::new("bump"), r#"method "bump": it takes ["row"], and is given 0"#),
        (bump().arg(1), "is given 2"),
        (three().indices([0, 3]), r#""echo_three": there is no index 3 in a tuple of 3"#),
        (echo().indices([1]), "there is no index 1 in a dict"),
        (echo().keys(["ob"]), r#"the result has no key "ob"; it has ["obs", "action"]"#),
        (echo().keys(["obs", "obs"]), r#""obs" is asked for twice"#),
        (three().keys(["obs"]), "the result is a tuple of 3"),
    ] {
        assert_says(executor.execute([call]), words);
        assert_eq!(model::total(&mut executor), START);
    }
    assert!(executor.execute([&*"é".repeat(9000)]).unwrap_err().to_string().len() < 600);
    let far = executor.execute(["\u{1b}zzz"]).unwrap_err();
    assert_eq!(far.to_string(), r#"there is no method "\u{1b}zzz""#);
}

pub fn a_method_that_fails_or_panics_leaves_the_executor_usable<B: Rig>() {
    let moody = Method::<B, _>::new("moody", &[], |calls: &mut u32, context| {
        *calls += 1;
        match *calls {
            1 if !context.is_sample() => Err("not today".into()),
            2 => panic!("never"),
            _ => Ok(Nested::None),
        }
    });
    let mut executor = Executor::new(ExecutorOptions::new()).unwrap();
    let components = [Component::new("c", |_| Ok(0), [moody]), model::counter()];
    executor.build(components, model::spaces()).unwrap();
    let outcome = executor.execute([bump(), "moody".into(), bump()]);
    assert_says(outcome, r#"method "moody" failed: not today"#);
    assert!(catch_unwind(AssertUnwindSafe(|| executor.execute(["moody"]))).is_err());
    assert_eq!(executor.execute(["moody"]).unwrap().len(), 1);
    assert_eq!(model::total(&mut executor), [11.0, 22.0, 33.0]);
}

pub fn calls_and_time_go_to_the_logger<B: Rig>() {
    let nap = Method::<B, _>::new("nap", &[], |_, _| {
        std::thread::sleep(Duration::from_millis(5));
        Ok(Nested::None)
    });
    let logger = Arc::new(Logger::worker());
    let mut executor = Executor::new(ExecutorOptions::new().with_logger(logger.clone())).unwrap();
    let components = [Component::new("c", |_| Ok(()), [nap]), model::counter()];
    executor.build(components, model::spaces()).unwrap();
    executor.execute(["nap", "total", "nap"]).unwrap();
    executor.execute(["nap", "bump"]).unwrap_err();
    let logged = |method, what| match logger.peek(["executor", method, what]).unwrap() {
        Value::Number(number) => number,
        other => panic!("{other}"),
    };
    assert_eq!(["nap", "total", "bump"].map(|method| logged(method, "calls")), [2.0, 1.0, 0.0]);
    assert!(logged("nap", "seconds") >= 0.01 && logged("bump", "seconds") == 0.0);

    let mut alone = model::built::<B>(ExecutorOptions::new());
    alone.execute(["total"]).unwrap();
    assert_eq!(alone.logger().peek(["executor", "total", "calls"]), Some(Value::Number(1.0)));
}
