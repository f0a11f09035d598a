//! Device memory that knows which streams use it.

use std::sync::{Arc, Mutex, PoisonError};

use batchwire::dealloc::{Deallocate, Tracked};
use batchwire::pool::adapter::Loan;

use crate::mark::Mark;
use crate::memory::OnDevice;
use crate::timeline::Timeline;
use crate::{Error, Gpu, Result, Stream};

/// Its fences are made at the drop, one for each stream, so that none pile up however long it lives.
///
/// It holds no [`Gpu`]: dropping the last of those waits for the service.
pub(crate) struct Buffer {
    memory: Tracked<Loan<OnDevice>>,
    ordinal: u32,
    /// The end of the copy that fills it.
    pub(crate) uploaded: Option<Mark>,
    users: Mutex<Vec<Arc<Timeline>>>,
}

impl Buffer {
    #[track_caller]
    pub(crate) fn new(gpu: &Gpu, len: usize) -> Result<Self> {
        let memory = gpu.device_memory(len)?;
        Ok(Self { memory, ordinal: gpu.ordinal(), uploaded: None, users: Mutex::default() })
    }

    pub(crate) fn address(&self) -> u64 {
        self.memory.block().address()
    }

    /// The address of `len` bytes, which the unsafe code relies on to lie inside.
    pub(crate) fn address_of(&self, offset: usize, len: usize) -> u64 {
        assert!(offset.saturating_add(len) <= self.memory.block().size_in_bytes());
        self.address() + offset as u64
    }

    pub(crate) fn ordinal(&self) -> u32 {
        self.ordinal
    }

    /// From now on `stream` sees the upload, and the memory outlasts what `stream` is given before
    /// the drop.
    pub(crate) fn lend_to(&self, stream: &Stream) -> Result<()> {
        if self.ordinal != stream.gpu().ordinal() {
            return Err(Error::WrongDevice { batch: self.ordinal, stream: stream.gpu().ordinal() });
        }
        let mut users = self.users.lock().unwrap_or_else(PoisonError::into_inner);
        if users.iter().any(|user| Arc::ptr_eq(user, stream.timeline())) {
            return Ok(());
        }
        if let Some(uploaded) = &self.uploaded {
            stream.raw().wait_for(uploaded.event()?)?;
        }
        users.retain(|user| !user.is_over());
        users.push(Arc::clone(stream.timeline()));
        Ok(())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let users = self.users.get_mut().unwrap_or_else(PoisonError::into_inner);
        for mark in users.iter().map(|user| user.mark()).chain(self.uploaded.take()) {
            Tracked::add_fence(&self.memory, mark);
        }
    }
}
