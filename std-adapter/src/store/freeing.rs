//! Get and free: a store behind a free queue.

use std::collections::{HashSet, VecDeque};
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;
use std::{env, fmt, slice, thread};

use super::Store;
use crate::clock::{Clock, SystemClock};
use crate::free_queue::{Due, FreeQueue, FreeQueueOptions, Sink};
use crate::{ErrorKind, Result};

/// The maximum number of ids in one call to the store.
const CAPACITY: usize = 4096;

/// The settings of a [`FreeingStore`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FreeingOptions {
    queue: FreeQueueOptions,
    explicit_free: bool,
}

impl FreeingOptions {
    /// Explicit freeing, through a queue with the default options.
    pub const fn new() -> Self {
        Self { queue: FreeQueueOptions::new(), explicit_free: true }
    }

    /// Sets when the waiting ids are freed. The maximum number of items must be less than 4,096.
    #[must_use]
    pub const fn with_queue(self, queue: FreeQueueOptions) -> Self {
        Self { queue, ..self }
    }

    /// `false` makes every get a plain one, as does `BATCHWIRE_EXPLICIT_FREE=0`.
    #[must_use]
    pub const fn with_explicit_free(self, explicit_free: bool) -> Self {
        Self { explicit_free, ..self }
    }
}

impl Default for FreeingOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// A [`Store`], and a queue of the ids to free in it. Dropping it flushes the queue.
pub struct FreeingStore<S: Store> {
    shared: Arc<Shared<S>>,
    /// Locked for as long as the store takes to free, so a get only tries this lock.
    queue: Mutex<Box<Queue<S>>>,
    explicit_free: bool,
}

type AnyClock = Box<dyn Fn() -> Duration + Send>;
type Queue<S> = FreeQueue<<S as Store>::Id, StoreSink<S>, AnyClock, CAPACITY>;

struct Shared<S: Store> {
    store: S,
    ids: Mutex<Ids<S::Id>>,
}

struct Ids<Id> {
    /// The ids on their way to the queue, which is busy or full.
    arriving: VecDeque<Id>,
    /// The arriving ids, and the ones in the queue.
    waiting: HashSet<Id>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<S: Store> FreeingStore<S> {
    /// Puts a queue in front of `store`. Fails if the queue cannot hold what the options ask, or
    /// `BATCHWIRE_EXPLICIT_FREE` has an invalid value.
    pub fn new(store: S, options: FreeingOptions) -> Result<Self> {
        Self::with_clock(store, options, SystemClock)
    }

    /// As [`new`](Self::new), with time measured by `clock`.
    pub fn with_clock(
        store: S,
        options: FreeingOptions,
        clock: impl Clock + Send + 'static,
    ) -> Result<Self> {
        if options.queue.max_items() >= CAPACITY {
            let reason = "the most ids that wait in a store's queue must be less than 4096";
            return Err(ErrorKind::InvalidArgument(reason).into());
        }
        let explicit_free = environment_allows_freeing()? && options.explicit_free;
        let ids = Mutex::new(Ids { arriving: VecDeque::new(), waiting: HashSet::new() });
        let shared = Arc::new(Shared { store, ids });
        let sink = StoreSink(Arc::clone(&shared));
        let clock: AnyClock = Box::new(move || clock.now());
        let queue = Box::new(FreeQueue::new(sink, options.queue, clock));
        Ok(Self { shared, queue: Mutex::new(queue), explicit_free })
    }

    /// The store itself.
    pub fn store(&self) -> &S {
        &self.shared.store
    }

    /// A plain get, for an id that has other readers.
    pub fn get(&self, id: &S::Id) -> Result<S::Value, S::Error> {
        self.store().get(id)
    }

    /// Gets the value and queues the id. An error queues nothing.
    pub fn get_and_free(&self, id: &S::Id) -> Result<S::Value, GetError<S::Error>> {
        let get = || self.get(id).map_err(|error| GetError::Get { index: 0, error });
        self.free_after(slice::from_ref(id), get)
    }

    /// Gets a value for each id, in order, and queues each id once. An error queues nothing.
    pub fn get_and_free_many(&self, ids: &[S::Id]) -> Result<Vec<S::Value>, GetError<S::Error>> {
        let get = |(index, id)| self.get(id).map_err(|error| GetError::Get { index, error });
        self.free_after(ids, || ids.iter().enumerate().map(get).collect())
    }

    /// Frees the queued ids if they are due, and returns how many. After an error they stay queued.
    pub fn poll(&self) -> Result<usize, S::Error> {
        self.advance(&mut lock(&self.queue), Queue::poll)
    }

    /// Frees the queued ids, and returns how many. After an error they stay queued.
    pub fn flush(&self) -> Result<usize, S::Error> {
        self.advance(&mut lock(&self.queue), Queue::flush)
    }

    /// The ids that have been queued and not yet freed.
    pub fn waiting(&self) -> HashSet<S::Id> {
        lock(&self.shared.ids).waiting.clone()
    }

    fn free_after<V>(
        &self,
        wanted: &[S::Id],
        get: impl FnOnce() -> Result<V, GetError<S::Error>>,
    ) -> Result<V, GetError<S::Error>> {
        if !self.explicit_free {
            return get();
        }
        let ids = lock(&self.shared.ids);
        // Filtered before the get, since another thread may free an already queued id during it.
        let new: Vec<_> = wanted.iter().filter(|id| !ids.waiting.contains(id)).collect();
        let is_full = ids.waiting.len() >= CAPACITY;
        drop(ids);
        // Before the get, since after it an error would lose the values.
        if is_full {
            self.flush().map_err(GetError::QueueFull)?;
        }
        let values = get()?;
        self.enqueue(new);
        Ok(values)
    }

    fn enqueue(&self, new: Vec<&S::Id>) {
        let mut ids = lock(&self.shared.ids);
        for id in new {
            if ids.waiting.insert(id.clone()) {
                ids.arriving.push_back(id.clone());
            }
        }
        drop(ids);
        let mut queue = match self.queue.try_lock() {
            Ok(queue) => queue,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return,
        };
        // The ids stay queued, and the error comes again from a poll, a flush or a full queue.
        drop(self.advance(&mut queue, Queue::poll));
    }

    /// Moves the arriving ids into the queue, emptying it when it fills, and then does `step`.
    fn advance(
        &self,
        queue: &mut Queue<S>,
        step: impl FnOnce(&mut Queue<S>) -> Result<usize, S::Error>,
    ) -> Result<usize, S::Error> {
        let mut freed = 0;
        loop {
            let mut ids = lock(&self.shared.ids);
            let Some(id) = ids.arriving.pop_front() else { break };
            if let Err(id) = queue.hold(id) {
                ids.arriving.push_front(id);
                drop(ids);
                freed += queue.flush()?;
            }
        }
        Ok(freed + step(queue)?)
    }
}

impl<S: Store> Drop for FreeingStore<S> {
    fn drop(&mut self) {
        // If it is the store's panic that unwinds through here, another would abort the process.
        if !(thread::panicking() && self.queue.is_poisoned()) {
            // After an error, the queue's own drop tries once more and then reports.
            drop(self.flush());
        }
    }
}

impl<S: Store> fmt::Debug for FreeingStore<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FreeingStore")
            .field("waiting", &lock(&self.shared.ids).waiting.len())
            .field("explicit_free", &self.explicit_free)
            .finish_non_exhaustive()
    }
}

