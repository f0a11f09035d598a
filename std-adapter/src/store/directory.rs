//! Packets in a directory that several processes share, and their names.

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{self, Path, PathBuf};
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use super::{FreeingStore, Store};
use crate::{Error, ErrorKind, Limit, Limits};

const WHOLE: &str = ".bwire";
const PARTIAL: &str = ".partial";
/// The file that holds the number of the layout. With none, the layout is the first.
const LAYOUT: &str = "batchwire-layout";

/// A directory with one file, `ID.bwire`, for each packet. Other files are left alone.
///
/// A packet is written as `ID.partial` and then renamed, so a reader sees all of it or none,
/// whenever its writer dies. Files are not synced: after a power cut, one may fail its checksums.
#[derive(Clone, Debug)]
pub struct DirectoryStore {
    directory: PathBuf,
    limits: Limits,
}

impl DirectoryStore {
    /// Opens `directory`, creating it if need be. One in the layout of a later release is refused.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, DirectoryError> {
        let given = directory.as_ref();
        let directory = path::absolute(given).map_err(failed("open", given))?;
        fs::create_dir_all(&directory).map_err(failed("create", &directory))?;
        let layout = directory.join(LAYOUT);
        unless_gone(check_layout(&layout)).map_err(failed("read", &layout))?;
        Ok(Self { directory, limits: Limits::DEFAULT })
    }

    /// Sets the limits. A get refuses to read a file of more than [`Limit::PacketBytes`].
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Stores `packet` under a new id.
    pub fn put(&self, packet: &[u8]) -> Result<PacketId, DirectoryError> {
        self.put_with(|file| file.write_all(packet))
    }

    /// Stores what `write` writes, unbuffered, under a new id. After an error nothing is left.
    pub fn put_with(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<PacketId, DirectoryError> {
        let (mut id, mut file) = self.write_partial(write)?;
        loop {
            // On Windows and SMB a lock blocks reads, and it would follow the file to its new name.
            drop(file.unlock());
            let partial = self.path(id, PARTIAL);
            match fs::rename(&partial, self.path(id, WHOLE)) {
                Ok(()) => return Ok(id),
                // Once unlocked it looked abandoned, and was removed. It is still open here.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    (id, file) = self.write_partial(|copy| {
                        file.rewind().and_then(|()| io::copy(&mut file, copy)).map(drop)
                    })?;
                }
                Err(error) => return Err(discard("rename", &partial, error)),
            }
        }
    }

    fn write_partial(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(PacketId, File), DirectoryError> {
        let (id, mut file) = self.create_partial()?;
        write(&mut file).map_err(|error| discard("write", &self.path(id, PARTIAL), error))?;
        Ok((id, file))
    }

    /// The lock on the file says that its writer is alive. The system lifts it when that dies.
    fn create_partial(&self) -> Result<(PacketId, File), DirectoryError> {
        loop {
            let id = PacketId::generate().map_err(failed("name a file in", &self.directory))?;
            let path = self.path(id, PARTIAL);
            let file = File::create_new(&path).map_err(failed("create", &path))?;
            // Where files cannot be locked, `remove_abandoned` cannot lock them either, and fails.
            let is_contested = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
            // Until it was locked, the file looked abandoned, and may have been removed.
            let is_there = path.try_exists().map_err(|error| discard("create", &path, error))?;
            if is_there && !is_contested {
                return Ok((id, file));
            }
        }
    }

    /// The ids of the whole packets, oldest first.
    pub fn list(&self) -> Result<Vec<PacketId>, DirectoryError> {
        self.ids(WHOLE)
    }

    /// Removes the partial files of writers that have died, and returns how many there were. A
    /// write in progress is left alone, however slow it is.
    pub fn remove_abandoned(&self) -> Result<usize, DirectoryError> {
        let mut removed = 0;
        for id in self.ids(PARTIAL)? {
            let path = self.path(id, PARTIAL);
            // NFS gives an exclusive lock only to a file that is open for writing.
            let remove = |file: File| match file.try_lock_shared() {
                Ok(()) => fs::remove_file(&path).map(|()| removed += 1),
                Err(TryLockError::WouldBlock) => Ok(()),
                Err(TryLockError::Error(error)) => Err(error),
            };
            unless_gone(File::open(&path).and_then(remove)).map_err(failed("remove", &path))?;
        }
        Ok(removed)
    }

    fn ids(&self, suffix: &str) -> Result<Vec<PacketId>, DirectoryError> {
        let list = || {
            let mut ids = Vec::new();
            for entry in fs::read_dir(&self.directory)? {
                let entry = entry?;
                let name = entry.file_name();
                let id: Option<PacketId> =
                    name.to_str().and_then(|name| name.strip_suffix(suffix)?.parse().ok());
                ids.try_reserve(1)?;
                ids.extend(id.filter(|_| entry.file_type().is_ok_and(|kind| kind.is_file())));
            }
            ids.sort_unstable();
            Ok(ids)
        };
        list().map_err(failed("list", &self.directory))
    }

    fn path(&self, id: PacketId, suffix: &str) -> PathBuf {
        self.directory.join(format!("{id}{suffix}"))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let refuse = |kind, cause: ErrorKind| io::Error::new(kind, Error::from(cause));
        let file = File::open(path)?;
        let found = file.metadata()?.len();
        let checked = self.limits.check(Limit::PacketBytes, found);
        checked.map_err(|cause| refuse(io::ErrorKind::FileTooLarge, cause))?;
        let (mut packet, len) = (Vec::new(), usize::try_from(found).unwrap_or(usize::MAX));
        packet
            .try_reserve_exact(len)
            .map_err(|_| refuse(io::ErrorKind::OutOfMemory, ErrorKind::OutOfMemory(len)))?;
        file.take(found).read_to_end(&mut packet)?;
        Ok(packet)
    }
}

