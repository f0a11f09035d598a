//! The way into one device's lane, for handles and pools.

use std::any::type_name;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::lane::{Lane, Refusal};
use super::sync::now;
use super::worker::{Job, on_service_thread};
use super::{Amount, Deallocate, LiveItem, ServiceError, TrackError, Tracked};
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
        match self.lane.admit(record.id, record.bytes, record, deadline) {
            Ok(()) => Ok(Tracked::new(item, record, Arc::clone(self))),
            Err(refusal) => Err(TrackError { item, error: self.explain(refusal) }),
        }
    }
}
