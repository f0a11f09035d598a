//! A serial port, which may be unplugged and come back.

use std::path::Path;
use std::thread;

use anyhow::{Context, Result, ensure};
use serialport::SerialPort;

use super::{Event, Forward, Outbox, POLL, READ_BYTES, is_stopping, is_timeout};

pub fn open(name: &str, baud: u32) -> Result<Forward> {
    ensure!(
        !Path::new(name).is_file(),
        "{name:?} is a file, and not a serial port or a FIFO; `record -` reads standard input"
    );
    let port = open_port(name, baud);
    let port = port.with_context(|| format!("cannot open {name:?} as a serial port"))?;
    let name = name.to_owned();
    Ok(Box::new(move |outbox| {
        forward(port, &name, baud, outbox);
        Ok(())
    }))
}

fn open_port(name: &str, baud: u32) -> serialport::Result<Box<dyn SerialPort>> {
    serialport::new(name, baud).timeout(POLL).dtr_on_open(true).open()
}

fn forward(mut port: Box<dyn SerialPort>, name: &str, baud: u32, outbox: &Outbox) {
    let mut buffer = vec![0; READ_BYTES];
    loop {
        // After a stop, read once more to drain the OS's buffer.
        let is_last = is_stopping();
        match port.read(&mut buffer) {
            Ok(len @ 1..) => outbox.bytes(None, &buffer[..len]),
            Err(error) if is_timeout(&error) => {}
            _ => {
                // While the old one is open, the system gives the device another name.
                drop(port);
                outbox.closed(None, format!("{name:?} has gone; waiting for it"));
                let Some(new) = reopen(name, baud) else { return };
                outbox.send(Event::News(format!("{name:?} is back")));
                port = new;
            }
        }
        if is_last {
            return;
        }
    }
}

fn reopen(name: &str, baud: u32) -> Option<Box<dyn SerialPort>> {
    while !is_stopping() {
        thread::sleep(POLL);
        if let Ok(port) = open_port(name, baud) {
            return Some(port);
        }
    }
    None
}
