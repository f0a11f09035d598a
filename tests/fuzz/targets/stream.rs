//! The reader that finds packets in a damaged stream. An input is three settings and the stream.

#![no_main]

use std::io::{Cursor, Read};

use batchwire::packet::{Draft, Packet, PacketKind, Stamp};
use batchwire::stream::{Clocks, RingInput};
use batchwire::{Batch, BatchView, HeapBlock, Result, Storage, pack, unpack};
use batchwire_core::stream::{
    Arrival, Buffers, Mode, Notice, Placement, Reader, Report, Ring, Step, arrival_note,
};
use batchwire_fuzz::packet::repair_all;
use batchwire_fuzz::samples::{ARRIVALS, VALUES};
use batchwire_fuzz::target::LIMITS;

batchwire_fuzz::target!(seeds, check);

fn seeds() -> Vec<Vec<u8>> {
    use PacketKind::*;
    let batches: Vec<Batch> = VALUES.iter().map(|v| unpack(&pack(v).unwrap()).unwrap()).collect();
    let packet = |kind, source, sequence, batch: usize, carries_schema| {
        let mut stamp = Stamp::default();
        (stamp.kind, stamp.source, stamp.sequence) = (kind, source, sequence);
        let batch = if kind == End { BatchView::EMPTY } else { batches[batch].view() };
        let draft = Draft::new(batch).with_stamp(stamp).with_schema_carried(carries_schema);
        let mut bytes = vec![0; draft.bound().unwrap()];
        let len = draft.write(&mut bytes).unwrap();
        bytes[..len].to_vec()
    };
    let lone = packet(Standalone, 0, 0, 0, true);
    let outer = pack(&batchwire::ArrayView::vector(&lone)).unwrap();
    let streams = [
        vec![
            packet(File, 0, 0, 0, true),
            packet(File, 0, 1, 0, false),
            packet(End, 0, 2, 0, false),
        ],
        (0..4).map(|at| packet(Recording, 1, 2 * at + 1, 0, at == 2)).collect(),
        (0..6).map(|at| packet(Recording, at, 0, at as usize % 3, true)).collect(),
        vec![packet(Recording, 1 << 20, 1 << 30, 3, true), packet(Recording, 1 << 20, 0, 0, true)],
        vec![b"noise".to_vec(), lone[..50].to_vec(), outer, lone],
        Vec::from([1, 0, 3, 3, 2, 5].map(|at| {
            let packet = packet(Recording, 1, at, 0, at % 2 == 0);
            let note = arrival_note(&packet, 1000 * at as i64).unwrap();
            [&packet, &note[..], &[0xff; 20], &[0; 3][..at as usize / 5]].concat()
        })),
        vec![ARRIVALS.to_vec()],
    ];
    let seeds =
        |it: &Vec<Vec<u8>>| [0, 5].map(|options| [vec![6, 40, options], it.concat()].concat());
    streams.iter().flat_map(seeds).collect()
}

#[derive(Debug, PartialEq)]
enum Event {
    Packet { offset: u64, len: usize, rows: usize, placement: Placement },
    Arrival(Arrival),
    Notice(Notice),
}

#[derive(Debug, PartialEq)]
struct Reading {
    events: Vec<Event>,
    end: Result<()>,
    report: Report,
    sources: Vec<(u32, Report)>,
}

fn check(input: &[u8]) -> Option<()> {
    let (&[piece, room, options], stream) = input.split_first_chunk()?;
    let (mut stream, piece, room) = (stream.to_vec(), usize::from(piece) + 1, usize::from(room));
    repair_all(&mut stream);
    let [strict, salvaged] = [Mode::Strict, Mode::Salvage].map(|mode| {
        let growing = |piece| {
            let reader = reader(Buffers::default(), HeapBlock::default(), mode, options);
            read(reader, &stream, piece)
        };
        let fixed = |piece| {
            let mut memory = vec![0; Buffers::size(2 * room, 2, 32) + room];
            let buffers = Buffers::split(&mut memory, 2 * room, 2, 32).unwrap();
            read(reader(buffers, &mut vec![0; 4 * room][..], mode, options), &stream, piece)
        };
        assert_eq!(fixed(piece), fixed(usize::MAX));
        let whole = growing(usize::MAX);
        assert_eq!(growing(piece), whole);
        whole
    });
    assert_eq!(salvaged.end, Ok(()));
    assert!(salvaged.events.starts_with(&strict.events));
    assert!(strict.end.is_err() || strict == salvaged);
    check_clocks(&salvaged.events);
    check_ring(&stream, 2 * room);
    (salvaged.report.packets > 0).then_some(())
}

