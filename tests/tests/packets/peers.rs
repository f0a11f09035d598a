//! Runs the `lz4` program and python-lz4.

use std::process::Command;

/// A program that turns one file into bytes.
pub struct Peer(&'static [&'static str]);

impl Peer {
    /// The `lz4` program, or `None` after saying that `test` is skipped.
    pub fn lz4(test: &str) -> Option<Self> {
        Self(&["lz4", "-c"]).if_it_runs("--version", test, "the lz4 program is not on PATH")
    }

    /// Python, whose first argument is a script. `None` after saying that `test` is skipped.
    pub fn python(test: &str) -> Option<Self> {
        Self(&["python3", "-c"]).if_it_runs("import lz4.frame", test, "python3 has no lz4 module")
    }

    fn if_it_runs(self, argument: &str, test: &str, reason: &str) -> Option<Self> {
        let runs = self.command().arg(argument).output().is_ok_and(|run| run.status.success());
        if !runs {
            batchwire_tests::skip(test, reason);
        }
        runs.then_some(self)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.0[0]);
        command.args(&self.0[1..]);
        command
    }

    /// Its output, given `arguments` and then the name of a file that holds `input`.
    pub fn run(&self, arguments: &[&str], input: &[u8]) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, input).unwrap();
        let run = self.command().args(arguments).arg(file.path()).output().unwrap();
        let message = String::from_utf8_lossy(&run.stderr);
        assert!(run.status.success(), "{arguments:?}: {}: {message}", run.status);
        run.stdout
    }
}
