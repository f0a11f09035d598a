use std::time::Duration;

use batchwire::collector::{Collector, CollectorOptions};
use batchwire::schema::{FieldSpec, Schema};
use batchwire::stream::{Event, Incident, Mode, Writer};
use batchwire::{ArrayView, DType, ErrorKind, Filter, HeapBlock, Limit, Limits, Packer, schema};
use batchwire_core::stream::{Buffers, Reader};

use crate::rig::{LABEL, Outcome, SCHEMA, packets, read, read_with, row, salvage};

const OPTIONS: CollectorOptions = CollectorOptions::new(SCHEMA, 10).with_schema_interval(4);
const BANNER: &[u8] = b"\r\n[boot] bootloader 1.2 [*M\r\n";

fn incidents(outcome: &Outcome) -> Vec<Incident> {
    outcome.notices.iter().map(|notice| notice.incident).collect()
}

fn read_fixed(link: &[u8], sources: usize, held_bytes: usize, piece: usize) -> Outcome {
    let (packet, schema) = (OPTIONS.packet_bytes(), SCHEMA.bytes().len());
    // One byte in, so that nothing is aligned by luck.
    let mut memory = vec![0; 1 + Buffers::size(packet, sources, schema) + held_bytes];
    let buffers = Buffers::split(&mut memory[1..], packet, sources, schema).unwrap();
    read_with(Reader::new(buffers).with_mode(Mode::Salvage), link, || piece).unwrap()
}

#[test]
fn from_any_starting_byte_every_later_packet_is_read_those_before_the_schema_too() {
    let sent = packets(&OPTIONS, 1, 0, 9);
    let link = sent.concat();
    let starts: Vec<usize> = (0..9).map(|count| sent[..count].concat().len()).collect();
    for from in 0..=starts[8] {
        let first = starts.iter().position(|&start| start >= from).unwrap();
        let outcome = read_fixed(&link[from..], 1, 1000, 1 + from % 13);
        assert_eq!(outcome.sequences(), (first as u64..9).collect::<Vec<_>>());
        let report = outcome.report;
        assert_eq!(report.bytes_skipped as usize, starts[first] - from);
        assert_eq!(
            (report.before_joining as usize, report.before_schema as usize),
            (first, (4 - first % 4) % 4)
        );
        assert_eq!((report.missing, report.unreadable), (0, 0));
        assert_eq!(outcome.sources, [(0, report)]);
    }
}

#[test]
fn a_flipped_bit_costs_only_its_packet_and_stops_a_strict_reader_there() {
    let sent = packets(&OPTIONS, 1, 0, 6);
    for victim in [0, 2] {
        let start = sent[..victim].concat().len();
        for bit in 0..8 * sent[victim].len() {
            let mut link = sent.concat();
            link[start + bit / 8] ^= 1 << (bit % 8);
            let outcome = read_fixed(&link, 1, 1000, 1 + bit % 200);
            assert_eq!(
                outcome.sequences(),
                (0..6).filter(|&n| n != victim as u64).collect::<Vec<_>>()
            );
            assert_eq!(outcome.report.bytes_skipped as usize, sent[victim].len());
            assert_eq!(outcome.report.damaged, u64::from(bit / 8 >= 40));
            assert_eq!(
                (outcome.notices[0].offset, outcome.sources[0].1),
                (start as u64, outcome.report)
            );
            assert_eq!(read(&link, Mode::Strict).unwrap_err().offset(), Some(start as u64));
        }
    }
}

#[test]
fn a_packet_cut_at_any_length_does_not_swallow_those_after_it() {
    let long = packets(&CollectorOptions::new(SCHEMA, 400), 1, 0, 1).concat();
    let after_reboot = packets(&CollectorOptions::new(SCHEMA, 1), 2, 0, 20).concat();
    for len in 1..long.len() - 4 {
        for between in [&[][..], BANNER] {
            let outcome = salvage(&[&long[..len], between, &after_reboot].concat());
            assert_eq!(outcome.numbers(), (0..20).collect::<Vec<_>>(), "cut at {len}");
        }
    }
}

