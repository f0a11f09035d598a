//! Buffers fields in a temporary file until they can be written.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};

use crate::input;

/// The memory that all the fields share, so that small ones never reach the disk.
const HELD_BYTES: usize = 32 << 20;

pub struct Spill {
    scratch: File,
    fields: Vec<Waiting>,
}

/// Where a field starts in the scratch file, how much of it is there, and its later bytes.
struct Waiting {
    start: u64,
    spilled: u64,
    bytes: Vec<u8>,
}

impl Spill {
    /// Room for fields of these lengths in bytes, which are then known by their places.
    pub fn new(lengths: impl Iterator<Item = u64>) -> Result<Self> {
        let mut end = 0u64;
        let fields = lengths.map(|len| {
            let start = end;
            end = end.saturating_add(len);
            Waiting { start, spilled: 0, bytes: Vec::new() }
        });
        Ok(Self { fields: fields.collect(), scratch: input::scratch_file()? })
    }

    pub fn add(&mut self, place: usize, new: &[u8]) -> Result<()> {
        let share = HELD_BYTES / self.fields.len();
        let Waiting { start, spilled, bytes } = &mut self.fields[place];
        if bytes.len() + new.len() <= share {
            bytes.extend_from_slice(new);
            return Ok(());
        }
        let mut write = || {
            self.scratch.seek(SeekFrom::Start(start.saturating_add(*spilled)))?;
            self.scratch.write_all(bytes)?;
            self.scratch.write_all(new)
        };
        write().context(input::NO_ROOM)?;
        *spilled += (bytes.len() + new.len()) as u64;
        bytes.clear();
        Ok(())
    }

    pub fn copy(&self, place: usize, out: &mut impl Write) -> io::Result<()> {
        let (Waiting { start, spilled, bytes }, mut scratch) = (&self.fields[place], &self.scratch);
        scratch.seek(SeekFrom::Start(*start))?;
        io::copy(&mut scratch.take(*spilled), out)?;
        out.write_all(bytes)
    }
}
