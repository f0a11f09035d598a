//! Copies between pinned memory and the device, keeping both alive until the copy is done.

#![allow(unsafe_code, reason = "a copy outlasts the call that queues it")]

use std::ops::Range;

use batchwire::adapter::Loan;
use batchwire::dealloc::Tracked;

use crate::buffer::Buffer;
use crate::fence::EventFence;
use crate::memory::{FIELD_ALIGNMENT, Pinned};
use crate::{DriverError, PinnedBatch, Result, Stream};

/// A pinned batch that cannot be changed, reused or freed while a copy reads it.
pub(crate) struct Slot {
    batch: PinnedBatch,
    in_flight: Option<EventFence>,
}

impl Slot {
    pub(crate) fn new(batch: PinnedBatch) -> Self {
        Self { batch, in_flight: None }
    }

    /// Waits for the last copy, if there is one.
    pub(crate) fn idle(&mut self) -> Result<&mut PinnedBatch> {
        self.in_flight.as_ref().map_or(Ok(()), EventFence::synchronize)?;
        self.in_flight = None;
        Ok(&mut self.batch)
    }

    /// Starts to copy the batch's bytes into a new buffer.
    #[track_caller]
    pub(crate) fn upload(&mut self, stream: &Stream) -> Result<Buffer> {
        let bytes = self.idle()?.bytes();
        let buffer = Buffer::new(stream.gpu(), bytes.len())?;
        let raw = stream.raw();
        // SAFETY: the buffer is long enough and nobody else has it yet. Both ends get the fence
        // below, whatever the result, and neither is touched or let go before it has passed.
        let queued = unsafe { raw.copy_to_device(buffer.address(), bytes.as_ptr(), bytes.len()) };
        let fence = EventFence::after(raw);
        (self.in_flight, *buffer.filled()) = (Some(fence.clone()), Some(fence.clone()));
        queued.and(fence.event())?;
        Ok(buffer)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(fence) = self.in_flight.take() {
            self.batch.storage().keep_until(fence);
        }
    }
}

/// Starts to clear a new buffer.
#[track_caller]
pub(crate) fn zeros(stream: &Stream, len: usize) -> Result<Buffer> {
    // SAFETY: `to` is as `filled` says.
    filled(stream, len, |to| unsafe { stream.raw().clear(to, len) })
}

/// Starts to copy `len` bytes from `offset` in `buffer` into a new one.
#[track_caller]
pub(crate) fn copy(stream: &Stream, buffer: &Buffer, offset: usize, len: usize) -> Result<Buffer> {
    let from = buffer.address_of(offset, len);
    buffer.lend_to(stream)?;
    // SAFETY: `to` is as `filled` says. `from` has been checked, and is lent to the stream.
    let mut copy = filled(stream, len, |to| unsafe { stream.raw().copy_on_device(to, from, len) })?;
    copy.flight.clone_from(&buffer.flight);
    Ok(copy)
}

/// A new buffer that `queue` has `stream` fill. The address that it is given has `len` bytes, which
/// nothing else touches or frees until the stream has passed that work, whatever the result.
#[track_caller]
fn filled(
    stream: &Stream,
    len: usize,
    queue: impl FnOnce(u64) -> Result<(), DriverError>,
) -> Result<Buffer> {
    let buffer = Buffer::new(stream.gpu(), len)?;
    let queued = queue(buffer.address());
    let fence = buffer.filled().insert(EventFence::after(stream.raw())).clone();
    queued.and(fence.event())?;
    buffer.lend_to(stream)?;
    Ok(buffer)
}

/// Bytes that have arrived from the device.
pub(crate) struct Downloaded {
    memory: Tracked<Loan<Pinned>>,
    len: usize,
}

impl Downloaded {
    /// They start on a boundary of 256 bytes.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.memory.block().bytes()[..self.len]
    }
}

/// Copies `len` bytes from `offset` in `buffer`, after the work of `stream` so far, and waits.
pub(crate) fn download(
    stream: &Stream,
    buffer: &Buffer,
    offset: usize,
    len: usize,
) -> Result<Downloaded> {
    download_parts(stream, buffer, (offset, len), std::iter::once(0..len))
}

/// The same for only these `parts` of those bytes. The rest of the result means nothing.
pub(crate) fn download_parts(
    stream: &Stream,
    buffer: &Buffer,
    (offset, len): (usize, usize),
    parts: impl Iterator<Item = Range<usize>>,
) -> Result<Downloaded> {
    let from = buffer.address_of(offset, len);
    buffer.lend_to(stream)?;
    // SAFETY: the run has been checked, and the buffer is lent to the stream.
    let arrived = unsafe { download_from(stream, (from, len), parts) }?;
    buffer.check().and_then(|()| stream.check_batches()).map(|()| arrived)
}

/// The same for the bytes at an address.
///
/// # Safety
///
/// The bytes are memory of the stream's device, and nothing frees or writes them until the stream
/// has read them.
pub(crate) unsafe fn download_from(
    stream: &Stream,
    (from, len): (u64, usize),
    mut parts: impl Iterator<Item = Range<usize>>,
) -> Result<Downloaded> {
    let mut memory = stream.gpu().pinned_memory(len, FIELD_ALIGNMENT)?;
    let to = memory.block_mut().bytes_mut()[..len].as_mut_ptr();
    let queued = parts.try_for_each(|Range { start, end }| {
        let (start, end) = (start.min(end).min(len), end.min(len));
        // SAFETY: the caller's promise. Nobody sees the pinned memory until the copy is known to be
        // over: by the wait, or else by the fence.
        unsafe { stream.raw().copy_to_host(to.add(start), from + start as u64, end - start) }
    });
    if let Err(error) = queued.and_then(|()| stream.raw().synchronize()) {
        Tracked::add_fence(&memory, EventFence::after(stream.raw()));
        return Err(error.into());
    }
    Ok(Downloaded { memory, len })
}
