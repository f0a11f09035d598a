//! What arguments may be, and how each is checked.

use batchwire::executor::{Arg, Call, ExecutorOptions, Space};
use batchwire::{Array, ArrayView, DType, Nested, pack, unpack};

use super::model::{self, Rig, START, assert_says, bump, echoing, tensors};

type Value = Nested<ArrayView<'static>>;

fn pixels() -> ArrayView<'static> {
    ArrayView::new(&[1u8, 2, 3, 4], &[2, 2]).unwrap()
}

fn obs(second: ArrayView<'static>) -> (&'static str, Value) {
    ("obs", Nested::tuple([pixels(), second]))
}

fn good_obs() -> (&'static str, Value) {
    obs(ArrayView::vector(&[0.5f32, f32::NAN]))
}

fn action() -> (&'static str, Value) {
    ("action", ArrayView::vector(&[4i64, i64::MIN]).into())
}

pub fn a_batch_a_packet_a_nested_value_and_tensors_are_the_same_argument<B: Rig>() {
    let (value, reordered): (Value, Value) =
        (Nested::dict([good_obs(), action()]), Nested::dict([action(), good_obs()]));
    let packet = pack(&reordered).unwrap();
    let batch = unpack(&packet).unwrap();
    let other = pack(&value.map(|array| array.slice_rows(0..1).unwrap())).unwrap();
    let space = Space::of_schema(unpack(&other).unwrap().schema());
    assert_eq!(space, model::spaces().pop().unwrap().1);

    let mut executor = echoing::<B>(space, ExecutorOptions::new());
    let echo = || Call::new("echo");
    let calls = [
        echo().arg(&value),
        echo().arg(&reordered),
        echo().arg(&batch),
        echo().packet(&packet),
        echo().tensors(tensors(&executor, &reordered)),
        echo().packet(&other),
    ];
    let results = executor.execute(calls).unwrap();
    for result in &results[..5] {
        assert_eq!(result.map(Array::view), value);
    }
    assert_eq!(results[5].map(Array::view), unpack(&other).unwrap().nested());
    let again = executor.execute([echo().arg(&results[0])]).unwrap();
    assert_eq!(again[0].map(Array::view), value);
}

