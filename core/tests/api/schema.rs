//! Schemas: their bytes, and what is refused.

use batchwire_core::schema::Segment::{Index, Key};
use batchwire_core::schema::{Epoch, FieldSpec, Schema, SchemaBuilder, Time, TimeUnit};
use batchwire_core::{ArrayView, BatchView, DType, ErrorKind, Limit, Limits, schema};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::spec::{crc, field, index, key, leaf};

const NONE: &[u8] = &[3];

const NESTED: Schema = schema![
    FieldSpec::new("a/b", DType::F32, &[300, 0]),
    FieldSpec::nested(&[Key("a"), Key("b")], DType::I64, &[])
        .with_time(Time::new(TimeUnit::Milliseconds, Epoch::Utc)),
    FieldSpec::none(&[Key("é"), Index(0)]),
    FieldSpec::empty_dict(&[Key("é"), Index(1)]),
    FieldSpec::empty_tuple(&[Key("")]),
];

fn parse(entries: &[Vec<u8>], limits: &Limits) -> Result<(), ErrorKind> {
    Schema::parse(&entries.concat(), limits).map(drop).map_err(|error| error.kind())
}

#[test]
fn a_schema_has_the_bytes_and_the_hash_that_the_format_gives() {
    let expected = [
        field("a/b", 12, &[300, 0]),
        leaf(&[key("a"), key("b")], &[0, 9, 0, 2, 2, 2, 1]),
        leaf(&[key("é"), index(0)], NONE),
        leaf(&[key("é"), index(1)], &[4]),
        leaf(&[key("")], &[5]),
    ]
    .concat();
    assert_eq!((NESTED.bytes(), NESTED.hash()), (&expected[..], crc(&expected)));
    assert_eq!(Schema::EMPTY.bytes(), [2, 0, 4]);
}

#[test]
fn dtypes_have_the_codes_and_sizes_that_the_format_gives() {
    let names = "bool u8 u16 u32 u64 i8 i16 i32 i64 f16 bf16 f32 f64".split(' ');
    for ((code, name), size) in (1..).zip(names).zip([1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8]) {
        let bytes = field("x", code, &[3]);
        let (_, x) = Schema::parse(&bytes, &Limits::DEFAULT).unwrap().find("x").unwrap();
        assert_eq!((x.dtype().name(), x.row_bytes()), (name, 3 * size));
    }
}

#[test]
fn a_slash_in_a_key_is_not_a_step_in_a_path() {
    assert_eq!(NESTED.find("a/b").unwrap().0, 0);
    assert_eq!(NESTED.find([Key("a"), Key("b")]).unwrap().0, 1);
    let error = NESTED.find("a").unwrap_err();
    assert_eq!((error.kind(), error.field()), (ErrorKind::NoSuchField, Some("a")));
}

