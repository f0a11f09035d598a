//! The handle whose drop queues its item.

use std::fmt;
use std::mem::take;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, PoisonError};

use super::worker::{Job, contain};
use super::{Deallocate, DeviceQueue, Fence, LiveItem};

/// Owns an item, and queues it for its device's threads when dropped.
///
/// For several handles, put it in an [`Arc`]: the last one to go queues the item.
///
/// The item can be changed through the handle, but must stay on its device. Memory that a change
/// lets go of, as when a `Vec` grows, is freed there and then, whatever the fences say.
pub struct Tracked<T: Deallocate> {
    /// Boxed now, so that the drop has only a pointer to move. `None` only during the drop.
    item: Option<Box<T>>,
    record: LiveItem,
    fences: Mutex<Vec<Box<dyn Fence>>>,
    queue: Arc<DeviceQueue>,
}

// These take `this`, as `Arc`'s do, so that they hide none of the item's own methods.
impl<T: Deallocate> Tracked<T> {
    pub(super) fn new(item: T, record: LiveItem, queue: Arc<DeviceQueue>) -> Self {
        Self { item: Some(Box::new(item)), record, fences: Mutex::default(), queue }
    }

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
