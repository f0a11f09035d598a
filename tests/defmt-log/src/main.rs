//! `batchwire-defmt-log ELF LOG` prints each message of a firmware's log, and fails on a bad one.

use std::error::Error;

use defmt_decoder::{DecodeError, Table};

fn main() -> Result<(), Box<dyn Error>> {
    let files = std::env::args_os().skip(1).map(std::fs::read).collect::<Result<Vec<_>, _>>()?;
    let [elf, log] = &files[..] else { return Err("usage: batchwire-defmt-log ELF LOG".into()) };
    let table = Table::parse(elf)?.ok_or("the firmware has no table of messages")?;
    let mut decoder = table.new_stream_decoder();
    decoder.received(log);
    loop {
        match decoder.decode() {
            Ok(frame) => println!("{}", frame.display(false)),
            Err(DecodeError::UnexpectedEof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}
