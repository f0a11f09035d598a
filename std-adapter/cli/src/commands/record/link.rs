//! Reads a port or standard input on a thread of its own, so that a slow disk loses no bytes.

use std::io::{self, Read};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SendError, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::STOPPING;

const POLL: Duration = Duration::from_millis(100);
const READ_BYTES: usize = 4096;
/// At most 64 MiB wait for the disk.
const QUEUED_READS: usize = 16_384;

pub enum Arrival {
    Bytes(Vec<u8>),
    News(String),
    Failure(String),
}

pub struct Link {
    input: Box<dyn Read + Send>,
    /// The name and the speed. Standard input has neither, and does not come back.
    port: Option<(String, u32)>,
}

pub fn open(name: &str, baud: u32) -> Result<Link> {
    if name == "-" {
        return Ok(Link { input: Box::new(io::stdin()), port: None });
    }
    let port = serialport::new(name, baud).timeout(POLL).dtr_on_open(true).open();
    let port = port.with_context(|| format!("cannot open {name:?} as a serial port"))?;
    Ok(Link { input: port, port: Some((name.into(), baud)) })
}

impl Link {
    /// The channel closes when the input ends, or the recording is stopped.
    pub fn start(self) -> Result<Receiver<Arrival>> {
        let (sender, receiver) = mpsc::sync_channel(QUEUED_READS);
        thread::Builder::new()
            .spawn(move || self.forward(&sender))
            .context("cannot start a thread")?;
        Ok(receiver)
    }

    fn forward(mut self, sender: &SyncSender<Arrival>) -> Result<(), SendError<Arrival>> {
        use io::ErrorKind::{Interrupted, TimedOut};
        let mut buffer = [0; READ_BYTES];
        while !STOPPING.load(Relaxed) {
            match (self.input.read(&mut buffer), &self.port) {
                (Ok(len @ 1..), _) => sender.send(Arrival::Bytes(buffer[..len].to_vec()))?,
                (Err(error), _) if matches!(error.kind(), TimedOut | Interrupted) => {}
                (Ok(_), None) => break,
                (Err(error), None) => {
                    return sender
                        .send(Arrival::Failure(format!("cannot read standard input: {error}")));
                }
                (_, Some((name, baud))) => {
                    // While the old one is open, the system gives the device another name.
                    self.input = Box::new(io::empty());
                    sender.send(Arrival::News(format!("{name:?} has gone; waiting for it")))?;
                    let Some(link) = reopen(name, *baud) else { break };
                    sender.send(Arrival::News(format!("{name:?} is back")))?;
                    self = link;
                }
            }
        }
        Ok(())
    }
}

fn reopen(name: &str, baud: u32) -> Option<Link> {
    while !STOPPING.load(Relaxed) {
        thread::sleep(POLL);
        if let Ok(link) = open(name, baud) {
            return Some(link);
        }
    }
    None
}
