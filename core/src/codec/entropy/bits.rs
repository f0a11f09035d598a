//! Bit streams, most significant bit first.

/// The maximum bits per read or write: a word, minus a byte for the bits left over from the last
/// one.
pub(super) const MAX_BITS: u32 = 56;

/// Writes to a buffer that must have room for all the bits, plus one word.
pub(super) struct BitWriter<'a> {
    output: &'a mut [u8],
    /// The whole bytes that have been written.
    len: usize,
    /// Its low `pending` bits start the next byte.
    word: u64,
    pending: u32,
}

impl<'a> BitWriter<'a> {
    /// The buffer size needed for `bits` bits.
    pub(super) const fn room(bits: usize) -> usize {
        bits / 8 + size_of::<u64>() + 1
    }

    #[inline(always)]
    pub(super) fn new(output: &'a mut [u8]) -> Self {
        Self { output, len: 0, word: 0, pending: 0 }
    }

    /// Writes `value`, which fits `count` bits, up to [`MAX_BITS`].
    #[inline(always)]
    pub(super) fn write(&mut self, value: u64, count: u32) {
        debug_assert!(count <= MAX_BITS && value >> count == 0);
        (self.word, self.pending) = (self.word << count | value, self.pending + count);
        let bytes = (self.word << 1 << (63 - self.pending)).to_be_bytes();
        self.output[self.len..self.len + bytes.len()].copy_from_slice(&bytes);
        (self.len, self.pending) = (self.len + self.pending as usize / 8, self.pending % 8);
    }

    /// Writes the Elias gamma code of `value`, which is not 0.
    #[inline(always)]
    pub(super) fn gamma(&mut self, value: usize) {
        self.write(value as u64, 2 * value.ilog2() + 1);
    }

    /// All that was written, with zeros to fill the last byte.
    #[inline(always)]
    pub(super) fn finish(self) -> &'a [u8] {
        &self.output[..self.len + usize::from(self.pending > 0)]
    }
}

/// Reads zeros past the end of its input, so its caller checks once, at the end, how far it went.
#[derive(Clone, Copy)]
pub(super) struct BitReader<'a> {
    input: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    #[inline(always)]
    pub(super) fn new(input: &'a [u8]) -> Self {
        Self { input, position: 0 }
    }

    /// Reads `count` bits, up to [`MAX_BITS`].
    #[inline(always)]
    pub(super) fn read(&mut self, count: u32) -> u64 {
        let word = peek(self.input, self.position);
        self.position += count as usize;
        word >> 1 >> (63 - count)
    }

    /// Reads the Elias gamma code of a number under 512. Invalid input returns 512 or more.
    #[inline(always)]
    pub(super) fn gamma(&mut self) -> usize {
        let word = peek(self.input, self.position);
        let count = 2 * (word | 1 << (63 - 9)).leading_zeros() + 1;
        self.position += count as usize;
        (word >> (64 - count)) as usize | usize::from(count > 17) << 9
    }

    /// The number of bytes consumed, counting a partly read one.
    #[inline(always)]
    pub(super) fn bytes_read(&self) -> usize {
        self.position.div_ceil(8)
    }
}

/// A word that starts with at least [`MAX_BITS`] bits of `input`, from bit `position`.
#[inline(always)]
pub(super) fn peek(input: &[u8], position: usize) -> u64 {
    #[cold]
    fn near_end(input: &[u8], at: usize) -> u64 {
        let bytes = input.iter().skip(at).zip((0..8).rev());
        bytes.fold(0, |word, (&byte, place)| word | u64::from(byte) << (8 * place))
    }
    let at = position / 8;
    let word = match input.get(at..at + 8).and_then(<[u8]>::first_chunk) {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => near_end(input, at),
    };
    word << (position % 8)
}
