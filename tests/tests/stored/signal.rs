//! The formula of the arrays that are stored in every dtype.

use std::ops::Range;

use batchwire::{ArrayView, DType};

/// Its channels are a ramp, steps that can be shifted, small steps, steps of over 32 bits, and
/// constants. A float has these as its bits.
fn bits(row: u64, channel: u64) -> u64 {
    match channel {
        0 => 3 * row,
        1 => 4 * (row * row % 23),
        2 => row * row % 7,
        3 => (row * row).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24,
        _ => channel,
    }
}

pub fn assert_holds(array: ArrayView<'_>, dtype: DType, rows: Range<u64>) {
    assert_eq!((array.dtype(), array.shape()), (dtype, &[rows.clone().count(), 8][..]));
    let mask = if dtype == DType::Bool { 1 } else { u64::MAX };
    let elements = rows.flat_map(|row| (0..8).map(move |channel| bits(row, channel) & mask));
    let bytes = elements.flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size()));
    assert_eq!(array.bytes(), Vec::from_iter(bytes), "{dtype}");
}