#[test]
fn a_cut_packet_that_seems_whole_by_chance_does_not_swallow_those_after_it() {
    let long = packets(&CollectorOptions::new(SCHEMA, 400), 1, 0, 1).concat();
    let sent = packets(&CollectorOptions::new(SCHEMA, 1), 2, 0, 9);
    // Some cut makes its supposed end fall between two packets, with a message before that.
    let rest = [&sent[..2].concat(), BANNER, &sent[2..].concat()].concat();
    for len in 40..long.len() - 4 {
        let outcome = salvage(&[&long[..len], &rest].concat());
        assert_eq!(outcome.numbers(), (0..9).collect::<Vec<_>>(), "cut at {len}");
    }
}

#[test]
fn data_that_looks_like_the_seam_between_packets_does_not_cost_its_packet() {
    let long = packets(&CollectorOptions::new(SCHEMA, 400), 1, 0, 1).concat();
    let mut seam = [0xa5u8; 12];
    seam[..8].copy_from_slice(&[&long[long.len() - 4..], &long[..4]].concat());
    let mut writer =
        Writer::recording(Vec::new()).unwrap().with_packer(Packer::new().with_filter(Filter::None));
    (0..2).for_each(|_| writer.write(&ArrayView::vector(&seam)).unwrap());
    let rest = writer.finish().unwrap();
    assert_eq!(rest.windows(12).filter(|window| *window == seam).count(), 2);
    for len in 40..long.len() - 4 {
        let link = [&long[..len], &rest].concat();
        let mut reader = batchwire::stream::Reader::new(&link[..]).with_mode(Mode::Salvage);
        while reader.next_packet().unwrap().is_some() {}
        assert_eq!(reader.report().packets, 2, "cut at {len}");
    }
}

#[test]
fn packets_that_are_data_inside_a_damaged_packet_are_not_taken_for_the_streams_own() {
    let inner = packets(&OPTIONS.with_source(5), 9, 0, 3).concat();
    let mut writer =
        Writer::recording(Vec::new()).unwrap().with_packer(Packer::new().with_filter(Filter::None));
    // Noise around them, so that the block is stored and they stay whole.
    let noise: Vec<u8> =
        (0..9000u32).map(|n| (n.wrapping_mul(n).wrapping_mul(2_654_435_761) >> 19) as u8).collect();
    writer.write(&ArrayView::vector(&[&noise[..4500], &inner, &noise[4500..]].concat())).unwrap();
    let mut outer = writer.finish().unwrap();
    assert!(outer.windows(inner.len()).any(|window| window == inner));
    outer[100] ^= 1;
    for after in [0, 2] {
        let link = [outer.clone(), packets(&OPTIONS, 1, 100, after).concat()].concat();
        for piece in [1, 1000] {
            let reader = Reader::<HeapBlock>::new(Buffers::default()).with_mode(Mode::Salvage);
            let outcome = read_with(reader, &link, || piece).unwrap();
            assert_eq!(outcome.numbers(), (100..100 + 10 * after as u32).collect::<Vec<_>>());
            assert_eq!(
                (outcome.report.damaged, outcome.report.bytes_skipped),
                (1, outer.len() as u64)
            );
        }
    }
}

#[test]
fn a_strict_reader_reports_a_recordings_gaps_repeats_and_reboots_and_goes_on() {
    let (first, second) = (packets(&OPTIONS, 1, 0, 5), packets(&OPTIONS, 2, 0, 3));
    let link = [&first[0], &first[3], &first[3], &second[1], &first[0], &second[2]]
        .map(Vec::as_slice)
        .concat();
    let outcome = read(&link, Mode::Strict).unwrap();
    assert_eq!(outcome.sequences(), [0, 3, 1, 2]);
    use Incident::*;
    assert_eq!(incidents(&outcome), [Missing(2), Repeated, Reboot, JoinedLate(1), Repeated]);
    assert_eq!(
        outcome.report.to_string(),
        "packets: 4, rows: 40, missing: 2, before joining: 1, rows lost: 30, repeated: 2, reboots: 1"
    );
}

