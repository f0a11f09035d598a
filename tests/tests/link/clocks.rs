//! Notes of when packets arrived, and the clocks that are fitted to them.

use batchwire::HeapBlock;
use batchwire::collector::CollectorOptions;
use batchwire::stream::{Arrival, Clocks, FittedClock, Mode, arrival_note};
use batchwire_core::stream::{Buffers, Reader};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::rig::{SCHEMA, packets, read, read_with};

const OPTIONS: CollectorOptions = CollectorOptions::new(SCHEMA, 10).with_schema_interval(1);
/// A moment of 2026, in microseconds since 1970.
const START: i64 = 1_780_000_000_000_000;

fn noted(packet: &[u8], wall_time_us: i64) -> Vec<u8> {
    [packet, &arrival_note(packet, wall_time_us).unwrap()].concat()
}

/// Fits pairs of a time on the source's clock, and the seconds after `START` at which it arrived.
fn fit(pairs: impl IntoIterator<Item = (u64, f64)>) -> FittedClock {
    let (mut clocks, mut arrival) = (Clocks::new(), Arrival::default());
    for (clock_us, seconds) in pairs {
        (arrival.clock_us, arrival.wall_time_us) = (clock_us, START + (seconds * 1e6) as i64);
        clocks.add(arrival).unwrap();
    }
    clocks.get(0, 0).unwrap().clone()
}

fn error_us(clock: &FittedClock, clock_us: u64, seconds: f64) -> i64 {
    (clock.wall_time_us(clock_us) - START - (seconds * 1e6) as i64).abs()
}

#[test]
fn notes_change_no_row_and_no_count_and_follow_their_packets_through_a_window() {
    let (first, second) = (packets(&OPTIONS, 1, 0, 4), packets(&OPTIONS, 2, 100, 1));
    let came = [&first[0], &first[2], &first[2], &first[1], &first[3], &second[0]];
    let link = Vec::from_iter(came.iter().zip(0..).flat_map(|(it, at)| noted(it, START + at)));
    let (with, without) = (&link, &came.map(Vec::as_slice).concat());
    let [with, without] = [with, without].map(|link| read(link, Mode::Strict).unwrap());
    assert_eq!((&with.packets, &with.sources), (&without.packets, &without.sources));

    let pair = |it: &Arrival| (it.boot_number, it.clock_us / 1000, it.wall_time_us - START);
    let mut expected = [(0, 9, 0), (0, 29, 1), (0, 19, 3), (0, 39, 4), (1, 109, 5)];
    assert!(with.arrivals.iter().map(pair).eq(expected));
    let reader = Reader::<HeapBlock>::new(Buffers::default());
    let ordered = read_with(reader.with_reorder_window(2, HeapBlock::default()), &link, || 9);
    expected.sort();
    let mut found = Vec::from_iter(ordered.unwrap().arrivals.iter().map(pair));
    found.sort();
    assert_eq!(found, expected);
}

#[test]
fn a_note_whose_packet_is_damaged_is_not_taken_for_anothers() {
    let sent = packets(&OPTIONS, 1, 0, 2);
    let mut damaged = noted(&sent[1], START);
    damaged[45] ^= 1;
    assert_eq!(read(&[&sent[0][..], &damaged].concat(), Mode::Salvage).unwrap().arrivals, []);
    assert!(arrival_note(b"no packet", START).is_err());
}

#[test]
fn a_note_is_a_skippable_lz4_frame() {
    let note = arrival_note(&packets(&OPTIONS, 1, 0, 1)[0], START).unwrap();
    let [magic, len] = [0, 4].map(|at| u32::from_le_bytes(note[at..at + 4].try_into().unwrap()));
    assert_eq!((magic & !15, 8 + len as usize), (0x184d_2a50, note.len()));
}

#[test]
fn boards_whose_clocks_drift_and_wander_line_up_through_delays_stalls_and_a_backlog() {
    for (seed, ppm, period) in [(1, 40.0, 0.1), (2, -150.0, 0.025), (3, 20_000.0, 1.0)] {
        let mut rng = SmallRng::seed_from_u64(seed);
        // Over the hour, the drift swings by 5 ppm, which no straight line follows to within 2 ms.
        let wander = |t: f64| 5.0 * 3600.0 / 6.3 * (t / 3600.0 * 6.3).cos();
        let clock_at = |t: f64| (5e9 + t * (1e6 + ppm) + wander(t)) as u64;
        let times = Vec::from_iter((0..(3600.0 / period) as u32).map(|at| f64::from(at) * period));
        // The link takes 1 ms at least. It starts 40 s late, and stalls for 20 s in every 100.
        let clock = fit(times.iter().map(|&t| {
            let moving = if t % 100.0 > 80.0 { (t / 100.0).ceil() * 100.0 } else { t.max(40.0) };
            (clock_at(t), moving + 0.001 - 0.005 * rng.random::<f64>().ln())
        }));
        let worst = times.iter().map(|&t| error_us(&clock, clock_at(t), t + 0.001)).max().unwrap();
        println!("{ppm} ppm: {worst} µs at worst, {:.2} ppm fitted", clock.drift_ppm());
        assert!(worst < 600 && (clock.drift_ppm() - ppm).abs() < 0.5, "{ppm} ppm: {worst} µs");
        assert!(times.iter().map(|&t| clock.wall_time_us(clock_at(t))).is_sorted());
    }
}

#[test]
fn one_arrival_or_one_burst_gives_an_offset_and_no_drift() {
    let burst = (0..50).map(|at| (at * 100_000, 5.0 + at as f64 * 1e-6));
    for (clock, clock_us) in [(fit([(7, 5.0)]), 7), (fit(burst), 4_900_000)] {
        assert!(error_us(&clock, clock_us + 1_000_000, 6.0) < 100 && clock.drift_ppm() == 0.0);
    }
    // A backlog that is most of the recording does not hide the drift of the rest.
    let clock = fit((0..1000).map(|at| (at * 100_010, (at as f64 * 0.1).max(70.0))));
    assert!(error_us(&clock, 0, 0.0) < 100 && (clock.drift_ppm() - 100.0).abs() < 1.0);
}

#[test]
fn each_boot_of_each_source_has_a_clock_that_counts_its_arrivals() {
    let mut clocks = Clocks::new();
    for (source, boot_number, clock_us) in [(2, 0, 10), (2, 0, 20), (2, 1, 10), (7, 0, 10)] {
        let mut arrival = Arrival::default();
        (arrival.source, arrival.boot_number, arrival.clock_us) = (source, boot_number, clock_us);
        arrival.wall_time_us = 1000 + clock_us as i64;
        clocks.add(arrival).unwrap();
    }
    let counts = clocks.iter().map(|(source, boot, clock)| (source, boot, clock.arrivals()));
    assert_eq!(Vec::from_iter(counts), [(2, 0, 2), (2, 1, 1), (7, 0, 1)]);
}
