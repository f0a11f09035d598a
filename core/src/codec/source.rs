//! What the encoder reads: a block's bytes, as they are or through the delta filter.

#![allow(unsafe_code)]

/// The bytes that one comparison covers.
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

    #[inline(always)]
    fn copy(self, at: usize, output: &mut [u8]) {
        output.copy_from_slice(&self[at..at + output.len()]);
    }
}

/// A block seen through the delta filter. It is filtered as it is read, and so needs no buffer.
#[derive(Clone, Copy)]
pub(super) struct Delta<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) distance: usize,
}

impl Source for Delta<'_> {
    #[inline(always)]
    fn unfiltered(&self) -> &[u8] {
        self.bytes
    }

    #[inline(always)]
    fn distance(self) -> Option<usize> {
        Some(self.distance)
    }

    #[inline(always)]
    unsafe fn load_unchecked<const N: usize>(self, at: usize) -> [u8; N] {
        // SAFETY: as promised.
        let mut bytes: [u8; N] = unsafe { self.bytes.load_unchecked(at) };
        if let Some(earlier) = at.checked_sub(self.distance) {
            // SAFETY: these start and end no later than those.
            super::delta::xor(&mut bytes, &unsafe { self.bytes.load_unchecked::<N>(earlier) });
        } else if at + N > self.distance {
            bytes = self.load_across_start(at);
        }
        bytes
    }

    #[inline(always)]
    fn copy(self, at: usize, output: &mut [u8]) {
        self.bytes.copy(at, output);
        let unfiltered = self.distance.saturating_sub(at).min(output.len());
        super::delta::xor(
            &mut output[unfiltered..],
            &self.bytes[at.saturating_sub(self.distance)..],
        );
    }
}

impl Delta<'_> {
    #[cold]
    fn load_across_start<const N: usize>(self, at: usize) -> [u8; N] {
        let mut bytes = [0; N];
        self.copy(at, &mut bytes);
        bytes
    }
}
