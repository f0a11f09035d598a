//! Device memory that knows which streams use it.

use batchwire::adapter::Loan;
use batchwire::dealloc::{Deallocate, Tracked};

use crate::fence::EventFence;
use crate::memory::OnDevice;
use crate::timeline::Users;
use crate::{Error, Gpu, Result, Stream};

/// It holds no [`Gpu`]: dropping the last of those waits for the service.
pub(crate) struct Buffer {
    memory: Tracked<Loan<OnDevice>>,
    ordinal: u32,
    /// The end of the copy that fills it.
    pub(crate) uploaded: Option<EventFence>,
    users: Users,
}

impl Buffer {
    #[track_caller]
    pub(crate) fn new(gpu: &Gpu, len: usize) -> Result<Self> {
        let memory = gpu.device_memory(len)?;
        Ok(Self { memory, ordinal: gpu.ordinal(), uploaded: None, users: Users::default() })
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
        self.users.add(stream.timeline(), || match &self.uploaded {
            Some(uploaded) => Ok(stream.raw().wait_for(uploaded.event()?)?),
            None => Ok(()),
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.users.fence(&self.memory);
        if let Some(uploaded) = self.uploaded.take() {
            Tracked::add_fence(&self.memory, uploaded);
        }
    }
}
