//! Each row's index and time, late packets and the reorder window.

use std::time::Duration;

use batchwire::collector::{Collector, CollectorOptions, Sampling};
use batchwire::packet::{Draft, PacketKind, Stamp};
use batchwire::schema::{FieldSpec, Schema};
use batchwire::stream::{self, Incident, Mode, Report};
use batchwire::{ArrayView, Batch, BatchView, DType, HeapBlock, schema};
use batchwire_core::stream::{Buffers, Reader, reorder_window_bytes};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::rig::{Outcome, SCHEMA, packets, read, read_with, row};

const OPTIONS: CollectorOptions = CollectorOptions::new(SCHEMA, 10).with_schema_interval(1);

fn in_order(sent: &[Vec<u8>], order: impl IntoIterator<Item = usize>) -> Vec<u8> {
    order.into_iter().flat_map(|at| sent[at].clone()).collect()
}

fn windowed(link: &[u8], packets: usize) -> Outcome {
    let reader = Reader::<HeapBlock>::new(Buffers::default());
    read_with(reader.with_reorder_window(packets, HeapBlock::default()), link, || 77).unwrap()
}

fn indices(outcome: &Outcome) -> Vec<Option<u64>> {
    outcome.placements.iter().map(|placement| placement.first_index).collect()
}

fn holes(outcome: &Outcome) -> Vec<(Incident, [u64; 3])> {
    let notices = outcome.notices.iter().filter_map(|it| Some((it.incident, it.hole?)));
    notices.map(|(incident, it)| (incident, [it.first_index, it.rows, it.dropped])).collect()
}

/// A packet that states no index, as release 0.1.0's collector makes them.
fn unnumbered(sequence: u64, rows: std::ops::Range<u32>, dropped: u64, time_us: u64) -> Vec<u8> {
    let (numbers, waves): (Vec<u32>, Vec<u32>) = rows.map(|number| row(number).into()).unzip();
    let waves: &[i16] = bytemuck::cast_slice(&waves);
    let arrays = [ArrayView::vector(&numbers), ArrayView::new(waves, &[numbers.len(), 2]).unwrap()];
    let mut stamp = Stamp::default();
    (stamp.kind, stamp.sequence, stamp.dropped) = (PacketKind::Recording, sequence, dropped);
    stamp.time_us = time_us % (1 << 32);
    let draft = Draft::new(BatchView::new(SCHEMA, &arrays).unwrap()).with_stamp(stamp);
    let mut bytes = vec![0; draft.bound().unwrap()];
    let len = draft.write(&mut bytes).unwrap();
    bytes[..len].to_vec()
}

/// Six packets of ten rows, with the rows 20 to 22 dropped at the source.
fn with_a_drop() -> Vec<Vec<u8>> {
    let mut collector = Collector::with_memory(vec![0; OPTIONS.memory_bytes(10)]);
    let (mut producer, mut sender) = collector.start(&OPTIONS, 1).unwrap();
    let bursts = [0..10, 10..23, 23..33, 33..43, 43..53, 53..63];
    let packet = |numbers: std::ops::Range<u32>| {
        numbers.for_each(|number| _ = producer.push(&row(number)));
        let bytes = sender.poll(Duration::ZERO).to_vec();
        sender.consume(bytes.len());
        bytes
    };
    bursts.map(packet).into()
}

#[test]
fn rows_keep_their_index_after_lost_packets_and_each_hole_is_counted_and_placed() {
    let outcome = read(&in_order(&with_a_drop(), [1, 3, 5]), Mode::Strict).unwrap();
    assert_eq!(indices(&outcome), [10, 33, 53].map(Some));
    use Incident::*;
    let expected = [
        (JoinedLate(1), [0, 10, 0]),
        (Missing(1), [20, 13, 3]),
        (Dropped(3), [20, 13, 3]),
        (Missing(1), [43, 10, 0]),
    ];
    assert_eq!(holes(&outcome), expected);
    assert_eq!((outcome.report.rows_lost, outcome.report.rows_dropped), (30, 3));
    assert!(outcome.notices[1].to_string().ends_with("packets missing: 1 (rows 20 to 32)"));

    let whole = read(&with_a_drop().concat(), Mode::Strict).unwrap();
    let follows = whole.placements.iter().map(|placement| placement.follows_on);
    assert!(follows.eq([false, true, false, true, true, true]));
}