#[test]
fn a_source_that_reuses_its_boot_id_loses_no_new_rows() {
    let outcome =
        salvage(&[packets(&OPTIONS, 0, 0, 3), packets(&OPTIONS, 0, 30, 3)].concat().concat());
    assert_eq!(
        (outcome.numbers(), incidents(&outcome)),
        ((0..60).collect(), vec![Incident::Reboot])
    );
}

#[test]
fn sources_that_alternate_are_counted_apart() {
    const RENAMED: Schema =
        schema![FieldSpec::new("number", DType::U32, &[]), FieldSpec::new("w", DType::U8, &[4])];
    let a = packets(&OPTIONS.with_source(7), 1, 0, 4);
    let mut b = packets(&OPTIONS.with_source(3), 1, 0, 3);
    b[1][50] ^= 1;
    let b_again = packets(&CollectorOptions::new(RENAMED, 5).with_source(3), 2, 0, 1);
    let link = [&a[0], &b[0], &b[1], &a[3], &b[2], BANNER, &b_again[0]].concat();
    let outcome = read_fixed(&link, 2, 0, 5);
    let reports: Vec<_> =
        outcome.sources.iter().map(|(id, report)| format!("{id}: {report}")).collect();
    let skipped = b[1].len() + BANNER.len();
    let b_report = format!(
        "3: packets: 3, rows: 25, bytes skipped: {skipped}, damaged: 1, missing: 1, rows lost: 10, reboots: 1, schema changes: 1"
    );
    assert_eq!(reports, [b_report, "7: packets: 2, rows: 20, missing: 2, rows lost: 20".into()]);

    let crowded = read_fixed(&link, 1, 0, 5);
    let refusal =
        Incident::Unreadable(ErrorKind::LimitExceeded { limit: Limit::Sources, found: 2, max: 1 });
    assert_eq!(incidents(&crowded).iter().filter(|&&incident| incident == refusal).count(), 3);
    assert_eq!(crowded.sequences(), [0, 3]);
}

#[test]
fn damage_before_a_sources_first_good_packet_counts_against_that_source() {
    let mut sent = [1, 2, 3].map(|source| packets(&OPTIONS.with_source(source), 1, 0, 5));
    sent.iter_mut().for_each(|packets| packets[0][50] ^= 1);
    let turns = (0..5).flat_map(|turn| sent.iter().flat_map(move |packets| packets[turn].clone()));
    let outcome = salvage(&turns.collect::<Vec<u8>>());
    let damaged: Vec<_> = outcome.sources.iter().map(|(_, report)| report.damaged).collect();
    assert_eq!(damaged, [1, 1, 1]);
}

#[test]
fn a_reader_that_has_stopped_gives_the_offset_of_its_error() {
    let link = packets(&OPTIONS, 1, 0, 4)[1..].concat();
    let mut reader = Reader::<HeapBlock>::new(Buffers::default());
    assert!(reader.read(&mut &link[..]).unwrap().is_none());
    reader.end_input();
    assert_eq!(reader.read(&mut &[][..]).unwrap_err().offset(), Some(0));
    assert_eq!(reader.offset(), 0);
}

#[test]
fn packets_that_cannot_be_held_until_their_schema_are_given_up_oldest_first() {
    let sent = packets(&OPTIONS.with_schema_interval(20).with_filter(Filter::None), 1, 0, 22);
    let link = sent[1..].concat();
    // Later packets are a byte longer, for their index.
    let room = sent[19].len() + LABEL;
    for held in [0, 1, 5, 19] {
        let outcome = read_fixed(&link, 1, held * room, 64);
        assert_eq!(outcome.sequences(), (20 - held as u64..22).collect::<Vec<_>>());
        assert_eq!(
            (outcome.report.before_schema, outcome.report.unreadable),
            (19, 19 - held as u64)
        );
    }
    let limits = Limits::DEFAULT.with(Limit::HeldBytes, 3 * room);
    let reader =
        Reader::<HeapBlock>::new(Buffers::default()).with_mode(Mode::Salvage).with_limits(limits);
    assert_eq!(read_with(reader, &link, || 999).unwrap().sequences(), [17, 18, 19, 20, 21]);

    let never = sent[1..4].concat();
    assert_eq!(salvage(&never).report.unreadable, 3);
    let error = read(&never, Mode::Strict).unwrap_err();
    assert_eq!((error.kind(), error.offset()), (ErrorKind::MissingSchema(SCHEMA.hash()), Some(0)));
}

