//! A ring of pinned batches, so that one is decoded while another is copied.

use std::fmt;
use std::sync::Arc;

use batchwire::{Batch, Input};

use crate::batch::DeviceLayout;
use crate::memory::FIELD_ALIGNMENT;
use crate::transfer::Slot;
use crate::{DeviceBatch, Error, Gpu, PinnedBatch, Result, Stream};

/// Decodes packets into pinned memory and copies them to the device, on a stream of its own.
///
/// A call returns when its copy is queued. It blocks only if the slot whose turn it is has a copy
/// still in flight, or the service's pending frees are over their bound. After an error it can be
/// used again.
pub struct Uploader {
    slots: Vec<Slot>,
    next: usize,
    last_schema: Option<Arc<Batch>>,
    stream: Stream,
}

impl Uploader {
    /// An uploader with two slots, which decodes on the calling thread and joins by rows.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Self::with_slots(gpu, [gpu.pinned_batch(), gpu.pinned_batch()])
    }

    /// An uploader whose ring is these batches, with their threads, axis and limits.
    pub fn with_slots(gpu: &Gpu, slots: impl IntoIterator<Item = PinnedBatch>) -> Result<Self> {
        let aligned = slots.into_iter().map(|batch| batch.with_alignment(FIELD_ALIGNMENT));
        let slots: Vec<_> = aligned.map(Slot::new).collect();
        if slots.is_empty() {
            return Err(Error::invalid("an uploader needs at least one slot"));
        }
        Ok(Self { slots, next: 0, last_schema: None, stream: Stream::new(gpu)? })
    }

    /// Uploads exactly what one packet holds, or a batch from the host.
    #[track_caller]
    pub fn unpack<'a>(&mut self, input: impl Into<Input<'a>>) -> Result<DeviceBatch> {
        self.fill(|batch| batch.unpack(input))
    }

    /// Uploads the concatenation of packets or batches, as [`Batch::concat`] makes it.
    #[track_caller]
    pub fn concat<'a>(
        &mut self,
        inputs: impl IntoIterator<Item: Into<Input<'a>>, IntoIter: Clone>,
    ) -> Result<DeviceBatch> {
        self.fill(|batch| batch.concat(inputs))
    }

    /// Uploads what `fill` leaves in the next slot, which comes with its old contents.
    ///
    /// To upload a pinned batch of your own with no copy on the host, swap it with the slot.
    #[track_caller]
    pub fn fill(
        &mut self,
        fill: impl FnOnce(&mut PinnedBatch) -> batchwire::Result<()>,
    ) -> Result<DeviceBatch> {
        let slot = &mut self.slots[self.next];
        let batch = slot.idle()?;
        batch.storage().take_refusal();
        fill(batch).map_err(|error| batch.storage().take_refusal().unwrap_or(error.into()))?;
        let layout = DeviceLayout::of(batch, &mut self.last_schema)?;
        let buffer = slot.upload(&self.stream)?;
        self.next = (self.next + 1) % self.slots.len();
        Ok(DeviceBatch::new(buffer, layout))
    }
}

impl fmt::Debug for Uploader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut uploader = f.debug_struct("Uploader");
        uploader.field("slots", &self.slots.len()).field("stream", &self.stream).finish()
    }
}
