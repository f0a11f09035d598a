//! Ten thousand faults on a link that two collectors share.

use std::time::Duration;

use batchwire::collector::{Collector, CollectorOptions};
use batchwire::packet::Stamp;
use batchwire::stream::{Incident, Mode};
use batchwire_core::stream::{Buffers, Reader};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::rig::{Outcome, SCHEMA, packets, read_with, row, salvage};

const FAULTS: usize = 10_000;

#[derive(Clone)]
struct Sent {
    source: u32,
    boot: u32,
    sequence: u64,
    first_index: u64,
    numbers: Vec<u32>,
    /// The rows that this boot had dropped before these.
    dropped: u64,
    bytes: Vec<u8>,
}

/// One boot's packets, of uneven sizes, with rows dropped now and then.
fn boot(rng: &mut SmallRng, source: u16, next_row: &mut u32) -> Vec<Sent> {
    let options = CollectorOptions::new(SCHEMA, 24).with_source(source).with_schema_interval(8);
    let (mut collector, boot) =
        (Collector::with_memory(vec![0; options.memory_bytes(24)]), rng.random());
    let (mut producer, mut sender) = collector.start(&options, boot).unwrap();
    let first_row = *next_row;
    let mut dropped = 0;
    let packet = |sequence| {
        let rows = *next_row..*next_row + rng.random_range(1..28);
        *next_row = rows.end;
        let numbers: Vec<u32> = rows.clone().filter(|&n| producer.push(&row(n)).is_ok()).collect();
        let dropped_after = dropped + (rows.len() - numbers.len()) as u64;
        let dropped = std::mem::replace(&mut dropped, dropped_after);
        sender.flush();
        let bytes = sender.poll(Duration::from_secs(sequence)).to_vec();
        sender.consume(bytes.len());
        let first_index = (numbers[0] - first_row).into();
        Sent { source: source.into(), boot, sequence, first_index, numbers, dropped, bytes }
    };
    let count = 1 + u64::from(boot % 60);
    (0..count).map(packet).collect()
}

/// The link, and what a perfect reader would make of it.
#[derive(Default)]
struct Link {
    bytes: Vec<u8>,
    intact: Vec<Sent>,
    repeats: [u64; 2],
    faults: usize,
    /// The bytes of intact packets and their repeats.
    good_bytes: usize,
}

impl Link {
    /// Sends a packet, with a fault or without. `lose` forces one that loses it.
    fn send(&mut self, rng: &mut SmallRng, packet: Sent, lose: bool) {
        let mut bytes = packet.bytes.clone();
        // Clear of the ends, where a fault may leave the packet whole with something beside it.
        let at = rng.random_range(4..bytes.len() - 8);
        let junk: Vec<u8> = match rng.random_range(0..3) {
            0 => b"\r\nboot: watchdog reset [ok]\r\n".into(),
            1 => packet.bytes[..rng.random_range(1..39)].iter().copied().chain([0xee; 3]).collect(),
            _ => (0..rng.random_range(1..300)).map(|_| rng.random()).collect(),
        };
        let fault = rng.random_range(0..if lose { 5 } else { 16 });
        self.faults += usize::from(fault < 7);
        match fault {
            0 => bytes[rng.random_range(0..packet.bytes.len())] ^= 1 << rng.random_range(0..8),
            1 => drop(bytes.drain(at..rng.random_range(at + 1..bytes.len() - 4))),
            2 => bytes.truncate(at),
            3 => drop(bytes.splice(at..at, junk)),
            4 => bytes.clear(),
            5 => self.bytes.extend(junk),
            6 => {
                if let Some(earlier) = self.intact.iter().rev().nth(rng.random_range(0..20)) {
                    self.bytes.extend(&earlier.bytes);
                    self.good_bytes += earlier.bytes.len();
                    self.repeats[earlier.source as usize] += 1;
                }
            }
            _ => {}
        }
        self.bytes.extend(&bytes);
        if fault >= 5 {
            self.good_bytes += bytes.len();
            self.intact.push(packet);
        }
    }
}

