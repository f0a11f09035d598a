//! How a source samples, which decides how its times are kept.

use core::time::Duration;

use super::saturating_micros;
use super::times::KNOT_BYTES;

/// The fractional bits of a period in microseconds. One second then just fits in 32 bits.
pub(super) const PERIOD_BITS: u32 = 12;

/// How a source samples. With it, each push has a time, and packets say when each row was sampled.
///
/// ```
/// use batchwire_core::collector::Sampling;
///
/// const IMU: Sampling = Sampling::steady(1000);
/// const MICROPHONE: Sampling = Sampling::steady(16_000).with_block_rows(256);
/// const BUTTON: Sampling = Sampling::irregular();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Sampling {
    /// The nominal time between rows, in fixed point. 0 for an irregular source.
    pub(super) period: u32,
    pub(super) tolerance_us: u32,
    block_rows: u16,
}

impl Sampling {
    /// About `rate_hz` rows a second, with a tolerance of an eighth of the time between two.
    ///
    /// The times come from the pushes, so they follow a sensor whose clock drifts. A block's rows
    /// are spaced evenly since the previous push. The nominal rate is used only for the first
    /// block, and after a pause, when the time since the previous push is off by more than a
    /// sixteenth.
    pub const fn steady(rate_hz: u32) -> Self {
        let Some(period) = (1_000_000u32 << PERIOD_BITS).checked_div(rate_hz) else {
            return Self::irregular();
        };
        Self { period, tolerance_us: period >> (PERIOD_BITS + 3), block_rows: 1 }
    }

    /// Rows at any times, each kept to the microsecond. The rows of one block share its time.
    pub const fn irregular() -> Self {
        Self { period: 0, tolerance_us: 0, block_rows: 1 }
    }

    /// Promises that each push has at least `rows` rows, so that the queue needs room for fewer
    /// times. Smaller blocks are accepted too, but fill that room sooner, so they are sent in
    /// smaller packets.
    #[must_use]
    pub const fn with_block_rows(self, rows: u16) -> Self {
        Self { block_rows: if rows == 0 { 1 } else { rows }, ..self }
    }

    /// Sets how far a row's time in a packet may be from the time that it was pushed with. Rows that
    /// lie this near a straight line share one entry, so jitter below it costs no bytes.
    #[must_use]
    pub const fn with_tolerance(self, tolerance: Duration) -> Self {
        let micros = saturating_micros(tolerance);
        Self {
            tolerance_us: if micros > u32::MAX as u64 { u32::MAX } else { micros as u32 },
            ..self
        }
    }

    /// The number of knots for `rows` rows plus `spare` more blocks: two per block, or one if a
    /// block is a single row.
    pub(super) const fn knots(&self, rows: usize, spare: usize) -> usize {
        match self.block_rows {
            0 | 1 => rows.saturating_add(spare),
            block_rows => (rows / block_rows as usize + spare).saturating_mul(2),
        }
    }

    /// The room for the knots of a queue of `rows`, which may have part of a block at each end.
    pub(super) const fn knot_bytes(&self, rows: usize) -> usize {
        self.knots(rows, 2).saturating_mul(KNOT_BYTES)
    }

    /// The knots' share of `len` bytes, of which rows get the rest.
    pub(super) fn knot_bytes_within(&self, row_bytes: usize, len: usize) -> usize {
        let (block_rows, knot_bytes) =
            (usize::from(self.block_rows), KNOT_BYTES * self.knots(0, 1));
        let block_bytes = row_bytes.saturating_mul(block_rows).saturating_add(knot_bytes);
        let blocks = len.saturating_sub(2 * knot_bytes).checked_div(block_bytes).unwrap_or(0);
        self.knot_bytes(blocks * block_rows)
    }
}
