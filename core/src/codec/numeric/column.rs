//! Reads one channel out of rows, and says what its elements are.

use super::low_bits;
use crate::DType;
use crate::codec::sensor::Rows;

/// What the encoder knows of a channel's elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct Element {
    pub(super) size: usize,
    /// The bits of a float's exponent, or 0 for an integer.
    pub(super) exponent: u64,
}

impl Element {
    pub(super) fn of(dtype: DType) -> Self {
        let exponent = match dtype {
            DType::F16 => 0x7c00,
            DType::BF16 => 0x7f80,
            DType::F32 => f32::INFINITY.to_bits().into(),
            DType::F64 => f64::INFINITY.to_bits(),
            _ => 0,
        };
        Self { size: dtype.size(), exponent }
    }

    #[inline(always)]
    pub(super) fn is_float(self) -> bool {
        self.exponent != 0
    }

    /// Whether a float is a NaN or an infinity.
    #[inline(always)]
    pub(super) fn is_special(self, value: u64) -> bool {
        value & self.exponent == self.exponent
    }
}

/// The top bit of an element of `size` bytes.
#[inline(always)]
pub(super) fn sign_bit(size: usize) -> u64 {
    1 << ((8 * size - 1) % 64)
}

/// `a - b`, wrapped to a signed number of `size` bytes.
#[inline(always)]
pub(super) fn difference(a: u64, b: u64, size: usize) -> u64 {
    let sign = sign_bit(size);
    (a.wrapping_sub(b) & low_bits(8 * size as u32) ^ sign).wrapping_sub(sign)
}

/// One element of each row.
#[derive(Clone, Copy)]
pub(super) struct Column<'a> {
    /// Each run of rows, starting at the column's first element, and its row count.
    runs: [(&'a [u8], usize); 2],
    stride: usize,
    pub(super) element: Element,
}

impl<'a> Column<'a> {
    /// `None` if the element at `offset` is not within a row.
    pub(super) fn new(rows: Rows<'a>, offset: usize, element: Element) -> Option<Self> {
        if offset > rows.stride.checked_sub(element.size)? {
            return None;
        }
        let run = |run: &'a [u8]| {
            (run.get(offset..).unwrap_or_default(), run.len().checked_div(rows.stride).unwrap_or(0))
        };
        Some(Self { runs: [run(rows.runs[0]), run(rows.runs[1])], stride: rows.stride, element })
    }

    pub(super) fn len(&self) -> usize {
        self.runs[0].1 + self.runs[1].1
    }

    /// The bits of the element in `row`.
    #[inline]
    pub(super) fn get(&self, row: usize) -> u64 {
        let [(first, rows), (second, _)] = self.runs;
        let (run, row) = if row < rows { (first, row) } else { (second, row - rows) };
        let bytes = run.get(row * self.stride..).unwrap_or_default();
        match self.element.size {
            1 => bytes.first().map_or(0, |&byte| byte.into()),
            2 => bytes.first_chunk().map_or(0, |bytes| u16::from_ne_bytes(*bytes).into()),
            4 => bytes.first_chunk().map_or(0, |bytes| u32::from_ne_bytes(*bytes).into()),
            _ => bytes.first_chunk().map_or(0, |bytes| u64::from_ne_bytes(*bytes)),
        }
    }

    /// Fills `values` with the bits of the elements from `row` on, which must exist.
    #[inline(always)]
    pub(super) fn read(&self, row: usize, values: &mut [u64]) {
        let [(run, rows), _] = self.runs;
        // Only a ring buffer has two runs. On a microcontroller, the specialised loops are not
        // worth their flash.
        if cfg!(target_os = "none") || row + values.len() > rows {
            return values.iter_mut().zip(row..).for_each(|(value, row)| *value = self.get(row));
        }
        let run = run.get(row * self.stride..).unwrap_or_default();
        match self.element.size {
            1 => gather(run, self.stride, values, |[byte]| byte.into()),
            2 => gather(run, self.stride, values, |bytes| u16::from_ne_bytes(bytes).into()),
            4 => gather(run, self.stride, values, |bytes| u32::from_ne_bytes(bytes).into()),
            _ => gather(run, self.stride, values, u64::from_ne_bytes),
        }
    }
}

#[inline(always)]
fn gather<const SIZE: usize>(
    run: &[u8],
    stride: usize,
    values: &mut [u64],
    widen: impl Fn([u8; SIZE]) -> u64,
) {
    if stride == SIZE {
        return values.iter_mut().zip(run.as_chunks().0).for_each(|(to, from)| *to = widen(*from));
    }
    let Some(last) = run.len().checked_sub(SIZE) else { return };
    let mut at = 0;
    for value in values {
        if at <= last
            && let Some(bytes) = run.get(at..).and_then(<[u8]>::first_chunk)
        {
            *value = widen(*bytes);
        }
        at += stride;
    }
}
