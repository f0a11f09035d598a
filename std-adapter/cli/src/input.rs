//! Files and pipes to read, and the scratch files that let a pipe be read twice.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

pub const NO_ROOM: &str = "cannot write a scratch file; set TMPDIR to a folder with more room";
/// Enough of a file to detect its format.
const START_BYTES: u64 = 256;

/// A file or a pipe, whose start has been looked at.
pub struct Input {
    pub start: Vec<u8>,
    /// All of it, from the start.
    pub bytes: Sequence,
}

/// How messages name an input.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { format!("{path:?}") }
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let mut start = Vec::new();
        let mut pipe: Box<dyn Read> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            let file = File::open(path).context("cannot open it")?;
            let kind = file.metadata()?.file_type();
            ensure!(!kind.is_dir(), "it is a folder; name the files in it");
            if kind.is_file() {
                let region = Region::whole(file)?;
                region.clone().take(START_BYTES).read_to_end(&mut start)?;
                return Ok(Self { start, bytes: Sequence::Region(region) });
            }
            Box::new(file)
        };
        pipe.by_ref().take(START_BYTES).read_to_end(&mut start)?;
        Ok(Self { bytes: Sequence::Once(Box::new(Cursor::new(start.clone()).chain(pipe))), start })
    }
}

/// Bytes that may or may not allow going back.
pub enum Sequence {
    Region(Region),
    Once(Box<dyn Read>),
}

impl Sequence {
    /// The bytes that are left. Those of a pipe are copied to a scratch file.
    pub fn into_region(self) -> Result<Region> {
        match self {
            Self::Region(region) => Ok(region.rest()),
            Self::Once(mut pipe) => {
                let mut file = scratch_file()?;
                io::copy(&mut pipe, &mut file).context("cannot copy it to a scratch file")?;
                Ok(Region::whole(file)?)
            }
        }
    }
}

impl Read for Sequence {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Region(region) => region.read(buffer),
            Self::Once(pipe) => pipe.read(buffer),
        }
    }
}

/// An anonymous file, which is deleted when it is closed.
pub fn scratch_file() -> Result<File> {
    let folder = std::env::temp_dir();
    (tempfile::tempfile_in(&folder))
        .with_context(|| format!("cannot make a scratch file in {folder:?}; set TMPDIR"))
}

/// A fixed range of a file, with a position of its own. What is appended later is not seen.
#[derive(Clone)]
pub struct Region {
    file: Rc<File>,
    start: u64,
    len: u64,
    position: u64,
}

impl Region {
    pub fn whole(file: File) -> io::Result<Self> {
        Ok(Self { len: file.metadata()?.len(), file: Rc::new(file), start: 0, position: 0 })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// As much of `len` bytes from `offset` as there is.
    pub fn part(&self, offset: u64, len: u64) -> Self {
        let offset = offset.min(self.len);
        let (start, len) = (self.start + offset, len.min(self.len - offset));
        Self { file: self.file.clone(), start, len, position: 0 }
    }

    /// The part that has yet to be read.
    pub fn rest(&self) -> Self {
        self.part(self.position, u64::MAX)
    }
}

impl Read for Region {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.len.saturating_sub(self.position);
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(self.start + self.position.min(self.len)))?;
        let len = file.take(left).read(buffer)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Region {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.len.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
