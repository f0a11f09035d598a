//! The Python process that runs the peers.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use bytemuck::Pod;

pub struct Python {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Python {
    pub fn start() -> Self {
        let mut process = Command::new("python3")
            .args(["-c", include_str!("peer.py")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("python3 starts");
        let answers = BufReader::new(process.stdout.take().expect("its output is piped"));
        Self { process, answers }
    }

    /// Gives it the floats that later requests work on.
    pub fn load<T: Pod>(&mut self, values: &[T]) {
        let request = format!("load f{} {}", size_of::<T>(), size_of_val(values));
        assert_eq!(self.ask(&request, bytemuck::cast_slice(values)), values.len() as f64);
    }

    /// Calls `numpy.nansum` so many times, summing in floats of `width` bytes.
    pub fn nansum(&mut self, width: usize, calls: usize) -> f64 {
        self.ask(&format!("nansum f{width} {calls}"), &[])
    }

    /// The exact sum, rounded once.
    pub fn fsum(&mut self) -> f64 {
        self.ask("fsum", &[])
    }

    fn ask(&mut self, request: &str, data: &[u8]) -> f64 {
        const ALIVE: &str = "python3 has numpy, and is running";
        let requests = self.process.stdin.as_mut().expect("its input is piped");
        requests.write_all(format!("{request}\n").as_bytes()).expect(ALIVE);
        requests.write_all(data).expect(ALIVE);
        let mut answer = String::new();
        self.answers.read_line(&mut answer).expect(ALIVE);
        answer.trim().parse().expect(ALIVE)
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        _ = self.process.wait();
    }
}
