//! A pool of aligned blocks, so that a steady loop allocates nothing and takes no page faults.
//!
//! ```
//! use batchwire::{ArrayView, Batch, pack, pool::Pool};
//!
//! let packet = pack(&[("reward", ArrayView::vector(&[1.5f32; 1000]))])?;
//! let pool = Pool::default();
//! for _ in 0..10 {
//!     let mut batch = Batch::with_storage(pool.empty_block());
//!     batch.unpack(&packet)?;
//!     assert_eq!(batch.slice::<f32>("reward")?, [1.5; 1000]);
//! } // each batch's block goes back to the pool
//! assert_eq!((pool.counters().allocated, pool.counters().reused), (1, 9));
//! # Ok::<(), batchwire::Error>(())
//! ```

mod keeper;
#[doc(hidden)]
pub(crate) mod loan;
mod memory;
mod options;
mod shelves;

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use keeper::Keeper;
use memory::{Heap, Memory};
pub use options::PoolOptions;
use shelves::Spare;

use crate::align::Alignment;
use crate::clock::{Clock, SystemClock};
use crate::dealloc::{Deallocate, Service, ServiceError};
use crate::{Device, Result, Storage};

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
pub struct Pool(Arc<Keeper<Heap>>);

impl Pool {
    /// A pool that does all its work on its callers' threads, and trims when told to.
    pub fn new(options: PoolOptions) -> Self {
        Self::with_clock(options, SystemClock)
    }

    /// As [`new`](Self::new), with idle time measured by `clock`.
    pub fn with_clock(options: PoolOptions, clock: impl Clock + Send + Sync + 'static) -> Self {
        Self(Arc::new(Keeper::new(Heap, options, Box::new(clock), None)))
    }

    /// A pool whose blocks are wiped, trimmed and freed on the host threads of `service`.
    ///
    /// The pool does not keep the service running. After a shutdown it is like one from
    /// [`new`](Self::new).
    pub fn with_service(options: PoolOptions, service: &Service) -> Result<Self, ServiceError> {
        served_keeper(Heap, options, service, Device::Host).map(Self)
    }

    /// `len` zeros that start on a boundary.
    ///
    /// If it has to allocate, a pool with a service first waits for room on the host.
    pub fn take(&self, len: usize, align: Alignment) -> Result<PooledBlock> {
        Ok(PooledBlock { pool: self.clone(), spare: Some(self.0.lend(len, align)?) })
    }

    /// A block of no bytes, which takes its memory from this pool when it grows. Decode into it.
    pub fn empty_block(&self) -> PooledBlock {
        PooledBlock { pool: self.clone(), spare: None }
    }

    /// Frees the blocks that have been idle for too long, and returns their bytes.
    pub fn trim(&self) -> usize {
        self.0.trim()
    }

    /// Frees every kept block, except one that is being wiped, and returns their bytes.
    pub fn clear(&self) -> usize {
        self.0.clear()
    }

    /// The counters, all read at one moment.
    pub fn counters(&self) -> PoolCounters {
        self.0.counters()
    }
}

/// A keeper that frees on the threads of `device`, and that `service` trims.
fn served_keeper<M: Memory>(
    memory: M,
    options: PoolOptions,
    service: &Service,
    device: Device,
) -> Result<Arc<Keeper<M>>, ServiceError> {
    let queue = Arc::clone(service.queue(device)?);
    let keeper = Arc::new(Keeper::new(memory, options, Box::new(SystemClock), Some(queue)));
    let interval = (options.max_idle / 2).max(Duration::from_millis(10));
    service.when_idle(&keeper, interval, |keeper| Ok::<_, Infallible>(keeper.trim()));
    Ok(keeper)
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

/// Aligned bytes that go back to their [`Pool`] when dropped.
pub struct PooledBlock {
    pool: Pool,
    spare: Option<Spare<Heap>>,
}

impl Storage for PooledBlock {
    fn bytes(&self) -> &[u8] {
        self.spare.as_ref().map_or(&[], Spare::exposed)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        self.spare.as_mut().map_or(&mut [], Spare::exposed_mut)
    }

    fn grow(&mut self, len: usize, align: Alignment) -> Result<()> {
        match &mut self.spare {
            Some(spare) if len <= spare.capacity() && align.is_aligned(spare.exposed()) => {
                spare.expose(len);
            }
            _ => *self = self.pool.take(len, align)?,
        }
        Ok(())
    }

    fn extend(&mut self, len: usize) -> Result<()> {
        match &mut self.spare {
            Some(spare) if len <= spare.capacity() => spare.expose(len),
            _ => {
                let mut larger = self.pool.take(len, Alignment::DEFAULT)?;
                larger.bytes_mut()[..self.bytes().len()].copy_from_slice(self.bytes());
                *self = larger;
            }
        }
        Ok(())
    }
}

/// Tracked, a block goes back to its pool only once its fences are ready.
impl Deallocate for PooledBlock {
    fn device(&self) -> Device {
        Device::Host
    }

    fn size_in_bytes(&self) -> usize {
        self.spare.as_ref().map_or(0, Spare::capacity)
    }
}

impl Drop for PooledBlock {
    fn drop(&mut self) {
        if let Some(spare) = self.spare.take() {
            self.pool.0.give_back(spare);
        }
    }
}

impl fmt::Debug for PooledBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PooledBlock").field("len", &self.bytes().len()).finish_non_exhaustive()
    }
}