#[test]
fn ten_thousand_faults_give_no_wrong_row_and_exact_counts() {
    let (mut rng, mut link, mut next_row) = (SmallRng::seed_from_u64(1), Link::default(), 0);
    let mut waiting = [Vec::new(), Vec::new()];
    let mut lost_before_reboots = 0;
    while link.faults < FAULTS {
        let source = rng.random_range(0..2);
        if waiting[source].is_empty() {
            waiting[source] = boot(&mut rng, source as u16, &mut next_row);
            link.faults += 1;
        }
        let packet = waiting[source].remove(0);
        let lose = waiting[source].is_empty() && rng.random();
        lost_before_reboots += usize::from(lose);
        link.send(&mut rng, packet, lose);
    }
    for packet in waiting.concat() {
        link.send(&mut rng, packet, true);
    }
    assert!(lost_before_reboots > 100);

    let mut memory = vec![0; 4096];
    let buffers = Buffers::split(&mut memory, 400, 2, SCHEMA.bytes().len()).unwrap();
    let outcome = read_with(Reader::new(buffers).with_mode(Mode::Salvage), &link.bytes, || {
        rng.random_range(1..200)
    })
    .unwrap();
    assert!(
        outcome == salvage(&link.bytes),
        "the size of the pieces and of the buffer do not matter"
    );
    assert_eq!(
        (outcome.report.bytes_skipped + outcome.report.padding_bytes) as usize,
        link.bytes.len() - link.good_bytes
    );
    assert_eq!(outcome.sources.len(), 2);

    for (source, report) in outcome.sources.iter().copied() {
        let intact: Vec<&Sent> = link.intact.iter().filter(|sent| sent.source == source).collect();
        let found = outcome.packets.iter().filter(|(stamp, _)| stamp.source == source);
        let found = found.map(|(stamp, numbers)| (stamp.boot, stamp.sequence, numbers));
        assert!(found.eq(intact.iter().map(|sent| (
            sent.boot.into(),
            sent.sequence,
            &sent.numbers
        ))));

        // Only what lies between two intact packets of one boot can be counted as missing.
        let boots: Vec<_> = intact.chunk_by(|a, b| a.boot == b.boot).collect();
        let sum = |of: fn(&[&Sent]) -> u64| boots.iter().map(|boot| of(boot)).sum::<u64>();
        let missing =
            sum(|boot| boot[boot.len() - 1].sequence - boot[0].sequence + 1 - boot.len() as u64);
        assert!(missing > 2000);
        assert_eq!(report.missing, missing);
        assert_eq!(report.before_joining, sum(|boot| boot[0].sequence));
        assert_eq!(report.rows_dropped, sum(|boot| boot[boot.len() - 1].dropped));
        let placed = outcome.packets.iter().zip(&outcome.placements);
        let indices = placed.filter(|it| it.0.0.source == source).map(|it| it.1.first_index);
        assert!(indices.eq(intact.iter().map(|sent| Some(sent.first_index))));
        let taken = sum(|boot| {
            boot[boot.len() - 1].first_index + boot[boot.len() - 1].numbers.len() as u64
        });
        assert_eq!(report.rows + report.rows_dropped + report.rows_lost, taken);
        assert_eq!(report.reboots as usize, boots.len() - 1);
        assert_eq!(report.repeated, link.repeats[source as usize]);
        assert_eq!((report.unreadable, report.schema_changes), (0, 0));
    }
}

#[test]
fn scraps_of_packets_read_the_same_in_any_pieces_and_every_byte_is_accounted_for() {
    let stock = [1, 5, 60].map(|rows| {
        packets(&CollectorOptions::new(SCHEMA, rows).with_schema_interval(1), rows.into(), 0, 40)
    });
    let largest = stock.iter().flatten().map(Vec::len).max().unwrap();
    // The wording of a notice's cause may depend on how much has come.
    let alike = |a: &Outcome, b: &Outcome| a.packets == b.packets && a.sources == b.sources;
    for seed in 0..300 {
        let (mut rng, mut link) = (SmallRng::seed_from_u64(seed), Vec::<u8>::new());
        // The supposed end of a cut packet, where a seam is then likely to be put.
        let mut claim = 0;
        for _ in 0..60 {
            let packet = &stock[rng.random_range(0..3)][rng.random_range(0..40)];
            let at = rng.random_range(0..packet.len());
            match rng.random_range(0..6) {
                0 => {
                    claim = link.len() + packet.len();
                    link.extend(&packet[..at]);
                }
                1 => link.extend(&packet[at..]),
                2 => link.resize(link.len().max(claim), 0),
                _ => link.extend(packet),
            }
        }
        let mut read = |packet_bytes: usize, most: usize| {
            let mut memory = vec![0; Buffers::size(packet_bytes, 1, 64)];
            let buffers = Buffers::split(&mut memory, packet_bytes, 1, 64).unwrap();
            read_with(Reader::new(buffers).with_mode(Mode::Salvage), &link, || {
                rng.random_range(1..=most)
            })
            .unwrap()
        };
        assert!(alike(&read(largest, 1), &salvage(&link)), "seed {seed}");
        for packet_bytes in [0, 100, largest] {
            let outcome = read(packet_bytes, 500);
            assert!(alike(&outcome, &read(packet_bytes, 3)), "seed {seed}");
            let len = |stamp: &Stamp| {
                let boot = [1, 5, 60].iter().position(|&boot| boot == stamp.boot).unwrap();
                stock[boot][stamp.sequence as usize].len()
            };
            let good: usize = outcome.packets.iter().map(|(stamp, _)| len(stamp)).sum();
            let repeats =
                outcome.notices.iter().filter(|notice| notice.incident == Incident::Repeated);
            let repeated: usize = repeats
                .map(|notice| {
                    let rest = &link[notice.offset as usize..];
                    stock.iter().flatten().find(|packet| rest.starts_with(packet)).unwrap().len()
                })
                .sum();
            assert_eq!(
                good + repeated + outcome.report.bytes_skipped as usize,
                link.len(),
                "seed {seed}"
            );
        }
    }
}
