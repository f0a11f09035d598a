//! The tasks that one thread runs when it is idle.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use super::sync::now;
use super::worker::quietly;
use super::{BoxError, DeviceQueue};

/// A shorter interval would have an idle thread spin.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

type Run = dyn FnMut() -> Result<(), BoxError> + Send;

struct Task {
    run: Box<Run>,
    target: Weak<dyn Send + Sync>,
    interval: Duration,
    due: Duration,
}

pub(super) struct Periodic {
    queue: Arc<DeviceQueue>,
    tasks: Mutex<Vec<Task>>,
}

impl Periodic {
    pub(super) fn new(queue: Arc<DeviceQueue>) -> Self {
        Self { queue, tasks: Mutex::default() }
    }

    fn tasks(&self) -> MutexGuard<'_, Vec<Task>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add<T: Send + Sync + 'static>(
        &self,
        target: &Arc<T>,
        interval: Duration,
        mut task: impl FnMut(&T) -> Result<(), BoxError> + Send + 'static,
    ) {
        let interval = interval.max(SHORTEST_INTERVAL);
        let due = now().saturating_add(interval);
        let (target, weak) = (Arc::downgrade(target), Arc::downgrade(target));
        let run = Box::new(move || weak.upgrade().map_or(Ok(()), |target| task(&target)));
        self.tasks().push(Task { run, target, interval, due });
        self.queue.lane.schedule_periodic(due);
        self.queue.lane.wake_all();
    }

    /// Gives `run` the task that is most overdue. One at a time, so that frees come between them.
    pub(super) fn run_due(&self, run: impl FnOnce(&mut Run)) {
        // Taken out of the list while it runs, since it may add another.
        if let Some(mut task) = self.take_due() {
            run(&mut task.run);
            if task.target.strong_count() > 0 {
                task.due = now().saturating_add(task.interval);
                self.tasks().push(task);
            } else {
                quietly(|| drop(task));
            }
        }
        let next = self.tasks().iter().map(|task| task.due).min();
        if let Some(due) = next {
            self.queue.lane.schedule_periodic(due);
        }
    }

    fn take_due(&self) -> Option<Task> {
        let mut tasks = self.tasks();
        let (index, task) = tasks.iter().enumerate().min_by_key(|(_, task)| task.due)?;
        (task.due <= now()).then(|| tasks.swap_remove(index))
    }
}
