//! What the encoder reads: a block's bytes, as they are or through the delta filter.

/// The bytes that one comparison covers.
pub(super) const WINDOW: usize = 64;

/// The bytes of one block.
pub(super) trait Source: Copy {
    fn len(self) -> usize;

    /// The `N` bytes from `at`, all of which are in the block.
    fn load<const N: usize>(self, at: usize) -> [u8; N];

    /// Fills `output` with the bytes from `at`.
    fn copy(self, at: usize, output: &mut [u8]);
}

impl Source for &[u8] {
    #[inline(always)]
    fn len(self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn load<const N: usize>(self, at: usize) -> [u8; N] {
        let mut bytes = [0; N];
        self.copy(at, &mut bytes);
        bytes
    }

    #[inline(always)]
    fn copy(self, at: usize, output: &mut [u8]) {
        output.copy_from_slice(&self[at..at + output.len()]);
    }
}
