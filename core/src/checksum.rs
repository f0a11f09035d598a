//! CRC-32, as zlib computes it.

// One table of 1 KiB, which firmware can afford; `crc32fast` has 16.
static TABLE: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);

/// The CRC of `bytes`, where it must be had in a `const`.
pub(crate) const fn const_crc32(bytes: &[u8]) -> u32 {
    TABLE.checksum(bytes)
}

/// The CRC of some bytes whose CRC is `crc`, followed by `bytes`. No bytes have the CRC 0.
#[cfg(feature = "std")]
pub(crate) fn crc32(crc: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc);
    hasher.update(bytes);
    hasher.finalize()
}

/// The CRC of some bytes whose CRC is `crc`, followed by `bytes`. No bytes have the CRC 0.
#[cfg(not(feature = "std"))]
#[inline(never)]
pub(crate) fn crc32(crc: u32, bytes: &[u8]) -> u32 {
    let mut digest = TABLE.digest_with_initial((!crc).reverse_bits());
    digest.update(bytes);
    digest.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_check_value_comes_out_whole_or_in_pieces() {
        assert_eq!(const_crc32(b"123456789"), 0xcbf4_3926);
        assert_eq!(crc32(crc32(0, b"1234"), b"56789"), 0xcbf4_3926);
    }
}
