//! Every value that is packed comes back exactly, and one that cannot is refused.

use batchwire::packet::Packet;
use batchwire::schema::{Epoch, Time, TimeUnit};
use batchwire::{
    Array, ArrayView, Batch, DType, ErrorKind, Filter, Limit, Limits, Nested, Packer, pack, unpack,
};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::samples::{noise, text, video};

type Value<'a> = Nested<ArrayView<'a>>;

const FILTERS: [Filter; 4] = [Filter::Auto, Filter::None, Filter::Delta, Filter::Sensor];

#[track_caller]
fn assert_comes_back(value: &Value<'_>) {
    for filter in FILTERS {
        let batch = unpack(Packer::new().with_filter(filter).pack(value).unwrap()).unwrap();
        assert_eq!(&batch.nested(), value, "{filter}");
    }
}

fn one() -> Value<'static> {
    ArrayView::vector(&[1u8]).into()
}

#[test]
fn empty_arrays_of_any_shape_come_back() {
    let huge = usize::MAX;
    for shape in [&[0][..], &[0, 84, 84], &[5, 0], &[5, 3, 0, 2], &[huge, 0], &[2, huge, huge, 0]] {
        assert_comes_back(&ArrayView::new::<f32>(&[], shape).unwrap().into());
    }
}

#[test]
fn a_zero_d_array_and_a_plain_number_come_back_as_what_they_were() {
    let (array, number) = (ArrayView::new(&[0.5f64], &[]).unwrap(), ArrayView::number(&0.5f64));
    assert_ne!(array, number);
    assert_comes_back(&array.into());
    assert_comes_back(&number.into());
}

#[test]
fn none_and_empty_dicts_and_tuples_come_back_alone_and_nested() {
    let empties = [Value::None, Value::Dict(Vec::new()), Value::Tuple(Vec::new())];
    empties.iter().for_each(assert_comes_back);
    let inner = Value::tuple(empties);
    assert_comes_back(&Value::dict([("a", inner.clone()), ("b", one()), ("c", inner)]));
}

#[test]
fn a_long_tuple_keeps_its_order() {
    let numbers: Vec<u16> = (0..300).collect();
    assert_comes_back(&Value::tuple(numbers.iter().map(ArrayView::number)));
}

#[test]
fn any_text_is_a_key() {
    let long = "k".repeat(5000);
    let keys = ["z", "a/b", "/", "", "0", "größe", "観測", "\0\n", &long];
    let mut items = keys.map(|key| (key, one())).to_vec();
    items.push(("a", Value::dict([("b", Value::tuple([one()])), ("0", one())])));
    assert_comes_back(&Value::dict(items));
}

#[test]
fn a_time_mark_comes_back() {
    let time = Time::new(TimeUnit::Days, Epoch::Local);
    assert_comes_back(&ArrayView::vector(&[1i64, 2]).with_time(time).unwrap().into());
}

fn random_value<'a>(rng: &mut SmallRng, pools: &'a [Vec<u8>], depth: usize) -> Value<'a> {
    let (kind, len) = (rng.random_range(0..3 + 2 * depth.min(2)), rng.random_range(0..4));
    let children = (0..len).map(|_| random_value(rng, pools, depth - 1));
    match kind {
        0 => Value::None,
        3 | 5 => Value::dict(["b", "", "a/"].into_iter().zip(children)),
        4 | 6 => Value::tuple(children),
        _ => {
            let shape: Vec<_> =
                (0..len).map(|_| *[0, 1, 2, 3, 9, 33].choose(rng).unwrap()).collect();
            let dtype = *DType::ALL.choose(rng).unwrap();
            let bytes = &pools.choose(rng).unwrap()[rng.random_range(0..9)..];
            let len = dtype.size() * shape.iter().product::<usize>();
            ArrayView::from_bytes(dtype, &shape, &bytes[..len]).unwrap().into()
        }
    }
}

#[test]
fn random_nested_values_come_back() {
    let pools = [noise(300_000, 0), text(300_000), video(2100, 144), vec![0; 300_000]];
    let mut rng = SmallRng::seed_from_u64(0);
    for _ in 0..600 {
        assert_comes_back(&random_value(&mut rng, &pools, 3));
    }
}

#[test]
fn rows_near_and_over_the_largest_block_come_back() {
    const MIB: usize = 1 << 20;
    for (row, rows, blocks) in [(2 * MIB, 3, 2), (4 * MIB, 2, 2), (4 * MIB + 8, 2, 4)] {
        let bytes = video(rows * row / 4000 + 1, 4000);
        let array =
            ArrayView::from_bytes(DType::F64, &[rows, row / 8], &bytes[..rows * row]).unwrap();
        assert_comes_back(&array.into());
        let packet = pack(&array).unwrap();
        let field = Packet::parse(&packet, &Limits::DEFAULT).unwrap().fields().next().unwrap();
        assert_eq!(batchwire_core::adapter::operations(&field).count(), blocks);
    }
}

