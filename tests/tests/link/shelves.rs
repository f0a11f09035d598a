//! A fixed reader's room for schemas and for held packets, when several sources share it.

use batchwire::collector::CollectorOptions;
use batchwire::schema::{FieldSpec, Schema};
use batchwire::stream::Mode;
use batchwire::{DType, Filter, schema};
use batchwire_core::stream::{Buffers, Reader};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::rig::{Outcome, SCHEMA, packets, read_with, salvage};

const NUMBER: FieldSpec = FieldSpec::new("number", DType::U32, &[]);
/// The rig's rows under other names. None is longer than the first.
const SCHEMAS: [Schema; 3] = [
    SCHEMA,
    schema![NUMBER, FieldSpec::new("tide", DType::I16, &[2])],
    schema![NUMBER, FieldSpec::new("w", DType::U8, &[4])],
];

fn read_fixed(link: &[u8], sources: usize, held_bytes: usize) -> Outcome {
    let (packet, schema) = (CollectorOptions::new(SCHEMA, 2).packet_bytes(), SCHEMA.bytes().len());
    let mut memory = vec![0; Buffers::size(packet, sources, schema) + held_bytes];
    let buffers = Buffers::split(&mut memory, packet, sources, schema).unwrap();
    read_with(Reader::new(buffers).with_mode(Mode::Salvage), link, || 97).unwrap()
}

#[test]
fn one_sources_new_schema_never_costs_another_its_own() {
    let mut rng = SmallRng::seed_from_u64(1);
    for sources in [2, 3, 40] {
        let (mut waiting, mut link, mut numbers) =
            (vec![Vec::new(); sources], Vec::new(), Vec::new());
        for turn in 0..1000 {
            let source = rng.random_range(0..sources);
            if waiting[source].is_empty() {
                let options = CollectorOptions::new(SCHEMAS[rng.random_range(0..3)], 1)
                    .with_source(source as u16)
                    .with_schema_interval(0);
                let boot = packets(&options, turn, 10 * turn, rng.random_range(1..10));
                waiting[source] = (10 * turn..).zip(boot).collect();
            }
            let (number, packet) = waiting[source].remove(0);
            numbers.push(number);
            link.extend(packet);
        }
        let outcome = read_fixed(&link, sources, 0);
        assert_eq!(outcome.report.unreadable, 0, "{sources} sources");
        assert_eq!(outcome.numbers(), numbers);
    }
}

#[test]
fn the_room_of_released_packets_is_used_before_an_older_one_is_given_up() {
    let options =
        CollectorOptions::new(SCHEMA, 2).with_filter(Filter::None).with_schema_interval(4);
    let [a, b] = [1, 2].map(|source| packets(&options.with_source(source), 1, 0, 5));
    let link = [&a[1..2], &b[1..], &a[2..]].concat().concat();
    // Four are held at once, and each has a label.
    let outcome = read_fixed(&link, 2, 4 * (a[1].len() + 24));
    assert_eq!(outcome.sequences(), [1, 2, 3, 4, 1, 2, 3, 4]);
}

#[test]
fn every_intact_packet_is_accounted_for_once_whatever_the_room() {
    for seed in 0..200 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let (mut waiting, mut link, mut intact) = (vec![Vec::new(); 3], Vec::new(), 0);
        for turn in 0..150 {
            let source = rng.random_range(0..3);
            if waiting[source].is_empty() {
                let options = CollectorOptions::new(SCHEMAS[rng.random_range(0..3)], 2)
                    .with_source(source as u16)
                    .with_schema_interval(rng.random_range(0..6));
                waiting[source] = packets(&options, turn, 100 * turn, rng.random_range(1..20));
            }
            let packet = waiting[source].remove(0);
            let is_cut = rng.random_bool(0.3);
            link.extend(
                &packet
                    [..if is_cut { rng.random_range(0..packet.len() - 8) } else { packet.len() }],
            );
            intact += u64::from(!is_cut);
        }
        let roomy = salvage(&link);
        assert_eq!(roomy.report.packets + roomy.report.unreadable, intact, "seed {seed}");
        for (sources, held_bytes) in [(1, 0), (3, 0), (3, rng.random_range(0..1500))] {
            let Outcome { report, packets, .. } = read_fixed(&link, sources, held_bytes);
            assert_eq!(report.packets + report.unreadable, intact, "seed {seed}");
            assert_eq!(report.bytes_skipped, roomy.report.bytes_skipped, "seed {seed}");
            assert!(packets.iter().all(|packet| roomy.packets.contains(packet)), "seed {seed}");
        }
    }
}
