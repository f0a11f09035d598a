//! Concatenation into aligned memory, with no copy where none is needed.
//!
//! ```
//! use batchwire_core::align::Alignment;
//! use batchwire_core::{AlignedBuffer, ArrayView, Axis, concat};
//!
//! let parts = [ArrayView::new(&[1u8, 2, 5, 6], &[2, 2])?, ArrayView::new(&[3u8, 7], &[2, 1])?];
//! let mut storage = AlignedBuffer::<64>::new();
//! let joined = concat::arrays(&parts, Axis::TimeMajor, Alignment::DEFAULT, &mut storage)?;
//! assert_eq!(joined.shape(), [2, 3]);
//! assert_eq!(joined.as_slice::<u8>()?, [1, 2, 3, 5, 6, 7]);
//! # Ok::<(), batchwire_core::Error>(())
//! ```

use crate::align::Alignment;
use crate::array::Concatenation;
use crate::storage::reserve;
use crate::write_only::Byte;
use crate::{ArrayView, Axis, Batch, BatchView, Result, Storage};

/// Concatenates arrays in `storage`, or returns the only input if that is aligned already.
///
/// 0-d arrays are stacked. With no inputs, the result is an empty array of `u8`.
pub fn arrays<'a>(
    inputs: &[ArrayView<'a>],
    axis: Axis,
    align: Alignment,
    storage: &'a mut (impl Storage + ?Sized),
) -> Result<ArrayView<'a>> {
    let joined = Concatenation::new(inputs, axis)?;
    let align = align.at_least(joined.outline.dtype().size());
    match inputs {
        [] => return Ok(joined.outline),
        [only] if align.is_aligned(only.bytes()) => return Ok(joined.outline),
        _ => {}
    }
    let start = reserve(storage, joined.len, align)?;
    let output = &mut storage.bytes_mut()[start..][..joined.len];
    joined.write(u8::write_only(output));
    Ok(ArrayView { bytes: output, ..joined.outline })
}

/// Concatenates batches as [`Batch::concat`] does, and returns a view of `output`. If there is one
/// input, all of its fields are aligned and none needs stacking, it returns that input and leaves
/// `output` alone.
pub fn batches<'a, S: Storage + 'a>(
    inputs: &[BatchView<'a>],
    output: &'a mut impl AsMut<Batch<S>>,
) -> Result<BatchView<'a>> {
    let output = output.as_mut();
    match *inputs {
        [only] if output.would_only_copy(only) => Ok(only),
        _ => output.concat(inputs).map(|()| output.view()),
    }
}
