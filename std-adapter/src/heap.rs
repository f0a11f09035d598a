//! Heap memory whose allocation can fail.

use std::fmt;
use std::io::{self, Write};

use crate::{Error, ErrorKind, Result, Storage, align::Alignment, resident};

/// Less than this would hardly fill a huge page, wherever it starts.
const HUGE_BYTES: usize = 4 << 20;

/// Aligned bytes on the heap.
#[derive(Default)]
pub struct HeapBlock {
    // Over-allocated and aligned by hand. With a large alignment, the system allocator writes zeros
    // to every page. With none, it returns untouched pages that are already zero.
    allocation: Box<[u8]>,
    start: usize,
    len: usize,
}

impl HeapBlock {
    /// `len` zeros that start on a boundary.
    pub fn zeroed(len: usize, align: Alignment) -> Result<Self> {
        let padded = len.checked_add(align.get() - 1).ok_or(ErrorKind::Overflow)?;
        let allocation = zeroed(padded)?;
        let start = align.padding(allocation.as_ptr().addr());
        Ok(Self { allocation, start, len })
    }
}

impl Storage for HeapBlock {
    fn bytes(&self) -> &[u8] {
        &self.allocation[self.start..][..self.len]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.allocation[self.start..][..self.len]
    }

    fn grow(&mut self, len: usize, align: Alignment) -> Result<()> {
        *self = Self::zeroed(len, align)?;
        Ok(())
    }

    fn extend(&mut self, len: usize) -> Result<()> {
        let mut longer = Self::zeroed(len.max(self.len), Alignment::DEFAULT)?;
        longer.bytes_mut()[..self.len].copy_from_slice(self.bytes());
        *self = longer;
        Ok(())
    }
}

impl fmt::Debug for HeapBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeapBlock").field("len", &self.len).finish_non_exhaustive()
    }
}

/// `len` zeros. The pages of a large allocation take no memory until they are written.
pub(crate) fn zeroed(len: usize) -> Result<Box<[u8]>> {
    bytemuck::try_zeroed_slice_box(len).map_err(|()| ErrorKind::OutOfMemory(len).into())
}

/// Makes a working buffer at least `len` long, and may lose what it held.
pub(crate) fn grow(bytes: &mut Box<[u8]>, len: usize) -> Result<()> {
    if bytes.len() < len {
        *bytes = Box::default();
        // The next use may need a little more. Pages that are not used take no memory.
        *bytes = zeroed(len.saturating_add(len / 16))?;
        if len >= HUGE_BYTES {
            resident::prefer_huge_pages(bytes);
        }
    }
    Ok(())
}

/// Makes room in `items` for `more`.
pub fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    let bytes = items.len().saturating_add(more).saturating_mul(size_of::<T>());
    items.try_reserve(more).map_err(|_| ErrorKind::OutOfMemory(bytes).into())
}

/// Sets the length of `bytes`, and takes no spare memory.
pub fn resize(bytes: &mut Vec<u8>, len: usize) -> Result<()> {
    let more = len.saturating_sub(bytes.len());
    bytes.try_reserve_exact(more).map_err(|_| ErrorKind::OutOfMemory(len))?;
    bytes.resize(len, 0);
    Ok(())
}

/// An in-memory writer that returns an error if allocation fails.
pub(crate) struct Held(pub(crate) Vec<u8>);

impl Write for Held {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        reserve(&mut self.0, bytes.len()).map_err(as_io_error)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Wraps a failed allocation, to pass it through `Read` or `Write`.
pub(crate) fn as_io_error(refusal: Error) -> io::Error {
    io::Error::new(io::ErrorKind::OutOfMemory, refusal)
}
