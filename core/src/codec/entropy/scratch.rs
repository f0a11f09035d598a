//! The stage's working memory, which is the core's only heap allocation.
//!
//! Each thread reuses its own from block to block. It grows to a few times the length of the
//! largest block seen, so the format's maximum block size bounds it.

use core::cell::Cell;
use std::boxed::Box;
use std::vec::Vec;

use super::encode::Encoder;
use crate::ErrorKind;

#[derive(Default)]
pub(super) struct Scratch {
    pub(super) encoder: Encoder,
    /// The arrays of the coded form that is being decoded.
    pub(super) arrays: Vec<u8>,
    /// A filter's block, on its way to or from the stage.
    pub(super) filtered: Vec<u8>,
}

/// Lends this thread's memory to `work`.
pub(super) fn with<T>(work: impl FnOnce(&mut Scratch) -> T) -> T {
    std::thread_local!(static KEPT: Cell<Option<Box<Scratch>>> = const { Cell::new(None) });
    // The thread-local is unavailable while the thread is exiting.
    let mut scratch = KEPT.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut scratch);
    let _ = KEPT.try_with(|kept| kept.set(Some(scratch)));
    result
}

/// Makes room for `len` items in all.
pub(super) fn reserve<T>(items: &mut Vec<T>, len: usize) -> Result<(), ErrorKind> {
    let reserved = items.try_reserve_exact(len.saturating_sub(items.len()));
    reserved.map_err(|_| ErrorKind::OutOfMemory(len * size_of::<T>()))
}

/// `len` bytes of `buffer`, with whatever they last held.
pub(super) fn bytes(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8], ErrorKind> {
    reserve(buffer, len)?;
    buffer.resize(len.max(buffer.len()), 0);
    Ok(&mut buffer[..len])
}
