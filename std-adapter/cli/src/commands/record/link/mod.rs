//! Reads each link on a thread of its own, so that a slow disk loses no bytes.

#[cfg(unix)]
mod fifo;
mod serial;
mod tcp;
mod udp;

use std::io::{self, Read};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::is_stopping;
use crate::args::{LinkName, Record};

/// How long a link waits before it looks whether the recording has been stopped.
const POLL: Duration = Duration::from_millis(100);
/// Larger than any datagram.
const READ_BYTES: usize = 1 << 16;
/// The maximum number of bytes that wait for the disk.
const QUEUE_BYTES: usize = 64 << 20;
/// The maximum that is read from one sender at a time, and so also after a stop. It is more than
/// the OS buffers.
const TURN_BYTES: usize = 16 << 20;

/// One stream of bytes: a link, or one peer of a socket.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SenderId {
    /// The link's position on the command line.
    pub link: usize,
    pub peer: Option<SocketAddr>,
}

pub enum Event {
    Bytes(SenderId, Instant, Vec<u8>),
    /// Whatever comes from the sender next does not continue what came before.
    Closed(SenderId),
    News(String),
    /// A link has sent its last event.
    Ended(usize, Result<()>),
}

impl Event {
    fn queue_bytes(&self) -> usize {
        size_of::<Self>() + if let Self::Bytes(.., bytes) = self { bytes.len() } else { 0 }
    }
}

/// Reads a link until it ends or the recording is stopped.
type Forward = Box<dyn FnOnce(&Outbox) -> io::Result<()> + Send>;

pub struct Link {
    /// For a socket, this has the port that the OS assigned.
    pub name: LinkName,
    pub is_serial: bool,
    forward: Forward,
}

pub fn open_all(args: &Record) -> Result<Vec<Link>> {
    for (at, name) in args.links.iter().enumerate() {
        let is_socket = matches!(name, LinkName::Udp(_) | LinkName::Tcp(_));
        ensure!(is_socket || !args.links[..at].contains(name), "{name} is named twice");
    }
    args.links.iter().map(|name| open(name, args)).collect()
}

fn open(name: &LinkName, args: &Record) -> Result<Link> {
    let link = |name, forward| Link { name, is_serial: false, forward };
    let cannot_listen = |error: io::Error| {
        let hint = match error.kind() {
            io::ErrorKind::AddrNotAvailable => {
                "; name an address of this machine, and have the board send to it"
            }
            _ => "",
        };
        anyhow!("cannot listen on {name}: {error}{hint}")
    };
    Ok(match name {
        LinkName::Stdin => link(LinkName::Stdin, Box::new(forward_stdin)),
        LinkName::Udp(address) => {
            let (address, forward) = udp::listen(*address).map_err(cannot_listen)?;
            link(LinkName::Udp(address), forward)
        }
        LinkName::Tcp(address) => {
            let (address, forward) = tcp::listen(*address).map_err(cannot_listen)?;
            link(LinkName::Tcp(address), forward)
        }
        #[cfg(unix)]
        LinkName::Path(path) if fifo::is_fifo(path) => {
            let forward = fifo::open(path, args.reopen);
            link(name.clone(), forward.with_context(|| format!("cannot open {name}"))?)
        }
        LinkName::Path(path) => {
            Link { is_serial: true, ..link(name.clone(), serial::open(path, args.baud)?) }
        }
    })
}

/// Unlike the other links, this cannot notice a stop while it waits.
fn forward_stdin(outbox: &Outbox) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    while !is_stopping() {
        match io::stdin().read(&mut buffer) {
            Ok(0) => break,
            Ok(len) => outbox.bytes(None, &buffer[..len]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

pub fn start(links: Vec<Link>) -> Result<Inbox> {
    let ((events, receiver), queued) = (mpsc::channel(), Arc::<AtomicUsize>::default());
    for (link, Link { name, forward, .. }) in links.into_iter().enumerate() {
        let outbox = Outbox { link, events: events.clone(), queued: queued.clone() };
        let work = move || {
            let outcome = forward(&outbox).with_context(|| format!("cannot read {name}"));
            outbox.send(Event::Ended(link, outcome));
        };
        thread::Builder::new().spawn(work).context("cannot start a thread")?;
    }
    Ok(Inbox { events: receiver, queued })
}

/// The events of all links, each link's in order.
pub struct Inbox {
    events: mpsc::Receiver<Event>,
    queued: Arc<AtomicUsize>,
}

impl Inbox {
    /// `None` if nothing came for a while.
    pub fn next(&self) -> Option<Event> {
        let event = self.events.recv_timeout(POLL).ok()?;
        self.queued.fetch_sub(event.queue_bytes(), Relaxed);
        Some(event)
    }
}

struct Outbox {
    link: usize,
    events: mpsc::Sender<Event>,
    queued: Arc<AtomicUsize>,
}

/// Why reading from a sender stopped.
#[derive(PartialEq)]
enum ReadEnd {
    Drained,
    HasMore,
    Closed,
}

impl Outbox {
    /// Waits while the queue is full.
    fn send(&self, event: Event) {
        while self.queued.load(Relaxed) > QUEUE_BYTES {
            thread::sleep(Duration::from_millis(1));
        }
        self.queued.fetch_add(event.queue_bytes(), Relaxed);
        // The inbox is gone only while the process exits.
        let _ = self.events.send(event);
    }

    fn bytes(&self, peer: Option<SocketAddr>, bytes: &[u8]) {
        self.send(Event::Bytes(SenderId { link: self.link, peer }, Instant::now(), bytes.into()));
    }

    fn closed(&self, peer: Option<SocketAddr>, news: String) {
        self.send(Event::Closed(SenderId { link: self.link, peer }));
        self.send(Event::News(news));
    }

    /// Passes on what `input` has, up to [`TURN_BYTES`]. It must not block.
    fn forward(
        &self,
        peer: Option<SocketAddr>,
        input: &mut impl Read,
        buffer: &mut [u8],
    ) -> io::Result<ReadEnd> {
        let mut total = 0;
        while total < TURN_BYTES {
            match input.read(buffer) {
                Ok(0) => return Ok(ReadEnd::Closed),
                Ok(len) => {
                    self.bytes(peer, &buffer[..len]);
                    total += len;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Ok(ReadEnd::Drained);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(ReadEnd::HasMore)
    }
}

fn is_timeout(error: &io::Error) -> bool {
    use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
    matches!(error.kind(), Interrupted | TimedOut | WouldBlock)
}

/// Waits for at most `timeout`, and returns whether anything that `poll` watches became ready.
fn wait(poll: &mut mio::Poll, timeout: Duration) -> io::Result<bool> {
    let mut events = mio::Events::with_capacity(256);
    match poll.poll(&mut events, Some(timeout)) {
        Err(error) if !is_timeout(&error) => Err(error),
        _ => Ok(!events.is_empty()),
    }
}
