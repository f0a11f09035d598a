//! Each row's index and sampling time.

use std::sync::atomic::{AtomicBool, Ordering};

use batchwire::collector::{CollectorOptions, PushError, Sampling};
use batchwire::packet::Packet;
use batchwire::schema::{FieldSpec, Schema};
use batchwire::stream::Reader;
use batchwire::{DType, Filter, Limits, schema};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::received::{Received, flushed, next, start, us};
use crate::rig::{SCHEMA, row};

/// The indices of the packets' rows, each checked against its value and the count of drops before it.
fn indices(packets: &[Received]) -> Vec<u64> {
    let mut found = Vec::new();
    for packet in packets {
        assert_eq!(packet.stamp.dropped, packet.indices.start - found.len() as u64);
        let numbers = packet.batch.slice::<u32>("number").unwrap();
        assert!(numbers.iter().map(|&number| u64::from(number)).eq(packet.indices.clone()));
        found.extend(packet.indices.clone());
    }
    found
}

fn times(packets: &[Received]) -> Vec<u64> {
    packets.iter().flat_map(|packet| packet.times.clone()).collect()
}

fn block(rows: std::ops::Range<u32>) -> Vec<[u32; 2]> {
    rows.map(row).collect()
}

#[test]
fn rows_dropped_while_the_sender_is_away_are_placed_and_the_rest_keep_their_times() {
    let options = CollectorOptions::new(SCHEMA, 100).with_sampling(Sampling::steady(1000));
    let ((mut producer, mut sender), mut packets) = (start(options, 350), Vec::new());
    for millis in 0..1050 {
        let _ = producer.push_at(&row(millis as u32), us(1000 * millis));
        while !(100..500).contains(&millis)
            && let Some(packet) = next(&mut sender, SCHEMA, 1000 * millis)
        {
            packets.push(packet);
        }
    }
    packets.extend(flushed(&mut sender, SCHEMA));
    let expected: Vec<u64> = (0..450).chain(501..1050).collect();
    assert_eq!(indices(&packets), expected);
    assert!(times(&packets).into_iter().eq(expected.iter().map(|millis| 1000 * millis)));
}

#[test]
fn whatever_is_pushed_and_polled_each_row_comes_with_its_index_and_time_or_is_counted() {
    for seed in 0..400 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let (packet_rows, block_rows) = (rng.random_range(1..40), rng.random_range(1..30));
        let mut options =
            CollectorOptions::new(SCHEMA, packet_rows).with_schema_interval(rng.random_range(0..4));
        let cap = rng.random_bool(0.5).then(|| rng.random_range(92..200));
        options = cap.map_or(options, |cap| options.with_max_packet_bytes(cap));
        let mut time_of: Vec<u64> = Vec::new();
        let (mut time, origin) = (0, rng.random_range(100_000..1u64 << 50));
        // With no times; steady, 1% fast and with jitter; and irregular.
        let (kind, tolerance) = (seed % 3, [0, 125 + 20 + 3 + 300, 0][seed as usize % 3]);
        options = match kind {
            0 => options,
            1 => options.with_sampling(Sampling::steady(1000).with_block_rows(block_rows)),
            _ => options.with_sampling(Sampling::irregular().with_block_rows(block_rows)),
        };
        let (mut producer, mut sender) =
            start(options, usize::from(packet_rows) + rng.random_range(0..90));
        let (mut queued, mut packets, polls) = (Vec::new(), Vec::new(), rng.random_range(0.1..0.9));
        for _ in 0..120 {
            let (first, count) =
                (time_of.len() as u32, rng.random_range(1..=u32::from(block_rows)));
            time += 10u64.pow(rng.random_range(0..11)) - 1;
            time_of.extend(
                (first..first + count)
                    .map(|index| origin + if kind == 1 { 990 * u64::from(index) } else { time }),
            );
            let (rows, last) = (block(first..first + count), time_of[time_of.len() - 1]);
            let kept = match kind {
                0 if count == 1 => Ok(producer.push(&rows[0]).map_or(0, |()| 1)),
                0 => producer.push_rows(&rows),
                1 => producer.push_rows_at(&rows, us(last + rng.random_range(0..20))),
                _ => producer.push_rows_at(&rows, us(last)),
            };
            queued.extend((u64::from(first)..).take(kept.unwrap()));
            if rng.random_bool(0.05) {
                sender.flush();
            }
            while rng.random_bool(polls) {
                packets.extend(next(&mut sender, SCHEMA, last));
            }
        }
        packets.extend(flushed(&mut sender, SCHEMA));
        assert_eq!(indices(&packets), queued, "seed {seed}");
        assert_eq!(packets.last().unwrap().indices.end, time_of.len() as u64, "seed {seed}");
        assert!(packets.iter().all(|packet| packet.len <= cap.unwrap_or(options.packet_bytes())));
        let found = times(&packets);
        assert_eq!(found.len(), if kind == 0 { 0 } else { queued.len() });
        for (&index, time) in queued.iter().zip(found) {
            assert!(
                time.abs_diff(time_of[index as usize]) <= tolerance,
                "seed {seed}, row {index}"
            );
        }
    }
}

