//! The five-sensor firmware under QEMU, through `record`. The stage `record` builds it and runs this.

#[path = "../../../../tests/firmware/src/robot.rs"]
#[allow(dead_code, reason = "some of it is only the firmware's")]
mod sensors;
mod windows;

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use batchwire::Batch;
use batchwire::collector::Row;
use batchwire::stream::{Event, Mode, Reader};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::folder::Folder;
use crate::record::{saved, wait_for_news};
use crate::record_links::{address, log, start, stop, tcp_board, udp_board, wait_for_bytes};
use sensors::{Camera, Imu, Joints, Label, Microphone, Sensor};

/// One run of the firmware, which the tests share.
static RECORDING: LazyLock<Vec<u8>> = LazyLock::new(record_firmware);

/// A row, as its source and its index.
type RowId = (u32, u64);

struct Sent {
    bytes: Vec<u8>,
    source: u32,
    rows: Vec<RowId>,
    /// Nothing after a source's last packet could show that it is missing.
    is_last: bool,
}

#[test]
#[ignore = "it needs the firmware, which `tests/run record` builds"]
fn every_row_of_a_robot_has_its_value_index_and_time_with_and_without_loss() {
    let whole = check(&RECORDING, 0);
    let taken = Imu::rows() + Joints::rows() + Microphone::rows() + Camera::rows() + Label::rows();
    assert!(whole.len() < taken as usize, "the outage drops some rows");
    assert!(whole.len() > taken as usize / 3, "many rows come all the same");

    let sent = packets_in(&RECORDING);
    let (recording, arrived) = record_lossy_datagrams(&sent);
    assert!(arrived.len() < whole.len());
    for window in [0, 8] {
        assert_eq!(check(&recording, window), arrived);
    }
    let (recording, intact) = record_noisy_bytes(&sent);
    assert!(intact.len() < whole.len());
    assert_eq!(check(&recording, 0), intact);
}

/// QEMU connects its UART to the recorder.
fn record_firmware() -> Vec<u8> {
    let folder = Folder::new();
    let recorder = start(&folder, "tcp://:0 --arrivals");
    let mut qemu = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/firmware/run"));
    qemu.arg("thumbv7em-none-eabihf").arg(std::env::var_os("BATCHWIRE_ROBOT").unwrap());
    qemu.arg(format!("tcp:{}", address(&folder, "tcp"))).stdout(Stdio::null());
    assert!(qemu.status().unwrap().success());
    wait_for_news(&folder, "has disconnected");
    stop(recorder);
    let log = log(&folder);
    assert!(log.contains(": The robot is starting.\n") && !log.contains("missing"), "{log}");
    saved(&folder).unwrap()
}

fn packets_in(recording: &[u8]) -> Vec<Sent> {
    let (mut reader, mut sent) = (Reader::new(recording).with_mode(Mode::Salvage), Vec::new());
    while let Some(packet) = reader.next_packet().unwrap() {
        let (source, first) = (packet.stamp().source, packet.placement().first_index.unwrap());
        let rows = (first..).take(packet.rows()).map(|index| (source, index)).collect();
        sent.push(Sent { bytes: packet.bytes().to_vec(), source, rows, is_last: false });
    }
    let mut seen = BTreeSet::new();
    sent.iter_mut().rev().for_each(|packet| packet.is_last = seen.insert(packet.source));
    sent
}

/// Drops the very first packet, with its schema, and a twentieth of the others. It delays a tenth.
fn record_lossy_datagrams(sent: &[Sent]) -> (Vec<u8>, BTreeSet<RowId>) {
    let mut random = SmallRng::seed_from_u64(22);
    let kept = sent[1..].iter().filter(|packet| packet.is_last || random.random_ratio(19, 20));
    let mut datagrams = Vec::from_iter(kept);
    for at in (0..datagrams.len() - 3).step_by(10) {
        datagrams.swap(at, at + 3);
    }
    let (folder, mut expected) = (Folder::new(), Vec::new());
    let recorder = start(&folder, "udp://:0");
    let board = udp_board(&folder);
    // Few enough at a time that the system drops none of its own accord.
    for burst in datagrams.chunks(32) {
        for datagram in burst {
            board.send(&datagram.bytes).unwrap();
            expected.extend_from_slice(&datagram.bytes);
        }
        wait_for_bytes(&folder, &expected);
    }
    stop(recorder);
    assert!(log(&folder).contains("late: ") && !log(&folder).contains("reboots"));
    (expected, datagrams.iter().flat_map(|packet| packet.rows.clone()).collect())
}