#[test]
fn paths_that_do_not_spell_one_tree_are_refused_by_name() {
    let (a, b) = (|| key("a"), || key("b"));
    let cases = [
        (vec![vec![a()], vec![a()]], "a", "twice"),
        (vec![vec![a()], vec![b()], vec![a()]], "a", "twice"),
        (vec![vec![a(), a()], vec![b()], vec![a(), b()]], "a/b", "twice"),
        (vec![vec![a()], vec![a(), b()]], "a/b", "twice"),
        (vec![vec![a(), b()], vec![a()]], "a", "twice"),
        (vec![vec![], vec![a()]], "a", "twice"),
        (vec![vec![a()], vec![]], "", "twice"),
        (vec![vec![index(1)]], "1", "in order"),
        (vec![vec![index(0)], vec![index(2)]], "2", "in order"),
        (vec![vec![index(0)], vec![index(1)], vec![index(0)]], "0", "in order"),
        (vec![vec![a(), index(0)], vec![b(), index(1)]], "b/1", "in order"),
        (vec![vec![a()], vec![index(0)]], "0", "both a dict and a tuple"),
        (vec![vec![a(), vec![4, 0xff]]], "a", "not UTF-8"),
    ];
    for (paths, name, cause) in cases {
        let bytes: Vec<u8> = paths.iter().flat_map(|path| leaf(path, NONE)).collect();
        let error = Schema::parse(&bytes, &Limits::DEFAULT).unwrap_err();
        assert!(error.field() == Some(name) && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn codes_from_a_later_release_are_named() {
    let unknown = |what, code| Err(ErrorKind::Unknown { what, code });
    let one = |path: Vec<u8>, rest: &[u8]| parse(&[leaf(&[path], rest)], &Limits::DEFAULT);
    assert_eq!(one(key("x"), &[6]), unknown("kind of leaf", 6));
    assert_eq!(one(key("x"), &[1, 0]), unknown("dtype", 0));
    assert_eq!(one(key("x"), &[1, 14]), unknown("dtype", 14));
    assert_eq!(one(key("x"), &[1, 2, 7, 0]), unknown("field attribute", 7));
    assert_eq!(one(vec![2], NONE), unknown("kind of path segment", 2));
}

#[test]
fn an_optional_attribute_or_a_time_unit_from_a_later_release_is_passed_over() {
    for (attributes, time) in [
        (&[8, 1, 0, 2, 2, 3, 0][..], Some(Time::elapsed(TimeUnit::Seconds))),
        (&[2, 2, 7, 0], None),
        (&[2, 2, 0, 3], None),
    ] {
        let bytes = leaf(&[], &[&[1, 2], attributes].concat());
        let (_, field) = Schema::parse(&bytes, &Limits::DEFAULT).unwrap().find(0).unwrap();
        assert_eq!(field.time(), time);
    }
}

#[test]
fn no_leaves_a_float_time_and_a_row_too_large_to_address_are_refused() {
    let invalid = |entries: &[Vec<u8>]| parse(entries, &Limits::DEFAULT).unwrap_err().to_string();
    assert!(invalid(&[]).contains("no fields"));
    assert!(invalid(&[leaf(&[], &[1, 12, 2, 2, 0, 0])]).contains("only integers"));
    assert!(invalid(&[field("x", 2, &[1 << 31, 1 << 31, 4])]).contains("overflows"));
}

#[test]
fn each_default_limit_admits_its_own_number_and_refuses_one_more() {
    type Build = fn(usize) -> Vec<Vec<u8>>;
    let cases: [(Limit, usize, Build); 4] = [
        (Limit::Fields, 1024, |n| (0..n as u64).map(|at| leaf(&[index(at)], NONE)).collect()),
        (Limit::Rank, 8, |n| vec![field("x", 2, &vec![1; n - 1])]),
        (Limit::Depth, 32, |n| vec![leaf(&vec![key("x"); n], NONE)]),
        (Limit::SchemaBytes, 1 << 20, |n| vec![leaf(&[key(&"x".repeat(n - 11))], NONE)]),
    ];
    for (limit, max, build) in cases {
        assert_eq!(parse(&build(max), &Limits::DEFAULT), Ok(()));
        let over = ErrorKind::LimitExceeded { limit, found: max as u64 + 1, max: max as u64 };
        assert_eq!(parse(&build(max + 1), &Limits::DEFAULT), Err(over));
        assert_eq!(parse(&build(max + 1), &Limits::DEFAULT.with(limit, max + 1)), Ok(()));
    }
}

#[test]
fn no_setting_admits_more_dimensions_than_a_shape_holds() {
    let limits = Limits::DEFAULT.with(Limit::Rank, usize::MAX);
    let over = ErrorKind::LimitExceeded { limit: Limit::Rank, found: 33, max: 32 };
    assert_eq!(parse(&[field("x", 2, &[1; 32])], &limits), Err(over));
}

#[test]
fn a_builder_with_too_little_room_says_how_much_it_needs() {
    let needed = field("x", 2, &[2]).len();
    for available in 0..needed {
        let mut buffer = vec![0; available];
        let mut builder = SchemaBuilder::new(&mut buffer);
        builder.push(FieldSpec::new("x", DType::U8, &[2]));
        let error = builder.finish(&Limits::DEFAULT).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutputTooSmall { needed, available });
    }
}

#[test]
fn arrays_that_do_not_fit_a_schema_are_refused_by_name() {
    const SCHEMA: Schema = schema![FieldSpec::new("x", DType::U8, &[2])];
    for array in [ArrayView::new(&[1i8, 2], &[1, 2]), ArrayView::new(&[1u8, 2], &[2, 1])] {
        assert_eq!(BatchView::new(SCHEMA, &[array.unwrap()]).unwrap_err().field(), Some("x"));
    }
    assert!(BatchView::new(SCHEMA, &[]).unwrap_err().to_string().contains("one array for each"));
}

#[test]
fn a_mutated_schema_that_is_accepted_has_every_leaf_readable() {
    let (mut rng, mut accepted) = (SmallRng::seed_from_u64(1), 0);
    for _ in 0..5000 {
        let mut bytes = NESTED.bytes().to_vec();
        bytes[rng.random_range(..NESTED.bytes().len())] =
            rng.random::<u8>() >> rng.random_range(0..8);
        let Ok(schema) = Schema::parse(&bytes, &Limits::DEFAULT) else { continue };
        accepted += 1;
        assert_eq!(schema.fields().count(), schema.field_count());
        for (position, field) in schema.fields().enumerate() {
            assert_eq!(schema.find(field.path()), Ok((position, field)));
            let elements: usize = field.row_shape().iter().product();
            assert_eq!(field.row_bytes(), elements * field.dtype().size());
        }
    }
    assert!((100..4900).contains(&accepted), "{accepted}");
}
