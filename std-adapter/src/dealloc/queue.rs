//! Queues work on one device's lane, and defines the handle whose drop queues its item there.

use std::any::type_name;
use std::fmt;
use std::mem::take;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::lane::{Lane, Refusal};
use super::sync::now;
use super::worker::{Job, contain, on_service_thread};
use super::{Amount, Deallocate, Fence, LiveItem, ServiceError, TrackError};
use crate::Device;

/// Holding one does not keep the service running.
pub(crate) struct DeviceQueue {
    pub(super) device: Device,
    pub(super) lane: Lane<Job, LiveItem>,
    bound: Amount,
    timeout: Duration,
}

impl DeviceQueue {
    pub(super) fn new(device: Device, bound: Amount, timeout: Duration) -> Self {
        Self { device, lane: Lane::new(bound), bound, timeout }
    }

    /// A thread that frees never waits for room: it may be the one that has to make it.
    fn deadline(&self) -> Option<Duration> {
        (!on_service_thread()).then(|| now().saturating_add(self.timeout))
    }

    fn explain(&self, refusal: Refusal) -> ServiceError {
        match refusal {
            Refusal::Closed => ServiceError::ShutDown,
            Refusal::TimedOut(pending) => {
                ServiceError::Backlog { device: self.device, pending, bound: self.bound }
            }
        }
    }

    pub(crate) fn wait_for_room(&self) -> Result<(), ServiceError> {
        self.lane.wait_for_room(self.deadline()).map_err(|refusal| self.explain(refusal))
    }

    pub(crate) fn has_room(&self) -> bool {
        !self.lane.counters().pending.exceeds(self.bound)
    }

    #[track_caller]
    pub(super) fn track<T: Deallocate>(
        self: &Arc<Self>,
        item: T,
    ) -> Result<Tracked<T>, TrackError<T>> {
        self.admit(item, self.deadline())
    }

    /// Queues `item` without waiting for room. After a shutdown, drops it here.
    #[track_caller]
    pub(crate) fn free(self: &Arc<Self>, item: impl Deallocate) {
        drop(self.admit(item, None));
    }

    /// Has one of the device's threads run `chore`, unless the service has been shut down.
    pub(crate) fn run(&self, chore: impl FnOnce() + Send + 'static) -> bool {
        self.lane.push_chore(Job::Chore(Box::new(chore))).is_ok()
    }

    #[track_caller]
    fn admit<T: Deallocate>(
        self: &Arc<Self>,
        item: T,
        deadline: Option<Duration>,
    ) -> Result<Tracked<T>, TrackError<T>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let record = LiveItem {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            device: self.device,
            bytes: item.size_in_bytes() as u64,
            type_name: type_name::<T>(),
            location: Location::caller(),
            since: Instant::now(),
        };
        if let Err(refusal) = self.lane.admit(record.id, record.bytes, record, deadline) {
            return Err(TrackError { item, error: self.explain(refusal) });
        }
        let item = Some(Box::new(item));
        Ok(Tracked { item, record, fences: Mutex::default(), queue: Arc::clone(self) })
    }
}

/// Owns an item, and queues it for its device's threads when dropped.
///
/// For several handles, put it in an [`Arc`]: the last one to go queues the item.
///
/// The item can be changed through the handle, but must stay on its device. Memory that a change
/// releases, as when a `Vec` grows, is freed immediately, regardless of fences.
pub struct Tracked<T: Deallocate> {
    /// Boxed now, so that the drop has only a pointer to move. `None` only during the drop.
    item: Option<Box<T>>,
    record: LiveItem,
    fences: Mutex<Vec<Box<dyn Fence>>>,
    queue: Arc<DeviceQueue>,
}

// These take `this`, as `Arc`'s do, so that they hide none of the item's own methods.
impl<T: Deallocate> Tracked<T> {
    /// The id under which [`Service::live_items`](super::Service::live_items) lists the item.
    pub fn id(this: &Self) -> u64 {
        this.record.id
    }

    /// Keeps the item from being freed until `fence`, and every other fence added, is ready.
    pub fn add_fence(this: &Self, fence: impl Fence) {
        this.fences.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(fence));
    }
}

impl<T: Deallocate> Deref for Tracked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.item.as_ref().expect("the item is here until the drop")
    }
}

impl<T: Deallocate> DerefMut for Tracked<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.item.as_mut().expect("the item is here until the drop")
    }
}

impl<T: Deallocate> Drop for Tracked<T> {
    fn drop(&mut self) {
        if let Some(item) = self.item.take() {
            let fences = take(self.fences.get_mut().unwrap_or_else(PoisonError::into_inner));
            // It may have grown through the handle, and the bound has to see all of it.
            if let Ok(bytes) = contain(|| Ok(T::size_in_bytes(&item))) {
                self.record.bytes = bytes as u64;
            }
            let job = Job::free(item, self.record, fences);
            self.queue.lane.release(self.record.id, self.record.bytes, job);
        }
    }
}

impl<T: Deallocate> fmt::Debug for Tracked<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tracked({})", self.record)
    }
}
