//! The streams that use a buffer or a module, which must outlast their work.

use std::sync::{Arc, Mutex, PoisonError};

use batchwire::dealloc::{Deallocate, Tracked};

use crate::Result;
use crate::timeline::Timeline;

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
        let mut users = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !users.iter().any(|user| Arc::ptr_eq(user, stream)) {
            prepare()?;
            users.retain(|user| !user.is_over());
            users.push(Arc::clone(stream));
        }
        Ok(())
    }

    /// Keeps `item` from being freed before each stream has done all that it has been given.
    pub(crate) fn fence(&mut self, item: &Tracked<impl Deallocate>) {
        for user in self.0.get_mut().unwrap_or_else(PoisonError::into_inner).drain(..) {
            Tracked::add_fence(item, user.fence());
        }
    }
}
