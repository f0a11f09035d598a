//! Aligned pieces of a buffer.

use core::ffi::c_void;

use batchwire_core::align::{Alignment, carve};

use crate::raw;
use crate::status::*;

/// Allocates `size` bytes, aligned to `align`, from the front of a buffer, and advances `*buffer`
/// and `*buffer_size` past them. `align` must be a power of two. A size of 0 always succeeds. An
/// error changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_carve(
    buffer: *mut *mut u8,
    buffer_size: *mut usize,
    size: usize,
    align: usize,
    piece: *mut *mut c_void,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let (buffer, buffer_size) = (raw::checked(buffer)?, raw::checked(buffer_size)?);
        let align = Alignment::new(align).or(Err(BW_ERROR_ARGUMENT))?;
        let bytes = raw::slice_mut(buffer.read(), buffer_size.read())?;
        let (taken, rest) = carve::<u8>(bytes, size, align).map_err(code)?;
        let end = buffer.read().wrapping_add(buffer_size.read() - rest.len());
        raw::put(piece, end.wrapping_sub(taken.len()).cast())?;
        buffer.write(end);
        buffer_size.write(rest.len());
        Ok(())
    })
}