#[test]
fn a_packet_that_waited_for_its_schema_keeps_its_place_or_is_counted_there() {
    let first = packets(&OPTIONS.with_schema_interval(0), 1, 0, 3);
    let link = [&first[1][..], &first[2], &packets(&OPTIONS, 2, 0, 1)[0]].concat();
    let outcome = read(&link, Mode::Strict).unwrap();
    let places = outcome.placements.iter().map(|it| (it.boot_number, it.first_index.unwrap()));
    assert!(places.eq([(0, 10), (0, 20), (1, 0)]));

    let never = read(&first[1..].concat(), Mode::Salvage).unwrap();
    assert!(holes(&never).iter().map(|hole| hole.1).eq([[0, 10, 0], [10, 10, 0], [20, 10, 0]]));
    assert_eq!(never.report.rows_lost, 30);
}

#[test]
fn packets_that_state_no_index_are_numbered_only_where_counting_is_safe() {
    // Rows 30 to 33 are dropped, and are counted two packets before the hole.
    let sent = [
        unnumbered(0, 0..10, 0, 0),
        unnumbered(1, 10..20, 4, 0),
        unnumbered(2, 20..30, 4, 0),
        unnumbered(3, 34..37, 4, 0),
        unnumbered(4, 37..47, 4, 0),
        unnumbered(5, 47..57, 4, 0),
        unnumbered(6, 57..67, 4, 0),
        unnumbered(7, 67..77, 4, 0),
    ];
    let outcome = read(&in_order(&sent, [0, 1, 2, 3, 4, 6, 5, 7]), Mode::Strict).unwrap();
    assert_eq!(indices(&outcome), [Some(0), None, None, None, Some(37), None, None, Some(67)]);
    let doubts = outcome.placements[..6].iter().map(|it| it.may_have_hole);
    assert!(doubts.eq([false, true, true, true, false, false]));
    assert!(outcome.placements[..7].iter().all(|it| !it.follows_on));
    assert_eq!(holes(&outcome), []);
    for order in [[4, 5], [0, 7]] {
        assert_eq!(indices(&read(&in_order(&sent, order), Mode::Strict).unwrap())[1], None);
    }
}

#[test]
fn the_last_releases_overflowing_queue_has_an_index_only_before_the_drop() {
    let stream = include_bytes!("../../data/faults/queue-overflow.bwire");
    let (mut reader, mut places) = (stream::Reader::new(&stream[..]), Vec::new());
    while let Some(packet) = reader.next_packet().unwrap() {
        assert_eq!(packet.position(), None);
        places.push((packet.placement().first_index, packet.placement().may_have_hole));
    }
    assert_eq!(places, [vec![(Some(0), false)], vec![(None, true); 8]].concat());
}

#[test]
fn a_stamps_time_and_number_are_unwrapped_for_late_packets_too_and_anew_at_each_boot() {
    const HOUR: u64 = 3_600_000_000;
    let first = (1 << 24) - 2;
    let packet = |at: u64| unnumbered((first + at) % (1 << 24), 0..1, 0, at * HOUR / 2);
    let link = [[0, 1, 3, 2, 4, 5].map(packet).concat(), unnumbered(0, 0..1, 0, 9)].concat();
    let outcome = read(&link, Mode::Strict).unwrap();
    let found = outcome.placements.iter().map(|it| (it.boot_number, it.sequence, it.clock_us));
    let expected = [0, 1, 3, 2, 4, 5].map(|at| (0, first + at, at * HOUR / 2));
    assert!(found.eq(expected.into_iter().chain([(1, 0, 9)])));
    assert_eq!(outcome.packets[5].0.time_us, 5 * HOUR / 2 % (1 << 32));
    let order = windowed(&link, 1).placements.into_iter().map(|it| it.sequence);
    assert!(order.eq((first..first + 6).chain([0])));
}

#[test]
fn with_no_window_any_swap_is_one_late_packet_and_no_loss() {
    let sent = with_a_drop();
    let true_counts = read(&sent.concat(), Mode::Strict).unwrap().report;
    for at in 0..5 {
        let mut order = Vec::from_iter(0..6);
        order.swap(at, at + 1);
        let link = in_order(&sent, order.clone());
        let Outcome { mut report, placements, packets, .. } = read(&link, Mode::Strict).unwrap();
        assert_eq!((std::mem::take(&mut report.late), report), (1, true_counts), "{order:?}");
        for (place, (placement, (_, numbers))) in placements.iter().zip(&packets).enumerate() {
            assert_eq!(placement.first_index, Some(numbers[0].into()));
            assert_eq!(placement.is_late, place == at + 1);
        }
        let restored = windowed(&link, 1);
        assert_eq!((restored.sequences(), restored.report), (Vec::from_iter(0..6), true_counts));
    }
}

