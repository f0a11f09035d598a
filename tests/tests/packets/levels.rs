//! The small level, and packets for an earlier release.

use batchwire::packet::Packet;
use batchwire::stream::{Reader, Writer};
use batchwire::{ArrayView, Axis, Batch, DType, ErrorKind, Filter, Level, Limits, Packer, Release};
use batchwire::{adapter::FILTER_NAMES, pack, unpack, unpack_concat};

use crate::samples::{noise, text, video, walk};

fn small() -> Packer {
    Packer::new().with_level(Level::Small)
}

fn codings(packet: &[u8]) -> Vec<(Filter, Level)> {
    let packet = Packet::parse(packet, &Limits::DEFAULT).unwrap();
    packet.fields().map(|field| (field.filter(), field.level())).collect()
}

/// Smooth frames of 48 by 64 pixels with a little noise, as a camera gives.
fn camera(frames: usize) -> Vec<u8> {
    let pixel = |(at, noise): (usize, u8)| (at % 192 / 3 + at / 192 % 48 * 2) as u8 + noise % 3;
    noise(frames * 48 * 192, 3).into_iter().enumerate().map(pixel).collect()
}

#[test]
fn every_dtype_comes_back_under_every_filter_and_never_costs_more_than_its_bytes() {
    let samples = [text(9216), noise(9216, 1), vec![5; 9216], video(8, 1152), camera(1)];
    for (bytes, dtype) in samples.iter().flat_map(|it| DType::ALL.iter().map(move |&to| (it, to))) {
        for &(_, filter) in FILTER_NAMES {
            let shape = [8 / dtype.size(), 6, 64, 3];
            let array = ArrayView::from_bytes(dtype, &shape, bytes).unwrap();
            let mut packer = small().with_filter(filter);
            let packet = Packet::parse(packer.pack(&array).unwrap(), &Limits::DEFAULT).unwrap();
            assert!(unpack(&packet).unwrap().array(0).unwrap() == array, "{dtype}, {filter}");
            assert!(packet.fields().all(|field| field.encoded_len() <= bytes.len() + 4));
        }
    }
}

#[test]
fn text_frames_and_a_camera_are_smaller_than_at_the_fast_level() {
    let (text, frames, camera) = (text(100_000), video(32, 70_000), camera(8));
    let frames = Vec::from_iter(frames.iter().map(|byte| byte % 16 * 5));
    for (array, tenths) in [
        (ArrayView::vector(&text), 7),
        (ArrayView::new(&frames, &[32, 70_000]).unwrap(), 7),
        (ArrayView::new(&camera, &[8, 48, 64, 3]).unwrap(), 9),
    ] {
        let (small, fast) = (small().pack(&array).unwrap().len(), pack(&array).unwrap().len());
        assert!(small * 10 < fast * tenths, "{:?}: {small} for {fast}", array.shape());
    }
}

#[test]
fn a_field_with_no_filter_stays_plain_lz4_beside_small_ones() {
    let bytes = text(5000);
    let fields = [("plain", ArrayView::vector(&bytes)), ("small", ArrayView::vector(&bytes))];
    let mut packer = small().with_field_filter("plain", Filter::None);
    let expected = [(Filter::None, Level::Fast), (Filter::None, Level::Small)];
    assert_eq!(codings(packer.pack(&fields).unwrap()), expected);
    let plain = Packer::new().with_filter(Filter::None).pack(&fields).unwrap().to_vec();
    assert_eq!(small().with_filter(Filter::None).pack(&fields).unwrap(), plain);
}

#[test]
fn threads_change_neither_the_packet_nor_its_rows() {
    let frames = video(300, 30_000);
    let array = ArrayView::new(&frames, &[300, 30_000]).unwrap();
    let packet = small().pack(&array).unwrap().to_vec();
    assert!(small().with_threads(2).pack(&array).unwrap() == packet);
    let mut batch = Batch::new().with_threads(2);
    batch.unpack(&packet).unwrap();
    assert!(batch.array(0).unwrap() == array);
}

