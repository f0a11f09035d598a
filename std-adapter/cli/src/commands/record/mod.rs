//! `batchwire record`. Every byte is saved as it comes, damage too, so a reader can account for it.
//!
//! Each link has a thread that reads it, the main thread saves and counts, and one more thread
//! writes to the terminal. No thread waits for that one, so a stalled terminal loses nothing.

mod clash;
mod link;
mod meter;
mod rate;
mod screen;
mod senders;
mod sink;
mod text;
mod watch;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use batchwire::packet::PacketKind;
use batchwire::stream::arrival_note;

use crate::args::{LinkName, Record};
use crate::{output, signals};
use clash::Clashes;
use link::{Event, Inbox, SenderId};
use meter::Meter;
use screen::Screen;
use senders::{Piece, Senders, Take};
use sink::Sink;

/// How often the file is synced and the figures are renewed.
const REFRESH: Duration = Duration::from_millis(500);

static STOPPING: AtomicBool = AtomicBool::new(false);

fn is_stopping() -> bool {
    STOPPING.load(Relaxed)
}

pub fn run(args: &Record) -> Result<()> {
    output::check_binary(&args.output.path)?;
    signals::on_stop(|| STOPPING.store(true, Relaxed))?;
    // The links first: a wrong name must not leave an empty file.
    let links = link::open_all(args)?;
    let names = Vec::from_iter(links.iter().map(|link| link.name.clone()));
    let has_serial_port = links.iter().any(|link| link.is_serial);
    let is_shared = names.len() > 1 || names.iter().any(|name| socket_of(name).is_some());
    let mut recorder = Recorder {
        sink: Sink::create(args)?,
        screen: Screen::start(args.watch, args.limits.all())?,
        senders: Senders::new(args.limits.all()),
        meter: Meter::new(args.limits.all()),
        clashes: Clashes::default(),
        start: Instant::now(),
        saves_pieces: is_shared || args.arrivals,
        arrival_clock: args.arrivals.then(WallClock::start),
        pieces: Vec::new(),
        is_synced: true,
        names,
    };
    recorder.names.iter().filter_map(greeting).for_each(|news| recorder.screen.say(news));
    let outcome = link::start(links).and_then(|inbox| recorder.record(&inbox));
    let outcome = outcome.and(recorder.sink.finish());
    recorder.screen.finish(recorder.meter.summary(has_serial_port));
    outcome
}

fn socket_of(name: &LinkName) -> Option<SocketAddr> {
    if let LinkName::Udp(address) | LinkName::Tcp(address) = name { Some(*address) } else { None }
}

fn greeting(name: &LinkName) -> Option<String> {
    Some(match socket_of(name)?.ip().is_loopback() {
        true => format!("listening on {name} for this machine only; host 0.0.0.0 lets others in"),
        false => format!("listening on {name} for anyone who can reach it"),
    })
}

/// The wall clock, read once, so that setting it during a recording puts no step in the arrivals.
#[derive(Clone, Copy)]
struct WallClock {
    start: Instant,
    start_us: i64,
}

impl WallClock {
    fn start() -> Self {
        let start_us = match SystemTime::UNIX_EPOCH.elapsed() {
            Ok(after) => after.as_micros() as i64,
            Err(before) => -(before.duration().as_micros() as i64),
        };
        Self { start: Instant::now(), start_us }
    }

    fn time_us(self, at: Instant) -> i64 {
        self.start_us + at.duration_since(self.start).as_micros() as i64
    }
}

struct Recorder {
    names: Vec<LinkName>,
    sink: Sink,
    screen: Screen,
    senders: Senders,
    meter: Meter,
    clashes: Clashes,
    start: Instant,
    /// Whether packets are saved only once they are complete, because other bytes may be written
    /// between two of them.
    saves_pieces: bool,
    arrival_clock: Option<WallClock>,
    /// The bytes of the next write.
    pieces: Vec<u8>,
    is_synced: bool,
}

