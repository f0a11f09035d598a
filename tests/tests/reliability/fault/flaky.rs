//! A reader or a writer that fails when the plan says so.

use std::io::{self, Read, Write};

use super::{Fault, strike, transfer};

/// What it writes to must have its room already, or growing that would be an allocation to refuse.
pub struct Flaky<T>(pub T);

impl<R: Read> Read for Flaky<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = transfer("read", buffer.len()).map_err(io::Error::from_raw_os_error)?;
        self.0.read(&mut buffer[..len])
    }
}

impl<W: Write> Write for Flaky<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = transfer("write", bytes.len()).map_err(io::Error::from_raw_os_error)?;
        self.0.write(&bytes[..len])
    }

    fn flush(&mut self) -> io::Result<()> {
        match strike("flush", &[Fault::Broken]) {
            Some(_) => Err(io::Error::from_raw_os_error(libc::EIO)),
            None => self.0.flush(),
        }
    }
}
