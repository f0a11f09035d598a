//! The shell snippets of `docs/cli.md`, and the examples of `--help`.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use clap::Parser;

use crate::args::Program;
use crate::folder::{Folder, PROGRAM, interrupt, packets, wait_until};
use crate::record::{Recorder, plug_in};

const PORT: &str = "/dev/ttyACM0";

#[test]
fn the_manuals_commands_run_one_after_another() {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/cli.md");
    let page = std::fs::read_to_string(page).unwrap();
    let snippets = page.split("```").skip(1).step_by(2).filter(|it| !it.starts_with("text\n"));
    let lines = snippets.flat_map(|snippet| snippet.strip_prefix("sh\n").expect(snippet).lines());
    let folder = Folder::with("log.csv", "time,speed\n0,1.5\n1,2.5\n");
    for line in lines {
        if line.contains(PORT) {
            record(&folder, &line.strip_prefix("batchwire ").unwrap().replace(PORT, "port"));
            continue;
        }
        let script = format!("batchwire() {{ \"$0\" \"$@\"; }}; {line}");
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", &script, PROGRAM]).current_dir(folder.path("")).output();
        assert!(output.as_ref().unwrap().status.success(), "{line}: {output:?}");
    }
    assert_eq!(folder.names(), ["log.bwire", "log.csv", "port", "run.bwire", "run.npz", "run.svg"]);
}

/// With a pseudo-terminal for the device, and Ctrl-C once it has sent some packets.
fn record(folder: &Folder, line: &str) {
    let (mut device, sent) = (plug_in(folder), packets(1, 3).concat());
    let mut recorder = Recorder::start(folder, line, Stdio::null());
    let saved = || std::fs::read(folder.path(line.rsplit(' ').next().unwrap())).ok();
    wait_until(|| saved().is_some());
    device.write_all(&sent).unwrap();
    wait_until(|| saved().as_ref() == Some(&sent));
    interrupt(&recorder.0);
    assert!(recorder.0.wait().unwrap().success());
}

#[test]
fn each_example_in_the_help_is_a_good_command_line() {
    for command in ["", "pack", "unpack", "record", "inspect", "stats", "completions"] {
        let help = Folder::new().run(&format!("{command} --help")).text();
        let examples = help.split_once("Examples:\n").expect(&help).1.lines();
        for example in examples.take_while(|line| !line.is_empty()) {
            let line = &example[example.find("batchwire ").expect(example)..];
            let words = line.split(['#', '|', ')']).next().unwrap().split_whitespace();
            if let Err(error) = Program::try_parse_from(words) {
                panic!("{example}: {error}");
            }
        }
    }
}
