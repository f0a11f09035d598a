//! Launches the kernels of `kernels/sums.cu`.

#![allow(unsafe_code, reason = "a kernel's arguments are raw addresses")]

use crate::buffer::Buffer;
use crate::transfer::{self, Downloaded};
use crate::{DeviceArray, Error, Grid, Result, Stream};

pub(crate) const PTX: &str = include_str!("../kernels/sums.ptx");

/// The threads of a block, as in the kernels' source.
const THREADS: u32 = 256;
/// Four loads of 16 bytes for each thread.
const BYTES_PER_BLOCK: usize = THREADS as usize * 64;
/// A few waves on the largest device. It is fixed rather than queried, so that every device
/// computes the same sums.
const MAX_BLOCKS: usize = 4096;
const F64: usize = size_of::<f64>();

/// Slots of `f64` on the device, all of one stream, for the kernels to write.
pub(crate) struct Cells {
    buffer: Buffer,
    len: usize,
    stream: Stream,
}

impl Cells {
    #[track_caller]
    pub(crate) fn new(stream: &Stream, len: usize) -> Result<Self> {
        let overflow = batchwire::Error::from(batchwire::ErrorKind::Overflow);
        let buffer = Buffer::new(stream.gpu(), len.checked_mul(F64).ok_or(overflow)?)?;
        buffer.lend_to(stream)?;
        Ok(Self { buffer, len, stream: stream.clone() })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Queues the sum of `array`, which goes to cell `at`.
    pub(crate) fn store_nansum(&self, at: usize, array: &DeviceArray<'_>) -> Result<()> {
        let result = self.buffer.address_of(at * F64, F64);
        let name = self.prepare("nansum", array)?;
        let blocks =
            (array.len() * array.dtype().size()).div_ceil(BYTES_PER_BLOCK).clamp(1, MAX_BLOCKS);
        let partials = Self::new(&self.stream, blocks)?;
        let (kernels, stream) = (self.stream.gpu().sum_kernels()?, &self.stream);
        let first = [array.address(), array.len() as u64, partials.buffer.address()];
        let second = [partials.buffer.address(), blocks as u64, result];
        // SAFETY: the first reads the array and writes a cell for each block. The second reads
        // those and writes the result. All three buffers are lent to the stream.
        unsafe {
            kernels.launch_raw(stream, &name, Grid::line(blocks as u32, THREADS), &first)?;
            kernels.launch_raw(stream, "total", Grid::line(1, THREADS), &second)?;
        }
        Ok(())
    }

    /// Queues the copy of as many of the last elements of `array` as fit. They go to the cells from
    /// `first` on, wrapping around. Returns their number.
    pub(crate) fn store_last(&self, first: usize, array: &DeviceArray<'_>) -> Result<usize> {
        assert!(first < self.len);
        let name = self.prepare("push", array)?;
        let count = array.len().min(self.len);
        let values = array.address() + ((array.len() - count) * array.dtype().size()) as u64;
        let blocks = count.div_ceil(THREADS as usize).clamp(1, MAX_BLOCKS) as u32;
        let arguments =
            [values, count as u64, self.buffer.address(), first as u64, self.len as u64];
        let kernels = self.stream.gpu().sum_kernels()?;
        // SAFETY: it reads the end of the array. Neither `first` nor `count` is more than the
        // cells, so wrapping around once keeps its writes within them. Both buffers are lent to the
        // stream.
        unsafe {
            kernels.launch_raw(&self.stream, &name, Grid::line(blocks, THREADS), &arguments)
        }?;
        Ok(count)
    }

    /// Lends `array` to the stream, and names the kernel for its dtype.
    fn prepare(&self, kernel: &str, array: &DeviceArray<'_>) -> Result<String> {
        let dtype = array.dtype();
        if !dtype.is_float() {
            return Err(Error::NotFloat(dtype));
        }
        array.buffer().lend_to(&self.stream)?;
        Ok(format!("{kernel}_{dtype}"))
    }

    /// Waits for the first `count` cells.
    pub(crate) fn read(&self, count: usize) -> Result<Downloaded> {
        transfer::download(&self.stream, &self.buffer, 0, count * F64)
    }
}

pub(crate) fn nansum(stream: &Stream, array: &DeviceArray<'_>) -> Result<f64> {
    let sum = Cells::new(stream, 1)?;
    sum.store_nansum(0, array)?;
    let arrived = sum.read(1)?;
    array.buffer().check()?;
    Ok(bytemuck::pod_read_unaligned(arrived.bytes()))
}
