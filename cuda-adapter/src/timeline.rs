//! What a batch or a module remembers of a stream that uses it, and that it may outlive.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use batchwire::BoxError;
use batchwire::dealloc::Fence;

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

    /// A fence for all that the stream has been given so far.
    pub(crate) fn fence(self: Arc<Self>) -> impl Fence {
        self.mark().map_or(StreamFence::Deferred(self), StreamFence::Recorded)
    }

    /// Stands for all that the stream has been given so far. There is none during a graph capture
    /// that an event on this stream would spoil.
    fn mark(&self) -> Option<Mark> {
        match &*self.state() {
            State::Open(stream) => (!stream.is_in_capture()).then(|| Mark::after(stream)),
            State::Closed(end) => Some(end.clone()),
        }
    }

    /// Lets go of the stream's handle, which is never used again. During a capture it keeps a
    /// handle that cannot be destroyed under it, to record the event later.
    pub(crate) fn close(&self) {
        let mut state = self.state();
        if let State::Open(stream) = &*state
            && (stream.may_be_destroyed() || !stream.is_in_capture())
        {
            *state = State::Closed(Mark::after(stream));
        }
    }

    /// Whether it is closed and its work is known to be done.
    pub(crate) fn is_over(&self) -> bool {
        let State::Closed(end) = &*self.state() else { return false };
        end.event().and_then(|event| event.has_passed()) == Ok(true)
    }
}

enum StreamFence {
    /// A capture was in the way. An event that is recorded later covers the same work, and more.
    Deferred(Arc<Timeline>),
    Recorded(Mark),
}

impl Fence for StreamFence {
    fn is_ready(&mut self) -> Result<bool, BoxError> {
        if let Self::Deferred(timeline) = self
            && let Some(mark) = timeline.mark()
        {
            *self = Self::Recorded(mark);
        }
        match self {
            Self::Deferred(_) => Ok(false),
            Self::Recorded(mark) => mark.is_ready(),
        }
    }
}
