//! What the Python package needs besides the public API: other libraries' memory and streams.
//!
//! It depends on this crate's exact version, so this may change in any release.

#![allow(unsafe_code, reason = "only the caller knows what another library's address is")]
#![allow(missing_debug_implementations, reason = "users never hold these")]

use batchwire::replay::ReplayError;

use crate::batch::DeviceLayout;
use crate::buffer::Buffer;
pub use crate::decode::{Decoded, Decoder};
use crate::{DeviceOutput, DeviceTensor, Error, Gpu, Result, Stream, transfer};

/// Memory that the caller has already allocated for each field of a batch.
pub struct Given {
    fields: Vec<(u64, usize)>,
    ours: Vec<DeviceTensor>,
}

impl Given {
    /// `fields` are addresses and lengths. Those that are this crate's tensors are in `ours` too.
    ///
    /// # Safety
    ///
    /// The fields are memory of the decoder's device, and do not overlap. Other libraries' memory
    /// must be used and freed in the order of the stream that will fill it, or after synchronising
    /// that stream.
    pub unsafe fn new(fields: Vec<(u64, usize)>, ours: Vec<DeviceTensor>) -> Self {
        Self { fields, ours }
    }

    pub(crate) fn checked(&self, layout: &DeviceLayout) -> Result<&Self> {
        let fits = self.fields.iter().map(|&(_, len)| len).eq(layout.lens());
        fits.then_some(self).ok_or_else(|| Error::invalid("each field needs memory of its length"))
    }

    pub(crate) fn fields(&self) -> &[(u64, usize)] {
        &self.fields
    }

    pub(crate) fn buffers(&self) -> Vec<&Buffer> {
        let mut buffers: Vec<_> = self.ours.iter().map(|tensor| tensor.array().buffer()).collect();
        buffers.dedup_by_key(|buffer| buffer.address());
        buffers
    }
}

/// The legacy default stream.
pub fn default_stream(gpu: &Gpu) -> Result<Stream> {
    // SAFETY: null is that stream, which is never destroyed.
    unsafe { Stream::from_raw(gpu, std::ptr::null_mut()) }
}

/// The first row of `tensor`, which shares its memory, if it has one.
pub fn first_row(tensor: &DeviceTensor) -> Option<DeviceTensor> {
    tensor.first_row()
}

/// As [`Sampler::fill`](crate::Sampler::fill), on any stream, and into `given` if there is any.
pub fn sample<T>(
    decoder: &mut Decoder,
    stream: &Stream,
    given: Option<&Given>,
    draw: impl FnOnce(&mut DeviceOutput<'_>) -> Result<T, ReplayError>,
) -> Result<(Decoded, T)> {
    let mut output = DeviceOutput::new(decoder, stream, given);
    let drawn = draw(&mut output);
    output.finish(drawn)
}

/// As [`Stream::wait_for`], for a tensor.
pub fn wait_for(stream: &Stream, tensor: &DeviceTensor) -> Result<()> {
    tensor.array().buffer().lend_to(stream)
}

/// Whether work on `stream` would become part of a graph, or spoil one.
pub fn is_in_capture(stream: &Stream) -> bool {
    stream.raw().is_in_capture()
}

/// Downloads `len` bytes from `address`, after the work queued on `stream`, and passes them to
/// `then`.
///
/// # Safety
///
/// The bytes are memory of the stream's device, and nothing frees or writes them during the call.
pub unsafe fn download<T>(
    stream: &Stream,
    (address, len): (u64, usize),
    then: impl FnOnce(&[u8]) -> T,
) -> Result<T> {
    // SAFETY: the caller's promise.
    let arrived =
        unsafe { transfer::download_from(stream, (address, len), std::iter::once(0..len)) }?;
    stream.check_batches().map(|()| then(arrived.bytes()))
}
