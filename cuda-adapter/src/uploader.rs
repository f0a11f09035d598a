//! A ring of slots, so that the host prepares one batch while the device takes another.

use std::fmt;
use std::sync::Arc;

use batchwire::adapter::{Join, Purpose, join_settings};
use batchwire::{Batch, Input};

use crate::batch::DeviceLayout;
use crate::decode::Decoder;
use crate::memory::FIELD_ALIGNMENT;
use crate::transfer::Slot;
use crate::{DeviceBatch, Error, Gpu, PinnedBatch, Result, Stream};

/// Where an [`Uploader`] decodes packets. Checksums are checked on the host in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Decoding {
    /// On the host, so the decoded rows cross the bus, and every error is returned at once.
    #[default]
    Host,
    /// On the device, so only compressed bytes cross the bus. Blocks that have no kernel, or are
    /// tiny, are still decoded on the host. A [malformed](Error::Malformed) block is reported
    /// later.
    Device,
    /// As `Device` for a batch with enough blocks to keep the device busy, and otherwise on the
    /// host.
    Auto,
}

/// Takes packets to the device, on streams of its own.
///
/// A call returns when its work is queued. It blocks only if the next slot's batch is still in
/// flight, or the service's pending frees are over their bound. After an error it can be used
/// again.
pub struct Uploader {
    slots: Vec<Slot>,
    decoding: Decoding,
    /// One for each slot, once the device decodes. A batch seldom fills the device, so each has a
    /// stream, and several can be decoded at once.
    lanes: Vec<(Decoder, Stream)>,
    next: usize,
    last_schema: Option<Arc<Batch>>,
    stream: Stream,
}

impl Uploader {
    /// An uploader with two slots, which decodes on the calling thread and concatenates along the
    /// rows.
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
        Ok(Self {
            slots,
            decoding: Decoding::Host,
            lanes: Vec::new(),
            next: 0,
            last_schema: None,
            stream: Stream::new(gpu)?,
        })
    }

    /// Sets where [`unpack`](Self::unpack) and [`concat`](Self::concat) decode. Unless that is the
    /// host, they use the slots' axis and limits, and only the calling thread.
    #[must_use]
    pub fn with_decoding(self, decoding: Decoding) -> Self {
        Self { decoding, ..self }
    }

    /// Uploads exactly what one packet holds, or a batch from the host.
    #[track_caller]
    pub fn unpack<'a>(&mut self, input: impl Into<Input<'a>>) -> Result<DeviceBatch> {
        match self.decoding {
            Decoding::Host => self.fill(|batch| batch.unpack(input)),
            _ => self.send(&[input.into()], Purpose::Unpack),
        }
    }

    /// Uploads the concatenation of packets or batches, as [`Batch::concat`] makes it.
    #[track_caller]
    pub fn concat<'a>(
        &mut self,
        inputs: impl IntoIterator<Item: Into<Input<'a>>, IntoIter: Clone>,
    ) -> Result<DeviceBatch> {
        match self.decoding {
            Decoding::Host => self.fill(|batch| batch.concat(inputs)),
            _ => self.send(&Vec::from_iter(inputs.into_iter().map(Into::into)), Purpose::Concat),
        }
    }

    #[track_caller]
    fn send(&mut self, inputs: &[Input<'_>], purpose: Purpose) -> Result<DeviceBatch> {
        let gpu = self.stream.gpu();
        while self.lanes.len() <= self.next {
            self.lanes.push((Decoder::new(gpu, self.decoding, false), Stream::new(gpu)?));
        }
        let (axis, limits) = join_settings(self.slots[self.next].idle()?.as_mut());
        let (decoder, stream) = &mut self.lanes[self.next];
        decoder.decoding = self.decoding;
        let decoded = decoder.join(stream, Join::new(inputs, purpose, axis, limits)?, None)?;
        self.next = (self.next + 1) % self.slots.len();
        Ok(decoded.batch.expect("no memory was given"))
    }

    /// Blocks until every batch so far is on the device. It fails if one was
    /// [malformed](Error::Malformed), unless another call has reported that.
    pub fn synchronize(&self) -> Result<()> {
        self.lanes.iter().try_for_each(|(decoder, _)| decoder.synchronize())?;
        self.stream.synchronize()
    }

    /// Uploads what `fill` leaves in the next slot, which comes with its old contents. It is copied as
    /// it is, whatever the [`Decoding`].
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
