//! Concatenation of packets and batches.

use std::cell::Cell;

use batchwire_core::align::Alignment;
use batchwire_core::packet::Draft;
use batchwire_core::schema::{FieldSpec, Leaf, Schema, Segment, Time, TimeUnit};
use batchwire_core::{
    AlignedBuffer, ArrayView, Axis, Batch, BatchView, DType, ErrorKind, Input, Result, Storage,
    concat, schema,
};

use crate::concat_arrays::woven;
use crate::samples::{Named, noise, pack, with_batch, write};

type Small = Batch<AlignedBuffer<2048>>;

const AXES: [Axis; 2] = [Axis::Rows, Axis::TimeMajor];

fn small() -> Small {
    Batch::new(AlignedBuffer::new())
}

fn join(axis: Axis, inputs: &[&Named<'_>]) -> Result<Small> {
    let packets: Vec<_> = inputs.iter().map(|fields| pack(fields)).collect();
    let mut batch = small().with_axis(axis);
    batch.concat(&packets).map(|()| batch)
}

fn bytes<'a>(bytes: &'a [u8], shape: &[usize]) -> ArrayView<'a> {
    ArrayView::new(bytes, shape).unwrap()
}

#[test]
fn packets_and_batches_of_every_dtype_join_on_either_axis_into_aligned_fields() {
    for (&dtype, axis) in DType::ALL.iter().flat_map(|dtype| AXES.map(|axis| (dtype, axis))) {
        let shape = |len| if axis == Axis::Rows { [len, 3] } else { [3, len] };
        let lens = [2, 0, 5];
        let parts = lens.map(|len| noise(3 * len * dtype.size(), len as u64));
        let packets = [0, 1, 2].map(|input| {
            let array = ArrayView::from_bytes(dtype, &shape(lens[input]), &parts[input]).unwrap();
            pack(&[("a", array), ("b", array)])
        });
        let mut last = small();
        last.unpack(&packets[2]).unwrap();
        let expected = if axis == Axis::Rows { parts.concat() } else { woven(&parts, 3) };
        for boundary in [1, 64, 512] {
            let mut storage = [0xaa; 2048];
            let align = Alignment::new(boundary).unwrap();
            let mut batch = Batch::new(&mut storage[3..]).with_axis(axis).with_alignment(align);
            batch.concat([Input::from(&packets[0]), (&packets[1]).into(), (&last).into()]).unwrap();
            for name in ["a", "b"] {
                let array = batch.view().array(name).unwrap();
                assert_eq!(Ok(array), ArrayView::from_bytes(dtype, &shape(7), &expected));
                assert_eq!(array.bytes().as_ptr().addr() % boundary.max(8), 0);
            }
        }
    }
}

#[test]
fn no_inputs_empty_a_batch() {
    let mut batch = join(Axis::Rows, &[&[("x", ArrayView::vector(&[1u8]))]]).unwrap();
    batch.concat::<[&[u8]; 0]>([]).unwrap();
    assert_eq!((batch.view(), batch.view().rows(), batch.bytes()), (BatchView::EMPTY, 0, &[][..]));
    assert_eq!(concat::batches(&[], &mut small()), Ok(BatchView::EMPTY));
}

#[test]
fn one_batch_is_copied_only_if_a_field_is_misaligned_or_must_be_stacked() {
    let source = AlignedBuffer::<16>::new();
    let is_copied = |other| {
        with_batch(&[("x", bytes(source.bytes(), &[16])), ("y", other)], |input| {
            let mut output = small();
            let joined = concat::batches(&[input], &mut output).unwrap();
            assert_eq!(joined.array("y").unwrap().bytes(), other.bytes());
            joined.array("x").unwrap().bytes().as_ptr() != source.bytes().as_ptr()
        })
    };
    assert!(!is_copied(bytes(&source.bytes()[..4], &[4])));
    assert!(!is_copied(bytes(&source.bytes()[1..1], &[0])));
    assert!(is_copied(bytes(&source.bytes()[1..5], &[4])));
    assert!(is_copied(bytes(&source.bytes()[..1], &[])));
}

