//! The running service.

use std::fmt;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::lane::Refusal;
use super::periodic::Periodic;
use super::sync::now;
use super::worker::{self, on_service_thread};
use super::{
    Counters, Deallocate, DeviceQueue, LiveItem, ServiceError, ServiceOptions, TrackError, Tracked,
};
use crate::{BoxError, Device};

/// How long dropping a service waits. A stuck fence must not keep `main` from returning.
const DROP_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_THREADS_PER_DEVICE: usize = 256;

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
    /// Starts the threads and waits for their hooks. If one fails, the others end.
    pub fn start(mut options: ServiceOptions) -> Result<Self, ServiceError> {
        if !(1..=MAX_THREADS_PER_DEVICE).contains(&options.threads_per_device) {
            return Err(ServiceError::InvalidSetting("threads per device must be from 1 to 256"));
        }
        if options.devices.is_empty() {
            options.devices.insert(Device::Host);
        }
        let threads = options.threads_per_device.max(2usize.div_ceil(options.devices.len()));
        let queue = |&device| Arc::new(DeviceQueue::new(device, options.bound, options.timeout));
        let queues: Vec<_> = options.devices.iter().map(queue).collect();
        let periodic = Arc::new(Periodic::new(Arc::clone(&queues[0])));
        // An early return drops the service, which ends the threads that have started.
        let service = Self(Arc::new(Running { queues, periodic }));
        let mut periodic = Some(Arc::clone(&service.0.periodic));
        let (bound, hooks) = mpsc::channel();
        for queue in &service.0.queues {
            for index in 0..threads {
                worker::spawn(&options, queue, periodic.take(), index, bound.clone())?;
            }
        }
        drop(bound);
        // Not short-circuited: no hook is still running when this returns.
        let results: Vec<_> = hooks.iter().collect();
        results.into_iter().collect::<Result<(), _>>().map(|()| service)
    }

    pub(crate) fn queue(&self, device: Device) -> Result<&Arc<DeviceQueue>, ServiceError> {
        let found = self.0.queues.iter().find(|queue| queue.device == device);
        found.ok_or(ServiceError::UnknownDevice(device))
    }

    /// The devices served, in order.
    pub fn devices(&self) -> impl Iterator<Item = Device> {
        self.0.queues.iter().map(|queue| queue.device)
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
        flush(&self.0.queues, deadline(timeout)?).map(drop)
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
        let mut items: Vec<_> = self.0.queues.iter().flat_map(|queue| queue.lane.live()).collect();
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
        // The threads keep freeing whatever is left after the timeout.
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

/// Returns the marks that it waited for. All are taken first, so that later drops cannot hold it up.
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
        let counters = self.0.queues.iter().map(|queue| (queue.device, queue.lane.counters()));
        f.write_str("Service ")?;
        f.debug_map().entries(counters).finish()
    }
}