#[test]
fn every_way_to_give_a_value_packs_the_same_whatever_was_packed_before() {
    let bytes = video(20, 700);
    let array = ArrayView::new(&bytes, &[20, 700]).unwrap();
    let (lone, named) = (pack(&array).unwrap(), pack(&[("x", array)]).unwrap());
    pack(&ArrayView::vector(&noise(50_000, 0))).unwrap();
    assert_eq!(pack(&Array::copy_of(array).unwrap()).unwrap(), lone);
    assert_eq!(pack(&unpack(&lone).unwrap()).unwrap(), lone);
    assert_eq!(pack(&vec![("x".to_string(), array)]).unwrap(), named);
    assert_eq!(Packer::new().pack(&Value::dict([("x", array)])).unwrap(), named);
}

#[test]
fn a_key_that_comes_twice_is_refused_whatever_is_under_it() {
    let under = |key| Value::dict([(key, one())]);
    for (first, second) in [(one(), one()), (under("x"), under("y")), (Value::None, under("y"))] {
        let twice = Value::dict([("k", first), ("k", second)]);
        let error = pack(&Value::tuple([twice])).unwrap_err();
        assert!(error.to_string().contains("used twice"), "{error}");
        assert_eq!(error.field(), Some("0/k"));
    }
}

#[test]
fn nesting_over_the_limit_is_refused_with_its_path() {
    let nest = |depth| (0..depth).fold(one(), |inner, _| Value::dict([("d", inner)]));
    assert_comes_back(&nest(32));
    let error = pack(&nest(33)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded { limit: Limit::Depth, found: 33, max: 32 });
    assert!(error.field().unwrap().ends_with("d/d/d"));
}

#[test]
fn a_batch_is_packed_only_within_the_limits_that_its_reader_will_have() {
    let value = ArrayView::new(&[1u8], &[1; 9]).unwrap();
    let raised = Limits::DEFAULT.with(Limit::Rank, 9);
    let packet = Packer::new().with_limits(raised).pack(&value).unwrap().to_vec();
    let mut batch = Batch::new().with_limits(raised);
    batch.unpack(&packet).unwrap();
    let over = ErrorKind::LimitExceeded { limit: Limit::Rank, found: 9, max: 8 };
    assert_eq!(unpack(&packet).unwrap_err().kind(), over);
    for packed in [pack(&value), pack(&batch), pack(&batch.view())] {
        assert_eq!(packed.unwrap_err().kind(), over);
    }
}

#[test]
fn a_batch_copies_arrays_past_the_limits_on_packets_and_is_empty_after_a_refusal() {
    let deep = ArrayView::new(&[1u8, 2], &[1, 1, 1, 1, 1, 1, 1, 1, 2]).unwrap();
    let value: Value<'_> = Nested::dict((0..2000).map(|key| (key.to_string(), deep)));
    let mut batch = Batch::new();
    batch.copy_from(&value).unwrap();
    assert_eq!(batch.nested(), value);
    batch.copy_from(&[("twice", deep), ("twice", deep)]).unwrap_err();
    assert_eq!(batch.schema().field_count(), 0);
}

#[test]
fn many_fields_in_any_order_are_matched_by_name_and_a_repeated_name_is_found() {
    use batchwire::{Batch, ErrorKind, Limit, Limits, Packer};
    use rand::seq::SliceRandom;
    use rand::{SeedableRng, rngs::SmallRng};

    let (limits, mut rng) = (Limits::DEFAULT.with(Limit::Fields, 2000), SmallRng::seed_from_u64(1));
    // Few enough to be scanned, enough to be indexed, and more than the index holds.
    for count in [10u16, 300, 1700] {
        let values = Vec::from_iter((0..count).map(|n| (format!("sensor_{n:05}"), [n])));
        let mut fields =
            Vec::from_iter(values.iter().map(|(name, n)| (&name[..], ArrayView::vector(n))));
        let pack =
            |fields: &[_]| Packer::new().with_limits(limits).pack(fields).map(<[u8]>::to_vec);
        let first = pack(&fields).unwrap();
        fields.shuffle(&mut rng);
        let mut batch = Batch::new().with_limits(limits);
        batch.concat([&first, &pack(&fields).unwrap()]).unwrap();
        for ((field, array), (name, [n])) in batch.view().arrays().zip(&values) {
            assert_eq!(
                (&field.path().to_string(), array.as_slice().unwrap()),
                (name, &[*n; 2][..])
            );
        }

        let missing = fields.pop().unwrap().0;
        let error = batch.concat([&first, &pack(&fields).unwrap()]).unwrap_err();
        assert_eq!((error.field(), error.input()), (Some(missing), Some(1)));
        for repeated in [0, 1, fields.len() / 2, fields.len() - 2] {
            let error = pack(&[&fields[..], &[fields[repeated]]].concat()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidSchema("the name is used twice"));
        }
    }
}
