//! Reading only some fields.

use batchwire::replay::{
    AddOptions, ReplayBuffer, ReplayError, ReplayOptions, SampleOptions, SequenceOptions,
    TransitionOptions,
};
use batchwire::schema::Segment::{Index, Key};
use batchwire::{ArrayView, Batch, DType, FieldName, Meaning, Nested};

use crate::rows::{MIB, Table, buffer, transitions};

#[test]
fn any_choice_of_fields_gives_those_in_the_buffers_order() {
    let (table, buffer, mut batch) = (transitions(50, 2, true, 1), buffer(MIB), Batch::new());
    buffer.extend(&table.rows(0..50)).unwrap();
    for mask in 0..8 {
        let chosen = table.0.iter().enumerate().filter(|(field, _)| mask >> field & 1 == 1);
        let chosen = Table(chosen.map(|(_, column)| column.clone()).collect());
        let names = chosen.0.iter().rev().map(|column| &column.name[..]);
        buffer.get_fields(&[49, 0], names.clone(), &mut batch).unwrap();
        chosen.assert_is(&[49, 0], &batch);
        assert!(
            batch.schema().fields().map(|field| field.path().to_string()).eq(names.clone().rev())
        );
        let sample = buffer.sample_with(9, &SampleOptions::new().with_fields(names), &mut batch);
        chosen.assert_is(&sample.unwrap().ids, &batch);
    }
}

