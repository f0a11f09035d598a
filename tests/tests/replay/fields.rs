//! Reading only some fields.

use batchwire::replay::{FieldName, SampleOptions};
use batchwire::schema::Segment::{Index, Key};
use batchwire::{ArrayView, Batch, Nested};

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
