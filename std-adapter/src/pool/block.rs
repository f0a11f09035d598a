//! A block on loan.

use std::fmt;

use super::Pool;
use super::memory::Heap;
use super::shelves::Spare;
use crate::align::Alignment;
use crate::dealloc::Deallocate;
use crate::{Device, Result, Storage};

/// Aligned bytes that go back to their [`Pool`] when dropped.
pub struct PooledBlock {
    pool: Pool,
    spare: Option<Spare<Heap>>,
}

impl PooledBlock {
    pub(super) fn new(pool: Pool, spare: Option<Spare<Heap>>) -> Self {
        Self { pool, spare }
    }
}

impl Storage for PooledBlock {
    fn bytes(&self) -> &[u8] {
        self.spare.as_ref().map_or(&[], Spare::exposed)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        self.spare.as_mut().map_or(&mut [], Spare::exposed_mut)
    }

    fn grow(&mut self, len: usize, align: Alignment) -> Result<()> {
        match &mut self.spare {
            Some(spare) if len <= spare.capacity() && align.is_aligned(spare.exposed()) => {
                spare.expose(len);
            }
            _ => *self = self.pool.take(len, align)?,
        }
        Ok(())
    }

    fn extend(&mut self, len: usize) -> Result<()> {
        match &mut self.spare {
            Some(spare) if len <= spare.capacity() => spare.expose(len),
            _ => {
                let mut larger = self.pool.take(len, Alignment::DEFAULT)?;
                larger.bytes_mut()[..self.bytes().len()].copy_from_slice(self.bytes());
                *self = larger;
            }
        }
        Ok(())
    }
}

/// Tracked, a block goes back to its pool only once its fences are ready.
impl Deallocate for PooledBlock {
    fn device(&self) -> Device {
        Device::Host
    }

    fn size_in_bytes(&self) -> usize {
        self.spare.as_ref().map_or(0, Spare::capacity)
    }
}

impl Drop for PooledBlock {
    fn drop(&mut self) {
        if let Some(spare) = self.spare.take() {
            self.pool.0.give_back(spare);
        }
    }
}

impl fmt::Debug for PooledBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PooledBlock").field("len", &self.bytes().len()).finish_non_exhaustive()
    }
}
