//! The pinned memory that a batch is uploaded from, and the batch while it is in flight.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use batchwire::adapter::Loan;
use batchwire::dealloc::Tracked;
use batchwire::{Batch, ErrorKind};

use super::job::Block;
use crate::fence::EventFence;
use crate::memory::{FIELD_ALIGNMENT, Pinned};
use crate::{Error, Gpu, Result};

/// The bytes before those that are copied. A kernel that meets a malformed block writes its job's
/// tag to the first four, across the bus, so a valid batch needs no copy back.
pub(super) const HEADER: usize = 256;
/// The verdict for a valid batch. No job has this tag.
const SOUND: [u8; 4] = [0xff; 4];

pub(super) type Memory = Tracked<Loan<Pinned>>;

/// Everything that is uploaded for one batch.
pub(super) struct Staging {
    memory: Memory,
    len: usize,
    gpu: Gpu,
}

impl Staging {
    /// In `memory`, which no stream uses, or else in new memory with room for `expected` bytes.
    pub(super) fn new(gpu: &Gpu, memory: Option<Memory>, expected: usize) -> Result<Self> {
        let new = || gpu.pinned_memory(expected.max(64 << 10), FIELD_ALIGNMENT);
        let mut memory = memory.map_or_else(new, Ok)?;
        memory.block_mut().bytes_mut()[..SOUND.len()].copy_from_slice(&SOUND);
        Ok(Self { memory, len: HEADER, gpu: gpu.clone() })
    }

    /// Appends `len` bytes with the same SIMD alignment as the address `like`. Returns their
    /// offset, and the bytes to fill.
    #[inline]
    pub(super) fn take(&mut self, len: usize, like: u64) -> Result<(usize, &mut [u8])> {
        let start = self.len + (like as usize).wrapping_sub(self.len) % 16;
        let end = start.saturating_add(len);
        if end > self.memory.block().bytes().len() {
            self.grow(end)?;
        }
        self.len = end;
        Ok((start, &mut self.memory.block_mut().bytes_mut()[start..end]))
    }

    #[cold]
    fn grow(&mut self, len: usize) -> Result<()> {
        let mut longer = self.gpu.pinned_memory(len.max(2 * self.len), FIELD_ALIGNMENT)?;
        longer.block_mut().bytes_mut()[..self.len].copy_from_slice(self.bytes());
        self.memory = longer;
        Ok(())
    }

    /// The header, and what has been added.
    pub(super) fn bytes(&self) -> &[u8] {
        &self.memory.block().bytes()[..self.len]
    }

    /// The address that the kernels write their verdict to. Under unified addressing, which every
    /// device that can run them has, pinned memory has the same address on both sides.
    pub(super) fn verdict_address(&mut self) -> u64 {
        self.memory.block_mut().bytes_mut().as_mut_ptr().expose_provenance() as u64
    }

    pub(super) fn into_memory(self) -> Memory {
        self.memory
    }
}

/// A batch that has been sent. Its pinned memory is untouched until the device is done with it.
pub(crate) struct Flight {
    fence: EventFence,
    /// The bytes of its pinned memory.
    pub(super) size: usize,
    state: Mutex<State>,
    /// A batch with no rows, for the names of the fields.
    blank: Arc<Batch>,
    pub(super) blocks: Vec<Block>,
    is_reported: AtomicBool,
}

struct State {
    memory: Option<Memory>,
    /// Known once the fence has passed.
    verdict: Option<[u8; 4]>,
}

impl Flight {
    pub(super) fn new(
        fence: EventFence,
        Staging { memory, .. }: Staging,
        blank: Arc<Batch>,
        blocks: Vec<Block>,
    ) -> Self {
        let size = memory.block().bytes().len();
        let state = Mutex::new(State { memory: Some(memory), verdict: None });
        Self { fence, size, state, blank, blocks, is_reported: AtomicBool::new(false) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The verdict, if the device is done. With `waits`, it blocks until then.
    fn verdict(&self, waits: bool) -> Result<Option<[u8; 4]>> {
        if let Some(verdict) = self.state().verdict {
            return Ok(Some(verdict));
        } else if waits {
            self.fence.synchronize()?;
        } else if !self.fence.is_known_to_have_passed()? {
            return Ok(None);
        }
        let state = &mut *self.state();
        let written = state.memory.as_ref().and_then(|memory| memory.block().bytes().first_chunk());
        state.verdict = state.verdict.or(written.copied());
        Ok(state.verdict)
    }

    /// Whether the device is done with it. This does not wait.
    pub(crate) fn has_landed(&self) -> Result<bool> {
        Ok(self.verdict(false)?.is_some())
    }

    /// Whether it is known to be valid, or its failure has been reported.
    pub(crate) fn is_settled(&self) -> bool {
        self.is_reported.load(Relaxed) || self.state().verdict == Some(SOUND)
    }

    /// Waits for it, and fails if a block was malformed.
    pub(crate) fn check(&self) -> Result<()> {
        let Some(tag) = self.verdict(true)?.filter(|&tag| tag != SOUND) else { return Ok(()) };
        self.is_reported.store(true, Relaxed);
        let (tag, schema) = (u32::from_le_bytes(tag) as usize, self.blank.schema());
        let block = tag.checked_sub(schema.field_count()).map(|block| self.blocks[block]);
        let Block { field, input } = block.unwrap_or(Block { field: tag, input: None });
        let kind = ErrorKind::Corrupt("a block does not decode to the rows that it should hold");
        let error = batchwire::Error::from(kind).in_field(schema.find(field)?.1.path());
        Err(Error::Malformed(input.into_iter().fold(error, batchwire::Error::in_input)))
    }

    /// The same, unless a call has already reported the failure.
    pub(crate) fn check_once(&self) -> Result<()> {
        if self.is_reported.load(Relaxed) { Ok(()) } else { self.check() }
    }

    /// Takes its memory, if it is known to have completed.
    pub(super) fn take_memory(&self) -> Option<Memory> {
        let state = &mut *self.state();
        state.memory.take_if(|_| state.verdict.is_some())
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        if let Some(memory) = self.state().memory.take() {
            Tracked::add_fence(&memory, self.fence.clone());
        }
    }
}
