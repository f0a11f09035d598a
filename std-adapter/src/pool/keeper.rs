//! Lends blocks and takes them back, sharing the work with the service's threads.
//!
//! The loom test compiles this file as it is, over its own `dealloc`.

use std::sync::{Arc, PoisonError};

use super::memory::Memory;
use super::shelves::{Class, Shelves, Spare};
use super::{PoolCounters, PoolOptions};
use crate::align::Alignment;
use crate::clock::Clock;
use crate::dealloc::sync::{Condvar, Mutex, MutexGuard};
use crate::dealloc::{DeviceQueue, ServiceError};
use crate::{Error, ErrorKind};

pub(super) struct Keeper<M: Memory> {
    memory: M,
    shelves: Mutex<Shelves<M>>,
    wipe_ended: Condvar,
    pub(super) options: PoolOptions,
    clock: Box<dyn Clock + Send + Sync>,
    queue: Option<Arc<DeviceQueue>>,
}

impl<M: Memory> Keeper<M> {
    pub(super) fn new(
        memory: M,
        options: PoolOptions,
        clock: Box<dyn Clock + Send + Sync>,
        queue: Option<Arc<DeviceQueue>>,
    ) -> Self {
        let shelves = Mutex::new(Shelves::new(options.background_wipe_bytes));
        Self { memory, shelves, wipe_ended: Condvar::new(), options, clock, queue }
    }

    pub(super) fn counters(&self) -> PoolCounters {
        self.shelves().counters
    }

    /// A block that exposes `len` zeros.
    pub(super) fn lend(&self, len: usize, align: Alignment) -> Result<Spare<M>, M::Error> {
        let class = Class::of(len, align).ok_or(Error::from(ErrorKind::Overflow))?;
        let mut spare = self.find(class)?;
        spare.wipe();
        spare.expose(len);
        Ok(spare)
    }

    pub(super) fn lent_bytes(&self) -> usize {
        self.shelves().lent_bytes
    }

    fn shelves(&self) -> MutexGuard<'_, Shelves<M>> {
        self.shelves.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A block, which may be dirty.
    fn find(&self, class: Class) -> Result<Spare<M>, M::Error> {
        let second = if self.wants_a_second(class) { self.allocate(class).ok() } else { None };
        if let Some(spare) = second.or_else(|| self.reuse(class)) {
            return Ok(spare);
        }
        let Some(queue) = &self.queue else { return self.allocate(class) };
        let room = queue.wait_for_room();
        // The frees that it waited for may have returned tracked blocks to this pool, so try to
        // reuse one again.
        match (self.reuse(class), room) {
            (Some(spare), _) => Ok(spare),
            (None, Err(ServiceError::Backlog { pending, .. })) => {
                let kind = ErrorKind::FreesPending { items: pending.items, bytes: pending.bytes };
                Err(Error::from(kind).into())
            }
            (None, _) => self.allocate(class),
        }
    }

    /// A class's only block is left to the wiper if the cap and the service have room for one more.
    /// The caller allocates that, and from then on uses one while the other is wiped. If the wiper
    /// falls behind, the caller wipes. So a loop needs one block more than it holds, whatever the
    /// timing.
    fn wants_a_second(&self, class: Class) -> bool {
        let Some(queue) = &self.queue else { return false };
        let shelves = self.shelves();
        let total = shelves.lent_bytes + shelves.counters.kept_bytes;
        let wanted = total.saturating_add(class.capacity) <= self.options.max_bytes
            && shelves.has_only_the_wipers(class);
        drop(shelves);
        wanted && queue.has_room()
    }

    fn reuse(&self, class: Class) -> Option<Spare<M>> {
        let mut shelves = self.shelves();
        loop {
            match shelves.lend(class) {
                None if shelves.being_wiped == Some(class) => {}
                spare => return spare,
            }
            shelves = self.wipe_ended.wait(shelves).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn allocate(&self, class: Class) -> Result<Spare<M>, M::Error> {
        let spare = Spare::allocate(&self.memory, class)?;
        let mut shelves = self.shelves();
        shelves.counters.allocated += 1;
        shelves.lent_bytes += class.capacity;
        Ok(spare)
    }

    pub(super) fn give_back(self: &Arc<Self>, spare: Spare<M>) {
        let now = self.clock.now();
        let mut shelves = self.shelves();
        shelves.lent_bytes -= spare.capacity();
        let Some(room) = self.options.max_bytes.checked_sub(spare.capacity()) else {
            drop(shelves);
            return self.free(spare.block);
        };
        while shelves.counters.kept_bytes > room {
            let oldest = shelves.take_oldest(|_| true);
            drop(shelves);
            match oldest {
                Some(oldest) => self.free(oldest.block),
                // The block that is being wiped is taking up the room.
                None => return self.free(spare.block),
            }
            shelves = self.shelves();
        }
        let wipe_elsewhere = self.queue.is_some() && shelves.is_for_wiper(spare.class);
        shelves.put(spare, now);
        if wipe_elsewhere && !shelves.has_wiper {
            shelves.has_wiper = true;
            drop(shelves);
            self.send_wiper();
        }
    }

    fn send_wiper(self: &Arc<Self>) {
        let keeper = Arc::clone(self);
        if !self.queue.as_ref().is_some_and(|queue| queue.run(move || keeper.wipe_one())) {
            self.shelves().has_wiper = false;
        }
    }

    /// One block at a time, so that a busy pool holds up neither frees nor a flush.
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

    pub(super) fn clear(&self) -> usize {
        self.free_while(|shelves| shelves.take_oldest(|_| true))
    }

    pub(super) fn trim(&self) -> usize {
        let now = self.clock.now();
        let is_stale = |since| now.saturating_sub(since) > self.options.max_idle;
        self.free_while(|shelves| shelves.take_oldest(is_stale))
    }

    /// Frees outside the lock.
    fn free_while(&self, next: impl Fn(&mut Shelves<M>) -> Option<Spare<M>>) -> usize {
        let mut bytes = 0usize;
        for spare in std::iter::from_fn(|| next(&mut self.shelves())) {
            bytes = bytes.saturating_add(spare.capacity());
            self.free(spare.block);
        }
        bytes
    }

    /// With no service, the block is dropped here.
    fn free(&self, block: M::Block) {
        if let Some(queue) = &self.queue {
            queue.free(block);
        }
    }
}

impl<M: Memory> Drop for Keeper<M> {
    fn drop(&mut self) {
        self.clear();
    }
}
