//! CRC-32, as zlib computes it.

// One table of 1 KiB, which firmware can afford; `crc32fast` has 16.
static TABLE: [u32; 256] = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).table()[0];

/// The CRC of `bytes`, computed in a `const`.
pub(crate) const fn const_crc32(bytes: &[u8]) -> u32 {
    by_table(0, bytes)
}

/// A word at a time, which on a microcontroller takes half the instructions of the `crc` crate's
/// loop.
#[inline(never)]
const fn by_table(crc: u32, mut bytes: &[u8]) -> u32 {
    #[inline(always)]
    const fn shift(state: u32) -> u32 {
        TABLE[state as u8 as usize] ^ state >> 8
    }
    let mut state = !crc;
    while let [a, b, c, d, rest @ ..] = bytes {
        state = shift(shift(shift(shift(state ^ u32::from_le_bytes([*a, *b, *c, *d])))));
        bytes = rest;
    }
    while let [byte, rest @ ..] = bytes {
        (state, bytes) = (shift(state ^ *byte as u32), rest);
    }
    !state
}

/// Continues the CRC `crc` over `bytes`. Start with 0.
#[cfg(feature = "std")]
pub fn crc32(crc: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc);
    hasher.update(bytes);
    hasher.finalize()
}

/// Continues the CRC `crc` over `bytes`. Start with 0.
#[cfg(not(feature = "std"))]
#[inline]
pub fn crc32(crc: u32, bytes: &[u8]) -> u32 {
    by_table(crc, bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_check_value_comes_out_whole_or_in_pieces() {
        assert_eq!(const_crc32(b"123456789"), 0xcbf4_3926);
        assert_eq!(crc32(crc32(0, b"1234"), b"56789"), 0xcbf4_3926);
        assert_eq!(by_table(by_table(0, b"123"), b"456789"), 0xcbf4_3926);
    }
}
