//! The streams that use a buffer or a module, which must outlast their work and may outlive them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use batchwire::BoxError;
use batchwire::dealloc::{Deallocate, Fence, Tracked};

use crate::driver::RawStream;
use crate::fence::EventFence;
use crate::{Error, Result};

/// What a buffer or a module remembers of one stream.
pub(crate) struct Timeline(Mutex<State>);

enum State {
    Open(Arc<RawStream>),
    /// The stream's handle is gone, and this is the end of its work.
    Closed(EventFence),
}

impl Timeline {
    pub(crate) fn new(stream: Arc<RawStream>) -> Self {
        Self(Mutex::new(State::Open(stream)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A fence for all the work queued on the stream so far.
    fn fence(self: Arc<Self>) -> impl Fence {
        self.record().map_or(StreamFence::Deferred(self), StreamFence::Recorded)
    }

    /// Records an event after the work queued so far. Returns `None` during a graph capture that
    /// this event would invalidate.
    fn record(&self) -> Option<EventFence> {
        match &*self.state() {
            State::Open(stream) => (!stream.is_in_capture()).then(|| EventFence::after(stream)),
            State::Closed(end) => Some(end.clone()),
        }
    }

    /// Releases the stream's handle, which is never used again. During a capture it keeps a handle
    /// that cannot be destroyed under it, to record the event later.
    pub(crate) fn close(&self) {
        let mut state = self.state();
        if let State::Open(stream) = &*state
            && (stream.may_be_destroyed() || !stream.is_in_capture())
        {
            *state = State::Closed(EventFence::after(stream));
        }
    }

    /// Whether it is closed and its work is known to be done.
    fn is_over(&self) -> bool {
        let State::Closed(end) = &*self.state() else { return false };
        end.event().and_then(|event| event.has_passed()) == Ok(true)
    }
}

enum StreamFence {
    /// A graph capture prevented recording the event. One that is recorded later covers the same
    /// work, and more.
    Deferred(Arc<Timeline>),
    Recorded(EventFence),
}

impl Fence for StreamFence {
    fn is_ready(&mut self) -> Result<bool, BoxError> {
        if let Self::Deferred(timeline) = self
            && let Some(fence) = timeline.record()
        {
            *self = Self::Recorded(fence);
        }
        match self {
            Self::Deferred(_) => Ok(false),
            Self::Recorded(fence) => fence.is_ready(),
        }
    }
}

/// Its fences are made at the drop, one for each stream, so that none pile up however long it lives.
#[derive(Default)]
pub(crate) struct Users(Mutex<Vec<Arc<Timeline>>>);

impl Users {
    /// Adds a stream. If it is new here, `prepare` must succeed first.
    pub(crate) fn add(
        &self,
        stream: &Arc<Timeline>,
        prepare: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut users = self.list();
        if !users.iter().any(|user| Arc::ptr_eq(user, stream)) {
            prepare()?;
            users.retain(|user| !user.is_over());
            users.push(Arc::clone(stream));
        }
        Ok(())
    }

    /// Makes the later work of `writer` wait for all the work queued on the streams.
    pub(crate) fn hold_up(&self, writer: &RawStream) -> Result<()> {
        let captured = || Error::invalid("a stream that uses the array is being captured");
        let hold_up =
            |user: &Arc<Timeline>| Ok(user.record().ok_or_else(captured)?.hold_up(writer)?);
        self.list().iter().try_for_each(hold_up)
    }

    /// Makes the streams' later work wait for `fence`.
    pub(crate) fn wait_for(&self, fence: &EventFence) -> Result<()> {
        self.list().iter().try_for_each(|user| match &*user.state() {
            State::Open(stream) => Ok(fence.hold_up(stream)?),
            State::Closed(_) => Ok(()),
        })
    }

    fn list(&self) -> MutexGuard<'_, Vec<Arc<Timeline>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps `item` from being freed before each stream has finished its queued work.
    pub(crate) fn fence(&mut self, item: &Tracked<impl Deallocate>) {
        for user in self.0.get_mut().unwrap_or_else(PoisonError::into_inner).drain(..) {
            Tracked::add_fence(item, user.fence());
        }
    }
}
