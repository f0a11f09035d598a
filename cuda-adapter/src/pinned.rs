//! Pinned memory, as one more storage for the decoder.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use batchwire::adapter::Loan;
use batchwire::align::Alignment;
use batchwire::dealloc::Tracked;
use batchwire::{Batch, ErrorKind, Storage};

use crate::fence::EventFence;
use crate::memory::{FIELD_ALIGNMENT, Pinned};
use crate::{Error, Gpu};

/// A batch in pinned memory, from [`Gpu::pinned_batch`].
pub type PinnedBatch = Batch<PinnedBlock>;

impl Gpu {
    /// An empty batch that packets decode straight into. It takes pinned memory as it needs it,
    /// and lays out its fields as a device batch does.
    pub fn pinned_batch(&self) -> PinnedBatch {
        let block = PinnedBlock { memory: None, refusal: Mutex::default(), gpu: self.clone() };
        Batch::with_storage(block).with_alignment(FIELD_ALIGNMENT)
    }
}

/// Page-locked host memory, which a device can copy from by DMA.
pub struct PinnedBlock {
    memory: Option<Tracked<Loan<Pinned>>>,
    /// Why it last failed to grow. The decoder's error type cannot hold that.
    refusal: Mutex<Option<Error>>,
    gpu: Gpu,
}

impl PinnedBlock {
    /// Keeps the memory from being reused or freed before `fence` has passed.
    pub(crate) fn keep_until(&self, fence: EventFence) {
        if let Some(memory) = &self.memory {
            Tracked::add_fence(memory, fence);
        }
    }

    pub(crate) fn take_refusal(&self) -> Option<Error> {
        self.refusal.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn allocate(
        &mut self,
        len: usize,
        align: Alignment,
    ) -> batchwire::Result<Tracked<Loan<Pinned>>> {
        self.gpu.pinned_memory(len, align.max(FIELD_ALIGNMENT)).map_err(|error| {
            let kind = match &error {
                Error::Batch(error) => error.kind(),
                Error::OutOfPinnedMemory { .. } => ErrorKind::OutOfMemory(len),
                Error::Service(_) => {
                    ErrorKind::InvalidArgument("the deallocation service refused pinned memory")
                }
                _ => ErrorKind::InvalidArgument("the CUDA driver failed to pin memory"),
            };
            self.refusal = Mutex::new(Some(error));
            kind.into()
        })
    }
}

impl Storage for PinnedBlock {
    fn bytes(&self) -> &[u8] {
        self.memory.as_ref().map_or(&[], |memory| memory.block().bytes())
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        self.memory.as_mut().map_or(&mut [], |memory| memory.block_mut().bytes_mut())
    }

    fn grow(&mut self, len: usize, align: Alignment) -> batchwire::Result<()> {
        self.memory = Some(self.allocate(len, align)?);
        Ok(())
    }

    fn extend(&mut self, len: usize) -> batchwire::Result<()> {
        if len > self.bytes().len() {
            let mut longer = self.allocate(len, FIELD_ALIGNMENT)?;
            longer.block_mut().bytes_mut()[..self.bytes().len()].copy_from_slice(self.bytes());
            self.memory = Some(longer);
        }
        Ok(())
    }
}

impl fmt::Debug for PinnedBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PinnedBlock").field("len", &self.bytes().len()).finish_non_exhaustive()
    }
}
