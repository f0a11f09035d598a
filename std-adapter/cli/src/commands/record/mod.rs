//! `batchwire record`. Every byte is saved as it comes, damage too, so a reader can account for it.

mod link;
mod sink;

use std::cell::{Cell, RefCell};
use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use batchwire::stream::{Mode, Reader, Report, StreamError};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use crate::args::Record;
use crate::output;
use crate::terminal;
use link::Arrival;
use sink::Sink;

const REFRESH: Duration = Duration::from_millis(500);

static STOPPING: AtomicBool = AtomicBool::new(false);

pub fn run(args: &Record) -> Result<()> {
    output::check_binary(&args.output.path)?;
    ctrlc::set_handler(|| STOPPING.store(true, Relaxed))?;
    // The port first: a wrong name must not leave an empty file.
    let link = link::open(&args.port, args.baud)?;
    let sink = RefCell::new(Sink::create(args)?);
    let line = ProgressBar::no_length().with_style(ProgressStyle::with_template("{wide_msg}")?);
    let saved = Cell::new(0);
    let arrivals = link.start()?;
    let saver =
        Saver { arrivals, sink: &sink, unread: io::Cursor::default(), saved: &saved, line: &line };
    let mut reader = Reader::new(saver).with_mode(Mode::Salvage).with_limits(args.limits.all());

    let (mut decoded, mut shown) = (0, (Instant::now(), 0, 0));
    let outcome = loop {
        match reader.next_packet() {
            Ok(Some(packet)) => decoded += packet.decoded_len() as u64,
            Ok(None) => break Ok(()),
            Err(StreamError::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => break Err(error),
        }
        if reader.sources().next().is_some() {
            sink.borrow_mut().replace_old_file()?;
        }
        let (report, bytes, elapsed) = (reader.report(), saved.get(), shown.0.elapsed());
        if elapsed >= REFRESH {
            let rate = |more: u64| (more as f64 / elapsed.as_secs_f64()) as u64;
            let (byte_rate, row_rate) =
                (HumanBytes(rate(bytes - shown.1)), rate(report.rows - shown.2));
            line.set_message(format!(
                "{byte_rate}/s, {row_rate} rows/s, {}",
                status(bytes, decoded, report)
            ));
            if bytes > shown.1 {
                sink.borrow().sync()?;
            }
            shown = (Instant::now(), bytes, report.rows);
        }
    };
    line.finish_and_clear();
    let (report, bytes) = (reader.report(), saved.get());
    terminal::say(format_args!(
        "recorded {}, {}",
        HumanBytes(bytes),
        status(bytes, decoded, report)
    ));
    if bytes > 0 && report.packets == 0 {
        terminal::say("no packet could be read; is --baud right?");
    } else if report.bytes_skipped + report.unreadable + report.unfinished > 0 {
        terminal::say("the recording has damage, so `batchwire unpack` will need --salvage");
    }
    outcome?;
    let mut sink = sink.borrow_mut();
    if reader.sources().next().is_some() {
        sink.replace_old_file()?;
    }
    sink.finish()
}

fn status(bytes: u64, decoded: u64, report: Report) -> String {
    let losses = if report.is_lossless() { ", no losses" } else { "" };
    format!("ratio {:.2}, {report}{losses}", decoded as f64 / bytes.max(1) as f64)
}

/// Saves what arrives, before the reader sees it.
struct Saver<'a> {
    arrivals: Receiver<Arrival>,
    sink: &'a RefCell<Sink>,
    unread: io::Cursor<Vec<u8>>,
    saved: &'a Cell<u64>,
    line: &'a ProgressBar,
}

impl Saver<'_> {
    fn save(&mut self, bytes: &[u8]) -> io::Result<()> {
        let saved = self.sink.borrow_mut().write(bytes);
        saved.map_err(|error| io::Error::other(format!("cannot save the recording: {error}")))?;
        self.saved.update(|saved| saved + bytes.len() as u64);
        Ok(())
    }
}

impl Read for Saver<'_> {
    /// Gives `WouldBlock` after each arrival and each wait, which lets the line be refreshed.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let len @ 1.. = self.unread.read(buffer)? {
            return Ok(len);
        }
        match self.arrivals.recv_timeout(REFRESH / 2) {
            Ok(Arrival::Bytes(bytes)) => {
                self.save(&bytes)?;
                self.unread = io::Cursor::new(bytes);
            }
            Ok(Arrival::News(news)) => self.line.suspend(|| terminal::say(news)),
            Ok(Arrival::Failure(error)) => return Err(io::Error::other(error)),
            Err(RecvTimeoutError::Timeout) if !STOPPING.load(Relaxed) => {}
            Err(_) => return Ok(0),
        }
        Err(io::ErrorKind::WouldBlock.into())
    }
}
