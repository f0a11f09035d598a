//! Starting a service's threads.

use std::sync::{Arc, mpsc};
use std::thread;

use super::worker::{Worker, contain, quietly};
use super::{DeviceQueue, Service, ServiceError, ServiceOptions};
use crate::Device;

const MAX_THREADS_PER_DEVICE: usize = 256;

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
        // An early return drops the service, which ends the threads that have started.
        let service = Self::new(options.devices.iter().map(queue).collect());
        let mut periodic = Some(Arc::clone(service.periodic()));
        let (bound, hooks) = mpsc::channel();
        for queue in service.queues() {
            for index in 0..threads {
                let worker = Worker {
                    queue: Arc::clone(queue),
                    reporter: Arc::clone(&options.reporter),
                    periodic: periodic.take(),
                };
                spawn(&options, worker, index, bound.clone())?;
            }
        }
        drop(bound);
        // Not short-circuited: no hook is still running when this returns.
        let results: Vec<_> = hooks.iter().collect();
        results.into_iter().collect::<Result<(), _>>().map(|()| service)
    }
}

/// The thread is detached, so it never keeps the process from exiting.
fn spawn(
    options: &ServiceOptions,
    worker: Worker,
    index: usize,
    bound: mpsc::Sender<Result<(), ServiceError>>,
) -> Result<(), ServiceError> {
    let (queue, hook) = (Arc::clone(&worker.queue), Arc::clone(&options.hook));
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
