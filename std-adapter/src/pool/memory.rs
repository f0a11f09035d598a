//! Where a pool's blocks come from.

use crate::align::Alignment;
use crate::dealloc::Deallocate;
use crate::{Error, HeapBlock, Storage};

/// A kind of memory that can be pooled.
pub trait Memory: Send + Sync + 'static {
    /// One allocation. Dropping it frees it.
    type Block: Deallocate;
    /// Why there is no block.
    type Error: From<Error>;

    /// `len` bytes that start on a boundary. They are zeros, if the host can read them.
    fn allocate(&self, len: usize, align: Alignment) -> Result<Self::Block, Self::Error>;

    /// Hides the first `len` bytes from the block's next user.
    fn wipe(block: &mut Self::Block, len: usize);
}

pub(super) struct Heap;

impl Memory for Heap {
    type Block = HeapBlock;
    type Error = Error;

    fn allocate(&self, len: usize, align: Alignment) -> Result<HeapBlock, Error> {
        HeapBlock::zeroed(len, align)
    }

    fn wipe(block: &mut HeapBlock, len: usize) {
        block.bytes_mut()[..len].fill(0);
    }
}
