//! The tasks that one thread runs when it is idle.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use super::DeviceQueue;
use super::sync::now;
use super::worker::quietly;
use crate::BoxError;

/// A shorter interval would have an idle thread spin.
const MIN_INTERVAL: Duration = Duration::from_millis(1);

type Run = dyn FnMut() -> Result<(), BoxError> + Send;

struct Task {
    run: Box<Run>,
    target: Weak<dyn Send + Sync>,
    interval: Duration,
    due: Duration,
}

#[derive(Default)]
struct Tasks {
    list: Vec<Task>,
    closed: bool,
}

pub(super) struct Periodic {
    queue: Arc<DeviceQueue>,
    tasks: Mutex<Tasks>,
}

impl Periodic {
    pub(super) fn new(queue: Arc<DeviceQueue>) -> Self {
        Self { queue, tasks: Mutex::default() }
    }

    fn tasks(&self) -> MutexGuard<'_, Tasks> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add<T: Send + Sync + 'static>(
        &self,
        target: &Arc<T>,
        interval: Duration,
        mut task: impl FnMut(&T) -> Result<(), BoxError> + Send + 'static,
    ) {
        let interval = interval.max(MIN_INTERVAL);
        let due = now().saturating_add(interval);
        let (target, weak) = (Arc::downgrade(target), Arc::downgrade(target));
        let run = Box::new(move || weak.upgrade().map_or(Ok(()), |target| task(&target)));
        self.keep(Task { run, target, interval, due });
        self.queue.lane.schedule_periodic(due);
        self.queue.lane.wake_all();
    }

    /// Passes the most overdue task to `run`. One at a time, so that frees come between them.
    pub(super) fn run_due(&self, run: impl FnOnce(&mut Run)) {
        // Taken out of the list while it runs, since it may add another.
        if let Some(mut task) = self.take_due() {
            run(&mut task.run);
            task.due = now().saturating_add(task.interval);
            self.keep(task);
        }
        let next = self.tasks().list.iter().map(|task| task.due).min();
        if let Some(due) = next {
            self.queue.lane.schedule_periodic(due);
        }
    }

    /// Drops the tasks, now and as they come: one may own a device's context, or the service.
    pub(super) fn close(&self) {
        let mut tasks = self.tasks();
        tasks.closed = true;
        drop_finished(tasks);
    }

    fn keep(&self, task: Task) {
        let mut tasks = self.tasks();
        tasks.list.push(task);
        drop_finished(tasks);
    }

    fn take_due(&self) -> Option<Task> {
        let tasks = &mut self.tasks().list;
        let (index, task) = tasks.iter().enumerate().min_by_key(|(_, task)| task.due)?;
        (task.due <= now()).then(|| tasks.swap_remove(index))
    }
}

/// Does not wait for a task's next run, which may never come. Its destructor runs unlocked.
fn drop_finished(mut tasks: MutexGuard<'_, Tasks>) {
    let closed = tasks.closed;
    let is_finished = |task: &mut Task| closed || task.target.strong_count() == 0;
    let finished: Vec<_> = tasks.list.extract_if(.., is_finished).collect();
    drop(tasks);
    finished.into_iter().for_each(|task| quietly(|| drop(task)));
}
