//! A stream that can be read again and again.

use std::io::Read;

use anyhow::Result;
use batchwire::stream::{Mode, Reader, RingInput, StreamError};

use crate::args::Reading;
use crate::exit::Failure;
use crate::input::Region;
use crate::limits::Limits;
use crate::terminal::{Progress, Watched};

pub struct Stream {
    pub file: Region,
    pub mode: Mode,
    pub limits: Limits,
    /// The file in the order that it was written, if it is a ring.
    pub ring: Option<RingInput<Region>>,
    reading: Reading,
}

impl Stream {
    pub fn new(file: Region, mode: Mode, reading: Reading, limits: &Limits) -> Result<Self> {
        let ring = reading.ring.then(|| RingInput::new(file.clone(), &limits.all())).transpose()?;
        Ok(Self { file, mode, limits: limits.clone(), ring, reading })
    }

    /// Hands `pass` a new reader, shows its progress, and distinguishes damage from other failures.
    pub fn read<T>(
        &self,
        doing: &'static str,
        pass: impl FnOnce(Reader<Watched<Box<dyn Read>>>) -> Result<T>,
    ) -> Result<T> {
        let input: Box<dyn Read> = match &self.ring {
            Some(ring) => Box::new(ring.clone()),
            None => Box::new(self.file.clone()),
        };
        let reader = Reader::new(Progress::new(doing, self.file.len()).watch(input))
            .with_reorder_window(self.reading.reorder_window)
            .with_zero_padding(self.reading.zero_padding);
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
