//! `record` on sockets and FIFOs. Every socket is on loopback, at a port that the system picks.

use std::fs::File;
use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::process::Command;
use std::time::SystemTime;

use batchwire::ArrayView;
use batchwire::stream::{Event, Reader, Writer};
use clap::Parser;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::args::{self, LinkName, Program};
use crate::folder::{Folder, interrupt, packets, packets_of, signal, wait_until};
use crate::record::{Recorder, plug_in, saved, wait_for_news};

pub fn start(folder: &Folder, arguments: &str) -> Recorder {
    let log = File::create(folder.path("log")).unwrap();
    let recorder = Recorder::start(folder, &format!("record {arguments} -o a.bwire"), log);
    wait_until(|| saved(folder).is_some());
    recorder
}

pub fn log(folder: &Folder) -> String {
    String::from_utf8(folder.read("log")).unwrap()
}

/// The address that the recorder says it listens on.
pub fn address(folder: &Folder, scheme: &str) -> SocketAddr {
    let start = format!("listening on {scheme}://");
    wait_until(|| log(folder).split_once(&start).is_some_and(|(_, rest)| rest.contains('\n')));
    let log = log(folder);
    let text = log.split_once(&start).unwrap().1.split(' ').next().unwrap();
    let address: SocketAddr = text.parse().unwrap();
    assert!(address.ip().is_loopback(), "{address}");
    address
}

pub fn udp_board(folder: &Folder) -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.connect(address(folder, "udp")).unwrap();
    socket
}

