//! A pool over memory other than the heap, for the CUDA adapter.

#![allow(missing_debug_implementations, reason = "users never hold these")]

use std::sync::Arc;

use super::keeper::Keeper;
pub use super::memory::Memory;
use super::shelves::Spare;
use super::{PoolCounters, PoolOptions, served_keeper};
use crate::Device;
use crate::align::Alignment;
use crate::dealloc::{Deallocate, Service, ServiceError};

/// Blocks of `M`, reused by size class.
pub struct PoolOf<M: Memory>(Arc<Keeper<M>>);

impl<M: Memory> PoolOf<M> {
    /// A pool whose blocks are freed on the threads of `device`.
    pub fn new(
        memory: M,
        options: PoolOptions,
        service: &Service,
        device: Device,
    ) -> Result<Self, ServiceError> {
        served_keeper(memory, options, service, device).map(Self)
    }

    /// A block of `len` bytes or more, all of which its user may write.
    pub fn take(&self, len: usize, align: Alignment) -> Result<Loan<M>, M::Error> {
        let mut spare = self.0.lend(len, align)?;
        spare.expose(spare.capacity());
        Ok(Loan { keeper: Arc::clone(&self.0), spare: Some(spare) })
    }

    /// Queues every kept block to be freed, and returns their bytes.
    pub fn clear(&self) -> usize {
        self.0.clear()
    }

    /// The counters, all read at one moment.
    pub fn counters(&self) -> PoolCounters {
        self.0.counters()
    }

    /// The bytes of the blocks that have not come back.
    pub fn lent_bytes(&self) -> usize {
        self.0.lent_bytes()
    }
}

/// A block that goes back to its pool when dropped.
pub struct Loan<M: Memory> {
    keeper: Arc<Keeper<M>>,
    /// `None` only during the drop.
    spare: Option<Spare<M>>,
}

impl<M: Memory> Loan<M> {
    /// The block.
    pub fn block(&self) -> &M::Block {
        &self.spare.as_ref().expect("the block is here until the drop").block
    }

    /// The same, to write.
    pub fn block_mut(&mut self) -> &mut M::Block {
        &mut self.spare.as_mut().expect("the block is here until the drop").block
    }
}

/// Tracked, a block goes back to its pool only once its fences are ready.
impl<M: Memory> Deallocate for Loan<M> {
    fn device(&self) -> Device {
        self.block().device()
    }

    fn size_in_bytes(&self) -> usize {
        self.block().size_in_bytes()
    }
}

impl<M: Memory> Drop for Loan<M> {
    fn drop(&mut self) {
        if let Some(spare) = self.spare.take() {
            self.keeper.give_back(spare);
        }
    }
}