#[test]
fn a_block_that_partly_fits_is_counted_and_one_of_broken_rows_is_refused() {
    let (mut producer, mut sender) = start(CollectorOptions::new(SCHEMA, 4), 10);
    assert_eq!(producer.push_rows(&block(0..7)), Ok(7));
    assert_eq!(producer.push_rows(&[0u8; 12]), Err(PushError::WrongSize));
    assert_eq!(producer.push_rows(&block(7..14)), Ok(3));
    assert_eq!(
        (producer.push_rows(&block(14..16)), producer.push_rows(&block(0..0))),
        (Ok(0), Ok(0))
    );
    let mut packets = vec![next(&mut sender, SCHEMA, 0).unwrap()];
    assert_eq!((producer.push_rows(&block(16..18)), sender.dropped()), (Ok(2), 6));
    packets.extend(flushed(&mut sender, SCHEMA));
    assert_eq!(indices(&packets), (0..10).chain(16..18).collect::<Vec<_>>());
}

#[test]
fn a_collector_with_no_deadline_recovers_from_many_holes() {
    // Each datagram frees less than a packet's rows, so the queue fills with holes.
    let options = CollectorOptions::new(SCHEMA, 100).with_filter(Filter::None);
    let (mut producer, mut sender) = start(options.with_max_packet_bytes(120), 100);
    let mut packets = Vec::new();
    for first in (0..2000).step_by(200) {
        producer.push_rows(&block(first..first + 200)).unwrap();
        packets.extend(next(&mut sender, SCHEMA, 0));
    }
    // From here on the link keeps up.
    for number in 2000..2500 {
        packets.extend(std::iter::from_fn(|| next(&mut sender, SCHEMA, 0)));
        assert_eq!(producer.push(&row(number)), Ok(()), "row {number}");
    }
    packets.extend(flushed(&mut sender, SCHEMA));
    assert!(indices(&packets).ends_with(&Vec::from_iter(2000..2500)));
}

#[test]
fn blocks_that_are_smaller_than_promised_go_in_smaller_packets_and_none_is_dropped() {
    let sampling = Sampling::steady(1000).with_block_rows(256);
    let (mut producer, mut sender) =
        start(CollectorOptions::new(SCHEMA, 256).with_sampling(sampling), 512);
    let mut packets = Vec::new();
    for first in (0..1600).step_by(16) {
        let time = 1000 * u64::from(first + 15);
        assert_eq!(producer.push_rows_at(&block(first..first + 16), us(time)), Ok(16));
        packets.extend(next(&mut sender, SCHEMA, time));
    }
    packets.extend(flushed(&mut sender, SCHEMA));
    assert_eq!(indices(&packets), Vec::from_iter(0..1600));
    assert!(times(&packets).into_iter().eq((0..1600).map(|index| 1000 * index)));
}

