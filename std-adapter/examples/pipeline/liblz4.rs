//! The reference LZ4 library, at its default setting. lz4-sys always builds it with `-O3`.

#![allow(unsafe_code)]

use std::ffi::c_int;

use crate::Result;

/// The library's name and version.
pub fn name() -> String {
    // SAFETY: it takes nothing, and returns a constant.
    let version = unsafe { lz4_sys::LZ4_versionNumber() };
    format!("liblz4 {}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
}

/// The room that any `len` bytes can be compressed into.
pub fn bound(len: usize) -> usize {
    len + len / 255 + 16
}

/// Writes `plain` as one block, and returns its length.
pub fn compress(plain: &[u8], block: &mut [u8]) -> Result<usize> {
    let (len, room) = (c_int::try_from(plain.len())?, c_int::try_from(block.len())?);
    let (from, to) = (plain.as_ptr().cast(), block.as_mut_ptr().cast());
    // SAFETY: each pointer comes with its slice's length.
    match unsafe { lz4_sys::LZ4_compress_default(from, to, len, room) } {
        written @ 1.. => Ok(written as usize),
        _ => Err("liblz4 cannot compress a field this large".into()),
    }
}

/// Fills `plain` from `block`.
pub fn decompress(block: &[u8], plain: &mut [u8]) -> Result<()> {
    let (len, room) = (c_int::try_from(block.len())?, c_int::try_from(plain.len())?);
    let (from, to) = (block.as_ptr().cast(), plain.as_mut_ptr().cast());
    // SAFETY: each pointer comes with its slice's length.
    let written = unsafe { lz4_sys::LZ4_decompress_safe(from, to, len, room) };
    if written == room { Ok(()) } else { Err("liblz4 cannot decode its own block".into()) }
}