#[test]
fn a_packet_that_fills_no_recent_gap_of_its_boot_is_a_reboot() {
    let (sent, other) = (packets(&OPTIONS, 1, 0, 70), packets(&OPTIONS, 2, 0, 2));
    let reused_id = packets(&OPTIONS, 1, 500, 2);
    let counts = |link: &[u8]| {
        let Report { late, reboots, .. } = read(link, Mode::Strict).unwrap().report;
        (late, reboots)
    };
    let with_one_last = |end| in_order(&sent, (0..1).chain(2..end).chain([1]));
    assert_eq!([65, 66].map(|end| counts(&with_one_last(end))), [(1, 0), (0, 1)]);
    assert_eq!(counts(&[in_order(&sent, [0, 2]), other[1].clone()].concat()), (0, 1));
    assert_eq!(counts(&[in_order(&sent, [0, 2, 1]), reused_id[1].clone()].concat()), (1, 1));
    assert_eq!(counts(&[in_order(&sent, [5, 6]), reused_id.concat()].concat()), (0, 1));
}

#[test]
fn a_window_waits_for_so_many_packets_or_until_it_is_told_to_stop() {
    let sent = packets(&OPTIONS, 1, 0, 6);
    let link = in_order(&sent, [0, 2, 2, 3, 4, 1, 5]);
    let [short, long] = [2, 3].map(|packets| windowed(&link, packets));
    assert_eq!((short.sequences(), short.report.late), (vec![0, 2, 3, 4, 1, 5], 1));
    assert_eq!((long.sequences(), long.report.late), (vec![0, 1, 2, 3, 4, 5], 0));
    assert_eq!([short.report.repeated, long.report.repeated], [1, 1]);

    let reader = Reader::<HeapBlock>::new(Buffers::default());
    let mut reader = reader.with_reorder_window(3, HeapBlock::default());
    let mut input = &in_order(&sent, [0, 2])[..];
    let mut next =
        |reader: &mut Reader<_>| Some(reader.read(&mut input).unwrap()?.stamp().sequence);
    assert_eq!([next(&mut reader), next(&mut reader)], [Some(0), None]);
    reader.stop_waiting();
    assert_eq!((next(&mut reader), reader.offset()), (Some(2), sent[0].len() as u64));
}

#[test]
fn a_window_never_mixes_two_boots_even_if_they_share_an_id() {
    for id in [1, 2] {
        let (first, second) = (packets(&OPTIONS, 1, 0, 4), packets(&OPTIONS, id, 100, 6));
        let link = [in_order(&first, [0, 1, 3]), in_order(&second, [1, 0, 3, 2, 5, 4])].concat();
        let outcome = windowed(&link, 8);
        assert!(outcome.numbers().into_iter().eq((0..20).chain(30..40).chain(100..160)), "{id}");
        assert_eq!((outcome.report.reboots, outcome.report.missing), (1, 1));
    }
}

#[test]
fn a_fixed_window_orders_several_sources_and_a_small_one_still_counts_truly() {
    let mut rng = SmallRng::seed_from_u64(4);
    let sent = [0, 1, 2].map(|source| packets(&OPTIONS.with_source(source), 1, 0, 150));
    // No packet is overtaken by more than four of its source's.
    let mut arrivals = Vec::new();
    for (at, packet) in sent.iter().flat_map(|sent| sent.iter().enumerate()) {
        let is_lost = at < 140 && rng.random_ratio(1, 20);
        arrivals.extend((!is_lost).then(|| (100 * at + rng.random_range(0..400), packet)));
    }
    arrivals.sort();
    let link = Vec::from_iter(arrivals.iter().flat_map(|(_, packet)| packet.iter().copied()));
    let (packet, schema) = (OPTIONS.packet_bytes(), SCHEMA.bytes().len());
    let enough = reorder_window_bytes(packet, 3, 4);
    for room in [enough, 3 * packet, 0] {
        let (mut memory, mut window) = (vec![0; Buffers::size(packet, 3, schema)], vec![0; room]);
        let reader = Reader::new(Buffers::split(&mut memory, packet, 3, schema).unwrap());
        let outcome = read_with(reader.with_reorder_window(4, &mut window), &link, || 50).unwrap();
        let Report { packets, rows_lost, reboots, late, .. } = outcome.report;
        let lost = 450 - arrivals.len() as u64;
        assert_eq!((packets, rows_lost, reboots), (450 - lost, 10 * lost, 0), "{room}");
        assert_eq!(late == 0, room == enough);
        let of = |id| outcome.packets.iter().filter(move |it| it.0.source == id);
        assert_eq!((0..3).all(|id| of(id).is_sorted_by_key(|it| it.0.sequence)), room == enough);
    }
}

