//! A UDP socket. Each peer's datagrams are a stream, so a packet may span several.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use socket2::SockRef;

use super::{Forward, Outbox, POLL, READ_BYTES, TURN_BYTES, is_stopping, is_timeout};

/// The receive buffer to request. The default holds only a few large datagrams.
const SOCKET_BYTES: usize = 8 << 20;
/// A lower bound on what a datagram takes in that buffer, besides its own bytes.
const DATAGRAM_OVERHEAD: usize = 256;

pub fn listen(address: SocketAddr) -> io::Result<(SocketAddr, Forward)> {
    let socket = UdpSocket::bind(address)?;
    // Linux clamps the size to its limit. Other systems refuse a size that is over theirs.
    let mut sizes = (0..6).map(|halvings| SOCKET_BYTES >> halvings);
    sizes.any(|size| SockRef::from(&socket).set_recv_buffer_size(size).is_ok());
    socket.set_read_timeout(Some(POLL))?;
    Ok((socket.local_addr()?, Box::new(move |outbox| forward(&socket, outbox))))
}

fn forward(socket: &UdpSocket, outbox: &Outbox) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    let mut receive = || match socket.recv_from(&mut buffer) {
        Ok((len, peer)) => {
            outbox.bytes(Some(peer), &buffer[..len]);
            Ok(Some(len))
        }
        Err(error) if is_timeout(&error) => Ok(None),
        Err(error) => Err(error),
    };
    while !is_stopping() {
        receive()?;
    }
    socket.set_nonblocking(true)?;
    let mut total = 0;
    while total < TURN_BYTES
        && let Some(len) = receive()?
    {
        total += len + DATAGRAM_OVERHEAD;
    }
    Ok(())
}
