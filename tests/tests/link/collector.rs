mod links;
mod places;
mod received;
mod rows;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use batchwire::collector::{Collector, CollectorOptions, PushError, Sender, SharedProducer};
use batchwire::packet::Packet;
use batchwire::schema::{FieldSpec, Schema, SchemaBuilder};
use batchwire::stream::Mode;
use batchwire::{ArrayView, DType, ErrorKind, Filter, Limits, lz4, schema};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::rig::{SCHEMA, packets, read, row};

const OPTIONS: CollectorOptions = CollectorOptions::new(SCHEMA, 4);
type Eight = Collector<[u8; OPTIONS.memory_bytes(8)]>;

fn drain(sender: &mut Sender<'_>, millis: u64) -> Vec<u8> {
    let mut bytes = vec![0; 1 << 17];
    let len = sender.read(Duration::from_millis(millis), &mut bytes);
    bytes[..len].to_vec()
}

#[test]
fn a_packet_is_due_when_it_is_full_late_or_flushed_and_not_before() {
    let (options, mut collector) =
        (OPTIONS.with_deadline(Duration::from_millis(50)).with_source(9), Eight::new());
    let (mut producer, mut sender) = collector.start(&options, 77).unwrap();
    let mut push = |rows: std::ops::Range<u32>| rows.for_each(|n| producer.push(&row(n)).unwrap());
    assert!(sender.is_idle());
    push(0..3);
    assert!(drain(&mut sender, 1000).is_empty() && !sender.is_idle());
    push(3..5);
    let mut link = drain(&mut sender, 1010);
    assert!(drain(&mut sender, 1059).is_empty());
    link.extend(drain(&mut sender, 1060));
    sender.flush();
    push(5..11);
    sender.flush();
    link.extend(drain(&mut sender, 1061));
    assert!(sender.is_idle());

    let found = read(&link, Mode::Strict).unwrap().packets;
    assert!(found.iter().all(|(stamp, _)| (stamp.source, stamp.boot) == (9, 77)));
    let found: Vec<_> =
        found.into_iter().map(|(stamp, rows)| (stamp.time_us / 1000, rows)).collect();
    let expected = [(1010, 0..4), (1060, 4..5), (1061, 5..9), (1061, 9..11)];
    assert_eq!(found, expected.map(|(time, rows)| (time, rows.collect::<Vec<_>>())));
}

#[test]
fn time_wraps_in_the_header_and_a_clock_that_wraps_sends_the_waiting_rows() {
    let (options, mut collector) = (OPTIONS.with_deadline(Duration::from_secs(60)), Eight::new());
    let (mut producer, mut sender) = collector.start(&options, 1).unwrap();
    producer.push(&row(0)).unwrap();
    assert!(drain(&mut sender, 9_000_000).is_empty());
    let link = drain(&mut sender, 5_000_000);
    assert_eq!(read(&link, Mode::Strict).unwrap().packets[0].0.time_us, 5_000_000_000 % (1 << 32));
}

#[test]
fn a_full_queue_drops_rows_and_the_packets_after_the_hole_carry_the_total() {
    let mut collector = Eight::new();
    let (mut producer, mut sender) = collector.start(&OPTIONS, 1).unwrap();
    let mut link = Vec::new();
    for burst in [0..11, 20..30] {
        let results: Vec<_> = burst.map(|n| producer.push(&row(n))).collect();
        assert!(
            results[..8].iter().all(Result::is_ok)
                && results[8..].iter().all(|r| *r == Err(PushError::Full))
        );
        link.extend(drain(&mut sender, 0));
    }
    assert_eq!(producer.push(&[0u8; 7]), Err(PushError::WrongSize));
    let outcome = read(&link, Mode::Strict).unwrap();
    assert_eq!(outcome.numbers(), (0..8).chain(20..28).collect::<Vec<_>>());
    assert_eq!(
        outcome.packets.iter().map(|(stamp, _)| stamp.dropped).collect::<Vec<_>>(),
        [0, 0, 3, 3, 3, 5]
    );
    assert_eq!((outcome.report.rows_dropped, sender.dropped()), (5, 5));
}

/// Takes a few bytes at a time, and often none, and often fails.
struct Flaky(SmallRng, Vec<u8>);

