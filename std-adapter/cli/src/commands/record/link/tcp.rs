//! A TCP listener and its connections.
//!
//! One thread reads them all, the oldest first, so that what a board sent before it reconnected
//! comes before what it sends after.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Poll, Token};
use socket2::{SockRef, TcpKeepalive};

use super::{Event, Forward, Outbox, POLL, READ_BYTES, ReadEnd, is_stopping, wait};

/// A board that loses power never closes its connection. Probes find that out after this silence.
const KEEPALIVE: Duration = Duration::from_secs(15);
/// The length of the listener's backlog.
const ACCEPTS_IN_TURN: usize = 1024;

struct Server {
    poll: Poll,
    listener: TcpListener,
    connections: Vec<(TcpStream, SocketAddr)>,
    /// Whether a failure to accept has been reported since the last success.
    is_refusing: bool,
}

pub fn listen(address: SocketAddr) -> io::Result<(SocketAddr, Forward)> {
    let (poll, mut listener) = (Poll::new()?, TcpListener::bind(address)?);
    poll.registry().register(&mut listener, Token(0), Interest::READABLE)?;
    let address = listener.local_addr()?;
    let server = Server { poll, listener, connections: Vec::new(), is_refusing: false };
    Ok((address, Box::new(move |outbox| server.forward(outbox))))
}

impl Server {
    fn forward(mut self, outbox: &Outbox) -> io::Result<()> {
        let mut buffer = vec![0; READ_BYTES];
        loop {
            let (is_last, mut timeout) = (is_stopping(), POLL);
            self.accept(outbox);
            self.connections.retain_mut(|(stream, peer)| {
                let news = match outbox.forward(Some(*peer), stream, &mut buffer) {
                    Ok(ReadEnd::Drained) => return true,
                    Ok(ReadEnd::HasMore) => {
                        timeout = Duration::ZERO;
                        return true;
                    }
                    Ok(ReadEnd::Closed) => format!("{peer} has disconnected"),
                    Err(error) => format!("{peer} has disconnected: {error}"),
                };
                outbox.closed(Some(*peer), news);
                false
            });
            if is_last {
                return Ok(());
            }
            wait(&mut self.poll, timeout)?;
        }
    }

    /// A failure, as for a lack of file descriptors, must not end the other boards' recording.
    fn accept(&mut self, outbox: &Outbox) {
        for _ in 0..ACCEPTS_IN_TURN {
            match self.listener.accept() {
                Ok((mut stream, peer)) => {
                    // Without keepalive, a dead connection stays open. Without polling it, it is
                    // read only at each timeout.
                    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
                    let _ = SockRef::from(&stream).set_tcp_keepalive(&keepalive);
                    let _ =
                        self.poll.registry().register(&mut stream, Token(0), Interest::READABLE);
                    outbox.send(Event::News(format!("{peer} has connected")));
                    self.connections.push((stream, peer));
                    self.is_refusing = false;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) => {
                    if !std::mem::replace(&mut self.is_refusing, true) {
                        outbox.send(Event::News(format!("cannot accept a connection: {error}")));
                    }
                    return;
                }
            }
        }
    }
}
