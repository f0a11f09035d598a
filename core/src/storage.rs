//! The trait for aligned, writable bytes.

use crate::{ErrorKind, Result, align::Alignment};

/// Memory that a batch can be decoded into: a static array, a heap block, pinned memory.
///
/// The bytes may start anywhere: whoever fills them skips to the first aligned address. Bytes that
/// move with their owner must keep their alignment, which must be 8 or more. [`AlignedBuffer`] keeps
/// 64, so lend it as `&mut` for a larger boundary.
pub trait Storage {
    /// The bytes. They keep their length and contents between calls of [`grow`](Self::grow).
    fn bytes(&self) -> &[u8];

    /// The same bytes, to write.
    fn bytes_mut(&mut self) -> &mut [u8];

    /// Replaces the bytes with some that hold `len` from an aligned address. The contents need not
    /// be kept, except on failure. Storage of a fixed size leaves this as it is, and refuses.
    fn grow(&mut self, len: usize, align: Alignment) -> Result<()> {
        let bytes = self.bytes();
        let needed = len.saturating_add(align.padding(bytes.as_ptr().addr()));
        Err(ErrorKind::OutputTooSmall { needed, available: bytes.len() }.into())
    }

    /// Lengthens the bytes to `len` or more, keeping their contents and their alignment up to 64.
    /// Readers use it for their buffers. Storage of a fixed size leaves this as it is, and refuses.
    fn extend(&mut self, len: usize) -> Result<()> {
        Err(ErrorKind::OutputTooSmall { needed: len, available: self.bytes().len() }.into())
    }
}

/// Makes sure that `storage` holds `len` aligned bytes, and returns the offset of the first.
pub(crate) fn reserve<S: Storage + ?Sized>(
    storage: &mut S,
    len: usize,
    align: Alignment,
) -> Result<usize> {
    let start_in = |bytes: &[u8]| {
        let start = align.padding(bytes.as_ptr().addr());
        match bytes.len().checked_sub(start) {
            Some(room) if room >= len => Some(start),
            _ => (len == 0).then_some(0),
        }
    };
    if let Some(start) = start_in(storage.bytes()) {
        return Ok(start);
    }
    storage.grow(len, align)?;
    let available = storage.bytes().len();
    Ok(start_in(storage.bytes()).ok_or(ErrorKind::OutputTooSmall { needed: len, available })?)
}

/// Makes sure that `storage` has `len` bytes, keeping those that it has.
pub(crate) fn ensure<S: Storage + ?Sized>(storage: &mut S, len: usize) -> Result<()> {
    if storage.bytes().len() < len {
        storage.extend(len)?;
    }
    match storage.bytes().len() {
        available if available < len => {
            Err(ErrorKind::OutputTooSmall { needed: len, available }.into())
        }
        _ => Ok(()),
    }
}

impl Storage for [u8] {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl<S: Storage + ?Sized> Storage for &mut S {
    fn bytes(&self) -> &[u8] {
        (**self).bytes()
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        (**self).bytes_mut()
    }

    fn grow(&mut self, len: usize, align: Alignment) -> Result<()> {
        (**self).grow(len, align)
    }

    fn extend(&mut self, len: usize) -> Result<()> {
        (**self).extend(len)
    }
}

/// `N` bytes on a 64-byte boundary, which can be built in a `const` and so live in a `static`.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C, align(64))]
pub struct AlignedBuffer<const N: usize>([u8; N]);

impl<const N: usize> AlignedBuffer<N> {
    /// A buffer of zeros.
    pub const fn new() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Default for AlignedBuffer<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Storage for AlignedBuffer<N> {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
