//! The core's free queue, over Python's objects. The caller frees them.

use std::convert::Infallible;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use batchwire::clock::SystemClock;
use batchwire::free_queue::{self, Due, FreeQueueOptions, Sink};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::collect::collect;
use crate::device::locked;
use crate::shutdown;

type Item = Py<PyAny>;
type Queue = free_queue::FreeQueue<Item, HandBack, SystemClock>;

/// Passes due items on, so that no Python code runs under the queue's lock.
struct HandBack(Sender<Item>);

impl Sink<Item> for HandBack {
    type Error = Infallible;

    fn free(&mut self, items: Due<'_, Item>) -> Result<(), Infallible> {
        items.for_each(|item| _ = self.0.send(item));
        Ok(())
    }
}

/// Items that are waiting to be freed. They are due when over 100 are waiting, or when
/// `max_seconds` have passed since the last free. Each method removes the due items and returns
/// them.
#[pyclass(frozen, module = "batchwire._native")]
#[derive(Debug)]
pub struct FreeQueue(Mutex<(Queue, Receiver<Item>)>);

#[pymethods]
impl FreeQueue {
    #[new]
    #[pyo3(signature = (max_seconds = 10.0))]
    fn new(#[pyo3(from_py_with = shutdown::extract)] max_seconds: f64) -> PyResult<Self> {
        let interval = Duration::try_from_secs_f64(max_seconds)
            .map_err(|error| PyValueError::new_err(format!("max_seconds: {error}")))?;
        let (options, (sender, due)) =
            (FreeQueueOptions::new().with_max_interval(interval), mpsc::channel());
        Ok(Self(Mutex::new((Queue::new(HandBack(sender), options, SystemClock), due))))
    }

    fn push(&self, items: &Bound<'_, PyAny>) -> PyResult<Vec<Item>> {
        shutdown::guard_thread();
        let items = collect(items.try_iter()?.map(|item| item.map(Bound::unbind)))?;
        Ok(self.due_after(|queue| items.into_iter().for_each(|item| _ = queue.push(item))))
    }

    fn poll(&self) -> Vec<Item> {
        self.due_after(|queue| _ = queue.poll())
    }

    /// Returns all that wait.
    fn drain(&self) -> Vec<Item> {
        self.due_after(|queue| _ = queue.flush())
    }

    fn __len__(&self) -> usize {
        locked(&self.0).0.len()
    }
}

impl FreeQueue {
    /// The sink cannot fail, so neither can `change`.
    fn due_after(&self, change: impl FnOnce(&mut Queue)) -> Vec<Item> {
        let (queue, due) = &mut *locked(&self.0);
        change(queue);
        due.try_iter().collect()
    }
}
