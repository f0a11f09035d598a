//! `batchwire record`. Every byte is saved as it comes, damage too, so a reader can account for it.

mod link;
mod rate;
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
use crate::{output, signals, terminal};
use link::Arrival;
use rate::Rate;
use sink::Sink;

const REFRESH: Duration = Duration::from_millis(500);

static STOPPING: AtomicBool = AtomicBool::new(false);

pub fn run(args: &Record) -> Result<()> {
    output::check_binary(&args.output.path)?;
    signals::on_stop(|| STOPPING.store(true, Relaxed))?;
    // The port first: a wrong name must not leave an empty file.
    let link = link::open(&args.port, args.baud)?;
    let sink = RefCell::new(Sink::create(args)?);
    let line = ProgressBar::no_length().with_style(ProgressStyle::with_template("{wide_msg}")?);
    let saved = Cell::new(0);
    let arrivals = link.start()?;
    let saver =
        Saver { arrivals, sink: &sink, unread: io::Cursor::default(), saved: &saved, line: &line };
    let mut reader = Reader::new(saver).with_mode(Mode::Salvage).with_limits(args.limits.all());

    let (start, mut meter) = (Instant::now(), Meter::default());
    let (mut shown, mut synced) = (Duration::ZERO, 0);
    let outcome = loop {
        match reader.next_packet() {
            Ok(Some(packet)) => {
                meter.decoded += packet.decoded_len() as u64;
                meter.bytes_at_last_packet = saved.get();
            }
            Ok(None) => break Ok(()),
            Err(StreamError::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => break Err(error),
        }
        if reader.sources().next().is_some() {
            sink.borrow_mut().replace_old_file()?;
        }
        let (report, bytes, now) = (reader.report(), saved.get(), start.elapsed());
        meter.update(now, bytes, report);
        if now - shown >= REFRESH {
            line.set_message(meter.live_line(now, bytes, report));
            if bytes > synced {
                sink.borrow().sync()?;
            }
            (shown, synced) = (now, bytes);
        }
    };
    line.finish_and_clear();
    let (report, bytes) = (reader.report(), saved.get());
    let totals = meter.totals(bytes, report);
    terminal::say(format_args!("recorded {}, {totals}{}", HumanBytes(bytes), no_losses(report)));
    if bytes > 0 && report.packets == 0 {
        terminal::say(
            "no packet could be read; is --baud right? If the device prints a table, \
             `batchwire pack` reads the recording",
        );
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

fn no_losses(report: Report) -> &'static str {
    if report.packets > 0 && report.is_lossless() { ", no losses" } else { "" }
}

/// The figures that are shown beside the reader's report.
#[derive(Default)]
struct Meter {
    decoded: u64,
    bytes_at_last_packet: u64,
    bytes: Rate,
    packets: Rate,
    rows: Rate,
}

impl Meter {
    fn update(&mut self, now: Duration, bytes: u64, report: Report) {
        self.bytes.update(now, bytes);
        self.packets.update(now, report.packets);
        self.rows.update(now, report.rows);
    }

    fn totals(&self, bytes: u64, report: Report) -> String {
        format!("ratio {:.2}, {report}", self.decoded as f64 / bytes.max(1) as f64)
    }

    fn live_line(&self, now: Duration, bytes: u64, report: Report) -> String {
        let whole = |rate: &Rate| rate.per_second(now).map(|rate| rate.round() as u64);
        let byte_rate = whole(&self.bytes).map_or("? B".into(), |it| HumanBytes(it).to_string());
        let row_rate = whole(&self.rows).map_or("?".into(), |it| it.to_string());
        let (rates, totals) =
            (format!("{byte_rate}/s, {row_rate} rows/s"), self.totals(bytes, report));
        // The reader counts bytes as skipped only when a packet or the end follows them.
        match bytes - self.bytes_at_last_packet {
            unread @ 1.. if self.packets.is_stalled(now) => {
                format!("{rates}, no packet in the last {}, {totals}", HumanBytes(unread))
            }
            _ => format!("{rates}, {totals}{}", no_losses(report)),
        }
    }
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
    /// Returns `WouldBlock` after each arrival and each wait, which lets the line be refreshed.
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
