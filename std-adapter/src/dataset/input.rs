//! Reads ranges of files, through one buffer.
//!
//! Files are not memory-mapped, because truncating a mapped file kills the process. A file is open
//! only during a call, so a dataset may have any number of files, and shares no handle with a
//! forked child.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::DatasetOptions;
use super::error::{DatasetError, Result};
use crate::{ErrorKind, heap};

/// A larger buffer is freed when its file is closed.
const KEPT_BYTES: usize = 16 << 20;

/// Opens a regular file. A pipe or a device is rejected, since it cannot be read twice and opening
/// it may block.
pub(super) fn open(path: &Path) -> Result<File> {
    let opened = fs::metadata(path).and_then(|metadata| match metadata.is_file() {
        true => File::open(path),
        false => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
    });
    opened.map_err(|error| DatasetError::io(path, error))
}

#[derive(Default)]
pub(super) struct Input {
    file: Option<(Arc<Path>, File)>,
    buffer: Vec<u8>,
    /// The range of the file that the buffer holds.
    held: Range<u64>,
    /// Whether offsets wrap around at the end of the file.
    is_ring: bool,
}

impl Input {
    pub(super) fn new(options: &DatasetOptions) -> Self {
        Self { is_ring: options.ring, ..Self::default() }
    }

    /// The bytes in `range`. If they are not buffered, it also reads ahead, up to the offset
    /// `ahead`.
    #[inline]
    pub(super) fn read(
        &mut self,
        path: &Arc<Path>,
        range: Range<u64>,
        ahead: u64,
    ) -> Result<&[u8]> {
        let is_open = self.file.as_ref().is_some_and(|(own, _)| Arc::ptr_eq(own, path));
        if !is_open || range.start < self.held.start || self.held.end < range.end {
            self.fill(path, range.clone(), ahead)?;
        }
        let within = |offset: u64| (offset - self.held.start) as usize;
        Ok(&self.buffer[within(range.start)..within(range.end)])
    }

    fn fill(&mut self, path: &Arc<Path>, range: Range<u64>, ahead: u64) -> Result<()> {
        self.held = 0..0;
        let file = match &mut self.file {
            Some((own, file)) if Arc::ptr_eq(own, path) => file,
            other => &mut other.insert((Arc::clone(path), open(path)?)).1,
        };
        let size = |end: u64| usize::try_from(end - range.start).map_err(|_| ErrorKind::Overflow);
        let (len, room) = (size(range.end)?, size(ahead.max(range.end))?);
        if self.buffer.len() < room {
            heap::resize(&mut self.buffer, room)?;
        }
        let filled = match self.is_ring {
            true => read_round(file, range.start, &mut self.buffer[..len]),
            false => read_at_least(file, range.start, len, &mut self.buffer[..room]),
        };
        let filled = filled.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => DatasetError::Changed { path: path.to_path_buf() },
            _ => DatasetError::io(path, error),
        })?;
        self.held = range.start..range.start + filled as u64;
        Ok(())
    }

    pub(super) fn close(&mut self) {
        self.file = None;
        if self.buffer.len() > KEPT_BYTES {
            self.buffer = Vec::new();
        }
    }
}

fn read_round(file: &mut File, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
    let size = file.metadata()?.len();
    let start = offset.checked_rem(size).ok_or(io::ErrorKind::UnexpectedEof)?;
    let (first, rest) = bytes.split_at_mut((bytes.len() as u64).min(size - start) as usize);
    Ok(read_at_least(file, start, first.len(), first)? + read_at_least(file, 0, rest.len(), rest)?)
}

fn read_at_least(file: &mut File, offset: u64, len: usize, room: &mut [u8]) -> io::Result<usize> {
    file.seek(SeekFrom::Start(offset))?;
    let mut filled = 0;
    while filled < len {
        match file.read(&mut room[filled..]) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(more) => filled += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
