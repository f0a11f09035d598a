//! A windowed sum whose values stay on the device.

use std::fmt;

use batchwire::{Array, DType, stats};

use crate::sums::Cells;
use crate::{DeviceArray, Error, Result, Stream};

/// The sum of the last few values, which stay on the device until it is read.
///
/// A push only queues a kernel, so logging a loss does not make the host wait for the step. The
/// result is that of [`stats::WindowedSum`], bit for bit: NaN takes a slot and is left out. A call
/// that fails changes nothing.
pub struct WindowedSum {
    cells: Cells,
    len: usize,
    next: usize,
}

impl WindowedSum {
    /// An empty sum of the last `window` values, which does its work on `stream`.
    #[track_caller]
    pub fn new(stream: &Stream, window: usize) -> Result<Self> {
        if window == 0 {
            return Err(Error::invalid("a window must hold at least one value"));
        }
        Ok(Self { cells: Cells::new(stream, window)?, len: 0, next: 0 })
    }

    /// Adds each element of a float array, in order. The oldest values are evicted to make room.
    pub fn push(&mut self, values: &DeviceArray<'_>) -> Result<()> {
        self.cells.store_last(self.next, values).map(|count| self.advance(count))
    }

    /// Adds one value: the [`nansum`](Stream::nansum) of a float array.
    pub fn push_nansum(&mut self, array: &DeviceArray<'_>) -> Result<()> {
        self.cells.store_nansum(self.next, array).map(|()| self.advance(1))
    }

    fn advance(&mut self, count: usize) {
        self.next = (self.next + count) % self.window();
        self.len = self.window().min(self.len + count);
    }

    /// Waits for the pushes, and returns the sum, which is 0 for an empty window.
    pub fn peek(&self) -> Result<f64> {
        let arrived = self.cells.read(self.len)?;
        let values: &[f64] = bytemuck::cast_slice(arrived.bytes());
        let mut slots = Array::zeros(DType::F64, &[self.len])?;
        let Ok(mut sum) = stats::WindowedSum::new(slots.as_mut_slice::<f64>()?) else {
            return Ok(0.0);
        };
        sum.push_slice(values);
        Ok(sum.peek())
    }

    /// Returns the sum and empties the window.
    pub fn reduce(&mut self) -> Result<f64> {
        let sum = self.peek()?;
        (self.len, self.next) = (0, 0);
        Ok(sum)
    }

    /// The number of slots.
    pub fn window(&self) -> usize {
        self.cells.len()
    }

    /// The number of slots in use.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no slot is in use.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl fmt::Debug for WindowedSum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WindowedSum(window={}, len={})", self.window(), self.len)
    }
}
