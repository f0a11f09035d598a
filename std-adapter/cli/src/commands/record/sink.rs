//! Where a recording goes.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use batchwire::adapter::sync_file;

use crate::args::Record;
use crate::output::{Output, Stdout};

pub enum Sink {
    Stdout,
    File(File),
    /// The replacement for an old file. It takes over once a packet shows that the port and its
    /// speed are right.
    Waiting(Output, PathBuf),
}

impl Sink {
    pub fn create(args: &Record) -> Result<Self> {
        let path = &args.output.path;
        let file = match (args.append, args.output.force) {
            _ if path == Path::new("-") => return Ok(Self::Stdout),
            (true, _) => File::options().append(true).create(true).open(path),
            (_, true) if path.is_file() => {
                // The new file takes the old one's permissions, and must allow this later.
                reopen(path)?;
                return Ok(Self::Waiting(Output::create(path, true)?, path.clone()));
            }
            (_, true) => File::create(path),
            _ => File::create_new(path),
        };
        match file {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                bail!("{path:?} exists; --append adds to it, and --force replaces it")
            }
            other => other.map(Self::File).with_context(|| format!("cannot open {path:?}")),
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout => {
                let mut out = Stdout(io::stdout());
                out.write_all(bytes).and_then(|()| out.flush())
            }
            Self::File(file) => file.write_all(bytes),
            Self::Waiting(file, _) => file.write_all(bytes),
        }
    }

    /// Does nothing if there is none, or it has been replaced.
    pub fn replace_old_file(&mut self) -> Result<()> {
        *self = match std::mem::replace(self, Self::Stdout) {
            Self::Waiting(file, path) => {
                file.commit()?;
                Self::File(reopen(&path)?)
            }
            other => other,
        };
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        let Self::File(file) = self else { return Ok(()) };
        sync_file(file).context("cannot save the recording")
    }

    pub fn finish(&self) -> Result<()> {
        if let Self::Waiting(_, path) = self {
            bail!("no packet came, so {path:?} is left as it was");
        }
        self.sync()
    }
}

fn reopen(path: &Path) -> Result<File> {
    File::options().append(true).open(path).with_context(|| format!("cannot open {path:?}"))
}