/// Flips a bit of some packets and cuts others short, as a bad cable does.
fn record_noisy_bytes(sent: &[Sent]) -> (Vec<u8>, BTreeSet<RowId>) {
    let (mut random, mut line, mut intact) = (SmallRng::seed_from_u64(23), vec![], BTreeSet::new());
    for packet in sent {
        let mut bytes = packet.bytes.clone();
        // Not among its last zeros, which the start of the next packet might supply.
        let at = random.random_range(0..bytes.len() - 4);
        match random.random_range(0..30) {
            0 if !packet.is_last => bytes[at] ^= 1 << random.random_range(0..8),
            1 if !packet.is_last => bytes.truncate(at),
            _ => intact.extend(&packet.rows),
        }
        line.extend(bytes);
    }
    let folder = Folder::new();
    let recorder = start(&folder, "tcp://:0");
    tcp_board(&folder).write_all(&line).unwrap();
    wait_for_bytes(&folder, &line);
    stop(recorder);
    (line, intact)
}

/// Checks each sensor's rows, and returns them all.
fn check(recording: &[u8], window: u16) -> BTreeSet<RowId> {
    let each = [rows::<Imu>, rows::<Joints>, rows::<Microphone>, rows::<Camera>, rows::<Label>];
    each.iter().flat_map(|rows| rows(recording, window)).collect()
}

/// Every row that came must be right, and every other must be counted and lie in a reported hole.
fn rows<R: Row + Sensor>(recording: &[u8], window: u16) -> Vec<RowId> {
    let reader = Reader::new(recording).with_mode(Mode::Salvage);
    let mut reader = reader.with_reorder_window(window.into());
    let (source, mut batch) = (u32::from(R::SOURCE), Batch::new());
    let (mut indices, mut in_holes) = (Vec::new(), BTreeSet::new());
    while let Some(event) = reader.next_event().unwrap() {
        match event {
            Event::Packet { packet, .. }
                if packet.stamp().source == source && packet.rows() > 0 =>
            {
                assert_eq!(packet.schema(), R::SCHEMA);
                batch.unpack(&packet).unwrap();
                let times = Vec::from_iter(packet.position().unwrap().times_us().unwrap());
                assert_eq!(times.len(), packet.rows());
                for (row, time) in times.into_iter().enumerate() {
                    let index = packet.placement().first_index.unwrap() + row as u64;
                    let fields = batch.view().arrays();
                    let fields = fields.map(|(_, it)| it.slice_rows(row..row + 1).unwrap().bytes());
                    let (found, place) = (Vec::from_iter(fields).concat(), (source, index));
                    assert_eq!(found, bytemuck::bytes_of(&R::read(index as u32)), "{place:?}");
                    let error = time.abs_diff(R::time_us(index as u32));
                    assert!(error <= R::TOLERANCE_US, "{place:?} is {error} µs off");
                    indices.push(index);
                }
            }
            Event::Notice(notice) if notice.source == Some(source) => {
                let holes = notice.hole.iter();
                in_holes.extend(holes.flat_map(|it| it.first_index..it.first_index + it.rows));
            }
            _ => {}
        }
    }
    let came = BTreeSet::from_iter(indices.iter().copied());
    let absent = BTreeSet::from_iter((0..R::rows().into()).filter(|index| !came.contains(index)));
    let (_, report) = reader.sources().find(|(id, _)| *id == source).unwrap();
    assert_eq!((came.len(), came.len() + absent.len()), (indices.len(), R::rows() as usize));
    assert_eq!(report.rows_dropped + report.rows_lost, absent.len() as u64, "{source}: {report}");
    // With no window, a late packet fills a hole that has been reported.
    if window > 0 || report.late == 0 {
        assert!(indices.is_sorted());
        assert_eq!(in_holes, absent, "source {source}");
    }
    assert!(in_holes.is_superset(&absent), "source {source}");
    indices.into_iter().map(|index| (source, index)).collect()
}
