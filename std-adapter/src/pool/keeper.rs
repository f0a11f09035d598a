//! Lends blocks and takes them back, sharing the work with the service's threads.
//!
//! The loom test compiles this file as it is, over its own `dealloc`.

use std::sync::{Arc, PoisonError};

use super::shelves::{Class, Shelves, Spare};
use super::{PoolCounters, PoolOptions};
use crate::align::Alignment;
use crate::clock::Clock;
use crate::dealloc::sync::{Condvar, Mutex, MutexGuard};
use crate::dealloc::{DeviceQueue, ServiceError};
use crate::{ErrorKind, HeapBlock, Result};

pub(super) struct Keeper {
    shelves: Mutex<Shelves>,
    wipe_ended: Condvar,
    pub(super) options: PoolOptions,
    clock: Box<dyn Clock + Send + Sync>,
    host: Option<Arc<DeviceQueue>>,
}

impl Keeper {
    pub(super) fn new(
        options: PoolOptions,
        clock: Box<dyn Clock + Send + Sync>,
        host: Option<Arc<DeviceQueue>>,
    ) -> Self {
        let shelves = Mutex::new(Shelves::new(options.background_wipe_bytes));
        Self { shelves, wipe_ended: Condvar::new(), options, clock, host }
    }

    pub(super) fn counters(&self) -> PoolCounters {
        self.shelves().counters
    }

    /// A block that exposes `len` zeros.
    pub(super) fn lend(&self, len: usize, align: Alignment) -> Result<Spare> {
        let class = Class::of(len, align).ok_or(ErrorKind::Overflow)?;
        let mut spare = self.find(class)?;
        spare.wipe();
        spare.expose(len);
        Ok(spare)
    }

    fn shelves(&self) -> MutexGuard<'_, Shelves> {
        self.shelves.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A block, which may be dirty.
    fn find(&self, class: Class) -> Result<Spare> {
        let second = if self.wants_a_second(class) { self.allocate(class).ok() } else { None };
        if let Some(spare) = second.or_else(|| self.reuse(class)) {
            return Ok(spare);
        }
        let Some(host) = &self.host else { return self.allocate(class) };
        let room = host.wait_for_room();
        // The frees that it waited for may have been this pool's own blocks, tracked.
        match (self.reuse(class), room) {
            (Some(spare), _) => Ok(spare),
            (None, Err(ServiceError::Backlog { pending, .. })) => {
                Err(ErrorKind::FreesPending { items: pending.items, bytes: pending.bytes }.into())
            }
            (None, _) => self.allocate(class),
        }
    }

    /// A class's only block is left to the wiper if the cap and the service have room for one more.
    /// The caller allocates that, and from then on uses one while the other is wiped. If the wiper
    /// falls behind, the caller wipes. So a loop needs one block more than it holds, whatever the
    /// timing.
    fn wants_a_second(&self, class: Class) -> bool {
        let Some(host) = &self.host else { return false };
        let shelves = self.shelves();
        let total = shelves.lent_bytes + shelves.counters.kept_bytes;
        let wanted = total.saturating_add(class.capacity) <= self.options.max_bytes
            && shelves.has_only_the_wipers(class);
        drop(shelves);
        wanted && host.has_room()
    }

    fn reuse(&self, class: Class) -> Option<Spare> {
        let mut shelves = self.shelves();
        loop {
            match shelves.lend(class) {
                None if shelves.being_wiped == Some(class) => {}
                spare => return spare,
            }
            shelves = self.wipe_ended.wait(shelves).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn allocate(&self, class: Class) -> Result<Spare> {
        let spare = Spare::allocate(class)?;
        let mut shelves = self.shelves();
        shelves.counters.allocated += 1;
        shelves.lent_bytes += class.capacity;
        Ok(spare)
    }

    pub(super) fn give_back(self: &Arc<Self>, spare: Spare) {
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
        let wipe_elsewhere = self.host.is_some() && shelves.is_for_wiper(spare.class);
        shelves.put(spare, now);
        if wipe_elsewhere && !shelves.has_wiper {
            shelves.has_wiper = true;
            drop(shelves);
            self.send_wiper();
        }
    }

    fn send_wiper(self: &Arc<Self>) {
        let keeper = Arc::clone(self);
        if !self.host.as_ref().is_some_and(|host| host.run(move || keeper.wipe_one())) {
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

    pub(super) fn clear(&self) -> usize {
        self.free_while(|shelves| shelves.take_oldest(|_| true))
    }

    pub(super) fn trim(&self) -> usize {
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

impl Drop for Keeper {
    fn drop(&mut self) {
        self.clear();
    }
}
