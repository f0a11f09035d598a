//! What the default makes of each kind of data, and how it is overridden.

use batchwire::packet::Packet;
use batchwire::{ArrayView, DType, ErrorKind, Filter, Limits, Nested, Packer, pack, unpack};

use crate::samples::{noise, text, video, walk};

/// The filter of a lone array and the bytes of its blocks, once it has been seen to come back.
fn packed(array: ArrayView<'_>, filter: Filter) -> (Filter, usize) {
    let mut packer = Packer::new().with_filter(filter);
    let packet = Packet::parse(packer.pack(&array).unwrap(), &Limits::DEFAULT).unwrap();
    assert_eq!(unpack(&packet).unwrap().array(0).unwrap(), array);
    let field = packet.fields().next().unwrap();
    (field.filter(), field.encoded_len())
}

#[test]
fn frames_cost_little_more_than_the_first_whether_or_not_lz4_reaches_across_them() {
    for shape in [[32, 61, 73, 1], [32, 255, 257, 1], [32, 256, 256, 1], [32, 123, 217, 3]] {
        let frame = shape[1..].iter().product();
        let bytes = video(32, frame);
        let (filter, len) = packed(ArrayView::new(&bytes, &shape).unwrap(), Filter::Auto);
        assert_eq!(filter, Filter::Delta, "{shape:?}");
        // LZ4's own lengths would take an eighth of a frame.
        assert!(len < frame * 51 / 50 + 32 * 40, "{shape:?}: {len}");
    }
}

#[test]
fn flat_rows_pack_as_well_as_with_their_shape() {
    let scene = |time: usize, y: usize, x: usize, colour: usize| {
        let (x, y) = ((x + 2 * time) as f32, y as f32);
        (120.0 + 50.0 * (x / 5.0 + y / 11.0).sin() + 40.0 * (y / 7.0 - x / 13.0).cos()) as u8
            + 9 * colour as u8
    };
    let grain = noise(12 * 45 * 70, 3);
    let pixel = |time: usize, y: usize, x: usize, colour| {
        scene(time, y, x, colour) + grain[(time * 45 + y) * 70 + x] % 4
    };
    type Element<'a> = &'a dyn Fn([usize; 4]) -> u8;
    let layouts: [([usize; 4], Element<'_>); 4] = [
        ([8, 1, 45, 70], &|[row, _, y, x]| pixel(row, y, x, 0)),
        ([8, 45, 70, 3], &|[row, y, x, colour]| pixel(row, y, x, colour)),
        ([8, 4, 45, 70], &|[row, frame, y, x]| pixel(row + frame, y, x, 0)),
        ([8, 45, 70, 4], &|[row, y, x, frame]| pixel(row + frame, y, x, 0)),
    ];
    for (shape @ [rows, a, b, c], element) in layouts {
        let place = |at: usize| [at / (a * b * c), at / (b * c) % a, at / c % b, at % c];
        let bytes: Vec<u8> = (0..rows * a * b * c).map(|at| element(place(at))).collect();
        let shaped = packed(ArrayView::new(&bytes, &shape).unwrap(), Filter::Auto);
        assert!(shaped.1 < bytes.len() * 3 / 4, "{shape:?}: {shaped:?}");
        assert_eq!(
            packed(ArrayView::new(&bytes, &[rows, a * b * c]).unwrap(), Filter::Auto),
            shaped
        );
    }
}

#[test]
fn a_stack_of_frames_stores_each_frame_once() {
    let frames = noise(35 * 1500, 0);
    let planes: Vec<u8> = (0..32).flat_map(|row| &frames[row * 1500..][..6000]).copied().collect();
    let (_, len) = packed(ArrayView::new(&planes, &[32, 4, 30, 50]).unwrap(), Filter::Auto);
    assert!(len < frames.len() * 21 / 20, "{len}");
}

#[test]
fn a_slow_signal_gets_the_sensor_filter() {
    let values = walk(3000, 6);
    let (filter, len) = packed(ArrayView::new(&values, &[3000, 6]).unwrap(), Filter::Auto);
    // Steps from -4 to 4 take four bits, and each group's width half a bit more.
    assert_eq!(filter, Filter::Sensor);
    assert!(len < values.len() * 5 / 8, "{len}");
}

#[test]
fn data_with_no_shape_shrinks_at_least_as_it_does_in_lz4_flex() {
    let repeats = noise(5003, 0).repeat(20);
    for bytes in [text(200_000), [&repeats[..], &[0; 40]].concat(), repeats] {
        let mut room = vec![0; lz4_flex::block::get_maximum_output_size(bytes.len())];
        let peer = lz4_flex::block::compress_into(&bytes, &mut room).unwrap();
        let (filter, len) = packed(ArrayView::vector(&bytes), Filter::Auto);
        assert!(
            filter == Filter::None && len <= 4 + peer + peer / 100,
            "{filter}: {len} for {peer}"
        );
    }
}

#[test]
fn noise_costs_four_bytes_a_block_whatever_the_dtype_and_the_filter() {
    for (&dtype, row) in DType::ALL.iter().flat_map(|dtype| [(dtype, 24), (dtype, 70_000)]) {
        let bytes = noise(9 * row, 0);
        let array = ArrayView::from_bytes(dtype, &[9, row / dtype.size()], &bytes).unwrap();
        assert_eq!(packed(array, Filter::Auto), (Filter::None, bytes.len() + 4), "{dtype}");
        for filter in [Filter::None, Filter::Delta, Filter::Sensor] {
            assert!(packed(array, filter).1 <= bytes.len() + 4, "{dtype}, {filter}");
        }
    }
}

#[test]
fn a_block_that_is_partly_noise_still_shrinks() {
    let (noise, zeros) = (noise(300_000, 0), vec![0; 300_000]);
    for bytes in [[&noise[..], &zeros].concat(), [&zeros[..], &noise].concat()] {
        let (_, len) = packed(ArrayView::vector(&bytes), Filter::Auto);
        assert!(len < 330_000, "{len}");
    }
}

#[test]
fn a_fields_own_filter_covers_all_under_its_key_and_none_turns_the_rest_off() {
    let values = walk(200, 3);
    let signal = Nested::from(ArrayView::new(&values, &[200, 3]).unwrap());
    let value = Nested::<ArrayView<'_>>::dict([
        ("a", signal.clone()),
        ("b", Nested::tuple([signal.clone(), signal])),
    ]);
    let filters = |packet: &[u8]| -> Vec<_> {
        Packet::parse(packet, &Limits::DEFAULT).unwrap().fields().map(|f| f.filter()).collect()
    };
    assert_eq!(filters(&pack(&value).unwrap()), [Filter::Sensor; 3]);
    let mut packer = Packer::new().with_filter(Filter::None).with_field_filter("b", Filter::Delta);
    assert_eq!(filters(packer.pack(&value).unwrap()), [Filter::None, Filter::Delta, Filter::Delta]);
    packer = packer.with_field_filter("b/0", Filter::None);
    assert_eq!(filters(packer.pack(&value).unwrap()), [Filter::None, Filter::None, Filter::Delta]);
    let error = packer.with_field_filter("c", Filter::None).pack(&value).unwrap_err();
    assert_eq!((error.kind(), error.field()), (ErrorKind::NoSuchField, Some("c")));
}
