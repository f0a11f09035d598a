//! New keys that are taken back unless the call that makes them succeeds.

use std::sync::RwLockWriteGuard;

use super::key::{KeyPath, check_new};
use super::{Book, Handle, Logger, LoggerError};
use crate::stats::supplies::reserve;
use crate::stats::{Stat, StatsOptions};

pub(super) struct Draft<'a> {
    logger: &'a Logger,
    pub(super) book: RwLockWriteGuard<'a, Book>,
    added: Vec<KeyPath>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(logger: &'a Logger) -> Self {
        Self { logger, book: logger.write(), added: Vec::new() }
    }

    /// The stat under `path`, which has these options or is made with them.
    pub(super) fn handle(
        &mut self,
        path: KeyPath,
        options: &StatsOptions,
    ) -> Result<Handle, LoggerError> {
        if let Some(handle) = self.book.stats.get(&path) {
            handle.check_options(options)?;
            return Ok(handle.clone());
        }
        let mut stat = Stat::new(*options).map_err(LoggerError::at(&path))?;
        stat.set_clock(self.logger.clock.clone());
        // What a key is first given was gathered since the last reduce, not in this instant.
        stat.set_reference_time(self.book.reduced_at);
        self.insert(path, if self.logger.root { stat.into_root() } else { stat })
    }

    pub(super) fn insert(&mut self, path: KeyPath, stat: Stat) -> Result<Handle, LoggerError> {
        check_new(&self.book.stats, &path, &stat.options())?;
        reserve(&mut self.added, 1).map_err(LoggerError::at(&path))?;
        let handle = Handle::new(path.clone(), stat);
        self.book.stats.insert(path.clone(), handle.clone());
        self.added.push(path);
        Ok(handle)
    }

    /// Keeps the keys that were added so far.
    pub(super) fn keep(&mut self) {
        self.added.clear();
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        for path in &self.added {
            self.book.stats.remove(path);
        }
    }
}