struct StoreSink<S: Store>(Arc<Shared<S>>);

impl<S: Store> Sink<S::Id> for StoreSink<S> {
    type Error = S::Error;

    fn free(&mut self, due: Due<'_, S::Id>) -> Result<(), S::Error> {
        self.0.store.free(due.as_slice())?;
        let mut ids = lock(&self.0.ids);
        due.for_each(|id| _ = ids.waiting.remove(&id));
        Ok(())
    }
}

/// This is dropped last, after the queue has made its final attempt.
impl<S: Store> Drop for Shared<S> {
    fn drop(&mut self) {
        let left = lock(&self.ids).waiting.len();
        if left > 0 {
            drop(writeln!(io::stderr(), "batchwire: {left} ids stay in a store that cannot free"));
        }
    }
}

fn environment_allows_freeing() -> Result<bool> {
    let value = env::var_os("BATCHWIRE_EXPLICIT_FREE").unwrap_or_default().to_ascii_lowercase();
    match value.to_str() {
        Some("" | "1" | "true" | "on" | "yes") => Ok(true),
        Some("0" | "false" | "off" | "no") => Ok(false),
        _ => Err(ErrorKind::InvalidArgument("BATCHWIRE_EXPLICIT_FREE must be 0 or 1").into()),
    }
}

/// Why a get-and-free failed. None of its ids was queued, so every value is still in the store.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GetError<E> {
    /// The store could not return a value.
    #[non_exhaustive]
    Get {
        /// Which of the ids, counted from 0.
        index: usize,
        /// The store's reason.
        error: E,
    },
    /// 4,096 or more ids wait, and the store cannot free them.
    QueueFull(E),
}

impl<E: fmt::Display> fmt::Display for GetError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Get { index, error } => write!(f, "cannot get the id at index {index}: {error}"),
            Self::QueueFull(error) => {
                write!(f, "{CAPACITY} or more ids wait, and freeing them fails: {error}")
            }
        }
    }
}

impl<E: fmt::Debug + fmt::Display> std::error::Error for GetError<E> {}
