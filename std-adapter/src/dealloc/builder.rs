//! A service's settings, and starting its threads.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, thread};

use super::worker::{Reporter, Worker, contain, quietly};
use super::{Amount, BoxError, Device, DeviceQueue, Failure, Service, ServiceError};

const MAX_THREADS_PER_DEVICE: usize = 256;

type Hook = dyn Fn(Device) -> Result<(), BoxError> + Send + Sync;

/// The settings of a [`Service`] that is yet to start.
#[must_use]
pub struct Builder {
    devices: BTreeSet<Device>,
    threads_per_device: usize,
    bound: Amount,
    timeout: Duration,
    hook: Arc<Hook>,
    reporter: Arc<Reporter>,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            devices: BTreeSet::new(),
            threads_per_device: 2,
            bound: Amount { items: 4096, bytes: 1 << 30 },
            timeout: Duration::from_secs(30),
            hook: Arc::new(|_| Ok(())),
            // With standard error closed, the counters still tell.
            reporter: Arc::new(|failure| drop(writeln!(io::stderr(), "batchwire: {failure}"))),
        }
    }

    /// The devices to serve. With none, the default, there is the host. To serve the host beside
    /// others, list it.
    pub fn devices(mut self, devices: impl IntoIterator<Item = Device>) -> Self {
        self.devices = devices.into_iter().collect();
        self
    }

    /// From 1 to 256; 2 by default. A service has at least two threads in all.
    pub fn threads_per_device(mut self, threads: usize) -> Self {
        self.threads_per_device = threads;
        self
    }

    /// The pending items on one device past which `track` waits; 4,096 by default.
    pub fn max_pending_items(mut self, items: u64) -> Self {
        self.bound.items = items;
        self
    }

    /// The pending bytes on one device past which `track` waits; 1 GiB by default.
    pub fn max_pending_bytes(mut self, bytes: u64) -> Self {
        self.bound.bytes = bytes;
        self
    }

    /// How long `track` or an allocation waits for room before it fails; 30 s by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Runs once on each thread before it frees anything, to bind it to its device.
    pub fn on_thread_start(
        mut self,
        hook: impl Fn(Device) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.hook = Arc::new(hook);
        self
    }

    /// Hears of each failure, on the thread where it happened. By default, a line goes to
    /// standard error.
    pub fn on_failure(mut self, report: impl Fn(&Failure) + Send + Sync + 'static) -> Self {
        self.reporter = Arc::new(report);
        self
    }

    /// Starts the threads and waits for their hooks. If one fails, the others end.
    pub fn start(mut self) -> Result<Service, ServiceError> {
        if !(1..=MAX_THREADS_PER_DEVICE).contains(&self.threads_per_device) {
            return Err(ServiceError::InvalidSetting("threads per device must be from 1 to 256"));
        }
        if self.devices.is_empty() {
            self.devices.insert(Device::Host);
        }
        let threads = self.threads_per_device.max(2usize.div_ceil(self.devices.len()));
        let queue = |&device| Arc::new(DeviceQueue::new(device, self.bound, self.timeout));
        // An early return drops the service, which ends the threads that have started.
        let service = Service::new(self.devices.iter().map(queue).collect());
        let mut periodic = Some(Arc::clone(service.periodic()));
        let (bound, hooks) = mpsc::channel();
        for queue in service.queues() {
            for index in 0..threads {
                let worker = Worker {
                    queue: Arc::clone(queue),
                    reporter: Arc::clone(&self.reporter),
                    periodic: periodic.take(),
                };
                self.spawn(worker, index, bound.clone())?;
            }
        }
        drop(bound);
        // Not short-circuited: no hook is still running when this returns.
        let results: Vec<_> = hooks.iter().collect();
        results.into_iter().collect::<Result<(), _>>().map(|()| service)
    }

    /// The thread is detached, so it never keeps the process from exiting.
    fn spawn(
        &self,
        worker: Worker,
        index: usize,
        bound: mpsc::Sender<Result<(), ServiceError>>,
    ) -> Result<(), ServiceError> {
        let (queue, hook) = (Arc::clone(&worker.queue), Arc::clone(&self.hook));
        let device = queue.device;
        // Linux keeps 15 bytes of a name.
        let name = match device {
            Device::Host => format!("free-host-{index}"),
            Device::Accelerator(ordinal) => format!("free-dev{ordinal}-{index}"),
        };
        let run = move || {
            queue.lane.thread_started();
            let result = contain(|| hook(device));
            let is_bound = result.is_ok();
            drop(bound.send(result.map_err(|cause| ServiceError::Start { device, cause })));
            drop(bound);
            // What the hook owns, such as a device's context, lasts as long as the threads do.
            quietly(move || {
                let _hook = hook;
                if is_bound {
                    worker.run();
                }
            });
            queue.lane.thread_ended();
        };
        match thread::Builder::new().name(name).spawn(run) {
            Ok(_detached) => Ok(()),
            Err(error) => Err(ServiceError::Start { device, cause: error.into() }),
        }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("devices", &self.devices)
            .field("threads_per_device", &self.threads_per_device)
            .field("bound", &self.bound)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
