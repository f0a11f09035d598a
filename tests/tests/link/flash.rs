//! Recordings in flash: padding, and rings that have wrapped.

use std::io::{Cursor, Read};

use batchwire::collector::CollectorOptions;
use batchwire::stream::{self, Mode, RingInput, Writer};
use batchwire::{ArrayView, HeapBlock, Limits, pack};
use batchwire_core::stream::{Buffers, Reader, Ring};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::rig::{SCHEMA, packets, read, read_with, salvage};

const OPTIONS: CollectorOptions = CollectorOptions::new(SCHEMA, 10).with_schema_interval(4);

fn unwound(dump: &[u8]) -> Vec<u8> {
    let (mut ring, mut bytes) =
        (RingInput::new(Cursor::new(dump), &Limits::DEFAULT).unwrap(), vec![]);
    ring.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn erased_bytes_around_a_recordings_packets_are_no_damage_nor_on_request_are_zeros() {
    let sent = packets(&OPTIONS, 1, 0, 2);
    for (fill, len, piece) in [(0xff, 1, 1), (0xff, 70_000, 999), (0, 3, 2), (0, 512, 999)] {
        let padding = vec![fill; len];
        let link = [&padding[..], &sent[0], &padding, &sent[1], &padding].concat();
        let reader = Reader::<HeapBlock>::new(Buffers::default()).with_zero_padding(fill == 0);
        let outcome = read_with(reader, &link, || piece).unwrap();
        assert_eq!((outcome.sequences(), &outcome.notices[..]), (vec![0, 1], &[][..]));
        assert!(outcome.report.is_lossless() && outcome.report.padding_bytes == 3 * len as u64);
        assert_eq!(outcome.sources, [(0, outcome.report)]);
        assert_eq!(read(&link, Mode::Strict).is_ok(), fill == 0xff);
    }
}

#[test]
fn erased_bytes_in_a_whole_file_or_among_standalone_packets_are_still_damage() {
    let lone = pack(&ArrayView::vector(&[1u8])).unwrap();
    let file = Writer::whole(Vec::new()).unwrap().finish().unwrap();
    for packet in [lone, file] {
        for at in [0, packet.len()] {
            let link = [&packet[..at], &[0xff; 99], &packet[at..]].concat();
            let mut reader = stream::Reader::new(&link[..]);
            let failure = (0..2).find_map(|_| reader.next_packet().err()).unwrap();
            assert!(failure.to_string().contains(&format!("byte {at}")), "{failure}");
        }
    }
}

#[test]
fn erased_bytes_beside_damage_are_padding_if_there_are_many_and_no_packet_claims_them() {
    let sent = packets(&OPTIONS, 1, 0, 3);
    let torn = [&sent[0][..], &sent[1][..50], &[0xff; 4000]].concat();
    let report = salvage(&torn).report;
    let claimed = sent[1].len() as u64;
    assert_eq!(
        (report.damaged, report.bytes_skipped, report.padding_bytes),
        (1, claimed, 4050 - claimed)
    );
    let noisy = [&sent[0][..], b"\xffoops\xff\xff", &[0xff; 14], b"oh\xff", &sent[1]].concat();
    let report = salvage(&noisy).report;
    assert_eq!((report.bytes_skipped, report.padding_bytes), (8, 16));
    assert_eq!(read(&noisy, Mode::Strict).unwrap_err().offset(), Some(sent[0].len() as u64));
}

#[test]
fn a_dump_of_a_ring_is_read_strictly_from_its_oldest_packet_across_its_end() {
    let dump = include_bytes!("../../data/faults/flash-ring.bin");
    let ring = RingInput::new(Cursor::new(dump), &Limits::DEFAULT).unwrap();
    assert_eq!(ring.start(), 29_335);
    let (mut reader, mut sequences) = (stream::Reader::new(ring), Vec::new());
    while let Some(packet) = reader.next_packet().unwrap() {
        sequences.push(packet.stamp().sequence);
    }
    assert_eq!(sequences, Vec::from_iter(110..=165));
    assert_eq!((reader.report().reboots, reader.report().rows), (0, 5539));
}

#[test]
fn a_ring_gives_what_survives_of_several_sources_and_boots_wherever_it_has_stopped() {
    const SIZE: usize = 4096;
    for seed in 0..1000 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut written = Vec::new();
        for boot in 0..rng.random_range(1..4) {
            let (sources, count) = (1 + seed % 3, rng.random_range(3..25));
            let sent = |id| packets(&OPTIONS.with_source(id as u16), boot, 100 * boot, count);
            let sent = Vec::from_iter((0..sources).map(sent));
            written.extend((0..count).flat_map(|at| sent.iter().map(move |it| it[at].clone())));
        }
        // A packet may have been lost on its way to the flash.
        written.remove(rng.random_range(1..written.len()));
        // NOR flash is erased a sector at a time, ahead of the writer. An SD card is not.
        let (sector, all) = (if seed % 2 == 0 { 512 } else { 1 }, written.concat());
        let mut dump = vec![0xff; SIZE];
        for (at, &byte) in all.iter().enumerate() {
            if at % sector == 0 {
                dump[at % SIZE..][..sector].fill(0xff);
            }
            dump[at % SIZE] = byte;
        }
        let kept = SIZE - (all.len().next_multiple_of(sector) - all.len());
        while written.iter().map(Vec::len).sum::<usize>() > kept {
            written.remove(0);
        }
        assert!(unwound(&dump) == written.concat(), "seed {seed}");
    }
    assert_eq!([unwound(b""), unwound(b"no packet")], [&b""[..], b"no packet"]);
}

#[test]
fn a_ring_that_wraps_is_two_parts_from_its_oldest_packet() {
    let sent = packets(&OPTIONS, 1, 0, 3).concat();
    let (older, wrapped) = sent.split_at(sent.len() - 20);
    let dump = [wrapped, &[0xff; 9], older].concat();
    let size = dump.len() as u64;
    let ring = Ring::find(size, HeapBlock::default(), &Limits::DEFAULT, |offset, output| {
        output.copy_from_slice(&dump[offset as usize..][..output.len()]);
        Ok::<_, batchwire::Error>(())
    });
    assert_eq!(ring.unwrap().parts(), [29..size, 0..20]);
}