#[test]
fn a_packet_too_large_for_a_fixed_buffer_is_skipped_and_named() {
    let large = packets(&CollectorOptions::new(SCHEMA, 500), 1, 0, 1).concat();
    let outcome =
        read_fixed(&[large.clone(), packets(&OPTIONS, 2, 0, 2).concat()].concat(), 1, 0, 50);
    assert_eq!(outcome.sequences(), [0, 1]);
    let Incident::Damaged { bytes, cause: ErrorKind::OutputTooSmall { needed, .. }, .. } =
        incidents(&outcome)[0]
    else {
        panic!("{:?}", outcome.notices);
    };
    assert_eq!([bytes as usize, needed], [large.len(); 2]);
}

#[test]
fn false_headers_cannot_make_the_work_grow_faster_than_the_input() {
    // Sound headers, one after another, each of which claims the next 8 KB.
    let header = packets(&CollectorOptions::new(SCHEMA, 1000).with_filter(Filter::None), 1, 0, 1)
        [0][..40]
        .to_vec();
    let checked = |count: usize| {
        let link =
            [header.repeat(count), vec![0; 9000], packets(&OPTIONS, 2, 0, 2).concat()].concat();
        let outcome = salvage(&link);
        assert_eq!(outcome.sequences(), [0, 1]);
        // Each one counted as damaged has had its claim checksummed.
        outcome.report.damaged as usize * 8000
    };
    for count in [10_000, 100_000] {
        assert!(checked(count) <= (5 << 20) + 17 * 40 * count, "{count} headers");
    }
}

#[test]
fn the_std_reader_gives_each_packets_offset_and_each_damaged_range() {
    let sent = packets(&OPTIONS, 1, 0, 3);
    let link = [BANNER, &sent[0], &sent[1][..60], &sent[2], b"bye"].concat();
    let (mut reader, mut ranges) =
        (batchwire::stream::Reader::new(&link[..]).with_mode(Mode::Salvage), Vec::new());
    while let Some(event) = reader.next_event().unwrap() {
        ranges.extend(match event {
            Event::Packet { packet, offset, .. } => {
                Some((offset, packet.bytes().len() as u64, "packet"))
            }
            Event::Notice(notice) => match notice.incident {
                Incident::Skipped { bytes, .. } => Some((notice.offset, bytes, "skipped")),
                Incident::Damaged { bytes, .. } => Some((notice.offset, bytes, "damaged")),
                _ => None,
            },
            other => panic!("{other:?}"),
        });
    }
    assert!(
        ranges
            .iter()
            .map(|range| range.2)
            .eq(["skipped", "packet", "damaged", "packet", "skipped"])
    );
    let end = ranges.iter().fold(
        0,
        |end, &(offset, len, _)| if offset == end { end + len } else { panic!("{ranges:?}") },
    );
    assert_eq!(end, link.len() as u64);
}

#[test]
fn a_reused_boot_id_is_found_out_by_a_count_of_dropped_rows_that_goes_back() {
    let mut collector = Collector::with_memory(vec![0; OPTIONS.memory_bytes(10)]);
    let (mut producer, mut sender) = collector.start(&OPTIONS, 0).unwrap();
    assert_eq!((0..13).filter(|&number| producer.push(&row(number)).is_err()).count(), 3);
    let mut link = vec![0; 1000];
    sender.flush();
    let len = sender.read(Duration::ZERO, &mut link);
    link.splice(len.., packets(&OPTIONS, 0, 20, 4).remove(3));
    let report = salvage(&link).report;
    assert_eq!((report.rows_dropped, report.reboots, report.missing), (3, 1, 0));
}

#[test]
fn plain_lz4_is_named_as_such_however_it_is_cut_into_pieces() {
    for piece in 1..=5 {
        let reader = Reader::<HeapBlock>::new(Buffers::default());
        let error = read_with(reader, b"\x04\x22\x4d\x18\x60\x40\x82", || piece).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadMagic("a packet but plain LZ4"), "{piece}");
    }
}