#[test]
fn each_field_joins_on_its_own_rows_and_zero_d_values_are_stacked() {
    let fields = |obs, events, step| [("step", step), ("obs", obs), ("events", events)];
    let first = fields(bytes(&[1, 2], &[2]), bytes(&[], &[0]), ArrayView::number(&7u8));
    let second = fields(bytes(&[3], &[1]), bytes(&[4, 5, 6, 7], &[4]), bytes(&[8], &[]));
    let batch = join(Axis::Rows, &[&first, &second]).unwrap();
    let all = fields(bytes(&[1, 2, 3], &[3]), bytes(&[4, 5, 6, 7], &[4]), bytes(&[7, 8], &[2]));
    with_batch(&all, |expected| {
        assert_eq!(batch.view(), expected);
        assert_eq!(batch.view().schema().hash(), expected.schema().hash());
    });
}

#[test]
fn none_and_empty_values_stay_as_they_are_and_must_agree() {
    const X: FieldSpec = FieldSpec::new("x", DType::U8, &[1]);
    const INFO: &[Segment] = &[Segment::Key("info")];
    const NONE: Schema = schema![FieldSpec::none(INFO), X];
    const DICT: Schema = schema![FieldSpec::empty_dict(INFO), X];
    let arrays = [bytes(&[1], &[1, 1])];
    let [none, dict] = [NONE, DICT].map(|schema| BatchView::new(schema, &arrays).unwrap());
    for axis in AXES {
        let mut batch = small().with_axis(axis);
        batch.concat([none, none]).unwrap();
        assert_eq!(batch.view().schema().leaves().next().unwrap().1, Leaf::None);
        assert_eq!(batch.view().slice::<u8>("x").unwrap(), [1, 1]);
        let error = batch.concat([none, dict]).unwrap_err();
        assert_eq!((error.field(), error.input()), (Some("info"), Some(1)));
    }
}

#[test]
fn fields_are_matched_by_name_and_keep_the_first_inputs_order() {
    let one = |value| bytes(value, &[1, 1]);
    let first = [("a", one(&[1])), ("b", one(&[2])), ("c", one(&[3]))];
    let second = [("c", one(&[6])), ("b", one(&[5])), ("a", one(&[4]))];
    for axis in AXES {
        let batch = join(axis, &[&first, &second, &first]).unwrap();
        let fields: Vec<_> = batch.view().arrays().map(|(_, array)| array.bytes()).collect();
        assert_eq!(fields, [[1, 4, 1], [2, 5, 2], [3, 6, 3]]);
    }
}

