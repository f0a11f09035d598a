//! A scratch folder to run the CLI in.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use batchwire::stream::{Reader, Writer};
use batchwire::{ArrayView, Batch};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_batchwire");

pub struct Folder(tempfile::TempDir);

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        // A shell ignores Ctrl-C for its background jobs, and nohup SIGHUP. The CLI would inherit that.
        #[cfg(unix)]
        #[allow(unsafe_code)]
        // SAFETY: the default action runs none of our code.
        unsafe {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            libc::signal(libc::SIGHUP, libc::SIG_DFL);
        }
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write(name, content);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        self.pipe(&[], line)
    }

    /// Runs it with a limit on the memory that it can allocate.
    #[cfg(target_os = "linux")]
    pub fn run_within(&self, mebibytes: u32, line: &str) -> Outcome {
        let script = format!("ulimit -d {} && exec \"$0\" {line}", mebibytes << 10);
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, PROGRAM]).current_dir(self.0.path()).output().unwrap().into()
    }

    pub fn pipe(&self, input: &[u8], line: &str) -> Outcome {
        let mut child = self.command(line).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // A program that refuses its input need not read all of it.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().unwrap().into()
        })
    }

    /// Compiles `tests/cli/NAME.c`, and returns the path to put in `LD_PRELOAD`.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    pub fn compile(&self, name: &str) -> PathBuf {
        let source = format!("{}/tests/cli/{name}.c", env!("CARGO_MANIFEST_DIR"));
        let (mut compiler, library) = (Command::new("cc"), self.path(&format!("{name}.so")));
        compiler.args(["-shared", "-fPIC", &source, "-ldl", "-o"]).arg(&library);
        assert!(compiler.status().unwrap().success());
        library
    }

    /// All of a stream, as the library reads it.
    pub fn load(&self, name: &str) -> Batch {
        let (mut reader, mut batches) = (Reader::open(self.path(name)).unwrap(), Vec::new());
        while let Some(packet) = reader.next_packet().unwrap() {
            batches.push(batchwire::unpack(&packet).unwrap());
        }
        batchwire::unpack_concat(&batches).unwrap()
    }
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let stderr = String::from_utf8(output.stderr).unwrap();
        Self { code: output.status.code(), stdout: output.stdout, stderr }
    }
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0, &[])
    }

    #[track_caller]
    pub fn fails(self, words: &[&str]) -> Self {
        self.exits(1, words)
    }

    #[track_caller]
    pub fn exits(self, code: i32, words: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in {}", self.stderr);
        }
        self
    }

    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.ok().stdout).unwrap()
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.text()).unwrap()
    }
}

/// A recording's packets, each with its schema and two rows of a field `x` that counts up.
pub fn packets(source: u32, count: i32) -> Vec<Vec<u8>> {
    let mut stream = Vec::new();
    let mut writer =
        Writer::recording(&mut stream).unwrap().with_source(source).with_schema_interval(1);
    for packet in 0..count {
        writer.write(&[("x", ArrayView::vector(&[2 * packet, 2 * packet + 1]))]).unwrap();
    }
    packets_of(&stream)
}

pub fn packets_of(stream: &[u8]) -> Vec<Vec<u8>> {
    let (mut reader, mut packets) = (Reader::new(stream), Vec::new());
    while let Some(packet) = reader.next_packet().unwrap() {
        packets.push(packet.bytes().to_vec());
    }
    packets
}

/// The limit is only there to end a test that has failed.
#[track_caller]
pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[cfg(unix)]
pub fn interrupt(child: &std::process::Child) {
    signal(child, "INT");
}

#[cfg(unix)]
pub fn signal(child: &std::process::Child, name: &str) {
    let status = Command::new("sh").arg("-c").arg(format!("kill -{name} {}", child.id())).status();
    assert!(status.unwrap().success());
}
