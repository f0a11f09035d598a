//! A FIFO. It is opened without waiting for a writer, so that Ctrl-C works before one has come.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Poll, Token};

use super::{Forward, POLL, READ_BYTES, ReadEnd, is_stopping, wait};

pub fn is_fifo(path: &str) -> bool {
    fs::metadata(path).is_ok_and(|it| it.file_type().is_fifo())
}

pub fn open(path: &str, reopens: bool) -> io::Result<Forward> {
    let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let (mut poll, path) = (Poll::new()?, path.to_owned());
    poll.registry().register(&mut SourceFd(&file.as_raw_fd()), Token(0), Interest::READABLE)?;
    Ok(Box::new(move |outbox| {
        let (mut buffer, mut end) = (vec![0; READ_BYTES], ReadEnd::Drained);
        loop {
            // With no writer yet, a read would report the end, but no event comes.
            let is_ready =
                wait(&mut poll, if end == ReadEnd::HasMore { Duration::ZERO } else { POLL })?;
            let is_last = is_stopping();
            if is_ready || is_last || end == ReadEnd::HasMore {
                end = outbox.forward(None, &mut file, &mut buffer)?;
                if is_last || end == ReadEnd::Closed && !reopens {
                    return Ok(());
                }
                if end == ReadEnd::Closed {
                    outbox.closed(None, format!("{path:?} was closed; waiting for a writer"));
                }
            }
        }
    }))
}
