//! A reader's room for schemas and for held packets, when several sources share it.

use std::cell::Cell;

use batchwire::collector::CollectorOptions;
use batchwire::packet::{Draft, PacketKind, Stamp};
use batchwire::schema::{FieldSpec, Schema};
use batchwire::stream::{Mode, Report};
use batchwire::{
    ArrayView, DType, Filter, HeapBlock, Limit, Limits, Storage, pack, schema, unpack,
};
use batchwire_core::stream::{Buffers, Reader};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::rig::{LABEL, Outcome, SCHEMA, packets, read_with, salvage};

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
    let outcome = read_fixed(&link, 2, 4 * (a[1].len() + LABEL));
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

/// A packet of one row, with a field of each name.
fn packet(
    names: &[String],
    kind: PacketKind,
    source: u32,
    sequence: u64,
    carries: bool,
) -> Vec<u8> {
    let fields = Vec::from_iter(names.iter().map(|name| (&name[..], ArrayView::vector(&[7u8]))));
    let (batch, mut stamp) = (unpack(&pack(&fields).unwrap()).unwrap(), Stamp::default());
    (stamp.kind, stamp.source, stamp.sequence) = (kind, source, sequence);
    let draft = Draft::new(batch.view()).with_stamp(stamp).with_schema_carried(carries);
    let mut bytes = vec![0; draft.bound().unwrap()];
    let len = draft.write(&mut bytes).unwrap();
    bytes[..len].to_vec()
}

thread_local! {
    static ACCESSES: Cell<usize> = const { Cell::new(0) };
}

/// Counts how often a reader reaches for its memory, which it does for each record that it scans.
#[derive(Default)]
struct Counted(HeapBlock);

impl Storage for Counted {
    fn bytes(&self) -> &[u8] {
        ACCESSES.set(ACCESSES.get() + 1);
        self.0.bytes()
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        self.0.bytes_mut()
    }

    fn extend(&mut self, len: usize) -> batchwire::Result<()> {
        self.0.extend(len)
    }
}

/// The totals, the sources' ids, and the work that it took.
fn read_counted(mut link: &[u8], limits: Limits) -> (Report, Vec<u32>, usize) {
    let reader = Reader::<Counted>::new(Buffers::default());
    let (mut reader, before) =
        (reader.with_mode(Mode::Salvage).with_limits(limits), ACCESSES.get());
    while reader.read(&mut link).unwrap().is_some() {}
    reader.end_input();
    while reader.read(&mut link).unwrap().is_some() {}
    let ids = reader.sources().map(|(id, _)| id).collect();
    (reader.report(), ids, ACCESSES.get() - before)
}

#[test]
fn a_thousand_sources_keep_their_wide_schemas_whether_shared_or_not() {
    // Together they are over 16 times the default limit on one schema.
    for is_shared in [true, false] {
        let send = |turn: u32| {
            let (source, sequence) = (turn % 1000, u64::from(turn / 1000));
            let name = format!("{}{}", "n".repeat(18_000), if is_shared { 0 } else { source });
            packet(&[name], PacketKind::Recording, source, sequence, sequence == 0)
        };
        let link = Vec::from_iter((0..2000).map(send)).concat();
        let (report, ..) = read_counted(&link, Limits::DEFAULT);
        assert!(report.packets == 2000 && report.is_lossless(), "{report}");
    }
}

#[test]
fn a_source_that_keeps_changing_its_schema_evicts_only_its_own() {
    let send = |name: String, source, sequence, carries| {
        packet(&[name], PacketKind::Recording, source, sequence, carries)
    };
    let steady =
        |sequence| (1..=100).map(move |id| send(id.to_string(), id, sequence, sequence == 0));
    let changing = (0..2000).map(|sequence| send(format!("k{sequence}"), 0, sequence, true));
    let link = Vec::from_iter(steady(0).chain(changing).chain(steady(1))).concat();
    let (report, ..) = read_counted(&link, Limits::DEFAULT.with(Limit::SchemaBytes, 32));
    assert!(report.packets == 2200 && report.before_schema == 0, "{report}");
}

#[test]
fn more_than_16384_sources_can_each_wait_for_a_schema() {
    let names = ["x".to_string()];
    let send = |turn: u32| {
        packet(&names, PacketKind::Recording, turn % 17_000, (turn / 17_000).into(), turn >= 17_000)
    };
    let link = Vec::from_iter((0..34_000).map(send)).concat();
    let (report, ..) = read_counted(&link, Limits::DEFAULT.with(Limit::Sources, 17_000));
    assert_eq!((report.packets, report.before_schema, report.unreadable), (34_000, 17_000, 0));
}

#[test]
fn ten_times_the_schemas_sources_or_held_packets_take_under_twelve_times_the_work() {
    use PacketKind::{File, Recording, Standalone};
    fn named(name: u32) -> [String; 1] {
        [format!("k{name}")]
    }
    type Send = fn(u32, u32) -> Vec<u8>;
    let cases: [(&str, Send); 3] = [
        ("a new schema each time", |turn, _| packet(&named(turn), Standalone, 0, 0, true)),
        ("unfinished files", |turn, all| packet(&named(0), File, all - turn, 0, true)),
        ("packets that wait", |turn, all| {
            let is_second = turn >= all / 2;
            packet(&named(0), Recording, turn % (all / 2), is_second.into(), is_second)
        }),
    ];
    for (case, send) in cases {
        let [small, large] = [200, 2000].map(|all| {
            let link = Vec::from_iter((0..all).map(|turn| send(turn, all))).concat();
            let (report, ids, work) = read_counted(&link, Limits::DEFAULT);
            assert_eq!(report.packets, u64::from(all), "{case}");
            assert_eq!(report.unfinished, if case == "unfinished files" { all.into() } else { 0 });
            assert!(ids.is_sorted_by(|low, high| low + 1 == *high), "{case}");
            work
        });
        assert!(large < 12 * small, "{case}: {small} and then {large}");
    }
}
