//! Converts C's pointers to references, refusing those that can be seen to be wrong.
//!
//! Each function's safety rule is the header's: a pointer that is not null is valid for its size.

use core::ffi::{CStr, c_char};
use core::ptr::NonNull;

use crate::status::*;

pub(crate) fn checked<T>(pointer: *const T) -> Result<NonNull<T>, bw_status> {
    #[cfg_attr(target_os = "none", inline(never))]
    fn fault(address: usize) -> bw_status {
        if address == 0 { BW_ERROR_NULL } else { BW_ERROR_ARGUMENT }
    }
    NonNull::new(pointer.cast_mut())
        .filter(|pointer| pointer.is_aligned())
        .ok_or_else(|| fault(pointer.addr()))
}

fn checked_slice<T>(pointer: *const T, len: usize) -> Result<NonNull<[T]>, bw_status> {
    let start = if len == 0 { NonNull::dangling() } else { checked(pointer)? };
    let bytes = len.checked_mul(size_of::<T>()).filter(|&bytes| bytes <= isize::MAX as usize);
    bytes.and_then(|bytes| start.addr().checked_add(bytes)).ok_or(BW_ERROR_ARGUMENT)?;
    Ok(NonNull::slice_from_raw_parts(start, len))
}

pub(crate) unsafe fn slice<'a, T>(pointer: *const T, len: usize) -> Result<&'a [T], bw_status> {
    // SAFETY: by the rule.
    checked_slice(pointer, len).map(|slice| unsafe { slice.as_ref() })
}

pub(crate) unsafe fn slice_mut<'a, T>(
    pointer: *mut T,
    len: usize,
) -> Result<&'a mut [T], bw_status> {
    // SAFETY: by the rule.
    checked_slice(pointer, len).map(|mut slice| unsafe { slice.as_mut() })
}

/// `None` if it is not UTF-8.
pub(crate) unsafe fn text<'a>(pointer: *const c_char) -> Result<Option<&'a str>, bw_status> {
    // SAFETY: by the rule.
    let bytes = unsafe { CStr::from_ptr(checked(pointer)?.as_ptr()) }.to_bytes();
    // SAFETY: it has just been checked.
    Ok(is_utf8(bytes).then(|| unsafe { str::from_utf8_unchecked(bytes) }))
}

/// RFC 3629's rules, in a fifth of the flash that `str::from_utf8` takes.
fn is_utf8(mut bytes: &[u8]) -> bool {
    while let Some(&first) = bytes.split_off_first() {
        let len = first.leading_ones() as usize;
        if len == 0 {
            continue;
        }
        let (2..=4, Some(rest)) = (len, bytes.split_off(..len - 1)) else { return false };
        let mut point = u32::from(first & 0x7f >> len);
        for byte in rest {
            if byte & 0xc0 != 0x80 {
                return false;
            }
            point = point << 6 | u32::from(byte & 0x3f);
        }
        let least = if len == 2 { 0x80 } else { 1 << (5 * len - 4) };
        if point < least || char::from_u32(point).is_none() {
            return false;
        }
    }
    true
}

pub(crate) unsafe fn put<T>(pointer: *mut T, value: T) -> Result<(), bw_status> {
    // SAFETY: by the rule.
    checked(pointer).map(|pointer| unsafe { pointer.write(value) })
}

/// Refuses a caller who has not cleared a struct, since a later release would read options from its
/// reserved words.
pub(crate) fn check_reserved(reserved: &[u32; 4]) -> Result<(), bw_status> {
    if reserved.iter().all(|&word| word == 0) { Ok(()) } else { Err(BW_ERROR_ARGUMENT) }
}

/// A Rust value inside a C struct's `opaque` member, after a mark that says that it is there.
#[repr(C)]
struct Marked<T> {
    mark: usize,
    value: T,
}

/// A C struct whose first member is `opaque`.
pub(crate) trait Opaque: Sized {
    type Value;
    /// The words in `opaque`.
    const WORDS: usize;
    /// Whether its address is part of its mark, so that a move or a copy is noticed.
    const PINNED: bool;

    fn mark(this: *const Self) -> usize {
        0x6277_0000 ^ Self::WORDS ^ if Self::PINNED { this.addr() } else { 0 }
    }
}

fn marked<C: Opaque>(object: *const C) -> Result<*mut Marked<C::Value>, bw_status> {
    const {
        assert!(size_of::<Marked<C::Value>>() <= 8 * C::WORDS && 8 * C::WORDS <= size_of::<C>());
        assert!(align_of::<Marked<C::Value>>() <= align_of::<C>());
    }
    Ok(checked(object)?.as_ptr().cast())
}

/// Marks `object` as not set up, and gives the place for its value.
pub(crate) unsafe fn clear<C: Opaque>(object: *mut C) -> Result<*mut C::Value, bw_status> {
    let marked = marked(object)?;
    // SAFETY: by the rule, and the value fits.
    unsafe {
        (*marked).mark = 0;
        Ok(&raw mut (*marked).value)
    }
}

/// Marks `object`, which [`clear`] has passed and whose value has been written, as set up.
pub(crate) unsafe fn seal<C: Opaque>(object: *mut C) {
    // SAFETY: by the rule.
    unsafe { object.cast::<usize>().write(C::mark(object)) }
}

/// Sets `object` up with what `make` returns. If that fails, `object` is left not set up.
pub(crate) unsafe fn set_up<C: Opaque>(
    object: *mut C,
    make: impl FnOnce() -> Result<C::Value, bw_status>,
) -> Result<(), bw_status> {
    // SAFETY: by the rule.
    unsafe {
        clear(object)?.write(make()?);
        seal(object);
    }
    Ok(())
}

/// The value in `object`, if it has been set up.
#[cfg_attr(target_os = "none", inline(never))]
pub(crate) unsafe fn value<C: Opaque>(object: *const C) -> Result<*mut C::Value, bw_status> {
    let marked = marked(object)?;
    // SAFETY: by the rule.
    unsafe {
        ((*marked).mark == C::mark(object))
            .then_some(&raw mut (*marked).value)
            .ok_or(BW_ERROR_NOT_SET_UP)
    }
}
