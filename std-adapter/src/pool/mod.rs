//! A pool of aligned blocks, so that a steady loop allocates nothing and takes no page faults.
//!
//! ```
//! use batchwire::{Storage, align::Alignment, pool::Pool};
//!
//! let pool = Pool::default();
//! for _ in 0..10 {
//!     let mut block = pool.take(1 << 20, Alignment::DEFAULT)?;
//!     assert_eq!(block.bytes()[0], 0); // never what its last user wrote
//!     block.bytes_mut()[0] = 7;
//! }
//! assert_eq!((pool.counters().allocated, pool.counters().reused), (1, 9));
//! # Ok::<(), batchwire::Error>(())
//! ```

mod block;
mod shelves;

use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use block::PooledBlock;
use shelves::{Class, Shelves, Spare};

use crate::align::Alignment;
use crate::clock::{Clock, SystemClock};
use crate::dealloc::{Device, DeviceQueue, Service, ServiceError};
use crate::{ErrorKind, HeapBlock, Result};

/// A pool's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolOptions {
    /// The most bytes kept for reuse; 1 GiB by default. Blocks in use do not count.
    pub max_bytes: usize,
    /// A trim frees the blocks that have been unused for longer than this; 10 s by default.
    pub max_idle: Duration,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self { max_bytes: 1 << 30, max_idle: Duration::from_secs(10) }
    }
}

/// What a pool has done, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolCounters {
    /// Blocks that came from the allocator.
    pub allocated: u64,
    /// Blocks that were handed out again.
    pub reused: u64,
    /// Blocks kept for reuse now.
    pub kept_blocks: usize,
    /// Their bytes.
    pub kept_bytes: usize,
}

/// Blocks of host memory, reused by size class. Clones share the blocks.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    shelves: Mutex<Shelves>,
    wipe_ended: Condvar,
    options: PoolOptions,
    clock: Box<dyn Clock + Send + Sync>,
    host: Option<Arc<DeviceQueue>>,
}

impl Pool {
    /// A pool that does all its work on its callers' threads, and trims when told to.
    pub fn new(options: PoolOptions) -> Self {
        Self::with_clock(options, SystemClock)
    }

    /// As [`new`](Self::new), with idle time told by `clock`.
    pub fn with_clock(options: PoolOptions, clock: impl Clock + Send + Sync + 'static) -> Self {
        Self::assemble(options, Box::new(clock), None)
    }

    /// A pool whose blocks are wiped, trimmed and freed on the host threads of `service`.
    ///
    /// The pool does not keep the service running. After a shutdown it is like one from
    /// [`new`](Self::new).
    pub fn with_service(options: PoolOptions, service: &Service) -> Result<Self, ServiceError> {
        let host = Arc::clone(service.queue(Device::Host)?);
        let pool = Self::assemble(options, Box::new(SystemClock), Some(host));
        let interval = (options.max_idle / 2).max(Duration::from_millis(10));
        service.when_idle(&pool.0, interval, |pool| Ok::<_, Infallible>(pool.trim()));
        Ok(pool)
    }

    fn assemble(
        options: PoolOptions,
        clock: Box<dyn Clock + Send + Sync>,
        host: Option<Arc<DeviceQueue>>,
    ) -> Self {
        let (shelves, wipe_ended) = Default::default();
        Self(Arc::new(Shared { shelves, wipe_ended, options, clock, host }))
    }

    /// `len` zeros that start on a boundary.
    ///
    /// If it has to allocate, a pool with a service first waits for room on the host.
    pub fn take(&self, len: usize, align: Alignment) -> Result<PooledBlock> {
        let class = Class::of(len, align).ok_or(ErrorKind::Overflow)?;
        let mut spare = match self.0.reuse(class, true) {
            Some(spare) => spare,
            None => self.0.allocate(class).or_else(|e| self.0.reuse(class, false).ok_or(e))?,
        };
        spare.wipe();
        Ok(PooledBlock::new(self.clone(), Some(spare), len))
    }

    /// A block of no bytes, which takes its memory from this pool when it grows. Decode into it.
    pub fn empty_block(&self) -> PooledBlock {
        PooledBlock::new(self.clone(), None, 0)
    }

    /// Frees the blocks that have been idle for too long, and gives their bytes.
    pub fn trim(&self) -> usize {
        self.0.trim()
    }