pub fn a_misfit_is_refused_with_its_path_before_any_call_is_made<B: Rig>() {
    let mut executor = model::built::<B>(ExecutorOptions::new());
    let with_obs = |obs| Nested::dict([obs, action()]);
    let matrix = ArrayView::new(&[0f32; 2], &[2, 1]).unwrap();
    for (value, words) in [
        (
            with_obs(obs(ArrayView::vector(&[0f64; 2]))),
            r#"steps/obs/1": the dtype is f64, expected f32"#,
        ),
        (with_obs(obs(matrix)), r#"steps/obs/1": the shape is [2, 1], expected [batch]"#),
        (with_obs(obs(ArrayView::vector(&[0f32]))), "batch rank is 1, and earlier ones are 2"),
        (with_obs(("obs", Nested::tuple([pixels()]))), "a tuple of 1, expected a tuple of 2"),
        (with_obs(("obs", Nested::None)), r#"steps/obs": it is none"#),
        (Nested::dict([good_obs()]), r#"steps/action": it is missing"#),
        (
            Nested::dict([("x", Nested::None), good_obs(), action()]),
            r#"steps/x": the space has no"#,
        ),
        (pixels().into(), r#""echo_steps": argument "steps": it is an array, expected a dict"#),
    ] {
        let (packet, echo) = (pack(&value).unwrap(), || Call::new("echo_steps"));
        let own = tensors(&executor, &value);
        for call in [echo().arg(&value), echo().packet(&packet), echo().tensors(own)] {
            assert_says(executor.execute([bump(), call]), words);
        }
    }
    let twice = Nested::dict([action(), good_obs(), action()]);
    assert_says(executor.execute([Call::new("echo_steps").arg(twice)]), "it is given twice");
    let mut packet = pack(&ArrayView::vector(&START)).unwrap();
    let near_the_end = packet.len() - 14;
    packet[near_the_end] ^= 1;
    assert_says(executor.execute([bump(), Call::new("bump").packet(&packet)]), "checksum");
    assert_eq!(model::total(&mut executor), START);
}

pub fn a_number_takes_its_dtype_only_if_it_fits<B: Rig>() {
    let echo = |dtype, number: Arg<'_>| {
        let mut executor = echoing::<B>(Space::new(dtype, &[]), ExecutorOptions::new());
        let echoed = executor.execute([Call::new("echo").arg(number)])?.into_array()?;
        assert!(echoed.shape().is_empty());
        Ok::<_, batchwire::executor::ExecutorError>(echoed.view().bytes().to_vec())
    };
    assert_eq!(echo(DType::F32, 0.1.into()).unwrap(), 0.1f32.to_ne_bytes());
    assert_eq!(echo(DType::F32, f64::INFINITY.into()).unwrap(), f32::INFINITY.to_ne_bytes());
    assert_eq!(echo(DType::F64, (-3).into()).unwrap(), (-3f64).to_ne_bytes());
    assert_eq!(echo(DType::I16, (-3i64).into()).unwrap(), (-3i16).to_ne_bytes());
    assert_eq!(echo(DType::U8, 255usize.into()).unwrap(), [255]);
    assert_eq!(echo(DType::Bool, true.into()).unwrap(), [1]);
    assert_says(echo(DType::U8, 256.into()), "the number 256 does not fit u8");
    assert_says(echo(DType::U32, (-1).into()), "the number -1 does not fit u32");
    assert_says(echo(DType::I64, u64::MAX.into()), "does not fit i64");
    assert_says(echo(DType::F32, 16_777_217.into()), "does not fit f32");
    assert_says(echo(DType::F16, 1e5.into()), "the number 100000.0 does not fit f16");
    assert_says(echo(DType::I32, 1.0.into()), "the dtype is f64, expected i32");
    assert_says(echo(DType::Bool, 1.into()), "the dtype is i32, expected bool");
    // A 0-d array is no plain number.
    assert_says(echo(DType::F32, ArrayView::new(&[1f64], &[]).unwrap().into()), "dtype is f64");

    let packet = pack(&ArrayView::number(&0.25f64)).unwrap();
    let mut executor = echoing::<B>(Space::float(&[]), ExecutorOptions::new());
    let results = executor.execute([Call::new("echo").packet(&packet)]).unwrap();
    assert_eq!(model::floats(&results[0]), [0.25]);
}

pub fn batch_and_time_ranks_agree_throughout_a_call<B: Rig>() {
    let pixel = || Space::new(DType::U8, &[1]);
    let space = Nested::tuple([
        pixel().with_batch_rank().with_time_rank(),
        pixel().with_time_major().with_batch_rank(),
        pixel().with_own_rows(),
    ]);
    let mut executor = echoing::<B>(space, ExecutorOptions::new());
    let mut call = |shapes: [&[usize]; 3]| {
        let arrays = shapes.map(|shape| Array::zeros(DType::U8, shape).unwrap());
        let value = Nested::<ArrayView<'_>>::tuple(arrays.each_ref().map(Array::view));
        executor.execute([Call::new("echo").arg(value)]).map(|results| results.len())
    };
    assert_eq!(call([&[4, 5, 1], &[5, 4, 1], &[9, 1]]).unwrap(), 3);
    assert_says(call([&[4, 5, 1], &[4, 5, 1], &[9, 1]]), "time rank is 4, and earlier ones are 5");
    assert_says(call([&[4, 5, 1], &[5, 3, 1], &[9, 1]]), "batch rank is 3, and earlier ones are 4");
    assert_says(call([&[4, 5, 1], &[5, 4], &[9, 1]]), "[5, 4], expected [time, batch, 1]");
    assert_says(call([&[4, 5, 1], &[5, 4, 1], &[9, 2]]), "[9, 2], expected [rows, 1]");
}