fn reader<S: Storage>(buffers: Buffers<S>, window: S, mode: Mode, options: u8) -> Reader<S> {
    (Reader::new(buffers).with_mode(mode).with_limits(LIMITS))
        .with_zero_padding(options & 1 != 0)
        .with_reorder_window(usize::from(options >> 1), window)
}

fn check_clocks(events: &[Event]) {
    let mut clocks = Clocks::new();
    for event in events {
        if let Event::Arrival(arrival) = *event {
            clocks.add(arrival).unwrap();
            let clock = clocks.get(arrival.source, arrival.boot_number).unwrap();
            assert!(!clock.drift_ppm().is_nan());
            std::hint::black_box([0, u64::MAX].map(|time| clock.wall_time_us(time)));
        }
    }
}

/// A ring is some of the dump's bytes, turned round.
fn check_ring(dump: &[u8], scratch_bytes: usize) {
    // As C finds it, in memory that may be too small for a packet.
    let found =
        Ring::find(dump.len() as u64, &mut vec![0; scratch_bytes][..], &LIMITS, |at, output| {
            output.copy_from_slice(&dump[at as usize..][..output.len()]);
            Result::<()>::Ok(())
        });
    for part in found.iter().flat_map(Ring::parts) {
        assert!(part.start <= part.end && part.end <= dump.len() as u64);
    }

    let (mut ring, mut bytes) = (RingInput::new(Cursor::new(dump), &LIMITS).unwrap(), Vec::new());
    ring.read_to_end(&mut bytes).unwrap();
    let (before, after) = dump.split_at(ring.start() as usize);
    assert!([after, before].concat().starts_with(&bytes));
}

/// Reads `stream` in pieces, and checks that each packet is one of the stream's and is counted.
fn read(mut reader: Reader<impl Storage>, stream: &[u8], piece: usize) -> Reading {
    let (mut events, mut rest) = (Vec::new(), stream);
    let (mut packets, mut rows, mut bytes) = (0, 0u64, 0);
    let end = loop {
        match reader.advance() {
            Ok(Step::NeedInput) if rest.is_empty() => reader.end_input(),
            Ok(Step::NeedInput) => {
                let len = reader.space().len().min(piece).min(rest.len());
                assert!(len > 0, "the reader wants input and has no room for it");
                reader.space()[..len].copy_from_slice(rest.split_off(..len).unwrap());
                reader.filled(len);
            }
            Ok(Step::Packet) => {
                let (packet, offset) = (reader.packet().unwrap(), reader.offset());
                let len = packet.bytes().len();
                assert!(stream[offset as usize..].starts_with(packet.bytes()));
                Packet::parse_with_schema(packet.bytes(), packet.schema(), &LIMITS).unwrap();
                let placement = packet.placement();
                if let Some(position) = packet.position() {
                    assert_eq!(placement.first_index, Some(position.first_index()));
                    assert!(position.times_us().is_none_or(|times| times.take(999).is_sorted()));
                }
                events.push(Event::Packet { offset, len, rows: packet.rows(), placement });
                (packets, bytes) = (packets + 1, bytes + len as u64);
                rows = rows.saturating_add(packet.rows() as u64);
            }
            Ok(Step::Notice(notice)) => {
                assert!(!notice.to_string().is_empty());
                events.push(Event::Notice(notice));
            }
            Ok(Step::Arrival(arrival)) => events.push(Event::Arrival(arrival)),
            other => break other.map(drop),
        }
    };
    let report = reader.report();
    assert_eq!((report.packets, report.rows), (packets, rows));
    assert!(bytes + report.bytes_skipped + report.padding_bytes <= stream.len() as u64);
    Reading { events, end, report, sources: reader.sources().collect() }
}