#[test]
fn a_clock_of_32_bits_is_unwrapped_in_packets_of_large_frames_too() {
    const FRAME: Schema = schema![FieldSpec::new("frame", DType::U8, &[240, 320])];
    let options = CollectorOptions::new(FRAME, 1).with_filter(Filter::Image);
    for has_times in [false, true] {
        let timed = options.with_sampling(Sampling::irregular());
        let (mut producer, mut sender) = start(if has_times { timed } else { options }, 1);
        let (frame, true_times, mut bytes) =
            (vec![0u8; 240 * 320], [(1 << 32) - 9, 1 << 32], vec![]);
        for now in true_times.map(|time: u64| us(time % (1 << 32))) {
            let kept = if has_times {
                producer.push_rows_at(&frame, now)
            } else {
                producer.push_rows(&frame)
            };
            assert_eq!(kept, Ok(1));
            bytes.extend(sender.poll(now));
            sender.consume(usize::MAX);
        }
        let mut reader = Reader::new(&bytes[..]);
        let mut clock = |_| reader.next_packet().unwrap().unwrap().placement().clock_us;
        assert_eq!(true_times.map(&mut clock), true_times);
    }
}

#[test]
fn a_push_must_have_a_time_exactly_when_the_collector_has_sampling() {
    let plain = CollectorOptions::new(SCHEMA, 4);
    assert_eq!(start(plain, 4).0.push_at(&row(0), us(0)), Err(PushError::NoSampling));
    let (mut producer, sender) = start(plain.with_sampling(Sampling::steady(1)), 4);
    assert_eq!(producer.push(&row(0)), Err(PushError::NeedsTime));
    assert_eq!(producer.push_rows(&block(0..2)), Err(PushError::NeedsTime));
    assert_eq!(producer.push_at(&[row(0); 2], us(0)), Err(PushError::WrongSize));
    assert_eq!(producer.push_rows_at(&block(0..4000), us(1 << 40)), Err(PushError::BlockTooLong));
    assert!(sender.is_idle());
}

#[test]
fn a_position_has_the_times_of_its_first_and_last_rows_if_the_source_gave_them() {
    let plain = CollectorOptions::new(SCHEMA, 3);
    let mut timed = start(plain.with_sampling(Sampling::irregular()), 3);
    let mut untimed = start(plain, 3);
    for (number, time) in (0..).zip([5, 70, 900]) {
        timed.0.push_at(&row(number), us(time)).unwrap();
        untimed.0.push(&row(number)).unwrap();
    }
    let ends = [timed.1, untimed.1].map(|mut sender| {
        let packet = Packet::parse(sender.poll(us(900)), &Limits::DEFAULT).unwrap();
        let position = packet.position().unwrap();
        (position.first_time_us(), position.last_time_us())
    });
    assert_eq!(ends, [(Some(5), Some(900)), (None, None)]);
}

#[test]
fn blocks_follow_a_clock_that_drifts_and_a_pause_is_not_spread_over_them() {
    // The sensor is 3% slow, and is switched off for a second after its fifth block.
    let time_of =
        |index: u32| u64::from(100_000 + index * 1030 + u32::from(index >= 160) * 1_000_000);
    let sampling = Sampling::steady(1000).with_block_rows(32).with_tolerance(us(0));
    let (mut producer, mut sender) =
        start(CollectorOptions::new(SCHEMA, 50).with_sampling(sampling), 320);
    for first in (0..320).step_by(32) {
        assert_eq!(
            producer.push_rows_at(&block(first..first + 32), us(time_of(first + 31))),
            Ok(32)
        );
    }
    let found = times(&flushed(&mut sender, SCHEMA));
    assert_eq!(found.len(), 320);
    for (index, time) in (0..).zip(found) {
        // With no push just before it, a block is spaced by the rate.
        let by_rate = if index % 160 < 32 { 30 * (31 - index % 160) } else { 0 };
        assert_eq!(time, time_of(index) + u64::from(by_rate), "row {index}");
    }
}

