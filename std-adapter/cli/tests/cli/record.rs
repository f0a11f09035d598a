use std::fs::{self, File};
use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::pty::{self, OpenptFlags};

use crate::folder::{Folder, PROGRAM, interrupt, packets, signal, wait_until};
use crate::rate::Rate;

/// Puts a new pseudo-terminal at `port`, and gives its other end.
pub fn plug_in(folder: &Folder) -> File {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let device = pty::openpt(flags).unwrap();
    pty::unlockpt(&device).unwrap();
    let name = pty::ptsname(&device, []).unwrap();
    std::os::unix::fs::symlink(name.to_str().unwrap(), folder.path("port")).unwrap();
    device.into()
}

pub fn saved(folder: &Folder) -> Option<Vec<u8>> {
    fs::read(folder.path("a.bwire")).ok()
}

pub fn wait_for_news(folder: &Folder, news: &str) {
    wait_until(|| String::from_utf8_lossy(&folder.read("log")).contains(news));
}

/// A recorder runs until it is stopped, so a test that fails must stop it too.
pub struct Recorder(pub Child);

impl Recorder {
    pub fn start(folder: &Folder, line: &str, stderr: impl Into<Stdio>) -> Self {
        Self(folder.command(line).env("TERM", "xterm").stderr(stderr).spawn().unwrap())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
fn a_recording_outlives_an_unplugged_device_and_ends_at_ctrl_c() {
    let (folder, before, after) = (Folder::new(), packets(1, 3).concat(), packets(1, 2).concat());
    let (mut device, log) = (plug_in(&folder), File::create(folder.path("log")).unwrap());
    let mut recorder = Recorder::start(&folder, "record port --baud 921600 -o a.bwire", log);
    wait_until(|| saved(&folder).is_some());
    let cut = &before[..before.len() - 5];
    device.write_all(cut).unwrap();
    wait_until(|| saved(&folder).as_deref() == Some(cut));

    fs::remove_file(folder.path("port")).unwrap();
    drop(device);
    wait_for_news(&folder, "has gone");
    let mut device = plug_in(&folder);
    wait_for_news(&folder, "is back");
    device.write_all(&after).unwrap();
    wait_until(|| saved(&folder) == Some([cut, &after].concat()));

    interrupt(&recorder.0);
    for news in ["packets: 4", "reboots: 1", "--salvage"] {
        wait_for_news(&folder, news);
    }
    assert!(recorder.0.wait().unwrap().success());
    let table = folder.run("unpack a.bwire --salvage --format csv -o -").text();
    assert_eq!(table, "x\n0\n1\n2\n3\n0\n1\n2\n3\n");
}

#[test]
fn finished_packets_survive_a_kill_and_more_can_be_appended() {
    let (folder, first) = (Folder::new(), packets(1, 2).concat());
    let mut child = folder.command("record - -o a.bwire").spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&first).unwrap();
    wait_until(|| saved(&folder).as_ref() == Some(&first));
    child.kill().unwrap();
    child.wait().unwrap();

    folder.pipe(&first, "record - -o a.bwire").fails(&["--append", "--force"]);
    folder.run("record no-such-port -o a.bwire --force").fails(&["no-such-port"]);
    folder.pipe(&packets(1, 1).concat(), "record - --append -o a.bwire").exits(0, &["no losses"]);
    assert_eq!(folder.load("a.bwire").slice::<i32>("x").unwrap(), [0, 1, 2, 3, 0, 1]);
}

/// Records `sent`, with a terminal for standard error. What that shows is in the file `log`.
fn record_on_a_terminal(folder: &Folder, sent: &[u8]) -> Recorder {
    let (mut screen, mut log) = (plug_in(folder), File::create(folder.path("log")).unwrap());
    let terminal = File::options().write(true).open(folder.path("port")).unwrap();
    let mut recorder = Recorder::start(folder, "record - -o a.bwire", terminal);
    std::thread::spawn(move || io::copy(&mut screen, &mut log));
    recorder.0.stdin.as_mut().unwrap().write_all(sent).unwrap();
    recorder
}

#[test]
fn a_terminal_shows_a_live_line_of_rate_ratio_and_losses() {
    let (folder, packets) = (Folder::new(), packets(1, 3));
    let _recorder = record_on_a_terminal(&folder, &[&packets[0][..], &packets[2]].concat());
    for news in [" rows/s, ratio 0.", "missing: 1"] {
        wait_for_news(&folder, news);
    }
}

#[test]
fn a_board_that_sends_only_text_is_never_said_to_have_no_losses() {
    let folder = Folder::new();
    let mut recorder = record_on_a_terminal(&folder, b"0.25,9.75\r\n0.5,9.5\r\n");
    wait_for_news(&folder, "no packet in the last 20 B");
    drop(recorder.0.stdin.take());
    wait_for_news(&folder, "`batchwire pack` reads the recording");
    assert!(!String::from_utf8_lossy(&folder.read("log")).contains("no losses"));
    folder.run("pack a.bwire -o table.bwire").ok();
    assert_eq!(folder.load("table.bwire").slice::<f64>("column_2").unwrap(), [9.75, 9.5]);
}

#[test]
fn a_steady_rate_is_shown_steadily_however_long_a_packet_takes_and_is_0_once_it_stops() {
    for (rows, every_ms) in [(1, 20), (64, 1280), (200, 4000), (1000, 20_000)] {
        let mut rate = Rate::default();
        for ms in (0..100_000).step_by(10) {
            let (now, packets) = (Duration::from_millis(ms), ms / every_ms);
            rate.update(now, packets * rows);
            if packets >= 2 && ms >= 1000 {
                assert_eq!(rate.per_second(now).map(f64::round), Some(50.0), "{rows} at {ms} ms");
            }
        }
        assert_eq!(rate.per_second(Duration::from_secs(150)), Some(0.0));
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn record_raises_dtr_without_which_many_boards_send_nothing() {
    let folder = Folder::new();
    let (_device, log) = (plug_in(&folder), File::create(folder.path("log")).unwrap());
    let mut command = folder.command("record port -o a.bwire");
    command.env("LD_PRELOAD", folder.compile("modem_lines")).stderr(log);
    let _recorder = Recorder(command.spawn().unwrap());
    wait_until(|| saved(&folder).is_some());
    assert_eq!(folder.read("log"), b"DTR raised\n");
}

#[test]
fn a_signal_that_the_parent_ignores_stays_ignored_and_the_others_still_stop_a_command() {
    let sent = packets(1, 2).concat();
    for (ignored, heeded) in [("HUP", "TERM"), ("INT", "HUP"), ("TERM", "INT")] {
        let start = |folder: &Folder, command: &str| {
            let (files, mut shell) = (folder.names().len(), Command::new("sh"));
            let script = format!("trap '' {ignored}; exec \"$0\" {command} -o a.bwire");
            shell.args(["-c", &script, PROGRAM]).current_dir(folder.path(""));
            let child = shell.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
            // The output is made after the handlers are set.
            wait_until(|| folder.names().len() > files);
            signal(&child, ignored);
            Recorder(child)
        };
        let folder = Folder::new();
        let (mut device, mut record) = (plug_in(&folder), start(&folder, "record port"));
        for copies in 1..=4 {
            device.write_all(&sent).unwrap();
            wait_until(|| {
                assert!(record.0.try_wait().unwrap().is_none(), "SIG{ignored} ended it");
                saved(&folder).unwrap().len() == copies * sent.len()
            });
            signal(&record.0, ignored);
        }
        signal(&record.0, heeded);
        wait_until(|| record.0.try_wait().unwrap().is_some());
        assert!(record.0.wait().unwrap().success());

        let folder = Folder::new();
        let mut pack = start(&folder, "pack -");
        pack.0.stdin.take().unwrap().write_all(b"x\n7\n").unwrap();
        assert!(pack.0.wait().unwrap().success());
        assert_eq!(folder.load("a.bwire").slice::<i64>("x").unwrap(), [7]);
    }
}

#[test]
fn force_replaces_a_file_only_once_a_packet_has_come() {
    let (folder, packets) = (Folder::with("a.bwire", "old"), packets(1, 2));
    folder.pipe(b"noise", "record - -o a.bwire --force").fails(&["left as it was"]);
    assert_eq!((folder.read("a.bwire"), folder.names()), (b"old".into(), vec!["a.bwire".into()]));

    let mut recorder = Recorder::start(&folder, "record - -o a.bwire --force", Stdio::null());
    let mut sent = Vec::new();
    for bytes in [b"noise", &packets[0][..], &packets[1]] {
        recorder.0.stdin.as_mut().unwrap().write_all(bytes).unwrap();
        sent.extend_from_slice(bytes);
        wait_until(|| bytes == b"noise" || saved(&folder).as_ref() == Some(&sent));
    }
    assert_eq!(folder.names(), ["a.bwire"]);
}