impl embedded_io::ErrorType for Flaky {
    type Error = embedded_io::ErrorKind;
}

impl embedded_io::Write for Flaky {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Self::Error> {
        let len = self
            .0
            .random_range(0..9usize)
            .checked_sub(2)
            .ok_or(embedded_io::ErrorKind::TimedOut)?;
        self.1.extend(bytes.iter().take(len));
        Ok(len.min(bytes.len()))
    }

    fn flush(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }
}

#[test]
fn short_and_failed_writes_lose_nothing() {
    let (mut collector, mut uart) = (Eight::new(), Flaky(SmallRng::seed_from_u64(1), Vec::new()));
    let (mut producer, mut sender) = collector.start(&OPTIONS, 1).unwrap();
    let mut failures = 0;
    for number in 0..200 {
        producer.push(&row(number)).unwrap();
        while number % 4 == 3 && !sender.is_idle() {
            failures += usize::from(
                sender.write_to(Duration::from_millis(number.into()), &mut uart).is_err(),
            );
        }
    }
    assert!(failures > 100);
    assert_eq!(uart.1, packets(&OPTIONS, 1, 0, 50).concat());
}

#[test]
fn the_schema_comes_at_its_interval_and_on_request() {
    let carriers = |packets: &[Vec<u8>]| -> Vec<usize> {
        (0..packets.len())
            .filter(|&at| Packet::parse(&packets[at], &Limits::DEFAULT).is_ok())
            .collect()
    };
    for (interval, expected) in [(0, vec![0]), (1, (0..7).collect()), (3, vec![0, 3, 6])] {
        assert_eq!(carriers(&packets(&OPTIONS.with_schema_interval(interval), 1, 0, 7)), expected);
    }
    let mut collector = Eight::new();
    let (mut producer, mut sender) = collector.start(&OPTIONS, 1).unwrap();
    let sent = [false, false, true, false].map(|ask| {
        (0..4).for_each(|n| producer.push(&row(n)).unwrap());
        ask.then(|| sender.send_schema());
        drain(&mut sender, 0)
    });
    assert_eq!(carriers(&sent), [0, 2]);
}

#[test]
fn noise_of_every_dtype_comes_back_and_costs_only_its_framing() {
    let mut rng = SmallRng::seed_from_u64(2);
    for &dtype in DType::ALL {
        let mut buffer = [0; 32];
        let mut builder = SchemaBuilder::new(&mut buffer);
        builder.push(FieldSpec::new("x", dtype, &[3]));
        let schema = builder.finish(&Limits::DEFAULT).unwrap();
        let options = CollectorOptions::new(schema, 100);
        let mut collector = Collector::with_memory(vec![0; options.memory_bytes(130)]);
        let (mut producer, mut sender) = collector.start(&options, 1).unwrap();
        for packet in 0..3 {
            let noise: Vec<u8> = (0..100 * options.row_bytes()).map(|_| rng.random()).collect();
            noise.chunks(options.row_bytes()).for_each(|row| producer.push_bytes(row).unwrap());
            let bytes = drain(&mut sender, 0);
            // The index takes one byte, and then two, of the ten that it has room for.
            let expected = [options.packet_bytes() - 9, noise.len() + 60, noise.len() + 61];
            assert_eq!(bytes.len(), expected[packet]);
            let batch = batchwire::unpack(
                Packet::parse_with_schema(&bytes, schema, &Limits::DEFAULT).unwrap(),
            );
            assert_eq!(
                batch.unwrap().array("x").unwrap(),
                ArrayView::from_bytes(dtype, &[100, 3], &noise).unwrap()
            );
        }
    }
}

#[test]
fn with_no_filter_the_stream_is_plain_lz4_of_the_fields() {
    let mut content = [0; 64];
    let link = packets(&OPTIONS.with_filter(Filter::None), 1, 0, 2).concat();
    assert_eq!(lz4::decompress(&link, &mut content), Ok(64));
    let field =
        |rows: std::ops::Range<u32>, at: usize| rows.flat_map(move |n| row(n)[at].to_le_bytes());
    assert!(
        field(0..4, 0)
            .chain(field(0..4, 1))
            .chain(field(4..8, 0))
            .chain(field(4..8, 1))
            .eq(content)
    );
}

