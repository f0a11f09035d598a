//! A file that appears under its name only when it is whole.

use std::fs;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::error::about;
use super::sync::sync_file;

/// A file that is written under a temporary name, and takes its own on [`commit`](Self::commit).
///
/// Until then any old file of that name is untouched. If this is dropped, it leaves nothing.
#[derive(Debug)]
#[must_use = "the file is thrown away unless it is committed"]
pub struct NewFile {
    file: NamedTempFile,
    path: PathBuf,
}

impl NewFile {
    /// Starts the file that will be `path`. If that is a link, its target is what gets replaced.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        Self::start(path).map_err(|error| about("create", path, error))
    }

    fn start(given: &Path) -> io::Result<Self> {
        let path = target_of(given)?;
        // Only `NotFound` means that there is no old file. Ignoring other errors would lose its
        // permissions.
        let old = match fs::metadata(given) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            old => Some(old?),
        };
        let (Some(folder), true) = (path.parent(), old.as_ref().is_none_or(fs::Metadata::is_file))
        else {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        };
        // Made as any other file is, so that the umask decides who may read it.
        let create = |path: &Path| fs::File::create_new(path);
        let file = tempfile::Builder::new()
            .prefix(".batchwire-")
            .suffix(".tmp")
            .make_in(folder, create)?;
        if let Some(old) = old {
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { file, path })
    }

    /// Goes back to the start, to write over what is there.
    pub(crate) fn rewind(&mut self) -> io::Result<()> {
        self.file.as_file().rewind().map_err(|error| about("write", &self.path, error))
    }

    /// Writes the file through to the disk, where its file system can, and gives it its name.
    pub fn commit(self) -> io::Result<()> {
        let Self { mut file, path } = self;
        // Not tempfile's `persist`: on Windows only std's rename can replace a file that is open.
        let saved = sync_file(file.as_file()).and_then(|()| fs::rename(file.path(), &path));
        saved.map_err(|error| about("save", &path, error))?;
        file.disable_cleanup(true);
        // The new name should outlast a power cut too, but not every system can sync a folder.
        drop(path.parent().map(|folder| sync_file(&fs::File::open(folder)?)));
        Ok(())
    }
}

/// Where `path` leads, whether or not a file is there yet.
fn target_of(path: &Path) -> io::Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let target = match fs::symlink_metadata(&path) {
            Ok(found) if found.is_symlink() => fs::read_link(&path)?,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => return Ok(path),
        };
        path.pop();
        path.push(target);
    }
    Err(io::Error::new(io::ErrorKind::InvalidInput, "its links go round in a circle"))
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file().write(bytes).map_err(|error| about("write", &self.path, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
