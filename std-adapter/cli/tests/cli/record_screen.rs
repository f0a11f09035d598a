//! What `record` shows: a board's text, and the values of `--watch`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use batchwire::ArrayView;
use batchwire::stream::Writer;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::folder::{Folder, interrupt, packets, wait_until};
use crate::record::{Recorder, plug_in, saved, wait_for_news};
use crate::record_links::log;

fn quoted(stderr: &str) -> Vec<&str> {
    stderr.lines().filter_map(|line| line.strip_prefix("stdin: ")).collect()
}

#[test]
fn text_between_packets_is_shown_with_its_control_characters_spelled_out() {
    let (folder, packets) = (Folder::new(), packets(1, 2));
    let (boot, warning) = (b"Booting.\r\n\r\nok\n", "\x1b[2J21 °C\x07 \u{202e}[".as_bytes());
    let sent = [boot, &packets[0][..], warning, &packets[1], b"caf\xe9 closed"].concat();
    let stderr = folder.pipe(&sent, "record - -o a.bwire").ok().stderr;
    let expected = ["Booting.", "ok", r"\u{1b}[2J21 °C\u{7} \u{202e}[", r"caf\xe9 closed"];
    assert_eq!(quoted(&stderr), expected);
    assert_eq!(saved(&folder).unwrap(), sent);
}

#[test]
fn damaged_packets_and_noise_are_not_taken_for_text() {
    let (folder, mut random) = (Folder::new(), SmallRng::seed_from_u64(3));
    let mut sent = packets(1, 200);
    for packet in sent.iter_mut().step_by(2) {
        let at = random.random_range(0..packet.len());
        packet[at] ^= 0x80;
    }
    // A frame that was cut short, most of whose pixels are printable.
    let pixels = (0..20_000u32).map(|at| (at / 7 % 130) as u8 + random.random_range(0..9));
    sent.push(sent[1][..40].iter().copied().chain(pixels).collect());
    sent.push((0..20_000).map(|_| random.random()).collect());
    let stderr = folder.pipe(&sent.concat(), "record - -o a.bwire").ok().stderr;
    assert_eq!(quoted(&stderr), [""; 0]);
}

#[test]
fn a_panic_in_the_middle_of_a_packet_is_shown_once_and_while_the_link_is_still_open() {
    let mut writer = Writer::recording(Vec::new()).unwrap();
    let values =
        Vec::from_iter((0..500u32).map(|at| at.wrapping_mul(at).wrapping_mul(0x9e37_79b9)));
    writer.write(&[("x", ArrayView::vector(&values))]).unwrap();
    let sent = [&writer.finish().unwrap()[..40], b"\0panicked at src/main.rs:7\nno IMU"].concat();

    let folder = Folder::new();
    let stderr = File::create(folder.path("log")).unwrap();
    let mut recorder = Recorder::start(&folder, "record - -o a.bwire", stderr);
    recorder.0.stdin.as_mut().unwrap().write_all(&sent).unwrap();
    wait_for_news(&folder, "no IMU");
    assert!(recorder.0.wait().unwrap().success());
    assert_eq!(quoted(&log(&folder)), ["panicked at src/main.rs:7", "no IMU"]);
}

#[test]
fn a_standard_error_that_nobody_reads_costs_no_recorded_byte() {
    let folder = Folder::new();
    let chatter = "a line of the board's log, which goes on and on\n".repeat(1000);
    let sent = packets(1, 20).join(chatter.as_bytes());
    let mut recorder = Recorder::start(&folder, "record - --watch -o a.bwire", Stdio::piped());
    recorder.0.stdin.take().unwrap().write_all(&[&sent[..], b"last words"].concat()).unwrap();
    wait_until(|| saved(&folder).is_some_and(|saved| saved.starts_with(&sent)));

    let stderr = io::read_to_string(recorder.0.stderr.take().unwrap()).unwrap();
    let notes = stderr.lines().filter_map(|it| it.strip_suffix(" lines came too fast to be shown"));
    let left_out: usize = notes.map(|it| it["batchwire: ".len()..].parse::<usize>().unwrap()).sum();
    assert!(left_out > 0 && stderr.contains("last words"));
    assert_eq!(quoted(&stderr).len() + left_out, 19_001);
}