#[test]
fn a_name_takes_all_that_is_under_it_and_a_tuple_keeps_its_length() {
    let leaf = |numbers| Nested::Leaf(ArrayView::vector::<u8>(numbers));
    let inner = || Nested::dict([("x", leaf(&[2])), ("y", leaf(&[3]))]);
    let obs = || {
        Nested::tuple([inner(), leaf(&[4]), Nested::dict([("z", leaf(&[5])), ("w", leaf(&[6]))])])
    };
    let (buffer, mut batch) = (buffer(MIB), Batch::new());
    buffer
        .extend(&Nested::dict([("a/b", leaf(&[1])), ("obs", obs()), ("info", Nested::None)]))
        .unwrap();
    let only_w = Nested::tuple([Nested::None, Nested::None, Nested::dict([("w", leaf(&[6]))])]);
    let cases: [(FieldName, _); 4] = [
        ("a/b".into(), ("a/b", leaf(&[1]))),
        ("obs".into(), ("obs", obs())),
        (
            [Key("obs"), Index(0)].into(),
            ("obs", Nested::tuple([inner(), Nested::None, Nested::None])),
        ),
        ([Key("obs"), Index(2), Key("w")].into(), ("obs", only_w)),
    ];
    for (name, expected) in cases {
        buffer.get_fields(&[0], [name], &mut batch).unwrap();
        assert_eq!(batch.nested(), Nested::dict([expected]));
    }
    let error = buffer.get_fields(&[0], [[Key("obs"), Index(3)]], &mut batch).unwrap_err();
    assert!(error.to_string().contains(r#"no field "obs/3""#), "{error}");
}

/// One row, whose fields hold their own positions.
fn row_with_slashes() -> Nested<ArrayView<'static>> {
    let leaf = |number| Nested::Leaf(ArrayView::vector::<u8>(number));
    Nested::dict([
        ("a", Nested::dict([("b", leaf(&[0])), ("x/y", leaf(&[1]))])),
        ("a/b", leaf(&[2])),
        ("a/x", Nested::dict([("y", leaf(&[3]))])),
        ("pair", Nested::tuple([leaf(&[4]), leaf(&[5])])),
    ])
}

#[test]
fn a_name_is_the_same_field_to_read_to_sum_and_to_describe() {
    let cases: [(FieldName, u8); 5] = [
        ([Key("a"), Key("b")].into(), 0),
        ("a/b".into(), 2),
        ([Key("a/x"), Key("y")].into(), 3),
        (String::from("pair/0").into(), 4),
        ([Key("pair"), Index(1)].into(), 5),
    ];
    let (mut batch, mut meaning) = (Batch::new(), Meaning::default());
    meaning.unit = Some("g".into());
    for (name, position) in cases {
        let buffer = buffer(MIB).with_meaning(name.clone(), meaning.clone()).unwrap();
        buffer.extend(&row_with_slashes()).unwrap();
        let fields = || buffer.schema().unwrap().fields();
        let described = fields().zip(0..).filter(|(field, _)| field.unit().is_some());
        assert_eq!(Vec::from_iter(described.map(|(_, at)| at)), [position]);

        let path = fields().nth(position.into()).unwrap().path();
        buffer.get_fields(&[0], [name.clone(), path.into()], &mut batch).unwrap();
        assert_eq!(batch.schema().field_count(), 1);
        assert_eq!(batch.slice::<u8>(0).unwrap(), [position]);

        let summed = TransitionOptions::new().with_reward(name);
        buffer.get_transitions(&[0], &summed, &mut batch).unwrap();
        assert_eq!(batch.slice::<f32>(path).unwrap(), [f32::from(position)]);
        let error = buffer.get_transitions(&[0], &summed.with_from_last([path]), &mut batch);
        assert!(error.unwrap_err().to_string().contains("from_last names the reward"));
    }
}

#[test]
fn text_that_spells_two_paths_and_steps_that_are_not_exact_are_refused() {
    let (buffer, mut batch) = (buffer(MIB), Batch::new());
    buffer.extend(&row_with_slashes()).unwrap();
    let cases: [(FieldName, _); 5] = [
        ("a/x/y".into(), "spells several paths"),
        ([Key("a"), Key("x"), Key("y")].into(), "no field"),
        ([Key("pair"), Key("0")].into(), "no field"),
        ("pair/".into(), "no field"),
        ("array".into(), "no field"),
    ];
    for (name, words) in cases {
        let error = buffer.get_fields(&[0], [name], &mut batch).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn rows_and_sequences_of_chosen_fields_come_with_their_importance_weights() {
    let buffer = ReplayBuffer::new(MIB, ReplayOptions::new().with_seed(1).with_alpha(1.0)).unwrap();
    let (numbers, mut batch) = (ArrayView::vector(&[0u8, 1]), Batch::new());
    let options = AddOptions::new().with_priorities(&[1.0, 4.0]);
    buffer.extend_with(&[("n", numbers), ("other", numbers)], &options).unwrap();
    let check = |batch: &Batch, weights: &[f32]| {
        let numbers = batch.slice::<u8>("n").unwrap();
        assert!(batch.schema().field_count() == 1 && numbers.contains(&0) && numbers.contains(&1));
        assert_eq!(weights, Vec::from_iter(numbers.iter().map(|&n| [1.0, 0.25][usize::from(n)])));
    };
    let options = SampleOptions::new().with_fields(["n"]).with_prioritized(1.0);
    let weights = buffer.sample_with(64, &options, &mut batch).unwrap().weights;
    check(&batch, &weights);
    let options = SequenceOptions::new().with_fields(["n"]).with_prioritized(1.0);
    let weights = buffer.sample_sequences(64, 1, &options, &mut batch).unwrap().weights;
    check(&batch, &weights);
}

#[test]
fn each_error_holds_the_field_and_the_values_at_fault() {
    use ReplayError::*;
    let like = [("flag", ArrayView::number(&true)), ("n", ArrayView::number(&0u8))];
    let (buffer, mut batch) =
        (ReplayBuffer::like(&like, MIB, ReplayOptions::new()).unwrap(), Batch::new());
    buffer.add(&like).unwrap();

    let added = buffer.add(&[like[0], ("n", ArrayView::number(&300u16))]);
    let Err(OutOfRange { field, value, dtype, .. }) = added else { panic!() };
    assert_eq!((&field[..], &value[..], dtype), ("n", "300", DType::U8));
    let added = buffer.add_with(&like, &AddOptions::new().with_streams(&[0, 1]));
    let Err(WrongLength { argument, found, rows, .. }) = added else { panic!() };
    assert_eq!((argument, found, rows), ("streams", 2, 1));

    let read = buffer.get_transitions(&[0], &TransitionOptions::new(), &mut batch);
    let Err(NoSuchField { argument, name, known, .. }) = read else { panic!() };
    assert_eq!((argument, &name[..], &known.join(" ")[..]), ("reward", "reward", "flag n"));
    let read =
        buffer.get_transitions(&[0], &TransitionOptions::new().with_reward("flag"), &mut batch);
    assert!(matches!(read, Err(BadReward { name, .. }) if name == "flag"));
    buffer.add_with(&like, &AddOptions::new().with_stream(1)).unwrap();
    let read = buffer.sample_sequences(1, 2, &SequenceOptions::new().with_whole(true), &mut batch);
    assert!(matches!(read, Err(NoWholeSequence { length: 2, .. })), "{read:?}");
}