    /// Frees every kept block, except one that is being wiped, and gives their bytes.
    pub fn clear(&self) -> usize {
        self.0.free_while(|shelves| shelves.take_oldest(|_| true))
    }

    /// The counters, all read at one moment.
    pub fn counters(&self) -> PoolCounters {
        self.0.shelves().counters
    }
}

impl Shared {
    fn shelves(&self) -> MutexGuard<'_, Shelves> {
        self.shelves.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A kept block, which may be dirty.
    ///
    /// A class's only block is left to the wiper if the cap has room for one more. The caller
    /// allocates that, and from then on uses one while the other is wiped. If the wiper falls
    /// behind, the caller wipes. So a loop needs one block more than it holds, whatever the timing.
    fn reuse(&self, class: Class, can_allocate: bool) -> Option<Spare> {
        let mut shelves = self.shelves();
        let total = shelves.lent_bytes + shelves.counters.kept_bytes;
        let has_room = total.saturating_add(class.capacity) <= self.options.max_bytes;
        if can_allocate && has_room && shelves.has_only_the_wipers(class) {
            return None;
        }
        loop {
            match shelves.lend(class) {
                None if shelves.being_wiped == Some(class) => {}
                spare => return spare,
            }
            shelves = self.wipe_ended.wait(shelves).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn allocate(&self, class: Class) -> Result<Spare> {
        if let Some(host) = &self.host
            && let Err(ServiceError::Backlog { pending, .. }) = host.wait_for_room()
        {
            let (items, bytes) = (pending.items, pending.bytes);
            return Err(ErrorKind::FreesPending { items, bytes }.into());
        }
        let spare = Spare::allocate(class)?;
        let mut shelves = self.shelves();
        shelves.counters.allocated += 1;
        shelves.lent_bytes += class.capacity;
        Ok(spare)
    }

    fn give_back(self: &Arc<Self>, spare: Spare) {
        let now = self.clock.now();
        let mut shelves = self.shelves();
        shelves.lent_bytes -= spare.capacity();
        let Some(room) = self.options.max_bytes.checked_sub(spare.capacity()) else {
            drop(shelves);
            return self.free(spare.into_block());
        };
        while shelves.counters.kept_bytes > room {
            let oldest = shelves.take_oldest(|_| true);
            drop(shelves);
            match oldest {
                Some(oldest) => self.free(oldest.into_block()),
                // The block that is being wiped has the room.
                None => return self.free(spare.into_block()),
            }
            shelves = self.shelves();
        }
        let wipe_elsewhere = self.host.is_some() && spare.class.is_wiped_elsewhere();
        shelves.put(spare, now);
        if wipe_elsewhere && !shelves.has_wiper {
            shelves.has_wiper = true;
            drop(shelves);
            self.send_wiper();
        }
    }

    fn send_wiper(self: &Arc<Self>) {
        let pool = Arc::clone(self);
        if !self.host.as_ref().is_some_and(|host| host.run(move || pool.wipe_one())) {
            self.shelves().has_wiper = false;
        }
    }

    /// One block a turn, so that a busy pool holds up neither frees nor a flush.
    fn wipe_one(self: &Arc<Self>) {
        let spare = self.shelves().start_wipe();
        if let Some(mut spare) = spare {
            spare.wipe();
            let more = self.shelves().end_wipe(spare);
            self.wipe_ended.notify_all();
            if more {
                self.send_wiper();
            }
        }
    }

    fn trim(&self) -> usize {
        let now = self.clock.now();
        let is_stale = |since| now.saturating_sub(since) > self.options.max_idle;
        self.free_while(|shelves| shelves.take_oldest(is_stale))
    }

    /// Frees outside the lock.
    fn free_while(&self, next: impl Fn(&mut Shelves) -> Option<Spare>) -> usize {
        let mut bytes = 0usize;
        for spare in std::iter::from_fn(|| next(&mut self.shelves())) {
            bytes = bytes.saturating_add(spare.capacity());
            self.free(spare.into_block());
        }
        bytes
    }

    /// With no service, the block is dropped here.
    fn free(&self, block: HeapBlock) {
        if let Some(host) = &self.host {
            host.free(block);
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.free_while(|shelves| shelves.take_oldest(|_| true));
    }
}

impl Default for Pool {
    fn default() -> Self {
        Self::new(PoolOptions::default())
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("options", &self.0.options)
            .field("counters", &self.counters())
            .finish_non_exhaustive()
    }
}
