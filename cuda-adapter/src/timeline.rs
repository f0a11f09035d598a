//! What a batch remembers of a stream that uses it, and that it may outlive.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::driver::RawStream;
use crate::mark::Mark;

pub(crate) struct Timeline(Mutex<State>);

enum State {
    Open(Arc<RawStream>),
    /// The stream's handle is gone, and this is the end of its work.
    Closed(Mark),
}

impl Timeline {
    pub(crate) fn new(stream: Arc<RawStream>) -> Self {
        Self(Mutex::new(State::Open(stream)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stands for all that the stream has been given so far.
    pub(crate) fn mark(&self) -> Mark {
        match &*self.state() {
            State::Open(stream) => Mark::after(stream),
            State::Closed(end) => end.clone(),
        }
    }

    /// Lets go of the stream's handle, which is never used again.
    pub(crate) fn close(&self) {
        let end = self.mark();
        *self.state() = State::Closed(end);
    }

    /// Whether it is closed and its work is known to be done.
    pub(crate) fn is_over(&self) -> bool {
        let State::Closed(end) = &*self.state() else { return false };
        end.event().and_then(|event| event.has_passed()) == Ok(true)
    }
}