#[test]
fn datagrams_that_are_dropped_and_swapped_lose_only_their_own_rows_all_counted_and_placed() {
    const IMU: Schema = schema![FieldSpec::new("imu", DType::I16, &[6])];
    const CAPPED: CollectorOptions = CollectorOptions::new(IMU, 64)
        .with_max_packet_bytes(244)
        .with_sampling(Sampling::steady(1000));
    const ROWS: u64 = 400_000;
    // The header's time wraps after a minute.
    let time = |index: u64| (1 << 32) - 60_000_000 + 1000 * index;
    let sample = |index: u64| -> [i16; 6] {
        let noise = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        std::array::from_fn(|axis| (index % 900) as i16 + (noise >> (20 + 6 * axis) & 31) as i16)
    };
    let mut collector = Collector::with_memory(vec![0; CAPPED.memory_bytes(64)]);
    let (mut producer, mut sender) = collector.start(&CAPPED, 7).unwrap();
    let mut sent = Vec::new();
    for index in 0..ROWS {
        let now = Duration::from_micros(time(index));
        producer.push_at(&sample(index), now).unwrap();
        if index == ROWS - 1 {
            sender.flush();
        }
        while let datagram @ [_, ..] = &sender.poll(now).to_vec()[..] {
            assert!(datagram.len() <= 244);
            sender.consume(datagram.len());
            sent.push(datagram.to_vec());
        }
    }

    // The model: a row is lost if its datagram is. The last is kept, since nothing could show its loss.
    let mut rng = SmallRng::seed_from_u64(22);
    let (mut came, mut lost, mut next, count) = (Vec::new(), Vec::new(), 0, sent.len());
    for (at, datagram) in sent.into_iter().enumerate() {
        let rows = next..next + u64::from(u16::from_le_bytes([datagram[26], datagram[27]]));
        next = rows.end;
        if at + 1 < count && rng.random_bool(0.01) {
            lost.extend(rows)
        } else {
            came.push(datagram)
        }
    }
    (1..came.len()).filter(|_| rng.random_bool(0.05)).for_each(|at| came.swap(at - 1, at));
    let link = came.concat();

    for window in [8, 0] {
        let mut reader = stream::Reader::new(&link[..]).with_reorder_window(window);
        let (mut batch, mut found) = (Batch::new(), Vec::new());
        let mut placed = std::collections::BTreeSet::new();
        while let Some(event) = reader.next_event().unwrap() {
            if let stream::Event::Notice(stream::Notice { incident, hole: Some(hole), .. }) = event
            {
                let is_back = matches!(incident, Incident::Late { .. });
                let mut rows = hole.first_index..hole.first_index + hole.rows;
                assert!(rows.all(|it| if is_back {
                    placed.remove(&it)
                } else {
                    placed.insert(it)
                }));
            } else if let stream::Event::Packet { packet, .. } = event {
                batch.unpack(&packet).unwrap();
                let (first, rows) = (packet.placement().first_index.unwrap(), packet.rows() as u64);
                let values = batch.slice::<i16>("imu").unwrap().as_chunks().0;
                assert!(values.iter().copied().eq((first..first + rows).map(sample)));
                let times = packet.position().unwrap().times_us().unwrap();
                assert!(times.eq((first..first + rows).map(time)));
                assert!(packet.placement().clock_us - time(first + rows - 1) < 64_000);
                found.extend(first..first + rows);
            }
        }
        let report = reader.report();
        assert!(placed.iter().eq(&lost));
        assert_eq!((report.rows_lost, report.rows), (lost.len() as u64, ROWS - lost.len() as u64));
        assert_eq!(report.missing + report.before_joining, (count - came.len()) as u64);
        assert_eq!((report.reboots, report.rows_dropped, report.unreadable), (0, 0, 0));
        assert_eq!((found.is_sorted(), report.late == 0), (window > 0, window > 0));
        let share = report.rows_lost as f64 / ROWS as f64;
        println!(
            "window {window}, {count} datagrams, {:.2}% of rows lost: {report}",
            100.0 * share
        );
        assert!(share <= 0.012);
    }
}

#[test]
fn a_late_packet_says_whether_it_was_missing_or_was_sent_before_joining() {
    let sent = packets(&OPTIONS, 1, 0, 4);
    let outcome = read(&in_order(&sent, [1, 3, 2, 0]), Mode::Salvage).unwrap();
    let late = outcome.notices.iter().filter_map(|notice| match notice.incident {
        Incident::Late { was_missing, .. } => Some(was_missing),
        _ => None,
    });
    assert_eq!(Vec::from_iter(late), [true, false]);
}
