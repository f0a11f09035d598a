//! Units, scales, names and labels: their bytes, and what is refused or left out.

use batchwire_core::schema::{FieldSpec, Schema, SchemaBuilder};
use batchwire_core::{AlignedBuffer, ArrayView, Batch, BatchView, DType, Limits, schema};

const ACCEL: FieldSpec = FieldSpec::new("a", DType::I16, &[2]);
const DESCRIBED: Schema = schema![
    ACCEL
        .with_unit("g")
        .with_scale(0.5)
        .with_offset(-2.0)
        .with_channel_names(&["x", "é"])
        .with_rate_hz(1.0)
        .with_labels(&[(-1, "no"), (64, "")])
        .with_source_name("arm")
];

/// The schema of `ACCEL`, with these bytes for its attributes.
fn with_attributes(attributes: &[u8]) -> Vec<u8> {
    [&[7 + attributes.len() as u8, 2, 4, b'a', 0, 7, 1, 2], attributes].concat()
}

#[test]
fn a_meaning_is_stored_as_the_format_says_and_read_back() {
    let attributes: [&[u8]; 9] = [
        &[4, 1, b'g'],
        &[6, 8, 0, 0, 0, 0, 0, 0, 0xe0, 0x3f],
        &[8, 8, 0, 0, 0, 0, 0, 0, 0, 0xc0],
        &[10, 1, b'x'],
        &[10, 2, 0xc3, 0xa9],
        &[12, 8, 0, 0, 0, 0, 0, 0, 0xf0, 0x3f],
        &[14, 3, 1, b'n', b'o'],
        &[14, 2, 0x80, 1],
        &[16, 3, b'a', b'r', b'm'],
    ];
    assert_eq!(DESCRIBED.bytes(), with_attributes(&attributes.concat()));
    let (_, it) = DESCRIBED.find("a").unwrap();
    assert_eq!((it.unit(), it.scale(), it.offset()), (Some("g"), Some(0.5), Some(-2.0)));
    assert_eq!((it.rate_hz(), DESCRIBED.source_name()), (Some(1.0), Some("arm")));
    assert!(it.channel_names().eq(["x", "é"]) && it.labels().eq([(-1, "no"), (64, "")]));
    assert_eq!(*it.row_shape(), [2]);

    const WIDE: [(i64, &str); 2] = [(i64::MIN, "least"), (i64::MAX, "most")];
    let schema = schema![FieldSpec::new("a", DType::I64, &[]).with_labels(&WIDE)];
    assert!(schema.find("a").unwrap().1.labels().eq(WIDE));
}

#[test]
fn a_reader_leaves_out_what_it_cannot_use_and_keeps_the_field() {
    let unusable: [&[u8]; 8] = [
        &[4, 1, 0xff],
        &[6, 4, 0, 0, 0x80, 0x3f],
        &[8, 8, 0, 0, 0, 0, 0, 0, 0xf0, 0x7f],
        &[10, 1, b'x'],
        &[12, 8, 0, 0, 0, 0, 0, 0, 0, 0],
        &[14, 3, 0x80, 0x80, 4],
        &[14, 11, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1],
        &[14, 0],
    ];
    let bytes = with_attributes(&unusable.concat());
    let (_, it) = Schema::parse(&bytes, &Limits::DEFAULT).unwrap().find("a").unwrap();
    assert_eq!((it.unit(), it.scale(), it.offset(), it.rate_hz()), (None, None, None, None));
    assert_eq!((it.channel_names().count(), it.labels().count()), (0, 0));
}

#[test]
fn a_writer_is_refused_a_meaning_that_does_not_fit_its_field() {
    for (spec, words) in [
        (ACCEL.with_scale(0.0), "scale"),
        (ACCEL.with_offset(f64::NAN), "offset"),
        (ACCEL.with_rate_hz(-1.0), "rate"),
        (ACCEL.with_channel_names(&["x", "y", "z"]), "one channel name for each"),
        (ACCEL.with_labels(&[(1, "a"), (1, "b")]), "each value once"),
        (ACCEL.with_labels(&[(32_768, "a")]), "does not fit"),
        (FieldSpec::new("a", DType::U8, &[]).with_labels(&[(-1, "a")]), "does not fit"),
        (FieldSpec::new("a", DType::F32, &[]).with_labels(&[(0, "a")]), "only integers"),
    ] {
        let mut buffer = [0; 64];
        let mut builder = SchemaBuilder::new(&mut buffer);
        builder.push(spec);
        let error = builder.finish(&Limits::DEFAULT).unwrap_err().to_string();
        assert!(error.contains(words) && error.contains("\"a\""), "{error}");
    }
}

#[test]
fn a_join_keeps_the_meaning_and_refuses_inputs_that_differ_in_it() {
    let arrays = [ArrayView::new(&[1i16, 2], &[1, 2]).unwrap()];
    let mut joined = Batch::new(AlignedBuffer::<512>::new());
    let mut join = |schemas: [Schema<'static>; 2]| {
        let inputs = schemas.map(|schema| BatchView::new(schema, &arrays).unwrap());
        joined.concat(inputs).map(|()| joined.view().schema().bytes().to_vec())
    };
    assert_eq!(join([DESCRIBED; 2]).unwrap(), DESCRIBED.bytes());
    let left = schema![ACCEL.with_scale(2.0).with_source_name("left")];
    assert!(join([left, schema![ACCEL.with_scale(2.0).with_source_name("right")]]).is_ok());
    for other in [schema![ACCEL.with_scale(4.0)], schema![ACCEL]] {
        assert!(join([left, other]).unwrap_err().to_string().contains("scale"));
    }
}
