//! A stream that can be read again and again.

use anyhow::Result;
use batchwire::stream::{Mode, Reader, StreamError};

use crate::exit::Failure;
use crate::input::Region;
use crate::limits::Limits;
use crate::terminal::{Progress, Watched};

pub struct Stream {
    pub file: Region,
    pub mode: Mode,
    pub limits: Limits,
}

impl Stream {
    /// Hands `pass` a new reader, shows its progress, and tells damage from other failures.
    pub fn read<T>(
        &self,
        doing: &'static str,
        pass: impl FnOnce(Reader<Watched<Region>>) -> Result<T>,
    ) -> Result<T> {
        let reader = Reader::new(Progress::new(doing, self.file.len()).watch(self.file.clone()));
        let result = pass(reader.with_mode(self.mode).with_limits(self.limits.all()));
        result.or_else(|error| match error.downcast_ref() {
            Some(StreamError::Data(cause)) if self.mode == Mode::Strict => {
                self.limits.check_not_to_blame(cause)?;
                Err(Failure::Damage(cause.clone()).into())
            }
            _ => Err(error),
        })
    }
}