#[test]
fn a_mismatch_names_the_input_the_field_and_the_cause() {
    let (x, wide) = (bytes(&[1, 2], &[1, 2]), bytes(&[1, 2, 3], &[1, 3]));
    let signed = ArrayView::new(&[1i8, 2], &[1, 2]).unwrap();
    let timed = x.with_time(Time::elapsed(TimeUnit::Seconds)).unwrap();
    let first = [("a", x), ("b", x)];
    let cases: [(Axis, &Named<'_>, &str); 8] = [
        (Axis::Rows, &[("a", x), ("b", signed)], "the dtype is i8, expected u8"),
        (Axis::Rows, &[("a", x), ("b", wide)], "axis 1 of the shape is 3, expected 2"),
        (Axis::Rows, &[("a", x), ("b", bytes(&[1], &[]))], "0 dimensions, expected 2"),
        (Axis::Rows, &[("a", x), ("b", timed)], "time unit"),
        (Axis::Rows, &[("a", x)], "this input lacks the field"),
        (Axis::TimeMajor, &[("a", x), ("b", signed)], "the dtype is i8, expected u8"),
        (Axis::TimeMajor, &[("a", x), ("b", bytes(&[1, 2], &[2, 1]))], "axis 0 of the shape is 2"),
        (Axis::TimeMajor, &[("a", x), ("b", bytes(&[1], &[1]))], "needs two dimensions"),
    ];
    for (axis, other, cause) in cases {
        let error = join(axis, &[&first, &first, other]).unwrap_err();
        assert_eq!((error.input(), error.field()), (Some(2), Some("b")), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
    let error = join(Axis::Rows, &[&[("a", x)], &first]).unwrap_err();
    assert_eq!((error.input(), error.field()), (Some(1), Some("b")));
}

#[test]
fn huge_dimensions_of_empty_fields_add_up_until_they_overflow() {
    const HALF: usize = usize::MAX / 2;
    for (axis, shape, twice) in [
        (Axis::Rows, [HALF, 0, 9], [2 * HALF, 0, 9]),
        (Axis::TimeMajor, [9, HALF, 0], [9, 2 * HALF, 0]),
    ] {
        let fields = [("x", bytes(&[], &shape))];
        let batch = join(axis, &[&fields, &fields]).unwrap();
        assert_eq!(batch.view().array("x").unwrap().shape(), twice);
        let error = join(axis, &[&fields, &fields, &fields]).unwrap_err();
        assert_eq!((error.kind(), error.field()), (ErrorKind::Overflow, Some("x")));
    }
    let no_rows = [("x", bytes(&[], &[0, HALF]))];
    assert_eq!(
        join(Axis::TimeMajor, &[&no_rows, &no_rows]).unwrap_err().kind(),
        ErrorKind::Overflow
    );
}

#[test]
fn a_packet_with_no_schema_takes_that_of_the_one_before() {
    let fields = [("x", bytes(&[1], &[1]))];
    let bare = with_batch(&fields, |batch| write(Draft::new(batch).with_schema_carried(false)));
    let mut batch = small();
    batch.concat([&pack(&fields), &bare]).unwrap();
    assert_eq!(batch.view().slice::<u8>("x").unwrap(), [1, 1]);
    let error = batch.concat([&bare, &pack(&fields)]).unwrap_err();
    assert!(matches!((error.kind(), error.input()), (ErrorKind::MissingSchema(_), Some(0))));
    assert_eq!(batch.view(), BatchView::EMPTY);
}

#[test]
fn a_field_of_a_batch_can_be_changed_in_place() {
    let fields = [("a", bytes(&[1], &[1])), ("b", ArrayView::vector(&[2.0f32]))];
    let mut batch = join(Axis::Rows, &[&fields, &fields]).unwrap();
    batch.slice_mut::<f32>("b").unwrap()[1] = 5.0;
    assert_eq!(batch.view().slice::<f32>("b").unwrap(), [2.0, 5.0]);
    assert_eq!(batch.slice_mut::<f32>("a").unwrap_err().field(), Some("a"));
    assert_eq!(batch.slice_mut::<f32>("c").unwrap_err().kind(), ErrorKind::NoSuchField);
}

/// As `(0..n).map(|_| random_packet())` does, since the inputs are gone through more than once.
#[test]
fn inputs_that_differ_each_time_that_they_are_asked_for_are_refused() {
    let packet = |array| pack(&[("x", array)]);
    let usual = packet(bytes(&[1; 4], &[2, 2]));
    let others = [
        packet(bytes(&[2; 1], &[1, 1])),
        packet(bytes(&[2; 2], &[1, 2])),
        packet(bytes(&[2; 2], &[2, 1])),
        packet(bytes(&[2; 3000], &[1500, 2])),
        packet(bytes(&[2; 3000], &[2, 1500])),
        packet(ArrayView::new(&[2i8; 4], &[2, 2]).unwrap()),
    ];
    for (other, axis) in others.iter().flat_map(|other| AXES.map(|axis| (other, axis))) {
        // The first input is asked for only once.
        for odd_call in 1..8 {
            let calls = Cell::new(0);
            let next = |_| if calls.replace(calls.get() + 1) == odd_call { other } else { &usual };
            let mut batch = small().with_axis(axis);
            if batch.concat((0..2).map(next)).is_ok() {
                let array = batch.view().array("x").unwrap();
                assert_eq!(array.as_slice::<u8>().unwrap(), [1; 8], "{axis:?}, call {odd_call}");
            }
        }
    }
}
