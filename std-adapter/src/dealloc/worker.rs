//! What a device's threads do.

use std::cell::Cell;
use std::mem::forget;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use super::lane::{Ticket, Work};
use super::periodic::Periodic;
use super::sync::now;
use super::{Deallocate, DeviceQueue, Failure, Fence, LiveItem, ServiceError, ServiceOptions};
use crate::{BoxError, Device};

/// The pause between two polls of a fence doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const MAX_PAUSE: Duration = Duration::from_millis(10);

thread_local! {
    static IS_SERVICE_THREAD: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn on_service_thread() -> bool {
    IS_SERVICE_THREAD.get()
}

pub(super) type Reporter = dyn Fn(&Failure) + Send + Sync;

pub(super) enum Job {
    Free(Free),
    Chore(Box<dyn FnOnce() + Send>),
}

pub(super) struct Free {
    item: Box<dyn AnyItem>,
    record: LiveItem,
    fences: Vec<Box<dyn Fence>>,
    pause: Duration,
}

impl Job {
    pub(super) fn free(
        item: Box<impl Deallocate>,
        record: LiveItem,
        fences: Vec<Box<dyn Fence>>,
    ) -> Self {
        Self::Free(Free { item, record, fences, pause: FIRST_PAUSE })
    }
}

/// [`Deallocate`] with the type erased.
trait AnyItem: Send {
    fn deallocate(self: Box<Self>) -> Result<(), BoxError>;
}

impl<T: Deallocate> AnyItem for T {
    fn deallocate(self: Box<Self>) -> Result<(), BoxError> {
        T::deallocate(*self)
    }
}

/// Starts a thread, which sends its hook's result to `bound`. It is detached, so it never keeps the
/// process from exiting.
pub(super) fn spawn(
    options: &ServiceOptions,
    queue: &Arc<DeviceQueue>,
    periodic: Option<Arc<Periodic>>,
    index: usize,
    bound: mpsc::Sender<Result<(), ServiceError>>,
) -> Result<(), ServiceError> {
    let reporter = Arc::clone(&options.reporter);
    let worker = Worker { queue: Arc::clone(queue), reporter, periodic };
    let (device, queue, hook) = (queue.device, Arc::clone(queue), Arc::clone(&options.hook));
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

struct Worker {
    queue: Arc<DeviceQueue>,
    reporter: Arc<Reporter>,
    /// Only one thread of a service has this.
    periodic: Option<Arc<Periodic>>,
}

impl Worker {
    fn run(self) {
        IS_SERVICE_THREAD.set(true);
        let lane = &self.queue.lane;
        loop {
            match lane.next(self.periodic.is_some()) {
                Work::Job(ticket, Job::Free(job)) => self.free(ticket, job),
                Work::Job(ticket, Job::Chore(chore)) => {
                    self.run_task(|| {
                        chore();
                        Ok(())
                    });
                    lane.finish(ticket, true);
                }
                Work::Periodic => self.run_periodic(),
                Work::Exit => return,
            }
        }
    }

    fn free(&self, ticket: Ticket, mut job: Free) {
        let failure = match contain(|| pass_fences(&mut job.fences)) {
            Ok(false) => {
                let due = now().saturating_add(job.pause);
                job.pause = MAX_PAUSE.min(job.pause * 2);
                return self.queue.lane.defer(ticket, Job::Free(job), due);
            }
            Ok(true) => contain(|| job.item.deallocate())
                .map_err(|cause| Failure::Deallocator(job.record, cause))
                .err(),
            Err(cause) => {
                // Freeing memory that a device still writes to is worse than losing it.
                forget(job.item);
                job.fences.into_iter().for_each(|fence| quietly(|| drop(fence)));
                Some(Failure::Fence(job.record, cause))
            }
        };
        let freed = failure.is_none();
        // Before the job counts as finished, so that a flush also waits for the report.
        if let Some(failure) = failure {
            self.report(failure);
        }
        self.queue.lane.finish(ticket, freed);
    }

    fn run_periodic(&self) {
        if let Some(periodic) = &self.periodic {
            periodic.run_due(|task| self.run_task(task));
        }
    }

    fn run_task(&self, task: impl FnOnce() -> Result<(), BoxError>) {
        if let Err(cause) = contain(task) {
            self.report(Failure::Periodic(cause));
        }
    }

    fn report(&self, failure: Failure) {
        quietly(move || (self.reporter)(&{ failure }));
    }
}

/// Drops the fences that are ready, and returns whether all of them were.
fn pass_fences(fences: &mut Vec<Box<dyn Fence>>) -> Result<bool, BoxError> {
    while let Some(fence) = fences.last_mut() {
        if !fence.is_ready()? {
            return Ok(false);
        }
        fences.pop();
    }
    Ok(true)
}

/// Runs a user's code, and converts its panic to an error.
pub(super) fn contain<T>(run: impl FnOnce() -> Result<T, BoxError>) -> Result<T, BoxError> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        let error = format!("panicked: {}", text.unwrap_or("(no message)"));
        // Even the payload's destructor is the user's code.
        catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(forget);
        Err(error.into())
    })
}

/// Runs a user's code whose panic has nowhere to be reported but the panic hook.
pub(super) fn quietly(run: impl FnOnce()) {
    drop(contain(|| {
        run();
        Ok(())
    }));
}
