//! Packets and streams.

use batchwire::packet::{PacketKind, Stamp};
use batchwire::schema::{Epoch, Segment::Key, Time, TimeUnit};
use batchwire::stream::{Mode, Reader, Report};
use batchwire::{ArrayView, Batch, DType, Nested, rllib, text, unpack};

use crate::sensor::{self, PERIOD_MICROS, SAMPLES, Sample};
use crate::{path, read, signal};

/// A packet's stamp, its metadata and its batch.
type Parts = (Stamp, Option<Vec<u8>>, Batch);

fn packets(name: &str, mode: Mode) -> (Vec<Parts>, Report) {
    let (mut reader, mut all) = (Reader::open(path(name)).unwrap().with_mode(mode), Vec::new());
    while let Some(packet) = reader.next_packet().unwrap() {
        all.push((packet.stamp(), packet.metadata().map(Vec::from), unpack(&packet).unwrap()));
    }
    (all, reader.report())
}

#[test]
fn every_dtype_is_read_under_every_filter() {
    for filter in ["none", "delta", "sensor"] {
        let (packets, report) = packets(&format!("filter-{filter}.bwire"), Mode::Strict);
        assert!(packets.len() == 2 && report.is_lossless());
        for ((stamp, _, batch), rows) in packets.iter().zip([0..37, 37..40]) {
            assert_eq!((stamp.kind, batch.schema().field_count()), (PacketKind::File, 13));
            for (field, array) in batch.view().arrays() {
                assert_eq!(field.path().to_string(), array.dtype().name());
                signal::assert_holds(array, array.dtype(), rows.clone());
            }
        }
    }
}

#[test]
fn fields_that_are_cut_into_blocks_are_read() {
    let long: Vec<u8> = (0..2 * 4_194_312).map(|at| (at / 100_000) as u8).collect();
    let pixel = |at| (at % 90_000 / 1000) as u8 ^ u8::from(at % 90_001 == 0);
    let frames: Vec<u8> = (0..50 * 90_000).map(pixel).collect();
    let ramp: Vec<u16> = (0..600_000).map(|at| at as u16).collect();
    let expected = Nested::dict([
        ("long", ArrayView::new(&long, &[2, 4_194_312]).unwrap()),
        ("frames", ArrayView::new(&frames, &[50, 300, 300]).unwrap()),
        ("ramp", ArrayView::vector(&ramp)),
    ]);
    assert!(unpack(&read("blocks.bwire")).unwrap().nested() == expected);
}

#[test]
fn a_nested_value_is_read_with_its_time_marks() {
    use TimeUnit::*;
    let units = [Nanoseconds, Microseconds, Milliseconds, Seconds, Minutes, Hours, Days];
    let marks =
        units.into_iter().zip([Epoch::Elapsed, Epoch::Utc, Epoch::Local].into_iter().cycle());
    let times = marks.map(|(unit, epoch)| {
        ArrayView::vector(&[-1i64, 1]).with_time(Time::new(unit, epoch)).unwrap()
    });
    let floats = [f32::from_bits(0x7fc0_0123), -0.0, 1.5];
    let obs = [
        Nested::Leaf(ArrayView::new(&[1u8, 2, 3, 4], &[2, 2]).unwrap()),
        Nested::dict([("a/é", ArrayView::vector(&floats))]),
    ];
    let expected = Nested::dict([
        ("step", Nested::Leaf(ArrayView::number(&-7i64))),
        ("obs", Nested::tuple(obs)),
        ("gamma", ArrayView::new(&[0.5f64], &[]).unwrap().into()),
        ("done", ArrayView::number(&true).into()),
        ("no rows", ArrayView::new::<i16>(&[], &[0, 3]).unwrap().into()),
        ("", Nested::Tuple(vec![Nested::None, Nested::Dict(vec![]), Nested::Tuple(vec![])])),
        ("times", Nested::tuple(times)),
    ]);
    assert_eq!(unpack(&read("nested.bwire")).unwrap().nested(), expected);
}

#[test]
fn a_lone_array_is_read_from_the_text_form_and_from_a_payload() {
    let batch = unpack(&text::decode(read("lone.txt")).unwrap()).unwrap();
    signal::assert_holds(*batch.nested().leaf().unwrap(), DType::I16, 0..40);
    signal::assert_holds(rllib::unpack(read("payload.b64")).unwrap().view(), DType::I16, 0..40);
}

