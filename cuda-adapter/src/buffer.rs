//! Device memory that knows which streams use it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use batchwire::adapter::Loan;
use batchwire::dealloc::{Deallocate, Tracked};

use crate::decode::Flight;
use crate::fence::EventFence;
use crate::memory::OnDevice;
use crate::timeline::Users;
use crate::{Error, Gpu, Result, Stream};

/// It holds no [`Gpu`], because dropping the last `Gpu` waits for the service that frees this.
pub(crate) struct Buffer {
    memory: Tracked<Loan<OnDevice>>,
    ordinal: u32,
    /// The end of the work that fills it.
    filled: Mutex<Option<EventFence>>,
    /// Reports whether the blocks were valid, if kernels decoded them.
    pub(crate) flight: Option<Arc<Flight>>,
    users: Users,
}

impl Buffer {
    #[track_caller]
    pub(crate) fn new(gpu: &Gpu, len: usize) -> Result<Self> {
        let memory = gpu.device_memory(len)?;
        Ok(Self {
            memory,
            ordinal: gpu.ordinal(),
            filled: Mutex::default(),
            flight: None,
            users: Users::default(),
        })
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

    /// Makes `stream` wait for the upload, and keeps the memory alive for all the work that is
    /// queued on `stream` before the drop.
    pub(crate) fn lend_to(&self, stream: &Stream) -> Result<()> {
        if self.ordinal != stream.gpu().ordinal() {
            return Err(Error::WrongDevice { batch: self.ordinal, stream: stream.gpu().ordinal() });
        }
        self.users.add(stream.timeline(), || {
            self.filled().iter().try_for_each(|filled| filled.hold_up(stream.raw()))?;
            self.flight.iter().try_for_each(|flight| stream.watch(flight))
        })
    }

    /// Makes `stream`, which is about to write it, wait for all that has used it.
    pub(crate) fn before_write(&self, stream: &Stream) -> Result<()> {
        self.filled().iter().try_for_each(|filled| filled.hold_up(stream.raw()))?;
        self.users.hold_up(stream.raw())
    }

    /// Makes its users, present and future, wait for the writes that `fence` ends. The memory outlasts
    /// those writes, even if this fails.
    pub(crate) fn after_write(&self, fence: &EventFence) -> Result<()> {
        *self.filled() = Some(fence.clone());
        self.users.wait_for(fence)
    }

    /// If kernels decode it, waits for them, and fails if a block was malformed.
    pub(crate) fn check(&self) -> Result<()> {
        self.flight.iter().try_for_each(|flight| flight.check())
    }

    pub(crate) fn filled(&self) -> MutexGuard<'_, Option<EventFence>> {
        self.filled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.users.fence(&self.memory);
        if let Some(filled) = self.filled().take() {
            Tracked::add_fence(&self.memory, filled);
        }
    }
}