#[test]
fn jitter_within_the_tolerance_costs_no_bytes_and_beyond_it_is_kept() {
    let mut rng = SmallRng::seed_from_u64(3);
    let mut send = |jitter: u64, sampling: Sampling| {
        let (mut producer, mut sender) =
            start(CollectorOptions::new(SCHEMA, 200).with_sampling(sampling), 200);
        let pushed: Vec<u64> =
            (0..200).map(|index| 1000 * index + rng.random_range(0..=jitter)).collect();
        (0..)
            .zip(&pushed)
            .for_each(|(index, &time)| producer.push_at(&row(index), us(time)).unwrap());
        let packet = next(&mut sender, SCHEMA, 0).unwrap();
        let worst = packet.times.iter().zip(pushed).map(|(found, time)| found.abs_diff(time)).max();
        (packet.times.len(), packet.len, worst.unwrap())
    };
    let (_, even_len, _) = send(0, Sampling::steady(1000));
    let (rows, len, worst) = send(60, Sampling::steady(1000));
    assert!((rows, len) == (200, even_len) && worst <= 60);
    let (rows, len, worst) = send(900, Sampling::steady(1000));
    assert!(rows == 200 && len > even_len + 100 && worst <= 125);
    assert!(matches!(send(60, Sampling::irregular()), (200, _, 0)));
}

#[test]
fn a_clock_of_32_bits_is_unwrapped_and_one_that_is_set_starts_a_new_packet() {
    let options = CollectorOptions::new(SCHEMA, 10).with_sampling(Sampling::irregular());
    let sent = |pushed: &[u64]| {
        let (mut producer, mut sender) = start(options, 10);
        (0..)
            .zip(pushed)
            .for_each(|(index, &time)| producer.push_at(&row(index), us(time)).unwrap());
        flushed(&mut sender, SCHEMA).into_iter().map(|packet| packet.times).collect::<Vec<_>>()
    };
    const WRAP: u64 = 1 << 32;
    assert_eq!(sent(&[WRAP - 5, 7, WRAP - 1, 0]), [[WRAP - 5, WRAP + 7, 2 * WRAP - 1, 2 * WRAP]]);
    const EPOCH: u64 = 1_800_000_000_000_000;
    assert_eq!(sent(&[50, 60, 40, 45, EPOCH, EPOCH + 1]), [[50, 60], [40, 45], [EPOCH, EPOCH + 1]]);
}

#[test]
fn one_thread_pushes_timed_blocks_while_another_sends_and_every_row_keeps_its_place() {
    const ROWS: u32 = 30_000;
    let sampling = Sampling::steady(1000).with_block_rows(5);
    let options =
        CollectorOptions::new(SCHEMA, 16).with_sampling(sampling).with_max_packet_bytes(120);
    let ((mut producer, mut sender), is_done) = (start(options, 100), AtomicBool::new(false));
    let mut packets = Vec::new();
    let queued = std::thread::scope(|scope| {
        let pusher = scope.spawn(|| {
            let mut queued = Vec::new();
            for first in (0..ROWS).step_by(5) {
                let kept = producer
                    .push_rows_at(&block(first..first + 5), us(1000 * u64::from(first + 4)));
                queued.extend((u64::from(first)..).take(kept.unwrap()));
                if kept != Ok(5) {
                    std::thread::yield_now();
                }
            }
            is_done.store(true, Ordering::Release);
            queued
        });
        while !is_done.load(Ordering::Acquire) {
            packets.extend(next(&mut sender, SCHEMA, 0));
            std::thread::yield_now();
        }
        pusher.join().unwrap()
    });
    packets.extend(flushed(&mut sender, SCHEMA));
    assert!(indices(&packets) == queued && packets.last().unwrap().indices.end == u64::from(ROWS));
    assert!(times(&packets).into_iter().eq(queued.iter().map(|index| 1000 * index)));
}