#[test]
fn small_packets_are_joined_with_fast_ones_streamed_and_decoded_by_field() {
    let (words, signal) = (text(6000), walk(600, 3));
    let fields = [
        ("words", ArrayView::new(&words, &[20, 30, 10]).unwrap()),
        ("signal", ArrayView::new(&signal, &[20, 30, 3]).unwrap()),
    ];
    let (small_one, fast) = (small().pack(&fields).unwrap().to_vec(), pack(&fields).unwrap());
    let joined = unpack_concat([&small_one, &fast]).unwrap();
    assert_eq!(joined.slice::<u8>("words").unwrap(), words.repeat(2));
    let [mut mixed, mut both_fast] = [(); 2].map(|()| Batch::new().with_axis(Axis::TimeMajor));
    mixed.concat([&small_one, &fast]).unwrap();
    both_fast.concat([&fast, &fast]).unwrap();
    assert!(mixed.view() == both_fast.view());

    let mut writer = Writer::whole(Vec::new()).unwrap().with_packer(small());
    writer.write(&fields).unwrap();
    let file = writer.finish().unwrap();
    let (mut reader, mut found) = (Reader::new(&file[..]), vec![0; words.len()]);
    let field = reader.next_packet().unwrap().unwrap().fields().next().unwrap();
    field.decode_into(&mut found).unwrap();
    assert_eq!((field.level(), found), (Level::Small, words));
}

/// The first byte of a lone array's entry, found by the offsets in `docs/format.md`.
fn entry_byte(packet: &[u8]) -> u8 {
    let items = &packet[if packet[8] & 4 == 0 { 40 } else { 71 }..];
    let [2, schema_len @ ..0x80, rest @ ..] = items else { panic!("no schema comes first") };
    let [0, entry, ..] = rest[usize::from(*schema_len)..] else { panic!("another item follows") };
    entry
}

#[test]
fn for_the_last_release_auto_still_chooses_but_only_among_that_releases_filters() {
    let (camera, frames, signal) = (camera(8), video(4, 70_000), walk(3000, 6));
    let readings = Vec::from_iter(signal.iter().map(|&n| f32::from(n) / 100.0));
    let (mut old, mut new) = (Vec::new(), Vec::new());
    for array in [
        ArrayView::new(&camera, &[8, 48, 64, 3]).unwrap(),
        ArrayView::new(&frames, &[4, 70_000]).unwrap(),
        ArrayView::new(&signal, &[3000, 6]).unwrap(),
        ArrayView::new(&readings, &[3000, 6]).unwrap(),
    ] {
        let mut packer = Packer::new().with_readable_by(Release::V0_1_0);
        let packet = packer.pack(&array).unwrap();
        assert!(unpack(packet).unwrap().array(0).unwrap() == array);
        // Release 0.1.0 takes six bits for the filter, and knows 0, 1 and 2.
        old.push(entry_byte(packet) & 63);
        new.push(entry_byte(&pack(&array).unwrap()) & 63);
    }
    assert!(old.iter().all(|&code| code <= 2) && old[1..3] == [1, 2], "{old:?}");
    assert!(new[0] > 2 && new[3] > 2, "{new:?}");
}

#[test]
fn what_the_last_release_cannot_read_is_refused_and_the_field_is_named() {
    let fields = [("x", ArrayView::vector(&[1.5f32; 64]))];
    for packer in [small(), Packer::new().with_field_filter("x", Filter::Numeric)] {
        let error = packer.with_readable_by(Release::V0_1_0).pack(&fields).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::InvalidArgument(why) if why.contains("0.1.0")));
        assert_eq!(error.field(), Some("x"));
    }
}

#[test]
fn a_draft_for_the_last_release_is_the_packers_packet() {
    let readings =
        Vec::from_iter((0..4000).map(|step| f64::from(step * 7 + step * step % 5) / 100.0));
    let (fields, mut output) = ([("x", ArrayView::vector(&readings))], vec![0; 1 << 17]);
    let batch = batchwire::unpack(&batchwire::pack(&fields).unwrap()).unwrap();
    let draft = batchwire::packet::Draft::new(batch.view()).with_readable_by(Release::V0_1_0);
    let len = draft.write(&mut output).unwrap();
    let packet = &output[..len];
    assert_eq!(packet, Packer::new().with_readable_by(Release::V0_1_0).pack(&fields).unwrap());
    assert!(packet.len() > batchwire::pack(&fields).unwrap().len());
}