impl Store for DirectoryStore {
    type Id = PacketId;
    type Value = Vec<u8>;
    type Error = DirectoryError;

    fn get(&self, id: &PacketId) -> Result<Vec<u8>, DirectoryError> {
        let path = self.path(*id, WHOLE);
        self.read(&path).map_err(failed("read", &path))
    }

    /// Removes every file that it can, and then returns the first error.
    fn free(&self, ids: &[PacketId]) -> Result<(), DirectoryError> {
        let mut result = Ok(());
        for &id in ids {
            let path = self.path(id, WHOLE);
            let removed = unless_gone(fs::remove_file(&path));
            result = result.and(removed.map_err(failed("remove", &path)));
        }
        result
    }
}

impl FreeingStore<DirectoryStore> {
    /// The ids in the directory that do not wait to be freed, oldest first. With explicit freeing
    /// off, that is all of them.
    pub fn unread(&self) -> Result<Vec<PacketId>, DirectoryError> {
        // In this order, an id that another thread frees meanwhile is in both or in neither.
        let waiting = self.waiting();
        let mut ids = self.store().list()?;
        ids.retain(|id| !waiting.contains(id));
        Ok(ids)
    }
}

fn check_layout(path: &Path) -> io::Result<()> {
    let mut number = Vec::new();
    File::open(path)?.take(20).read_to_end(&mut number)?;
    match number.trim_ascii() {
        b"1" => Ok(()),
        other => {
            let other = other.escape_ascii();
            let reason = format!("the layout is \"{other}\", and this release knows only 1");
            Err(io::Error::new(io::ErrorKind::Unsupported, reason))
        }
    }
}

fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Removes a partial file after an error.
fn discard(action: &'static str, partial: &Path, cause: io::Error) -> DirectoryError {
    // If this fails too, the file is left for `remove_abandoned`.
    drop(fs::remove_file(partial));
    failed(action, partial)(cause)
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> DirectoryError {
    move |cause| DirectoryError { action, path: path.to_owned(), cause }
}

/// What a [`DirectoryStore`] could not do, to which file, and why.
// The path is quoted and escaped, since it is the user's text.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {path:?}: {cause}")]
pub struct DirectoryError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

impl DirectoryError {
    /// The file or directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The cause. A packet that has been freed is [`NotFound`](io::ErrorKind::NotFound).
    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }
}

/// The name of a packet in a [`DirectoryStore`].
///
/// Ids sort by the time when their put began. As text, one is 32 hexadecimal digits, so it can be
/// sent to another process and can never name a file elsewhere.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PacketId(u128);

impl PacketId {
    /// The time in nanoseconds, which is strictly increasing within this process, and then 64
    /// random bits.
    fn generate() -> io::Result<Self> {
        static LAST: Mutex<u64> = Mutex::new(0);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        *last = last.saturating_add(1).max(now.as_nanos() as u64);
        Ok(Self(u128::from(*last) << 64 | u128::from(getrandom::u64()?)))
    }
}

impl FromStr for PacketId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // Only the one spelling, so that an id and a file name each lead to the other.
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        match u128::from_str_radix(text, 16) {
            Ok(id) if text.len() == 32 && text.bytes().all(is_digit) => Ok(Self(id)),
            _ => {
                let reason = "a packet id is 32 hexadecimal digits, in lower case";
                Err(ErrorKind::InvalidArgument(reason).into())
            }
        }
    }
}

impl fmt::Display for PacketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for PacketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PacketId({self})")
    }
}
