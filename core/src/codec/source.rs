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

    /// Whether the byte at `at` is the same as the one `offset` before it.
    #[inline(always)]
    fn same_byte(self, at: usize, offset: usize) -> bool {
        self.load::<1>(at) == self.load(at - offset)
    }

    /// The end of a match at `offset` that holds up to `at`, or `limit` if that comes first.
    #[inline(always)]
    fn extend_by_words(self, mut at: usize, offset: usize, limit: usize) -> usize {
        let word = |at: usize| u64::from_le_bytes(self.load(at));
        while at + 8 <= limit {
            let difference = word(at) ^ word(at - offset);
            if difference != 0 {
                return at + difference.trailing_zeros() as usize / 8;
            }
            at += 8;
        }
        while at < limit && self.same_byte(at, offset) {
            at += 1;
        }
        at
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
