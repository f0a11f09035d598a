//! The running service.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::lane::Refusal;
use super::periodic::Periodic;
use super::sync::now;
use super::worker::on_service_thread;
use super::{Counters, Deallocate, DeviceQueue, LiveItem, ServiceError, TrackError, Tracked};
use crate::{BoxError, Device};

/// How long dropping a service waits. A stuck fence must not keep `main` from returning.
const DROP_TIMEOUT: Duration = Duration::from_secs(1);

/// Threads that free tracked items, each bound to one device.
///
/// Clones share the threads. Dropping the last one is a [`shutdown`](Self::shutdown) that waits
/// for one second at most.
#[derive(Clone)]
pub struct Service(Arc<Running>);

struct Running {
    /// Sorted by device, and never empty.
    queues: Vec<Arc<DeviceQueue>>,
    periodic: Arc<Periodic>,
}

impl Service {
    pub(super) fn new(queues: Vec<Arc<DeviceQueue>>) -> Self {
        let periodic = Arc::new(Periodic::new(Arc::clone(&queues[0])));
        Self(Arc::new(Running { queues, periodic }))
    }

    pub(super) fn queues(&self) -> &[Arc<DeviceQueue>] {
        &self.0.queues
    }

    pub(super) fn periodic(&self) -> &Arc<Periodic> {
        &self.0.periodic
    }

    pub(crate) fn queue(&self, device: Device) -> Result<&Arc<DeviceQueue>, ServiceError> {
        let found = self.queues().iter().find(|queue| queue.device == device);
        found.ok_or(ServiceError::UnknownDevice(device))
    }

    /// The devices served, in order.
    pub fn devices(&self) -> impl Iterator<Item = Device> {
        self.queues().iter().map(|queue| queue.device)
    }

    /// Wraps `item` in a handle whose drop queues it for its device's threads.
    ///
    /// First waits as [`wait_for_room`](Self::wait_for_room) does. An error hands the item back.
    #[track_caller]
    pub fn track<T: Deallocate>(&self, item: T) -> Result<Tracked<T>, TrackError<T>> {
        match self.queue(item.device()) {
            Ok(queue) => queue.track(item),
            Err(error) => Err(TrackError { item, error }),
        }
    }

    /// Waits, up to the service's timeout, until the pending frees on `device` are within their
    /// bound. An allocator calls this before it allocates. The service's own threads never wait.
    pub fn wait_for_room(&self, device: Device) -> Result<(), ServiceError> {
        self.queue(device)?.wait_for_room()
    }

    /// Runs `task` on `target` every `interval` (1 ms or more), until `target` is dropped or the
    /// service is shut down.
    ///
    /// All tasks run on the first thread of the first device, when it has nothing to free.
    pub fn when_idle<T, R, E>(
        &self,
        target: &Arc<T>,
        interval: Duration,
        mut task: impl FnMut(&T) -> Result<R, E> + Send + 'static,
    ) where
        T: Send + Sync + 'static,
        E: Into<BoxError>,
    {
        let task = move |target: &T| task(target).map(drop).map_err(Into::into);
        self.0.periodic.add(target, interval, task);
    }

    /// Waits until everything that was dropped before this call has been freed or has failed.
    pub fn flush(&self, timeout: Duration) -> Result<(), ServiceError> {
        flush(self.queues(), deadline(timeout)?).map(drop)
    }

    /// As [`flush`](Self::flush), for one device.
    pub fn flush_device(&self, device: Device, timeout: Duration) -> Result<(), ServiceError> {
        flush(std::slice::from_ref(self.queue(device)?), deadline(timeout)?).map(drop)
    }

    /// Refuses new items, waits until nothing is pending, and ends the threads.
    ///
    /// A device's threads stay for as long as it has live items, and free those when they drop.
    /// They also go on draining after an error.
    pub fn shutdown(&self, timeout: Duration) -> Result<(), ServiceError> {
        self.0.shutdown(timeout)
    }

    /// The counters of `device`.
    pub fn counters(&self, device: Device) -> Result<Counters, ServiceError> {
        Ok(self.queue(device)?.lane.counters())
    }

    /// The items that have been tracked and not dropped, oldest first.
    pub fn live_items(&self) -> Vec<LiveItem> {
        let mut items: Vec<_> = self.queues().iter().flat_map(|queue| queue.lane.live()).collect();
        items.sort_unstable_by_key(|item| item.id);
        items
    }
}

impl Running {
    fn shutdown(&self, timeout: Duration) -> Result<(), ServiceError> {
        self.queues.iter().for_each(|queue| queue.lane.close());
        self.periodic.close();
        let deadline = deadline(timeout)?;
        // A deallocator may drop handles of any device. With no new items, that comes to an end.
        while flush(&self.queues, deadline)? != marks(&self.queues) {}
        self.queues.iter().try_for_each(|queue| {
            queue.lane.wait_for_threads(deadline).map_err(|refusal| explain(queue, refusal))
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Whatever is left, the threads go on with.
        drop(self.shutdown(DROP_TIMEOUT));
    }
}

fn deadline(timeout: Duration) -> Result<Duration, ServiceError> {
    if on_service_thread() {
        return Err(ServiceError::WouldDeadlock);
    }
    Ok(now().saturating_add(timeout))
}

fn marks(queues: &[Arc<DeviceQueue>]) -> Vec<u64> {
    queues.iter().map(|queue| queue.lane.mark()).collect()
}

/// Gives the marks that it waited for. All are taken first, so that later drops cannot hold it up.
fn flush(queues: &[Arc<DeviceQueue>], deadline: Duration) -> Result<Vec<u64>, ServiceError> {
    let marks = marks(queues);
    for (queue, &mark) in queues.iter().zip(&marks) {
        queue.lane.wait_for_mark(mark, deadline).map_err(|refusal| explain(queue, refusal))?;
    }
    Ok(marks)
}

fn explain(queue: &DeviceQueue, refusal: Refusal) -> ServiceError {
    match refusal {
        Refusal::Closed => ServiceError::ShutDown,
        Refusal::TimedOut(pending) => ServiceError::TimedOut { device: queue.device, pending },
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counters = self.queues().iter().map(|queue| (queue.device, queue.lane.counters()));
        f.write_str("Service ")?;
        f.debug_map().entries(counters).finish()
    }
}