/// Source 1 has a few kinds of channel, and source 2 a camera whose right half is bright.
fn robot() -> Vec<u8> {
    let joints = Vec::from_iter((0..24).map(|at| at as f32 / 4.0));
    let mut body = Writer::recording(Vec::new()).unwrap().with_source(1);
    body.write(&[
        ("imu", ArrayView::new(&[0i16, 0, 0, -300, 20, 9810], &[2, 3]).unwrap()),
        ("joints", ArrayView::new(&joints, &[2, 12]).unwrap()),
        ("mic\x1b", ArrayView::vector(&[-7i16, 3])),
    ])
    .unwrap();
    let frame = Vec::from_iter((0..16 * 16).map(|at| if at % 16 < 8 { 10u8 } else { 30 }));
    let mut camera = Writer::recording(Vec::new()).unwrap().with_source(2);
    camera.write(&[("camera", ArrayView::new(&frame, &[1, 16, 16]).unwrap())]).unwrap();
    [body.finish().unwrap(), camera.finish().unwrap()].concat()
}

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn watch_prints_plain_lines_to_a_pipe_and_leaves_the_recording_alone() {
    let sent = robot();
    let outcome = Folder::new().pipe(&sent, "record - --watch -o -").ok();
    assert_eq!(outcome.stdout, sent);
    assert!(!outcome.stderr.contains(['\x1b', '\r']));
    for part in [
        "source 1: 2 rows imu -300 20 9810 joints 3.0000 3.2500",
        r"5.7500 mic\u{1b} 3 (-7 to 3)",
        "camera u8[16, 16] min 10 mean 20.0000 max 30 @@@@@@@@@@@@ ",
    ] {
        assert!(words(&outcome.stderr).contains(part), "no {part:?} in {}", outcome.stderr);
    }
}

/// A recorder whose standard error is an emulated terminal.
fn watch_on(folder: &Folder, lines: u16, columns: u16) -> (Recorder, Arc<Mutex<vt100::Parser>>) {
    let mut cable = plug_in(folder);
    let mut resize = Command::new("stty");
    resize.args(["rows", &lines.to_string(), "cols", &columns.to_string(), "-F"]);
    assert!(resize.arg(folder.path("port")).status().unwrap().success());
    let stderr = File::options().write(true).open(folder.path("port")).unwrap();
    let recorder = Recorder::start(folder, "record - --watch -o a.bwire", stderr);
    let terminal = Arc::new(Mutex::new(vt100::Parser::new(lines, columns, 0)));
    let (shared, mut buffer) = (terminal.clone(), [0; 4096]);
    std::thread::spawn(move || {
        while let Ok(len @ 1..) = cable.read(&mut buffer) {
            shared.lock().unwrap().process(&buffer[..len]);
        }
    });
    (recorder, terminal)
}

#[test]
fn watch_redraws_in_place_below_the_boards_text_and_leaves_the_last_values() {
    let (folder, sent) = (Folder::new(), packets(1, 3));
    let (mut recorder, terminal) = watch_on(&folder, 24, 120);
    let shown = || words(&terminal.lock().unwrap().screen().contents());
    let mut send = |bytes: &[u8]| recorder.0.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    send(&sent[0]);
    wait_until(|| shown().starts_with("source 1: 2 rows x 1 (0 to 1)"));
    send(&[b"hello\n", &sent[1][..]].concat());
    wait_until(|| shown().starts_with("stdin: hello source 1: 4 rows x 3 (2 to 3)"));
    send(&sent[2]);
    wait_until(|| shown().contains("packets: 3"));
    interrupt(&recorder.0);
    wait_until(|| shown().ends_with("--salvage"));
    assert!(shown().starts_with("stdin: hello source 1: 6 rows x 5 (4 to 5) batchwire: recorded"));
    let screen = terminal.lock().unwrap().screen().clone();
    assert_eq!((screen.cursor_position(), screen.hide_cursor()), ((5, 0), false));
}

#[test]
fn watch_fits_a_small_terminal_and_says_what_it_leaves_out() {
    let folder = Folder::new();
    let (mut recorder, terminal) = watch_on(&folder, 8, 40);
    recorder.0.stdin.as_mut().unwrap().write_all(&robot()).unwrap();
    let shown = || terminal.lock().unwrap().screen().contents();
    wait_until(|| shown().contains("no losses"));
    let shown = words(&shown());
    assert!(
        shown.starts_with("source 1: 2 rows imu -300 20 9810 joints 3.0000 3.2500 +10"),
        "{shown}"
    );
    assert!(shown.contains(" more lines"), "{shown}");
}
