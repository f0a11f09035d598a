//! Where results go: standard output, or a file that appears only when it is whole.

use std::cell::Cell;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use batchwire::stream::NewFile;

/// The files that are being written. They are kept here so that Ctrl-C can remove them.
static UNFINISHED: Mutex<Vec<Option<NewFile>>> = Mutex::new(Vec::new());
static READER_HAS_LEFT: AtomicBool = AtomicBool::new(false);

thread_local!(static HOLDS_UNFINISHED: Cell<bool> = const { Cell::new(false) });

fn with_unfinished<T>(work: impl FnOnce(&mut Vec<Option<NewFile>>) -> T) -> T {
    let mut files = UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner);
    HOLDS_UNFINISHED.set(true);
    let result = work(&mut files);
    HOLDS_UNFINISHED.set(false);
    result
}

/// Removes the unfinished files, calls `last`, and ends the process. If several threads call this
/// at once, only one proceeds. If the allocator calls it while the list of files is locked, the
/// files are left behind.
pub fn abandon_and_exit(code: u8, last: impl FnOnce()) -> ! {
    let exit = |files: &mut Vec<Option<NewFile>>| {
        files.clear();
        last();
        std::process::exit(code.into())
    };
    if HOLDS_UNFINISHED.get() { exit(&mut Vec::new()) } else { with_unfinished(exit) }
}

/// Whether standard output is a pipe that has been closed at the other end.
pub fn reader_has_left() -> bool {
    READER_HAS_LEFT.load(Relaxed)
}

/// Refuses to fill a terminal with bytes that are not text.
pub fn check_binary(path: &Path) -> Result<()> {
    let is_terminal = path == Path::new("-") && io::stdout().is_terminal();
    ensure!(!is_terminal, "the output is not text; name a file, or redirect standard output");
    Ok(())
}

/// A buffered output. Dropped without [`commit`](Self::commit), it leaves no file.
pub struct Output {
    writer: BufWriter<Box<dyn Write>>,
    /// The path, if no file that is there may be replaced.
    protected: Option<PathBuf>,
    /// Its place among the unfinished files.
    place: Option<usize>,
}

impl Output {
    pub fn create(path: &Path, force: bool) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::stdout());
        }
        let protected = (!force).then(|| path.to_owned());
        protected.as_deref().map_or(Ok(()), check_absent)?;
        let place = with_unfinished(|files| {
            files.push(Some(NewFile::create(path)?));
            io::Result::Ok(files.len() - 1)
        })?;
        let writer = BufWriter::with_capacity(1 << 16, Box::new(Unfinished(place)) as _);
        Ok(Self { writer, protected, place: Some(place) })
    }

    pub fn stdout() -> Self {
        let writer = Box::new(Stdout(io::stdout()));
        Self { writer: BufWriter::with_capacity(1 << 16, writer), protected: None, place: None }
    }

    pub fn commit(self) -> Result<()> {
        Self::commit_all(vec![self])
    }

    /// No file appears until all have been written.
    pub fn commit_all(mut outputs: Vec<Self>) -> Result<()> {
        for output in &mut outputs {
            output.writer.flush()?;
            // Check again, since the file may have appeared during the work.
            output.protected.as_deref().map_or(Ok(()), check_absent)?;
        }
        let mut places = outputs.iter().filter_map(|output| output.place);
        Ok(with_unfinished(|files| {
            places.try_for_each(|place| files[place].take().map_or(Ok(()), NewFile::commit))
        })?)
    }
}

fn check_absent(path: &Path) -> Result<()> {
    ensure!(path.symlink_metadata().is_err(), "{path:?} exists; --force replaces it");
    Ok(())
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

struct Unfinished(usize);

impl Write for Unfinished {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        with_unfinished(|files| files[self.0].as_mut().ok_or(io::ErrorKind::NotFound)?.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        with_unfinished(|files| files[self.0] = None);
    }
}

/// Standard output, whose errors say so.
pub struct Stdout(pub io::Stdout);

fn stdout_error(error: io::Error) -> io::Error {
    READER_HAS_LEFT.fetch_or(error.kind() == io::ErrorKind::BrokenPipe, Relaxed);
    io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(stdout_error)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(stdout_error)
    }
}
