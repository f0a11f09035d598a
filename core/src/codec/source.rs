//! What the encoder reads: a block's bytes, as they are or through the delta filter.

#![allow(unsafe_code)]

/// The bytes that the widest comparison covers.
pub(super) const WINDOW: usize = 64;

/// The bytes of one block.
pub(super) trait Source: Copy {
    /// The bytes before any filter.
    fn unfiltered(&self) -> &[u8];

    /// The `N` bytes from `at`.
    ///
    /// # Safety
    ///
    /// All of them are in the block.
    unsafe fn load_unchecked<const N: usize>(self, at: usize) -> [u8; N];

    /// The `N` bytes from `offset` before `at`.
    ///
    /// # Safety
    ///
    /// All of them are in the block, and `at` is too.
    #[inline(always)]
    unsafe fn load_back<const N: usize>(self, at: usize, offset: usize) -> [u8; N] {
        // SAFETY: as promised.
        unsafe { self.load_unchecked(at - offset) }
    }

    /// Fills `output` with the bytes from `at`.
    fn copy(self, at: usize, output: &mut [u8]);

    /// The delta filter's distance, if the bytes are read through it.
    #[inline(always)]
    fn distance(self) -> Option<usize> {
        None
    }

    #[inline(always)]
    fn len(self) -> usize {
        self.unfiltered().len()
    }

    /// The `N` bytes from `at`.
    #[inline(always)]
    fn load<const N: usize>(self, at: usize) -> [u8; N] {
        assert!(self.unfiltered()[at..].len() >= N);
        // SAFETY: just checked.
        unsafe { self.load_unchecked(at) }
    }
}

impl Source for &[u8] {
    #[inline(always)]
    fn unfiltered(&self) -> &[u8] {
        self
    }

    #[inline(always)]
    unsafe fn load_unchecked<const N: usize>(self, at: usize) -> [u8; N] {
        debug_assert!(self[at..].len() >= N);
        // SAFETY: as promised; bytes need no alignment.
        unsafe { self.as_ptr().add(at).cast::<[u8; N]>().read() }
    }

    // In this form, several offsets share the sum with `at`.
    #[inline(always)]
    unsafe fn load_back<const N: usize>(self, at: usize, offset: usize) -> [u8; N] {
        debug_assert!(self[at - offset..].len() >= N);
        // SAFETY: as promised; bytes need no alignment.
        unsafe { self.as_ptr().add(at).sub(offset).cast::<[u8; N]>().read() }
    }

    #[inline(always)]
    fn copy(self, at: usize, output: &mut [u8]) {
        output.copy_from_slice(&self[at..at + output.len()]);
    }
}
