use std::io::{Read, Write};
use std::process::Child;

use serialport::{SerialPort, TTYPort};

use crate::folder::{Folder, Outcome, interrupt, packets, wait_until};

/// Puts a new pseudo-terminal at `port`, and gives the device's end of it and the host's.
fn plug_in(folder: &Folder) -> (TTYPort, TTYPort) {
    let (mut device, host) = TTYPort::pair().unwrap();
    device.set_timeout(std::time::Duration::from_secs(120)).unwrap();
    std::os::unix::fs::symlink(host.name().unwrap(), folder.path("port")).unwrap();
    (device, host)
}

fn saved(folder: &Folder) -> Option<Vec<u8>> {
    std::fs::read(folder.path("a.bwire")).ok()
}

fn wait_for_news(child: &mut Child, news: &str) {
    let (stderr, mut seen) = (child.stderr.as_mut().unwrap(), Vec::new());
    while !seen.ends_with(news.as_bytes()) {
        let mut byte = [0];
        stderr.read_exact(&mut byte).unwrap();
        seen.push(byte[0]);
    }
}

#[test]
fn a_recording_outlives_an_unplugged_device_and_ends_at_ctrl_c() {
    let (folder, before, after) = (Folder::new(), packets(1, 3).concat(), packets(1, 2).concat());
    let (mut device, host) = plug_in(&folder);
    let mut child = folder.command("record port --baud 921600 -o a.bwire").spawn().unwrap();
    wait_until(|| saved(&folder).is_some());
    let cut = &before[..before.len() - 5];
    device.write_all(cut).unwrap();
    wait_until(|| saved(&folder).as_deref() == Some(cut));

    std::fs::remove_file(folder.path("port")).unwrap();
    drop((device, host));
    wait_for_news(&mut child, "has gone");
    let (mut device, _host) = plug_in(&folder);
    wait_for_news(&mut child, "is back");
    device.write_all(&after).unwrap();
    wait_until(|| saved(&folder) == Some([cut, &after].concat()));

    interrupt(&child);
    Outcome::from(child.wait_with_output().unwrap())
        .exits(0, &["packets: 4", "reboots: 1", "--salvage"]);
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
    let (mut screen, _host) = plug_in(&folder);
    let terminal = std::fs::File::options().write(true).open(folder.path("port")).unwrap();
    let mut command = folder.command("record - -o a.bwire");
    let mut child =
        command.env("TERM", "xterm").env_remove("NO_COLOR").stderr(terminal).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&[&packets[0][..], &packets[2]].concat()).unwrap();
    let mut shown = String::new();
    while !shown.contains("missing: 1") {
        let mut byte = [0];
        screen.read_exact(&mut byte).unwrap();
        shown.push(byte[0].into());
    }
    assert!(shown.contains(" rows/s, ratio 0."), "{shown}");
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}
