//! Samples a replay buffer into device batches.

use std::fmt;

use batchwire::adapter::{Fields, Lend, Plan, Scratch};
use batchwire::replay::ReplayError;
use batchwire::schema::Schema;

use crate::adapter::Given;
use crate::decode::{Decoded, Decoder};
use crate::{DeviceBatch, Error, Gpu, Result, Stream};

/// Decodes a replay buffer's samples on the device, from a mirror of its compressed frames.
///
/// Each call uploads only what the buffer has gained since the last, and does not wait for the
/// device. Keep one sampler for each buffer, since another buffer replaces the mirror.
///
#[cfg_attr(has_driver, doc = "```")]
#[cfg_attr(not(has_driver), doc = "```no_run")]
/// use batchwire::ArrayView;
/// use batchwire::replay::{ReplayBuffer, ReplayOptions};
/// use batchwire_cuda::{Gpu, Sampler};
///
/// let buffer = ReplayBuffer::new(64 << 20, ReplayOptions::new())?;
/// buffer.extend(&[("obs", ArrayView::new(&[0u8; 8 * 84 * 84], &[8, 84, 84])?)])?;
///
/// let mut sampler = Sampler::new(&Gpu::open(0)?)?;
/// let (batch, ids) = sampler.fill(|out| buffer.sample(32, out))?;
/// assert_eq!((batch.array("obs")?.shape(), ids.len()), (&[32, 84, 84][..], 32));
/// # Ok::<(), batchwire_cuda::Error>(())
/// ```
pub struct Sampler {
    decoder: Decoder,
    stream: Stream,
}

impl Sampler {
    /// A sampler with a stream of its own, whose mirror may take a quarter of the device's memory.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Ok(Self { decoder: Decoder::for_sampling(gpu)?, stream: Stream::new(gpu)? })
    }

    /// Sets the mirror's budget. If the buffer's frames take more, or the device has no room for
    /// them, each batch sends the compressed bytes of its own rows instead.
    #[must_use]
    pub fn with_max_mirror_bytes(mut self, bytes: usize) -> Self {
        self.decoder.set_max_mirror_bytes(bytes);
        self
    }

    /// The device memory that the mirror has now.
    pub fn mirror_nbytes(&self) -> usize {
        self.decoder.mirror_nbytes()
    }

    /// Calls `draw`, which may use any of the buffer's sampling methods to fill a new batch.
    /// Returns the batch as soon as its work is queued, along with the result of `draw`.
    pub fn fill<T>(
        &mut self,
        draw: impl FnOnce(&mut DeviceOutput<'_>) -> Result<T, ReplayError>,
    ) -> Result<(DeviceBatch, T)> {
        let mut output = DeviceOutput::new(&mut self.decoder, &self.stream, None);
        let drawn = draw(&mut output);
        let (decoded, drawn) = output.finish(drawn)?;
        Ok((decoded.batch.expect("no memory was given"), drawn))
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sampler = f.debug_struct("Sampler");
        sampler.field("mirror_nbytes", &self.mirror_nbytes()).field("stream", &self.stream).finish()
    }
}

/// The [`Output`](batchwire::replay::Output) that [`Sampler::fill`] lends.
pub struct DeviceOutput<'s> {
    decoder: &'s mut Decoder,
    stream: &'s Stream,
    given: Option<&'s Given>,
    decoded: Option<Decoded>,
    /// Why it failed. The buffer's error type cannot hold that.
    refusal: Option<Error>,
}

impl<'s> DeviceOutput<'s> {
    pub(crate) fn new(
        decoder: &'s mut Decoder,
        stream: &'s Stream,
        given: Option<&'s Given>,
    ) -> Self {
        Self { decoder, stream, given, decoded: None, refusal: None }
    }

    pub(crate) fn finish<T>(self, drawn: Result<T, ReplayError>) -> Result<(Decoded, T)> {
        let drawn = drawn.map_err(|error| self.refusal.unwrap_or(error.into()))?;
        Ok((
            self.decoded.ok_or_else(|| Error::invalid("no rows were sampled into the output"))?,
            drawn,
        ))
    }
}

impl Fields for DeviceOutput<'_> {
    fn fill<'a, P: Plan<'a>>(
        &mut self,
        (schema, rows): (Schema<'_>, usize),
        _: &Scratch<impl Lend>,
        select: impl FnOnce() -> P,
    ) -> batchwire::Result<()> {
        self.decoded = None;
        let room = self
            .decoder
            .reclaim()
            .and_then(|()| self.decoder.make_room((schema, std::iter::repeat(rows)), self.given));
        let decoded = room.and_then(|room| self.decoder.execute(self.stream, room, select()));
        self.decoded = Some(decoded.map_err(|error| error.set_aside(&mut self.refusal))?);
        Ok(())
    }
}

impl fmt::Debug for DeviceOutput<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceOutput").field("stream", &self.stream).finish_non_exhaustive()
    }
}
