//! Stats under nested keys, shared between threads.

mod error;
mod handle;
mod key;
mod reports;
pub(crate) mod results;
mod seen;
mod state;

use std::collections::BTreeMap;
use std::sync::{MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

pub use self::error::LoggerError;
pub use self::handle::{Handle, Timer};
pub use self::key::Key;
use self::{key::KeyPath, reports::Sender, seen::Seen};
use super::supplies::{SharedClock, reserve};
use super::{Stat, StatsError, StatsOptions, Value};
use crate::clock::Clock;

/// Stats under nested keys. Any number of threads can share one.
///
/// The first use of a key fixes its kind and options. A call that fails changes nothing, except
/// a [`log_map`](Self::log_map) that runs out of memory.
/// The whole logger saves and restores through serde, or with [`save`](Self::save) and
/// [`load`](Self::load).
#[derive(Debug)]
pub struct Logger {
    root: bool,
    clock: SharedClock,
    /// Taken before any stat's lock. Several of those are held only under the write lock.
    book: RwLock<Book>,
}

#[derive(Debug)]
struct Book {
    stats: BTreeMap<KeyPath, Handle>,
    /// Where the throughput of a new key counts from.
    reduced_at: Duration,
    sender: Sender,
    seen: Seen,
}

impl Book {
    /// Every stat, locked, in the order of the keys.
    fn lock_all(
        stats: &BTreeMap<KeyPath, Handle>,
    ) -> Result<Vec<MutexGuard<'_, Stat>>, StatsError> {
        let mut locked = Vec::new();
        reserve(&mut locked, stats.len())?;
        locked.extend(stats.values().map(Handle::lock));
        Ok(locked)
    }
}

impl Logger {
    /// A logger at the top of the tree, whose lifetime sums outlive a compile.
    pub fn root() -> Self {
        Self::new(true)
    }

    /// A logger that reports to a parent. It can have workers of its own.
    pub fn worker() -> Self {
        Self::new(false)
    }

    fn new(root: bool) -> Self {
        let clock = SharedClock::system();
        let (stats, sender, seen) = Default::default();
        let book = Book { stats, reduced_at: clock.now(), sender, seen };
        Self { root, clock, book: RwLock::new(book) }
    }

    /// Uses `clock` for timers and throughputs from now on. Call it on a new or a restored logger.
    #[must_use]
    pub fn with_clock(mut self, clock: impl Clock + Send + Sync + 'static) -> Self {
        self.clock = SharedClock::new(clock);
        let mut book = self.write();
        book.reduced_at = self.clock.now();
        book.stats.values().for_each(|handle| handle.lock().set_clock(self.clock.clone()));
        drop(book);
        self
    }

    /// Counts every throughput from `time` on the logger's clock, such as when the workers started.
    pub fn set_reference_time(&self, time: Duration) {
        let mut book = self.write();
        book.reduced_at = time;
        book.stats.values().for_each(|handle| handle.lock().set_reference_time(time));
    }

    /// Pushes one value under a key.
    pub fn log(
        &self,
        key: impl Key,
        options: impl Into<StatsOptions>,
        value: impl Into<Value>,
    ) -> Result<(), LoggerError> {
        let value = value.into();
        self.use_key(key, options.into(), |handle| handle.push(value))
    }

    /// Pushes each value under `prefix` and its name. A [`Value::Map`] among them nests further.
    /// The prefix `()` is the top level.
    ///
    /// On an error nothing is pushed, unless a kind that keeps its values runs out of memory:
    /// the values before that one then stay, and so do the new keys.
    pub fn log_map(
        &self,
        prefix: impl Key,
        options: impl Into<StatsOptions>,
        values: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>,
    ) -> Result<(), LoggerError> {
        let (prefix, options) = (key::path(prefix), options.into());
        let map = values.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let mut leaves = Vec::new();
        key::flatten(prefix.clone(), Value::Map(map), &mut leaves)?;

        // A value that would be refused must be found before any other is pushed.
        let mut trial = Stat::new(options.kind()).map_err(LoggerError::at(&prefix))?;
        let mut draft = Draft::new(self);
        let mut pushes = Vec::with_capacity(leaves.len());
        for (path, value) in leaves {
            trial.push(value.clone()).map_err(LoggerError::at(&path))?;
            pushes.push((draft.handle(path, &options)?, value));
        }
        draft.keep();
        pushes.into_iter().try_for_each(|(handle, value)| handle.push(value))
    }

    /// Starts a timer that pushes its seconds under a key when it is dropped.
    pub fn time(
        &self,
        key: impl Key,
        options: impl Into<StatsOptions>,
    ) -> Result<Timer, LoggerError> {
        Ok(Timer::start(self.handle(key, options)?, self.clock.clone()))
    }

    /// A handle that pushes under a key with no look-up. The key is made if it is new.
    pub fn handle(
        &self,
        key: impl Key,
        options: impl Into<StatsOptions>,
    ) -> Result<Handle, LoggerError> {
        self.use_key(key, options.into(), |handle| Ok(handle.clone()))
    }

    /// A new key stays only if `action` succeeds.
    fn use_key<T>(
        &self,
        key: impl Key,
        options: StatsOptions,
        action: impl FnOnce(&Handle) -> Result<T, LoggerError>,
    ) -> Result<T, LoggerError> {
        let path = key::path(key);
        if let Some(handle) = self.read().stats.get(&path) {
            handle.check_options(&options)?;
            return action(handle);
        }
        let mut draft = Draft::new(self);
        let result = action(&draft.handle(path, &options)?)?;
        draft.keep();
        Ok(result)
    }

    // Only a user's clock or serializer can panic under a lock, and neither runs halfway through
    // a change to the book. So a poisoned lock is used as it is.
    fn read(&self) -> RwLockReadGuard<'_, Book> {
        self.book.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Book> {
        self.book.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// New keys that are taken back unless the call that makes them succeeds.
struct Draft<'a> {
    logger: &'a Logger,
    book: RwLockWriteGuard<'a, Book>,
    added: Vec<KeyPath>,
}

impl<'a> Draft<'a> {
    fn new(logger: &'a Logger) -> Self {
        Self { logger, book: logger.write(), added: Vec::new() }
    }

    /// The stat under `path`, which has these options or is made with them.
    fn handle(&mut self, path: KeyPath, options: &StatsOptions) -> Result<Handle, LoggerError> {
        if let Some(handle) = self.book.stats.get(&path) {
            handle.check_options(options)?;
            return Ok(handle.clone());
        }
        let mut stat = Stat::new(*options).map_err(LoggerError::at(&path))?;
        stat.set_clock(self.logger.clock.clone());
        // A new key's first values were gathered since the last reduce, not in this instant.
        stat.set_reference_time(self.book.reduced_at);
        self.insert(path, if self.logger.root { stat.into_root() } else { stat })
    }

    fn insert(&mut self, path: KeyPath, stat: Stat) -> Result<Handle, LoggerError> {
        key::check_new(&self.book.stats, &path, &stat.options())?;
        reserve(&mut self.added, 1).map_err(LoggerError::at(&path))?;
        let handle = Handle::new(path.clone(), stat);
        self.book.stats.insert(path.clone(), handle.clone());
        self.added.push(path);
        Ok(handle)
    }

    /// Keeps the keys that were added so far.
    fn keep(&mut self) {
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