impl Recorder {
    /// Returns when every link has ended. If one fails, the others are stopped.
    fn record(&mut self, inbox: &Inbox) -> Result<()> {
        let (mut open, mut outcome) = (Vec::from_iter(0..self.names.len()), Ok(()));
        // The time up to which the links have been heard, which lags while the queue is long.
        let (mut heard, mut refreshed) = (self.start, self.start);
        while !open.is_empty() {
            match inbox.next() {
                Some(Event::Bytes(sender, at, bytes)) => {
                    heard = at;
                    if !self.saves_pieces {
                        self.save(&bytes)?;
                    }
                    self.cut(|senders, take| senders.push(sender, at, &bytes, take))?;
                }
                Some(Event::Closed(sender)) => self.cut(|all, take| all.close(sender, take))?,
                Some(Event::News(news)) => self.screen.say(news),
                Some(Event::Ended(link, ending)) => {
                    open.retain(|&it| it != link);
                    STOPPING.fetch_or(ending.is_err(), Relaxed);
                    outcome = outcome.and(ending);
                    self.cut(|all, take| all.close(SenderId { link, peer: None }, take))?;
                }
                // A read of standard input cannot be cancelled.
                None if is_stopping()
                    && open.iter().all(|&it| self.names[it] == LinkName::Stdin) =>
                {
                    break;
                }
                None => heard = Instant::now(),
            }
            self.meter.update_rates(self.start.elapsed());
            if refreshed.elapsed() >= REFRESH {
                refreshed = Instant::now();
                self.refresh(heard)?;
            }
        }
        self.cut(Senders::close_all)?;
        self.meter.end(|packet| self.screen.watch(packet))?;
        self.replace_old_file()?;
        outcome
    }

    fn refresh(&mut self, heard: Instant) -> Result<()> {
        self.cut(|senders, take| {
            senders.notice_silence(heard, take);
            Ok(())
        })?;
        self.screen.set_status(self.meter.live_line(self.start.elapsed()));
        if std::mem::replace(&mut self.is_synced, true) { Ok(()) } else { self.sink.sync() }
    }

    /// Shows and saves the pieces that `work` finds.
    fn cut(&mut self, work: impl FnOnce(&mut Senders, &mut Take) -> Result<()>) -> Result<()> {
        let mut pieces = std::mem::take(&mut self.pieces);
        let name = |sender: SenderId| match (sender.peer, &self.names[sender.link]) {
            (Some(peer), _) => peer.to_string(),
            (None, LinkName::Path(path)) => path.clone(),
            (None, _) => "stdin".into(),
        };
        work(&mut self.senders, &mut |sender, piece| match piece {
            Piece::Line(line) => self.screen.quote(&name(sender), &line),
            _ if !self.saves_pieces => {}
            Piece::Other(bytes) => pieces.extend_from_slice(bytes),
            Piece::Packet(bytes, stamp, arrived) => {
                pieces.extend_from_slice(bytes);
                // End markers have no time, and another recorder's notes look like end markers.
                if let Some(clock) = self.arrival_clock.filter(|_| stamp.kind != PacketKind::End) {
                    // It fails only for an invalid header.
                    pieces.extend(arrival_note(bytes, clock.time_us(arrived)).iter().flatten());
                }
                if let Some(other) = self.clashes.check(sender, stamp) {
                    let (one, other, source) = (name(sender), name(other), stamp.source);
                    self.screen.say(format!(
                        "{one} and {other} both send as source {source}, which reads as one board \
                         that keeps restarting; give each its own source id"
                    ));
                }
            }
        })?;
        self.save(&pieces)?;
        pieces.clear();
        self.pieces = pieces;
        Ok(())
    }

    fn save(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.sink.write(bytes).context("cannot save the recording")?;
        self.is_synced = false;
        self.meter.count(bytes, |packet| self.screen.watch(packet))?;
        self.replace_old_file()
    }

    fn replace_old_file(&mut self) -> Result<()> {
        if self.meter.has_source() { self.sink.replace_old_file() } else { Ok(()) }
    }
}