pub fn tcp_board(folder: &Folder) -> TcpStream {
    let stream = TcpStream::connect(address(folder, "tcp")).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

#[track_caller]
pub fn wait_for_bytes(folder: &Folder, bytes: &[u8]) {
    wait_until(|| saved(folder).unwrap().len() >= bytes.len());
    assert!(saved(folder).unwrap() == bytes);
}

pub fn stop(mut recorder: Recorder) {
    interrupt(&recorder.0);
    assert!(recorder.0.wait().unwrap().success());
}

#[test]
fn a_socket_is_on_loopback_unless_a_host_is_named() {
    for (text, meaning) in [
        ("udp://:9000", "udp://127.0.0.1:9000"),
        ("udp://9000", "udp://127.0.0.1:9000"),
        ("TCP://localhost:9000/", "tcp://127.0.0.1:9000"),
        ("tcp://[::1]:9000", "tcp://[::1]:9000"),
        ("udp://0.0.0.0:9000", "udp://0.0.0.0:9000"),
    ] {
        let program = Program::parse_from(["batchwire", "record", text, "-o", "a.bwire"]);
        let args::Command::Record(record) = program.command else { unreachable!() };
        assert_eq!(Vec::from_iter(record.links.iter().map(LinkName::to_string)), [meaning]);
    }
    for (text, words) in [
        ("udp://", "port"),
        ("tcp://:70000", "65535"),
        ("tcp://board:9000", "IP address of this machine"),
        ("udp://239.0.0.1:9000", "multicast"),
        ("mqtt://:1883", "record -"),
    ] {
        let refusal = Program::try_parse_from(["batchwire", "record", text, "-o", "a.bwire"]);
        assert!(refusal.err().unwrap().to_string().contains(words), "{text}");
    }
}

#[test]
fn a_link_that_cannot_be_opened_is_named_and_leaves_no_file() {
    let folder = Folder::with("old.bwire", "");
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    for (scheme, address) in [("tcp", tcp.local_addr()), ("udp", udp.local_addr())] {
        let name = format!("{scheme}://{}", address.unwrap());
        folder.run(&format!("record {name} -o a.bwire")).fails(&[&name, "in use"]);
    }
    folder.run("record old.bwire -o a.bwire").fails(&["is a file"]);
    folder.run("record - - -o a.bwire").fails(&["named twice"]);
    assert_eq!(folder.names(), ["old.bwire"]);
}

#[test]
fn datagrams_are_saved_exactly_from_the_empty_one_to_the_largest() {
    const LARGEST: usize = 65_507;
    let (folder, mut random) = (Folder::new(), SmallRng::seed_from_u64(1));
    let noise = Vec::from_iter((0..100_000).map(|_| random.random::<u8>()));
    let mut writer = Writer::recording(Vec::new()).unwrap();
    writer.write(&[("x", ArrayView::vector(&noise))]).unwrap();
    let (large, small) = (writer.finish().unwrap(), packets(1, 2).concat());

    let recorder = start(&folder, "udp://:0");
    let board = udp_board(&folder);
    for datagram in [&large[..LARGEST], &[], &large[LARGEST..], &small] {
        board.send(datagram).unwrap();
    }
    wait_for_bytes(&folder, &[large, small].concat());
    stop(recorder);
    assert!(log(&folder).contains("packets: 3, rows: 100004, no losses"), "{}", log(&folder));
}

#[test]
fn the_pieces_of_several_boards_packets_are_never_interleaved() {
    let (folder, mut random) = (Folder::new(), SmallRng::seed_from_u64(2));
    let mut serial = plug_in(&folder);
    let recorder = start(&folder, "udp://:0 tcp://:0 port");
    let udp = [udp_board(&folder), udp_board(&folder)];
    let mut tcp = [tcp_board(&folder), tcp_board(&folder)];
    let sent = [0, 1, 2, 3, 4].map(|source| packets(source, 8).concat());
    let mut unsent = sent.each_ref().map(|bytes| &bytes[..]);
    while unsent.iter().any(|bytes| !bytes.is_empty()) {
        for (board, bytes) in unsent.iter_mut().enumerate() {
            let piece = bytes.split_off(..random.random_range(1..60).min(bytes.len())).unwrap();
            match board {
                0 | 1 => udp[board].send(piece).map(drop),
                2 | 3 => tcp[board - 2].write_all(piece),
                _ => serial.write_all(piece),
            }
            .unwrap();
        }
    }
    wait_until(|| saved(&folder).unwrap().len() == sent.concat().len());
    stop(recorder);
    let mut packets = packets_of(&saved(&folder).unwrap());
    // By the low byte of the source id. The sort is stable.
    packets.sort_by_key(|packet| packet[13]);
    assert_eq!(packets.concat(), sent.concat());
    assert!(!log(&folder).contains("both send"));
}

#[test]
fn a_board_that_reconnects_loses_only_the_packet_that_it_was_sending() {
    let (folder, sent) = (Folder::new(), packets(1, 5));
    let recorder = start(&folder, "tcp://:0");
    let (closed, dead) = (&sent[1][..50], &sent[3][..50]);
    tcp_board(&folder).write_all(&[&sent[0], closed].concat()).unwrap();
    wait_for_news(&folder, "has disconnected");
    // This one loses power, so its connection stays open.
    let mut second = tcp_board(&folder);
    second.write_all(&[&sent[2], dead].concat()).unwrap();
    wait_for_bytes(&folder, &[&sent[0], closed, &sent[2]].concat());
    tcp_board(&folder).write_all(&sent[4]).unwrap();
    wait_for_bytes(&folder, &[&sent[0], closed, &sent[2], &sent[4]].concat());
    stop(recorder);
    wait_for_bytes(&folder, &[&sent[0], closed, &sent[2], &sent[4], dead].concat());
    let table = folder.run("unpack a.bwire --salvage --format csv -o -").text();
    assert_eq!(table, "x\n0\n1\n4\n5\n8\n9\n");
}

#[test]
fn a_stop_saves_what_the_system_has_received_and_in_the_order_of_the_connections() {
    for scheme in ["udp", "tcp"] {
        let (folder, sent) = (Folder::new(), packets(1, 20));
        let mut recorder = start(&folder, &format!("{scheme}://:0"));
        address(&folder, scheme);
        signal(&recorder.0, "STOP");
        for packet in &sent {
            match scheme {
                "udp" => udp_board(&folder).send(packet).map(drop).unwrap(),
                _ => tcp_board(&folder).write_all(packet).unwrap(),
            }
        }
        signal(&recorder.0, "TERM");
        signal(&recorder.0, "CONT");
        assert!(recorder.0.wait().unwrap().success());
        assert_eq!(saved(&folder).unwrap(), sent.concat(), "{scheme}");
    }
}

#[test]
fn unfinished_packets_that_outgrow_the_limit_are_saved_and_not_held() {
    let mut noise = vec![0u8; 2_600_000];
    SmallRng::seed_from_u64(4).fill(&mut noise[..]);
    let mut writer = Writer::recording(Vec::new()).unwrap();
    writer.write(&[("x", ArrayView::vector(&noise))]).unwrap();
    let (folder, start_of_packet) = (Folder::new(), &writer.finish().unwrap()[..2_500_000]);
    // That allows 3 MiB with the framing, and so 6 MiB for all senders.
    let recorder = start(&folder, "tcp://:0 --packet-limit 1");
    let mut boards = [(); 3].map(|()| tcp_board(&folder));
    boards.iter_mut().for_each(|board| board.write_all(start_of_packet).unwrap());
    wait_until(|| !saved(&folder).unwrap().is_empty());
    drop(boards);
    wait_until(|| saved(&folder).unwrap().len() == 3 * start_of_packet.len());
    stop(recorder);
}

#[test]
fn two_boards_with_one_source_id_are_pointed_out_once() {
    let (folder, sent) = (Folder::new(), [packets(7, 3), packets(7, 3)]);
    let recorder = start(&folder, "udp://:0");
    let boards = [udp_board(&folder), udp_board(&folder)];
    for turn in 0..6 {
        boards[turn % 2].send(&sent[turn % 2][turn / 2]).unwrap();
    }
    stop(recorder);
    assert_eq!(log(&folder).matches("both send as source 7").count(), 1, "{}", log(&folder));
}

#[test]
fn arrivals_note_when_each_packets_first_byte_came_and_change_no_packet() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64;
    let (folder, sent) = (Folder::new(), packets(1, 2));
    let mut recorder = start(&folder, "- --arrivals");
    let mut send = |bytes: &[u8]| recorder.0.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    let before = now();
    send(&[&sent[0], &sent[1][..9]].concat());
    wait_until(|| saved(&folder).unwrap().len() > sent[0].len());
    let between = now();
    send(&sent[1][9..]);
    assert!(recorder.0.wait().unwrap().success());

    let (mut reader, mut times) = (Reader::open(folder.path("a.bwire")).unwrap(), Vec::new());
    while let Some(event) = reader.next_event().unwrap() {
        if let Event::Arrival(arrival) = event {
            times.push(arrival.wall_time_us);
        }
    }
    assert_eq!(times, [times[0]; 2]);
    // The recorder reads its two clocks one after the other, and may be put off between them.
    assert!((before - 50_000..between + 50_000).contains(&times[0]));
    assert_eq!(packets_of(&saved(&folder).unwrap()), sent);
    assert!(log(&folder).contains("packets: 2, rows: 4, no losses"));
}

fn with_fifo() -> Folder {
    let folder = Folder::new();
    assert!(Command::new("mkfifo").arg(folder.path("fifo")).status().unwrap().success());
    folder
}

#[test]
fn a_fifo_is_recorded_until_its_writer_closes_it() {
    let (folder, sent) = (with_fifo(), packets(1, 3000).concat());
    let mut recorder = start(&folder, "fifo");
    folder.write("fifo", &sent);
    assert!(recorder.0.wait().unwrap().success());
    assert!(saved(&folder).unwrap() == sent);
}

#[test]
fn a_fifo_can_outlive_its_writers_and_ctrl_c_works_while_it_has_none() {
    let (folder, sent) = (with_fifo(), [packets(1, 2).concat(), packets(1, 3).concat()]);
    let recorder = start(&folder, "fifo --reopen");
    folder.write("fifo", &sent[0]);
    wait_for_news(&folder, "waiting for a writer");
    folder.write("fifo", &sent[1]);
    wait_for_bytes(&folder, &sent.concat());
    stop(recorder);
    stop(start(&with_fifo(), "fifo"));
}