fn numbers(stamp: &Stamp) -> [u64; 5] {
    [stamp.source.into(), stamp.boot, stamp.sequence, stamp.time_us, stamp.dropped]
}

#[test]
fn wide_headers_are_read_and_go_on_from_a_narrow_one() {
    let (packets, report) = packets("wide.bwire", Mode::Strict);
    let found = packets.iter().map(|(stamp, _, batch)| (numbers(stamp), batch.slice("n").unwrap()));
    let expected: [(_, &[u32]); 3] = [
        ([1, 2, (1 << 24) - 1, 3, 4], &[0]),
        ([1, 2, 1 << 24, 1 << 40, 1 << 33], &[1]),
        ([70_000, 1 << 50, 0, 5, 0], &vec![2; 70_000]),
    ];
    assert!(found.eq(expected));
    assert_eq!((report.missing, report.reboots, report.rows_dropped), (0, 0, 1 << 33));
}

#[test]
fn a_recording_is_read_with_all_that_befell_it() {
    let (packets, report) = packets("recording.bwire", Mode::Strict);
    assert_eq!(packets.len(), 7);
    for (n, (stamp, _, batch)) in (0u32..).zip(&packets) {
        assert_eq!(batch.slice::<u32>(if n < 6 { "n" } else { "m" }).unwrap(), [n]);
        assert_eq!(stamp.time_us, 1000 * u64::from(n));
    }
    assert_eq!((report.missing, report.rows_dropped, report.before_joining), (2, 9, (1 << 24) - 1));
    assert_eq!((report.repeated, report.reboots, report.schema_changes), (1, 1, 1));
}

#[test]
fn what_firmware_in_rust_and_in_c_sent_is_read_and_its_losses_are_counted() {
    for (name, boot_message) in [("firmware-rust.uart", 41), ("firmware-c.uart", 10)] {
        let (packets, report) = packets(name, Mode::Salvage);
        let mut numbers = Vec::new();
        for (_, _, batch) in &packets {
            let mark = Time::elapsed(TimeUnit::Microseconds);
            assert_eq!(batch.array("time").unwrap().time(), Some(mark));
            let imu = batch.slice("imu").unwrap().as_chunks().0;
            for (row, &time) in batch.slice::<u32>("time").unwrap().iter().enumerate() {
                let temperature = batch.slice("temperature").unwrap()[row];
                assert_eq!(Sample { time, imu: imu[row], temperature }, sensor::read(time));
                numbers.push(time / PERIOD_MICROS);
            }
        }
        assert!(numbers.is_sorted_by(|a, b| a < b) && report.rows_dropped > 0);
        assert_eq!(numbers.len() as u64 + report.rows_dropped, u64::from(SAMPLES));
        assert_eq!((report.bytes_skipped, report.missing), (boot_message, 0));
    }
}

#[test]
fn the_clis_repeated_0_d_value_is_in_every_packet_and_marked() {
    let (packets, _) = packets("program-repeated.bwire", Mode::Strict);
    let marks = [None, Some("0-d values repeat 1"), Some("0-d values repeat 2")];
    assert!(
        packets
            .iter()
            .map(|packet| packet.1.as_deref())
            .eq(marks.map(|mark| mark.map(str::as_bytes)))
    );
    for ((_, _, batch), rows) in packets.iter().zip([0u8, 1, 2, 3, 4].chunks(2)) {
        let gamma = ArrayView::new(&[0.5f64], &[]).unwrap();
        assert_eq!(
            batch.nested(),
            Nested::dict([("n", ArrayView::vector(rows)), ("gamma", gamma)])
        );
    }
}

#[test]
fn the_clis_flattened_field_has_its_shape_and_every_element() {
    let (packets, _) = packets("program-flattened.bwire", Mode::Strict);
    let batch = batchwire::unpack_concat(packets.iter().map(|packet| &packet.2)).unwrap();
    let part = |key| batch.array(&[Key("image"), Key(key)][..]).unwrap();
    assert_eq!(part("flattened rows of shape [1100, 1000]").shape(), [2, 0]);
    let expected = (0..2_200_000).map(|at| (at / 10_000) as u8);
    assert!(part("flattened elements").bytes().iter().copied().eq(expected));
    assert_eq!(batch.slice::<u8>("n").unwrap(), [0, 1]);
}
