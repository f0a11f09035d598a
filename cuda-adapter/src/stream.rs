//! The stream on which a consumer uses batches.

use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::decode::Flight;
use crate::driver::RawStream;
use crate::timeline::Timeline;
use crate::{DeviceArray, DeviceBatch, Error, Gpu, Result, sums};

/// The address of `CU_STREAM_PER_THREAD`.
const PER_THREAD: usize = 2;

/// A queue of work on one device. Clones are the same stream.
#[derive(Clone)]
pub struct Stream(Arc<Shared>);

struct Shared {
    raw: Arc<RawStream>,
    timeline: Arc<Timeline>,
    /// The batches that it has waited for, and that may still prove to be malformed.
    unsettled: Mutex<Vec<Arc<Flight>>>,
    gpu: Gpu,
}

impl Stream {
    /// A new non-blocking stream, which does not synchronise with the default stream.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Ok(Self::of(gpu, RawStream::non_blocking(gpu.context())?))
    }

    /// Wraps another library's `CUstream` or `cudaStream_t`, which that library still owns. Null is
    /// the default stream, which PyTorch uses unless told otherwise.
    ///
    /// A stream of another context is refused, and so is the per-thread default stream.
    ///
    /// # Safety
    ///
    /// `handle` is null, or a stream that is not destroyed before the result and all its clones are
    /// dropped. Batches may outlive it.
    #[allow(unsafe_code, reason = "only the caller knows that the handle is a stream")]
    pub unsafe fn from_raw(gpu: &Gpu, handle: *mut c_void) -> Result<Self> {
        if handle.addr() == PER_THREAD {
            return Err(Error::invalid(
                "the per-thread default stream cannot be shared by threads",
            ));
        }
        // SAFETY: the caller's promise. The timeline lets go of it when the last clone is dropped.
        let raw = unsafe { RawStream::borrowed(gpu.context(), handle.cast()) }?;
        let other = || Error::invalid("the stream is not of this device's primary context");
        Ok(Self::of(gpu, raw.ok_or_else(other)?))
    }

    fn of(gpu: &Gpu, raw: RawStream) -> Self {
        let raw = Arc::new(raw);
        let timeline = Arc::new(Timeline::new(Arc::clone(&raw)));
        Self(Arc::new(Shared { raw, timeline, unsettled: Mutex::default(), gpu: gpu.clone() }))
    }

    /// Its `CUstream`, for other libraries to queue work on.
    pub fn as_raw(&self) -> *mut c_void {
        self.raw().handle().cast()
    }

    /// Its device.
    pub fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    /// Makes its later work wait for the upload of `batch`. The host does not wait.
    ///
    /// The batch's memory then stays valid for all the work that is queued on this stream before
    /// the batch is dropped. Call this before you launch a kernel of your own. This crate's methods
    /// call it for you.
    pub fn wait_for(&self, batch: &DeviceBatch) -> Result<()> {
        batch.buffer().lend_to(self)
    }

    /// Blocks until its work is done. It fails if a batch that it waited for was
    /// [malformed](Error::Malformed), unless another call has reported that.
    pub fn synchronize(&self) -> Result<()> {
        self.raw().synchronize()?;
        self.check_batches()
    }

    /// Waits for the batches that it has waited for, and reports one that was malformed.
    pub(crate) fn check_batches(&self) -> Result<()> {
        let flights = self.unsettled().clone();
        flights.iter().try_for_each(|flight| flight.check_once())?;
        self.drop_settled()
    }

    pub(crate) fn watch(&self, flight: &Arc<Flight>) -> Result<()> {
        self.drop_settled().map(|()| self.unsettled().push(Arc::clone(flight)))
    }

    /// Batches complete roughly in order, so this stops at the first that has not.
    fn drop_settled(&self) -> Result<()> {
        let (mut flights, mut next) = (self.unsettled(), 0);
        while let Some(flight) = flights.get(next)
            && flight.has_landed()?
        {
            if flight.is_settled() {
                flights.remove(next);
            } else {
                next += 1;
            }
        }
        Ok(())
    }

    fn unsettled(&self) -> MutexGuard<'_, Vec<Arc<Flight>>> {
        self.0.unsettled.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The sum of the floats that are not NaN, computed on the device in `f64`, or 0 if there are
    /// none. It blocks until the sum is there. The same values always give the same bits.
    pub fn nansum(&self, array: &DeviceArray<'_>) -> Result<f64> {
        sums::nansum(self, array)
    }

    pub(crate) fn raw(&self) -> &RawStream {
        &self.0.raw
    }

    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.0.timeline
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // If no batch still refers to the stream, it needs no final event.
        if Arc::get_mut(&mut self.timeline).is_none() {
            self.timeline.close();
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({:p} on device {})", self.as_raw(), self.gpu().ordinal())
    }
}
