use std::fs::{self, File};
use std::io::{self, Write};
use std::process::{Child, Stdio};

use rustix::pty::{self, OpenptFlags};

use crate::folder::{Folder, interrupt, packets, wait_until};

/// Puts a new pseudo-terminal at `port`, and gives its other end.
pub fn plug_in(folder: &Folder) -> File {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let device = pty::openpt(flags).unwrap();
    pty::unlockpt(&device).unwrap();
    let name = pty::ptsname(&device, []).unwrap();
    std::os::unix::fs::symlink(name.to_str().unwrap(), folder.path("port")).unwrap();
    device.into()
}

fn saved(folder: &Folder) -> Option<Vec<u8>> {
    fs::read(folder.path("a.bwire")).ok()
}

fn wait_for_news(folder: &Folder, news: &str) {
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

#[test]
fn a_terminal_shows_a_live_line_of_rate_ratio_and_losses() {
    let (folder, packets) = (Folder::new(), packets(1, 3));
    let (mut screen, mut log) = (plug_in(&folder), File::create(folder.path("log")).unwrap());
    let terminal = File::options().write(true).open(folder.path("port")).unwrap();
    let mut recorder = Recorder::start(&folder, "record - -o a.bwire", terminal);
    std::thread::spawn(move || io::copy(&mut screen, &mut log));
    let stdin = recorder.0.stdin.as_mut().unwrap();
    stdin.write_all(&[&packets[0][..], &packets[2]].concat()).unwrap();
    for news in [" rows/s, ratio 0.", "missing: 1"] {
        wait_for_news(&folder, news);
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
