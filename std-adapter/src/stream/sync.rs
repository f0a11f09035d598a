//! Writes a file through to its disk, as far as its file system can.

use std::fs::File;
use std::io;

/// [`File::sync_all`], except that a file which cannot be synced, such as a pipe, is no error.
///
/// On macOS `sync_all` is `F_FULLFSYNC`, which network shares refuse although they take `fsync`.
pub fn sync_file(file: &File) -> io::Result<()> {
    let synced = file.sync_all();
    #[cfg(unix)]
    let synced = match synced {
        Err(error) if is_unsupported(&error) => rustix::fs::fsync(file).map_err(Into::into),
        synced => synced,
    };
    synced.or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

fn is_unsupported(error: &io::Error) -> bool {
    // std has no kind for these: on macOS, `ENOTSUP` is not `EOPNOTSUPP`.
    #[cfg(unix)]
    if let Some(rustix::io::Errno::NOTSUP | rustix::io::Errno::NOTTY) =
        rustix::io::Errno::from_io_error(error)
    {
        return true;
    }
    matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput)
}
