//! Reading and setting variables.

use batchwire::executor::{Component, Executor, ExecutorOptions, Scope};
use batchwire::{Array, ArrayView, DType, Nested, pack, unpack};

use super::model::{self, Rig, START, assert_says, bump};

pub fn variables_are_read_alone_as_a_list_or_as_a_map<B: Rig>() {
    let executor = model::built::<B>(ExecutorOptions::new());
    let (total, pixels) = (ArrayView::vector(&START), ArrayView::new(&[7u8, 8], &[1, 2]).unwrap());
    let all = executor.variable_names().unwrap();
    assert_eq!(all, ["counter/pixels", "counter/total", "counter/unused"]);
    assert_eq!(executor.variable("counter/unused").unwrap().shape(), [0, 4]);

    let names = ["counter/total", "counter/pixels"];
    let list = executor.variable_list(names).unwrap();
    assert_eq!(list.iter().map(Array::view).collect::<Vec<_>>(), [total, pixels]);
    let expected = Nested::dict([(names[0], total), (names[1], pixels)]);
    assert_eq!(executor.variable_map(names).unwrap().map(Array::view), expected);
    assert_says(
        executor.variable("total"),
        r#"no variable "total"; did you mean "counter/total"?"#,
    );
}

pub fn a_packet_of_one_executors_variables_sets_anothers<B: Rig>() {
    let [mut trainer, mut collector] = [(); 2].map(|()| model::built::<B>(ExecutorOptions::new()));
    trainer.execute([bump()]).unwrap();
    let weights = trainer.variable_map(trainer.variable_names().unwrap()).unwrap();
    // What has been read is a copy, which later steps leave alone.
    trainer.execute([bump()]).unwrap();
    let packet = pack(&weights.map(Array::view)).unwrap();
    collector.set_variables(&unpack(&packet).unwrap().nested()).unwrap();
    assert_eq!(model::total(&mut collector), [11.0, 22.0, 33.0]);
    collector.execute([bump()]).unwrap();
    assert_eq!(model::total(&mut collector), model::total(&mut trainer));
}

pub fn a_set_that_does_not_fit_changes_nothing<B: Rig>() {
    let mut executor = model::built::<B>(ExecutorOptions::new());
    let good = ("counter/total", Nested::Leaf(ArrayView::vector(&[0f32; 3])));
    for (name, value, words) in [
        ("counter/pixel", Nested::None, r#"did you mean "counter/pixels""#),
        ("counter/pixels", Nested::None, r#""counter/pixels": it is none, expected an array"#),
        ("counter/pixels", ArrayView::vector(&[0u8; 2]).into(), "shape is [2], expected [1, 2]"),
        ("counter/unused", ArrayView::vector(&[0f32; 0]).into(), "dtype is f32, expected f64"),
    ] {
        assert_says(executor.set_variables(&Nested::dict([good.clone(), (name, value)])), words);
        assert_eq!(model::total(&mut executor), START);
    }
    assert_says(executor.set_variables(&good.1), "from a dict, not from an array");
}

pub fn a_bool_variable_stays_one_and_takes_only_bools<B: Rig>() {
    let mask = ArrayView::vector(&[true, false]);
    let create = move |scope: &mut Scope<'_, B>| Ok(scope.variable("mask", mask)?);
    let mut executor = Executor::new(ExecutorOptions::new()).unwrap();
    executor.build([Component::new("c", create, [])], model::spaces()).unwrap();
    let mut set = |value: ArrayView<'_>| executor.set_variables(&Nested::dict([("c/mask", value)]));
    set(mask).unwrap();
    assert_says(set(ArrayView::vector(&[0u8, 1])), "the dtype is u8, expected bool");
    assert_says(set(ArrayView::from_bytes(DType::Bool, &[2], &[0, 7]).unwrap()), "neither 0 nor 1");
    assert_eq!(executor.variable("c/mask").unwrap().view(), mask);
}