#[test]
fn settings_that_cannot_work_are_refused_at_the_start() {
    const EMPTY_ROWS: Schema =
        schema![FieldSpec::new("a", DType::U8, &[]), FieldSpec::new("b", DType::U8, &[0])];
    let refusals = [
        (CollectorOptions::new(SCHEMA, 0), "at least one row"),
        (CollectorOptions::new(SCHEMA, 8190), "under 64 KiB"),
        (CollectorOptions::new(EMPTY_ROWS, 1), "rows that are not empty"),
        (CollectorOptions::new(Schema::EMPTY, 1), "rows that are not empty"),
        (OPTIONS.with_filter(Filter::Delta), "no delta filter"),
    ];
    let mut roomy = Collector::with_memory(vec![0; 1 << 18]);
    for (options, cause) in &refusals {
        assert!(roomy.start(options, 1).unwrap_err().to_string().contains(cause), "{cause}");
    }
    assert!(roomy.start(&CollectorOptions::new(SCHEMA, 8189), 1).is_ok());
    let needed = OPTIONS.memory_bytes(4);
    let error = Collector::with_memory(vec![0; needed - 1]).start(&OPTIONS, 1).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutputTooSmall { needed, available: needed - 1 });
}

#[test]
fn two_threads_share_a_producer_while_a_third_sends_and_every_row_is_accounted_for() {
    const EACH: u32 = 30_000;
    let options = CollectorOptions::new(SCHEMA, 16);
    let mut collector = Collector::with_memory(vec![0; options.memory_bytes(50)]);
    let (producer, mut sender) = collector.start(&options, 1).unwrap();
    let (shared, running, mut link) = (SharedProducer::new(), AtomicUsize::new(2), Vec::new());
    assert_eq!(shared.push(&row(0)), Err(PushError::NotStarted));
    shared.set(producer);
    let taken = std::thread::scope(|scope| {
        let pushers = [0, EACH].map(|first| {
            let (shared, running) = (&shared, &running);
            scope.spawn(move || {
                let push = |n: &u32| {
                    shared.push(&row(*n)).inspect_err(|_| std::thread::yield_now()).is_ok()
                };
                let taken: Vec<u32> = (first..first + EACH).filter(push).collect();
                running.fetch_sub(1, Ordering::SeqCst);
                taken
            })
        });
        while running.load(Ordering::SeqCst) > 0 || !sender.is_idle() {
            sender.flush();
            let bytes = sender.poll(Duration::ZERO);
            link.extend(bytes);
            sender.consume(usize::MAX);
            std::thread::yield_now();
        }
        pushers.map(|pusher| pusher.join().unwrap())
    });
    let outcome = read(&link, Mode::Strict).unwrap();
    let (low, high): (Vec<_>, _) = outcome.numbers().into_iter().partition(|&number| number < EACH);
    assert!([low, high] == taken);
    assert_eq!(outcome.report.rows + outcome.report.rows_dropped, u64::from(2 * EACH));
}

#[test]
fn a_shared_producer_takes_blocks_and_times() {
    let (timed, at) =
        (OPTIONS.with_sampling(batchwire::collector::Sampling::irregular()), Duration::from_micros);
    for (options, is_timed) in [(OPTIONS, false), (timed, true)] {
        let mut collector = Collector::with_memory(vec![0; options.memory_bytes(8)]);
        let (producer, mut sender) = collector.start(&options, 1).unwrap();
        let shared = SharedProducer::new();
        shared.set(producer);
        if is_timed {
            assert_eq!(shared.push_at(&row(0), at(10)), Ok(()));
            assert_eq!(shared.push_rows_at(&[1, 2, 3].map(row), at(40)), Ok(3));
        } else {
            assert_eq!(shared.push_rows(&[0, 1, 2, 3].map(row)), Ok(4));
        }
        let bytes = drain(&mut sender, 1);
        let packet = Packet::parse(&bytes, &Limits::DEFAULT).unwrap();
        let times = packet.position().and_then(|it| it.first_time_us().zip(it.last_time_us()));
        assert_eq!((packet.rows(), times), (4, is_timed.then_some((10, 40))));
    }
}
